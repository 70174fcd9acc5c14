//! `whatis`

use crate::analysis::hotspot::footprint::Footprint;
use crate::analysis::hotspot::whatis::{Explainer, Explanation, Kind};
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::{Addr, Result};
use serde::Serialize;
use std::fmt;

/// What lies at an address: an object, a class, a method, code, a stack, a library…
#[derive(clap::Args)]
pub struct Args {
    /// An address, or a path from a static field
    #[arg(value_name = "ADDR", required = true)]
    words: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    address: Addr,
    #[serde(flatten)]
    explanation: Explanation,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn extent(&self) -> crate::target::Extent {
        crate::target::Extent::Whole
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let address = context.address(&self.words.join(" "))?;
        let mut explanation = Explainer::new(&context.heap()?).explain(address);
        if explanation.kind == Kind::Native
            && let Some(place) = Footprint::read(context.jvm()?)?.explain(context.java()?, address)?
        {
            explanation.description = place;
        }
        out.row(&Row { address, explanation })
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.address, self.explanation.description)
    }
}

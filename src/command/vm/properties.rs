//! `properties`

use crate::Result;
use crate::analysis::properties::{self, Property};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Out};
use crate::command::{Context, Needs, Run};
use std::fmt;

/// The system properties
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let mut all = properties::read(context.objects()?)?;
        all.retain(|property| self.grep.matches(&property.name));
        out.each(&all, self.cap)
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

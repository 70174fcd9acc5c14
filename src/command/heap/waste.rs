//! `waste`

use crate::analysis::waste::{self, Waste};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::{HumanBytes, Result};
use serde::Serialize;
use std::fmt;

/// What could be saved, by the field that holds it: duplicates, empty collections, zeros, boxes, headers
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let mut rows = waste::find(&context.graph(&out.progress())?)?;
        rows.retain(|row| self.grep.matches_row(row));
        out.limited("      WASTED\t   OBJECTS\tKIND\tHOLDER\tCLASS", &rows, self.limit)
    }
}

impl fmt::Display for Waste {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>12}\t{:>10}\t", HumanBytes(self.wasted).to_string(), self.objects)?;
        self.kind.serialize(&mut *f)?;
        write!(f, "\t{}\t{}", self.holder, Or(&self.class, ""))
    }
}

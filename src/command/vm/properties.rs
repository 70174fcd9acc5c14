//! `properties`

use crate::Result;
use crate::analysis::properties::{self, Property};
use crate::command::args::grep::Grep;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::model::Image;
use std::fmt;

/// The system properties
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        for property in properties::read(context.hotspot.objects()?)? {
            if self.grep.matches(&property.name) {
                out.row(&property)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

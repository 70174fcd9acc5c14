//! `header`

use crate::Result;
use crate::command::args::address::ObjectName;
use crate::command::render::header::HeaderReport;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};

/// An object's header, bit field by bit field
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let report = HeaderReport::of_object(context.hotspot, self.object.resolve(context)?, out)?;
        out.row(&report)
    }
}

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
        let hotspot = context.hotspot()?;
        for object in self.object.resolve(context)? {
            let report = HeaderReport::of_object(hotspot, context.java()?.oop(object), out)?;
            out.row(&report)?;
        }
        Ok(())
    }
}

//! `snapshot`

use crate::Result;
use crate::analysis::hotspot::snapshot;
use crate::command::args::destination::Destination;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::target::Extent;

/// Save a small core that needs no JDK to open; FILE.zst is compressed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Bytes
    }

    fn extent(&self) -> Extent {
        Extent::Whole
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let snapshot = snapshot::plan(context.jvm()?, self.extent())?;
        self.destination.write(|mut file| {
            if self.destination.has_extension("zst") {
                snapshot.compress(&mut file, &out.progress())
            } else {
                snapshot.write(file)
            }
        })
    }
}

//! `snapshot`

use crate::Result;
use crate::analysis::hotspot::snapshot;
use crate::command::args::destination::Destination;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::target::{Extent, budget};

/// What each of zstd's threads may take, with room to spare.
const BYTES_OF_COMPRESSOR: u64 = 32 << 20;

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
        self.destination.write(|file| {
            if !self.destination.has_extension("zst") {
                return snapshot.write(file);
            }
            let mut encoder = zstd::Encoder::new(file, 1)?;
            encoder.include_checksum(true)?;
            let workers =
                (rayon::current_num_threads() as u64).min(8).min(budget::limit() / BYTES_OF_COMPRESSOR);
            encoder.multithread(workers as u32)?;
            snapshot.stream(&mut encoder, &out.progress())?;
            Ok(encoder.finish().map(drop)?)
        })
    }
}

//! `snapshot`

use super::destination::Destination;
use super::{Context, Needs, Out, Run};
use crate::Result;
use crate::analysis::snapshot;

/// Save a small core that needs no JDK to open; FILE.zst is compressed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        // Compressing is done on a copy, while the JVM runs.
        if self.destination.has_extension("zst") { Needs::Copy } else { Needs::Bytes }
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let snapshot = snapshot::plan(context.jvm)?;
        self.destination.write(|file| {
            if !self.destination.has_extension("zst") {
                return snapshot.write(file);
            }
            let mut encoder = zstd::Encoder::new(file, 1)?;
            encoder.include_checksum(true)?;
            encoder.multithread(rayon::current_num_threads().min(8) as u32)?;
            snapshot.stream(&mut encoder, &out.progress())?;
            Ok(encoder.finish().map(drop)?)
        })
    }
}

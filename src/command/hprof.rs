//! `hprof`

use super::destination::Destination;
use super::{Context, Needs, Out, Run};
use crate::Result;
use crate::analysis::hprof::{self, Options};

/// Write an HPROF heap dump for other tools; FILE.gz is compressed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    /// Blank all primitive data, and so all text, but the names of threads
    #[arg(long)]
    redact: bool,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (heap, options) = (
            context.heap()?,
            Options { redact: self.redact, compress: self.destination.has_extension("gz") },
        );
        self.destination.write(|mut file| hprof::write(&heap, options, &mut file, &out.progress()))?;
        Ok(())
    }
}

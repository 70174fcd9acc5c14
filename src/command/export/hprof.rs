//! `hprof`

use crate::Result;
use crate::analysis::hotspot::hprof::{self, Options};
use crate::command::args::destination::Destination;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};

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
        let options = Options { redact: self.redact, compress: self.destination.has_extension("gz") };
        self.destination
            .write(|mut file| hprof::write(context.hotspot()?, options, &mut file, &out.progress()))?;
        Ok(())
    }
}

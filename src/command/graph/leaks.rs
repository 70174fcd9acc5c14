//! `leaks`

use crate::HumanBytes;
use crate::Result;
use crate::command::render::leak::LeakRow;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};

/// Leak suspects in the heap, in native memory and in Metaspace, largest first: who holds them, and what piles up in them
#[derive(clap::Args)]
pub struct Args {}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (leaks, _) = context.leaks(out)?;
        let verdict =
            if leaks.suspects.is_empty() { " Nothing retains enough of it to be a suspect." } else { "" };
        out.text(format_args!("{} is reachable.{verdict}", HumanBytes(leaks.reachable)))?;
        for row in LeakRow::all(&leaks) {
            out.text("")?;
            out.row(&row)?;
        }
        Ok(())
    }
}

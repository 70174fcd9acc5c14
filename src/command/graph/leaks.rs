//! `leaks`

use crate::command::args::grep::Grep;
use crate::command::render::leak::LeakRow;
use crate::command::render::output::{Cap, Out};
use crate::command::{Context, Needs, Run};
use crate::{HumanBytes, Result};

/// Leak suspects in the heap, in native memory and in Metaspace, largest first: who holds them, and what piles up in them
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (leaks, _) = context.leaks(false, out)?;
        let verdict =
            if leaks.suspects.is_empty() { " Nothing retains enough of it to be a suspect." } else { "" };
        out.text(format_args!("{} is reachable.{verdict}", HumanBytes(leaks.reachable)))?;
        let mut budget = self.cap.budget(out.json);
        for row in LeakRow::all(&leaks).filter(|row| self.grep.matches_row(row) && budget.admits()) {
            out.text("")?;
            out.row(&row)?;
        }
        out.cut(budget.refused)
    }
}

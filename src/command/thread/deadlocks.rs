//! `deadlocks`

use crate::Result;
use crate::analysis::deadlocks::{self, Deadlock};
use crate::command::render::output::{Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Image, ThreadScope};
use std::fmt;

/// Cycles of threads that wait for each other's locks
#[derive(clap::Args)]
pub struct Args {}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let threads = context.hotspot.threads(ThreadScope::All, &out.progress())?;
        let deadlocks = deadlocks::find(context.hotspot.objects()?, &*threads)?;
        if deadlocks.is_empty() {
            return out.text("No deadlock.");
        }
        for deadlock in &deadlocks {
            out.row(deadlock)?;
        }
        Ok(())
    }
}

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.threads.len();
        write!(f, "Deadlock of {count} thread{}:", if count == 1 { "" } else { "s" })?;
        for (index, lock) in self.locks.iter().enumerate() {
            let thread = &self.threads[index];
            let owner = &self.threads[(index + 1) % count];
            write!(f, "\n  \"{thread}\" wants {} {}, held by \"{owner}\"", lock.address, lock.class)?;
            write!(f, "\n      at {}", Or(&lock.place, "an unknown place"))?;
        }
        Ok(())
    }
}

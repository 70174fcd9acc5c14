//! `deadlocks`

use crate::Result;
use crate::analysis::hangs::{Deadlock, WaitGraph};
use crate::command::render::output::{Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Image, ThreadScope};
use std::fmt;

/// Cycles of threads that wait for each other's locks, classes, futures or ends
#[derive(clap::Args)]
pub struct Args {}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let threads = context.hotspot()?.threads(ThreadScope::All, &out.progress())?;
        let deadlocks = WaitGraph::read(context.objects()?, &*threads)?.deadlocks()?;
        if deadlocks.is_empty() {
            return out.text("No deadlock. `hangs` looks for other causes too.");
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
            write!(f, "\n  \"{thread}\" waits for {}, behind \"{owner}\"", lock.description)?;
            write!(f, "\n      at {}", Or(&lock.place, "an unknown place"))?;
        }
        Ok(())
    }
}

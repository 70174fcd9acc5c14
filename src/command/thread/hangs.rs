//! `hangs`

use crate::Result;
use crate::analysis::hangs::{Hang, WaitGraph};
use crate::analysis::hotspot::stalls;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::model::ThreadScope;
use crate::model::hotspot::ThreadList;
use std::fmt;

/// Why threads make no progress: deadlocks, starved pools, pinned carriers, safepoints, queues at a lock
#[derive(clap::Args)]
pub struct Args {}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn judges_safepoints(&self) -> bool {
        true
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let threads = ThreadList::new(context.hotspot()?, ThreadScope::All, &out.progress())?;
        let graph = WaitGraph::read(context.objects()?, &threads)?;
        let hangs = stalls::all_hangs(context.hotspot()?, &threads, &graph)?;
        if hangs.is_empty() {
            let count = graph.count();
            if !context.problems_so_far(out).is_empty() {
                return out.text(format_args!(
                    "No hang in what could be read of {count} threads, but parts are missing."
                ));
            }
            return out.text(format_args!(
                "No hang among {count} threads: each runs, is idle, or waits for something outside the JVM."
            ));
        }
        for (index, hang) in hangs.iter().enumerate() {
            if index > 0 {
                out.text("")?;
            }
            out.row(hang)?;
        }
        Ok(())
    }
}

impl fmt::Display for Hang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

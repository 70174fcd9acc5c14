//! `deadlocks`

use crate::analysis::locks::{Kind, Locks};
use crate::command::render::output::{Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Image, ThreadScope, Threads};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// Cycles of threads that wait for each other's locks
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
pub struct Cycle {
    pub threads: Vec<Text>,
    /// The lock that each thread wants, which the next one holds.
    pub locks: Vec<Wanted>,
}

#[derive(Serialize)]
pub struct Wanted {
    address: Addr,
    pub class: Text,
    kind: Kind,
    /// Where the thread is.
    pub place: Option<Text>,
}

pub fn find(context: &Context<'_>, out: &mut Out<'_>) -> Result<Vec<Cycle>> {
    among(context, &*context.hotspot.threads(ThreadScope::All, &out.progress())?)
}

pub fn among(context: &Context<'_>, threads: &dyn Threads) -> Result<Vec<Cycle>> {
    let objects = context.hotspot.objects()?;
    let locks = Locks::read(objects, threads)?;
    let mut cycles = Vec::new();
    for links in locks.deadlocks() {
        let wanted = links.iter().map(|link| {
            let ((address, kind), place) = (link.lock, locks.places.get(&link.thread).cloned());
            Ok(Wanted { address, class: objects.object(address)?.class.name()?.clone(), kind, place })
        });
        cycles.push(Cycle {
            threads: links.iter().map(|link| threads.name(link.thread)).collect(),
            locks: wanted.collect::<Result<_>>()?,
        });
    }
    Ok(cycles)
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let cycles = find(context, out)?;
        if cycles.is_empty() {
            out.text("No deadlock.")
        } else {
            cycles.iter().try_for_each(|cycle| out.row(cycle))
        }
    }
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Deadlock of {} thread{}:",
            self.threads.len(),
            if self.threads.len() == 1 { "" } else { "s" }
        )?;
        for ((thread, lock), owner) in
            self.threads.iter().zip(&self.locks).zip(self.threads.iter().cycle().skip(1))
        {
            write!(f, "\n  \"{thread}\" wants {} {}, held by \"{owner}\"", lock.address, lock.class)?;
            write!(f, "\n      at {}", Or(&lock.place, "an unknown place"))?;
        }
        Ok(())
    }
}

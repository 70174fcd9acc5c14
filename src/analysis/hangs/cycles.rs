//! Deadlocks: the cycles in the graph.

use super::graph::{Need, WaitGraph};
use super::{Cause, HangKind, counted, naming};
use crate::{Addr, Result, Text};
use serde::Serialize;

#[derive(Serialize)]
pub struct Deadlock {
    pub threads: Vec<Text>,
    /// What each thread wants, which the next one holds.
    pub locks: Vec<WantedLock>,
}

#[derive(Serialize)]
pub struct WantedLock {
    pub address: Addr,
    pub class: Text,
    pub kind: Need,
    /// Where the thread is.
    pub place: Option<Text>,
    pub description: String,
}

impl WaitGraph<'_> {
    pub fn deadlocks(&self) -> Result<Vec<Deadlock>> {
        let mut deadlocks = Vec::new();
        for cycle in self.cycles() {
            let mut locks = Vec::new();
            for (&thread, want) in
                cycle.iter().filter_map(|thread| Some((thread, self.wants[*thread].as_ref()?)))
            {
                locks.push(WantedLock {
                    address: want.object,
                    class: self.objects().object(want.object)?.class.name()?.clone(),
                    kind: match want.need {
                        Need::ReadLock | Need::WriteLock => Need::Synchronizer,
                        other => other,
                    },
                    place: super::telling_place(self.calls(thread)).map(Text::from),
                    description: naming::wanted(self, thread)?,
                });
            }
            deadlocks.push(Deadlock { threads: self.names(&cycle), locks });
        }
        Ok(deadlocks)
    }

    /// Those that a thread waits for. A `join` or a `get` with a timeout ends by itself.
    fn awaited(&self, thread: usize) -> &[usize] {
        match &self.wants[thread] {
            Some(want) if want.need.is_lock() || !self.is_timed(thread) => &want.holders,
            _ => &[],
        }
    }

    /// Cycles that share no thread, by a depth-first search that takes each out as it finds it.
    fn cycles(&self) -> Vec<Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            New,
            OnPath(usize),
            Done,
        }
        let mut visits = vec![Visit::New; self.count()];
        let mut edges_taken = vec![0; self.count()];
        let mut cycles = Vec::new();
        for start in 0..self.count() {
            let mut path = Vec::new();
            let mut next = Some(start);
            loop {
                match next.map(|thread| (thread, visits[thread])) {
                    Some((thread, Visit::New)) => {
                        visits[thread] = Visit::OnPath(path.len());
                        path.push(thread);
                    }
                    Some((_, Visit::OnPath(place))) => {
                        let cycle = path.split_off(place);
                        cycle.iter().for_each(|&thread| visits[thread] = Visit::Done);
                        cycles.push(cycle);
                    }
                    Some((_, Visit::Done)) => {}
                    None => path.pop().into_iter().for_each(|thread| visits[thread] = Visit::Done),
                }
                let Some(&last) = path.last() else { break };
                next = self.awaited(last).get(edges_taken[last]).copied();
                edges_taken[last] += 1;
            }
        }
        cycles
    }
}

pub(super) fn causes(graph: &WaitGraph<'_>, _: &[bool]) -> Result<Vec<Cause>> {
    let cause = |cycle: Vec<usize>| Cause {
        kind: HangKind::Deadlock,
        headline: match cycle.len() {
            1 => "Deadlock: a thread waits for itself.".into(),
            count => format!("Deadlock: {} wait for each other.", counted(count, "thread")),
        },
        culprits: graph.names(&cycle),
        stuck: cycle,
        notes: Vec::new(),
    };
    Ok(graph.cycles().into_iter().map(cause).collect())
}

//! Why threads make no progress. One graph says who waits for whom, and each cause is read off it.

mod carriers;
mod cycles;
mod executors;
mod finalizer;
mod graph;
mod naming;
mod queues;
mod resources;

use crate::{Result, Text};
use serde::Serialize;
use std::cmp::Reverse;

pub use cycles::Deadlock;
pub use graph::{WaitGraph, telling_place};

/// In the order of how surely each is the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HangKind {
    Safepoint,
    Deadlock,
    DeadOwner,
    StarvedPool,
    Pinned,
    Collector,
    Queue,
}

#[derive(Serialize)]
pub struct Hang {
    pub kind: HangKind,
    /// The stuck.
    pub threads: Vec<Text>,
    pub culprits: Vec<Text>,
    /// A headline, and then a line for each piece of evidence.
    pub description: String,
    /// Who waits for whom, as far as that is known.
    #[serde(skip)]
    pub edges: Vec<WaitEdge>,
}

#[derive(Serialize)]
pub struct WaitEdge {
    /// The names of the threads that wait in one place.
    pub waiters: Vec<Text>,
    pub place: String,
    pub wanted: String,
    pub holders: Vec<Text>,
}

/// A cause, while its threads are still indexes.
struct Cause {
    kind: HangKind,
    headline: String,
    /// Those that wait behind these are stuck too.
    stuck: Vec<usize>,
    culprits: Vec<Text>,
    notes: Vec<String>,
}

/// The description shows so many places at which threads wait, and names so many threads at each.
const SHOWN_PLACES: usize = 8;
const SHOWN_NAMES: usize = 3;

/// Likeliest cause first. A thread is in one hang at most.
pub fn find(graph: &WaitGraph<'_>) -> Result<Vec<Hang>> {
    let searches = [
        cycles::causes,
        queues::dead_owners,
        executors::starved,
        carriers::pinned,
        finalizer::stuck,
        resources::exhausted,
        queues::at_locks,
    ];
    let mut is_explained = vec![false; graph.count()];
    let mut hangs = Vec::new();
    for search in searches {
        let causes = graph.objects().problems().tolerate(search(graph, &is_explained)).unwrap_or_default();
        for &thread in causes.iter().flat_map(|cause| &cause.stuck) {
            is_explained[thread] = true;
        }
        for mut cause in causes {
            graph.add_those_behind(&mut cause.stuck, &mut is_explained);
            hangs.push(cause.told(graph)?);
        }
    }
    hangs.sort_by_key(|hang| (hang.kind, Reverse(hang.threads.len())));
    Ok(hangs)
}

impl Cause {
    fn told(self, graph: &WaitGraph<'_>) -> Result<Hang> {
        let edges = graph.edges(&self.stuck, SHOWN_PLACES)?;
        let mut lines = vec![self.headline];
        for WaitEdge { waiters, place, wanted, holders } in &edges {
            let verb = if waiters.len() == 1 { "waits" } else { "wait" };
            let held =
                if holders.is_empty() { String::new() } else { format!(", behind {}", listed(holders)) };
            lines.push(format!("  {} {verb} for {wanted}{held}\n      at {place}", listed(waiters)));
        }
        if let rest @ 1.. = self.stuck.len() - edges.iter().map(|edge| edge.waiters.len()).sum::<usize>() {
            lines.push(format!("  and {} more", counted(rest, "thread")));
        }
        lines.extend(self.notes.iter().map(|note| format!("  {note}")));
        let threads = graph.names(&self.stuck);
        Ok(Hang { kind: self.kind, threads, culprits: self.culprits, description: lines.join("\n"), edges })
    }
}

/// The first few names, in quotes.
pub fn listed(names: &[Text]) -> String {
    let shown: Vec<_> = names.iter().take(SHOWN_NAMES).map(|name| name.quoted(60)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

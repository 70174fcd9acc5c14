//! Threads that queue at a lock whose holder has ended, or does not let go.

use super::graph::{Need, WaitGraph};
use super::{Cause, HangKind, counted, naming};
use crate::model::Status;
use crate::{Addr, Result, Text};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// Contention is normal, so a queue must be this long: behind a holder that waits, and one that runs.
const LEAST_BEHIND_WAITING: usize = 2;
const LEAST_BEHIND_RUNNING: usize = 3;
const SHOWN_HOLDERS: usize = 3;

pub(super) fn dead_owners(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let mut by_lock = BTreeMap::<_, Vec<_>>::new();
    for (thread, want) in graph.unexplained(is_explained) {
        if let Some(owner) = &want.ended_holder {
            by_lock.entry((want.object, owner)).or_default().push(thread);
        }
    }
    let cause = |((_, owner), stuck): ((Addr, &Text), Vec<usize>)| Cause {
        kind: HangKind::DeadOwner,
        headline: format!("A lock's owner has ended: {} never unlocked it, so nobody can.", owner.quoted(60)),
        stuck,
        culprits: vec![owner.clone()],
        notes: Vec::new(),
    };
    Ok(by_lock.into_iter().map(cause).collect())
}

/// One cause for each lock whose holders do not themselves queue.
pub(super) fn at_locks(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let mut by_lock = BTreeMap::<_, Vec<_>>::new();
    for (thread, want) in graph.unexplained(is_explained) {
        let is_shared_future = want.need == Need::Future && !want.holders.is_empty();
        if (want.need.is_lock() || is_shared_future)
            && !naming::is_idle_worker(graph, thread)
            && !takes_turns(graph, thread)
        {
            by_lock.entry(want.object).or_default().push(thread);
        }
    }
    let is_queued: FxHashSet<_> = by_lock.values().flatten().copied().collect();
    let mut is_taken = is_explained.to_vec();
    is_queued.iter().for_each(|&thread| is_taken[thread] = false);
    let mut causes = Vec::new();
    for (object, direct) in by_lock {
        let wants = || direct.iter().filter_map(|&thread| graph.wants[thread].as_ref());
        let mut holders: Vec<_> =
            wants().flat_map(|want| &want.holders).copied().filter(|it| !is_queued.contains(it)).collect();
        holders.sort_unstable();
        holders.dedup();
        let keeps_no_owner =
            graph.objects().object(object)?.class.extends("java/util/concurrent/locks/StampedLock");
        if holders.is_empty() && !keeps_no_owner {
            continue;
        }
        let mut stuck = direct.clone();
        stuck.iter().for_each(|&thread| is_taken[thread] = true);
        graph.add_those_behind(&mut stuck, &mut is_taken);
        // One thread that joins another is no queue.
        stuck.retain(|thread| is_queued.contains(thread));
        let is_lock = wants().any(|want| want.need.is_lock());
        let least =
            holders.iter().map(|&holder| least_behind(graph, holder)).min().unwrap_or(LEAST_BEHIND_WAITING);
        if stuck.len() < if is_lock { least } else { least.max(LEAST_BEHIND_RUNNING) } {
            continue;
        }
        let mut notes = holders
            .iter()
            .take(SHOWN_HOLDERS)
            .map(|&it| naming::activity(graph, it))
            .collect::<Result<Vec<_>>>()?;
        if keeps_no_owner {
            notes.push("A StampedLock does not record who holds it.".into());
        }
        let verb = if stuck.len() == 1 { "queues" } else { "queue" };
        let headline =
            format!("{} {verb} for {}.", counted(stuck.len(), "thread"), naming::wanted(graph, direct[0])?);
        causes.push(Cause { kind: HangKind::Queue, headline, stuck, culprits: graph.names(&holders), notes });
    }
    Ok(causes)
}

/// How many threads must queue behind this holder for that to be a hang.
fn least_behind(graph: &WaitGraph<'_>, holder: usize) -> usize {
    let top = graph.calls(holder).first();
    match graph.thread(holder).status {
        _ if takes_turns(graph, holder) => usize::MAX,
        // It holds its own queue's lock for a moment on its way to and from a wait.
        Status::Runnable if graph.calls(holder).iter().all(|call| call.is_in_jdk()) => usize::MAX,
        Status::Waiting { .. } if naming::is_idle_worker(graph, holder) => 1,
        // Whether it waits for a lock that is just being handed over cannot be told from a hang.
        _ if graph.wants[holder].as_ref().is_some_and(|want| want.need.is_lock()) => LEAST_BEHIND_RUNNING,
        Status::Waiting { is_timed: false, .. } => 1,
        Status::Waiting { .. } => LEAST_BEHIND_WAITING,
        _ if top.is_some_and(|call| call.method.is_native()) => LEAST_BEHIND_WAITING,
        _ if top.is_some_and(|call| call.class_name().starts_with("java.util.concurrent.")) => usize::MAX,
        _ => LEAST_BEHIND_RUNNING,
    }
}

/// Acceptors and selectors wait for work under a lock, while the others wait for their turn.
fn takes_turns(graph: &WaitGraph<'_>, thread: usize) -> bool {
    let mut in_jdk = graph.top(thread).iter().take_while(|call| call.is_in_jdk());
    in_jdk.any(|call| {
        ["accept", "select", "receive"].contains(&call.name()) && !call.class_name().starts_with("java.util.")
    })
}

impl WaitGraph<'_> {
    pub(super) fn unexplained<'g>(
        &'g self,
        is_explained: &'g [bool],
    ) -> impl Iterator<Item = (usize, &'g super::graph::Want)> {
        let wants = self.wants.iter().enumerate().filter(|&(thread, _)| !is_explained[thread]);
        wants.filter_map(|(thread, want)| Some((thread, want.as_ref()?)))
    }
}

//! Carriers that are all pinned, while virtual threads are ready to run.

use super::graph::WaitGraph;
use super::{Cause, HangKind, counted, listed};
use crate::Result;
use crate::model::{Relation, Status, Thread};
use std::collections::BTreeMap;

const CARRIER: &str = "jdk/internal/misc/CarrierThread";
const SHOWN_PINS: usize = 3;

pub(super) fn pinned(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let all = || (0..graph.count()).map(|index| (index, graph.thread(index)));
    let carriers: Vec<_> = all()
        .filter_map(|(_, it)| it.object.filter(|own| !it.is_virtual && own.class.extends(CARRIER)))
        .collect();
    let pinned: Vec<_> = all()
        .filter(|(_, it)| it.carrier.is_some() && it.status.wait().is_some())
        .map(|(index, _)| index)
        .collect();
    if pinned.is_empty() || pinned.len() < carriers.len() {
        return Ok(Vec::new());
    }
    let is_ready = |thread: &Thread<'_>| {
        thread.is_virtual && thread.carrier.is_none() && thread.status == Status::Runnable
    };
    let ready: Vec<_> = all().filter(|(_, thread)| is_ready(thread)).map(|(index, _)| index).collect();
    // Without a walk of the heap, only the scheduler's queues tell of them.
    let scheduler = carriers.first().map(|carrier| carrier.child("pool")).transpose()?.flatten();
    let waiting =
        ready.len().max(scheduler.map(super::executors::queued).transpose()?.map_or(0, |tasks| tasks.len()));
    if waiting == 0 {
        return Ok(Vec::new());
    }
    let mut pins = BTreeMap::<_, Vec<_>>::new();
    for &thread in &pinned {
        pins.entry(pin(graph, thread)).or_default().push(thread);
    }
    let note =
        |(pin, threads): (&String, &Vec<usize>)| format!("{} pinned {pin}", listed(&graph.names(threads)));
    Ok(vec![Cause {
        kind: HangKind::Pinned,
        headline: format!(
            "Pinned carriers: virtual threads that wait hold all {}, and {} cannot run.",
            counted(pinned.len(), "carrier"),
            counted(waiting, "other virtual thread"),
        ),
        culprits: graph.names(&pinned),
        notes: pins.iter().take(SHOWN_PINS).map(note).collect(),
        stuck: pinned.into_iter().chain(ready).filter(|&thread| !is_explained[thread]).collect(),
    }])
}

/// The frame that keeps a virtual thread on its carrier.
fn pin(graph: &WaitGraph<'_>, thread: usize) -> String {
    let stack = &graph.locks.stacks[thread];
    let mut below_wait = stack.calls.iter().skip_while(|call| call.method.is_native());
    if let Some(call) = below_wait.find(|call| call.method.is_native() || call.name() == "<clinit>") {
        return format!(
            "by the {} {}",
            if call.method.is_native() { "native method" } else { "class initialiser" },
            call.place()
        );
    }
    let monitor = stack.locks.iter().find(|lock| lock.relation != Relation::Parked);
    match monitor.and_then(|lock| stack.calls.get(lock.call)) {
        Some(call) => format!("by `synchronized` at {}", call.place()),
        None => format!("at {}", graph.place(thread)),
    }
}

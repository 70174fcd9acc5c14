//! The hangs that the VM itself causes: a safepoint that is not reached, and collections without end.

use crate::analysis::hangs::{self, Hang, HangKind, WaitGraph, counted, listed, telling_place};
use crate::analysis::hotspot::usage;
use crate::model::Status;
use crate::model::hotspot::{HotSpot, ThreadList};
use crate::stack::Part;
use crate::vm::unexported::event_logs::Event;
use crate::vm::unexported::safepoint::Operation;
use crate::vm::{ThreadState, Uptime, Vm};
use crate::{Error, Harmless, Problem, ProblemKind, Result};

/// In seconds. A safepoint is reached in far less.
const LEAST_TIME_TO_SAFEPOINT: f64 = 0.3;
/// The collector is back to back if so many collections take this share of the time.
const LEAST_COLLECTIONS: usize = 4;
const LEAST_DUTY: f64 = 0.75;
const LEAST_FULL_COLLECTIONS: u64 = 3;
const NEARLY_FULL: f64 = 0.9;

/// The VM's hangs and the program's, likeliest cause first.
pub fn all_hangs(hotspot: &HotSpot, threads: &ThreadList<'_>, graph: &WaitGraph<'_>) -> Result<Vec<Hang>> {
    let vm: &Vm = &hotspot.jvm;
    let mut all = hangs::find(graph)?;
    let events = vm.events();
    all.extend(vm.problems().tolerate(unreached_safepoint(threads, graph, &events)).flatten());
    all.extend(vm.problems().tolerate(back_to_back(threads, graph, &events)).flatten());
    all.sort_by_key(|hang| hang.kind);
    Ok(all)
}

/// Whether threads are on their way to a safepoint, which a moment later they have most often reached.
pub fn is_nearing_safepoint(vm: &Vm) -> Result<bool> {
    for thread in vm.threads()? {
        if thread.state(vm)? == ThreadState::Java {
            return Ok(vm.events().guess().is_some_and(|events| Operation::under_way(&events).is_some()));
        }
    }
    Ok(false)
}

/// For a question that only the event logs can answer, where they cannot be read.
fn unknown(question: &str, cause: &Error) -> Problem {
    Problem::new(ProblemKind::Unsupported, format_args!("whether {question} is unknown: {cause}"))
}

/// The threads in one state that Java calls runnable.
fn runnable_in(
    threads: &ThreadList<'_>,
    graph: &WaitGraph<'_>,
    is_wanted: fn(ThreadState) -> bool,
) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for (index, thread) in threads.all.iter().enumerate() {
        let Some((record, top)) = thread.record.zip(graph.calls(index).first()) else { continue };
        let is_idle = top.name().starts_with("waitFor") && top.is_in_jdk();
        if thread.part != Part::Carrier
            && thread.status == Status::Runnable
            && !is_idle
            && is_wanted(record.state(threads.stacks.java.vm())?)
        {
            found.push(index);
        }
    }
    Ok(found)
}

fn unreached_safepoint(
    threads: &ThreadList<'_>,
    graph: &WaitGraph<'_>,
    events: &Result<Vec<Event>>,
) -> Result<Option<Hang>, Problem> {
    let vm = threads.stacks.java.vm();
    let running = runnable_in(threads, graph, |state| state == ThreadState::Java)?;
    if running.is_empty() {
        return Ok(None);
    }
    let last = || vm.time_of_last_safepoint().map(|time| time.as_secs_f64());
    let (purpose, start) = match (events.as_deref().map(Operation::under_way), vm.is_synchronizing()) {
        (Ok(Some(operation)), _) => (format!("the VM operation {}", operation.name), Some(operation.start)),
        (Ok(None), Some(true)) => ("the VM's periodic cleanup".into(), last()),
        (Err(_), Some(true)) => ("the VM".into(), last()),
        (Err(cause), None) => return Err(unknown("the VM waits for a safepoint", cause)),
        (Ok(None), None) | (_, Some(false)) => return Ok(None),
    };
    let waited = match (vm.uptime(), start) {
        (Some(Uptime::About(now)), Some(start)) if now.as_secs_f64() - start < LEAST_TIME_TO_SAFEPOINT => {
            return Ok(None);
        }
        (Some(Uptime::About(now)), Some(start)) => {
            format!("for about {:.0} s", (now.as_secs_f64() - start).max(1.0))
        }
        _ => "for an unknown time".into(),
    };
    let stuck = runnable_in(threads, graph, |state| state == ThreadState::Blocked)?;
    let culprits = graph.names(&running);
    let mut lines =
        vec![format!("A safepoint is not reached: {purpose} has waited {waited} for {}.", listed(&culprits))];
    lines.push(format!(
        "  {} runs compiled code that does not poll, such as a counted loop\n      at {}",
        culprits[0].quoted(60),
        graph.place(running[0])
    ));
    lines.extend(stopped_line(graph, &stuck));
    lines.push("  -XX:+UseCountedLoopSafepoints makes such loops poll.".into());
    let description = lines.join("\n");
    Ok(Some(Hang {
        kind: HangKind::Safepoint,
        threads: graph.names(&stuck),
        culprits,
        description,
        edges: Vec::new(),
    }))
}

fn stopped_line(graph: &WaitGraph<'_>, stuck: &[usize]) -> Option<String> {
    let place = telling_place(graph.calls(*stuck.first()?))?;
    Some(format!(
        "  {} stopped for it: {}\n      at {place}",
        counted(stuck.len(), "thread"),
        listed(&graph.names(stuck))
    ))
}

/// The number in "(full 12)", which the history of the heap starts each entry with.
fn full_collections(event: &Event) -> Option<u64> {
    event.message.as_str().split_once("(full ")?.1.split_once(')')?.0.parse().guess()
}

fn back_to_back(
    threads: &ThreadList<'_>,
    graph: &WaitGraph<'_>,
    events: &Result<Vec<Event>>,
) -> Result<Option<Hang>, Problem> {
    let vm = threads.stacks.java.vm();
    let events = match events {
        Ok(events) => events,
        Err(_) if vm.read(vm.heap()?, "CollectedHeap::_total_collections")? < LEAST_COLLECTIONS as u64 => {
            return Ok(None);
        }
        Err(cause) => return Err(unknown("the collector runs back to back", cause)),
    };
    let history: Vec<_> = events.iter().filter(|event| event.is_of_heap()).collect();
    let is_start = |event: &Event| {
        event.message.as_str().lines().next().is_some_and(|line| line.to_lowercase().contains("before"))
    };
    let pauses: Vec<_> =
        history.windows(2).filter(|pair| is_start(pair[0])).map(|pair| pair[1].time - pair[0].time).collect();
    let (Some(first), Some(last), Some(newest)) = (history.first(), history.last(), events.last()) else {
        return Ok(None);
    };
    let collecting: f64 = pauses.iter().sum();
    let duty = collecting / (last.time - first.time);
    let full = full_collections(last)
        .zip(full_collections(first))
        .map_or(0, |(last, first)| last.saturating_sub(first));
    let used: u64 = usage::by_bounds(vm)?.iter().map(|space| space.used).sum();
    let fullness = used as f64 / usage::limit(vm).unwrap_or(u64::MAX) as f64;
    let stuck = runnable_in(threads, graph, |state| state == ThreadState::Blocked)?;
    let is_now = is_start(last)
        || !stuck.is_empty()
        || runnable_in(threads, graph, ThreadState::is_busy)?.len() > stuck.len();
    let now = match vm.counter("sun.os.hrt.ticks").and(vm.uptime()) {
        Some(Uptime::About(now)) => now.as_secs_f64(),
        _ => newest.time,
    };
    let is_recent = is_start(last)
        || now - last.time < (collecting / pauses.len().max(1) as f64).max(LEAST_TIME_TO_SAFEPOINT);
    let is_in_vain = full >= LEAST_FULL_COLLECTIONS || fullness >= NEARLY_FULL;
    if pauses.len() < LEAST_COLLECTIONS || duty < LEAST_DUTY || !is_in_vain || !is_recent || !is_now {
        return Ok(None);
    }
    let mut lines = vec![format!(
        "The collector runs back to back: its last {} collections took {:.0}% of the time, and the heap is {:.0}% full.",
        pauses.len(),
        100.0 * duty,
        100.0 * fullness,
    )];
    lines.extend(stopped_line(graph, &stuck));
    lines.push("  `leaks` says what holds the memory, and `events` lists the collections.".into());
    let description = lines.join("\n");
    Ok(Some(Hang {
        kind: HangKind::Collector,
        threads: graph.names(&stuck),
        culprits: Vec::new(),
        description,
        edges: Vec::new(),
    }))
}

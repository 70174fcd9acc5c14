//! A finalizer thread that does not get on, while objects wait for it.

use super::graph::WaitGraph;
use super::{Cause, HangKind, naming};
use crate::Result;

/// The backlog that tells a hang from a `finalize` that takes its time: if the thread waits, and if it runs.
const LEAST_BEHIND_WAITING: i64 = 10;
const LEAST_BEHIND_RUNNING: i64 = 10_000;

pub(super) fn stuck(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let runs_finalizers = |&thread: &usize| {
        graph
            .calls(thread)
            .iter()
            .any(|call| call.name() == "runFinalizer" && call.class_name() == "java.lang.ref.Finalizer")
    };
    let Some(thread) = (0..graph.count()).find(runs_finalizers) else { return Ok(Vec::new()) };
    let Some(class) = graph.objects().jdk_class("java.lang.ref.Finalizer") else { return Ok(Vec::new()) };
    let Some(queue) = class.static_value("queue")?.reference() else { return Ok(Vec::new()) };
    let backlog = graph.objects().object(queue)?.integer("queueLength")?;
    let is_waiting =
        graph.thread(thread).status.wait().is_some() || graph.calls(thread)[0].method.is_native();
    if backlog < if is_waiting { LEAST_BEHIND_WAITING } else { LEAST_BEHIND_RUNNING } {
        return Ok(Vec::new());
    }
    let method = graph.calls(thread).iter().find(|call| call.name() == "finalize");
    let mut notes = Vec::from_iter(method.map(|call| format!("It is inside {}", call.place())));
    if !is_waiting || is_explained[thread] {
        notes.push(naming::activity(graph, thread)?);
    }
    Ok(vec![Cause {
        kind: HangKind::Collector,
        headline: format!(
            "The finalizer thread is stuck: {backlog} objects wait for it, and cannot be collected."
        ),
        stuck: if is_explained[thread] { Vec::new() } else { vec![thread] },
        culprits: graph.names(&[thread]),
        notes,
    }])
}

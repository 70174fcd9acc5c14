//! What the collector is doing.

use super::Space;
use crate::vm::{Collector, Vm};
use crate::{Problem, ProblemKind, Result};
use std::fmt;

/// A phase in which objects move. It is shown as the reason why an answer is not exact.
#[derive(Clone, Copy)]
pub struct Phase(&'static str);

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the JVM was in {}, so objects may be missing, stale or seen twice", self.0)
    }
}

impl From<Phase> for Problem {
    fn from(phase: Phase) -> Self {
        Self::new(ProblemKind::Moment, phase)
    }
}

pub fn moving_phase(vm: &Vm) -> Result<Option<Phase>> {
    if vm.is_collecting()? {
        return Ok(Some(Phase(pause_kind(vm).unwrap_or("a garbage collection"))));
    }
    let is_concurrent = matches!(vm.collector, Collector::Shenandoah | Collector::Z);
    let is_evacuating = is_concurrent && Space::list(vm)?.0.iter().any(|space| space.is_evacuating);
    Ok(is_evacuating.then_some(Phase("the evacuation of a concurrent collection")))
}

/// The counters tell which kind of pause has begun and not ended. A full collection may be inside a young one.
fn pause_kind(vm: &Vm) -> Option<&'static str> {
    let kinds = match vm.collector {
        Collector::Shenandoah | Collector::Z | Collector::Epsilon => return None,
        Collector::G1 => {
            ["a young or mixed collection", "a full collection", "a concurrent collection's pause"]
        }
        _ => ["a young collection", "a full collection", "a concurrent collection's pause"],
    };
    let time = |kind, which| vm.counter(&format!("sun.gc.collector.{kind}.last{which}Time"));
    (0..kinds.len()).rev().find(|&kind| time(kind, "Entry") > time(kind, "Exit")).map(|kind| kinds[kind])
}

//! What the collector is doing.

use super::collectors::{Adapter, Pauses};
use super::{Role, Space};
use crate::layout::MarkFormat;
use crate::oops::Jvm;
use crate::vm::Vm;
use crate::{Addr, Harmless, Problem, ProblemKind, Result};
use std::fmt;

/// The numbers of the collectors in the performance counters.
const YOUNG: usize = 0;
const FULL: usize = 1;
const CONCURRENT: usize = 2;
/// Fewer full collections than this are no pattern.
const LEAST_FULL_COLLECTIONS: i64 = 4;

/// A phase in which objects move. It is shown as the reason why an answer is not exact.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Young,
    YoungOrMixed,
    Full,
    /// No performance counter names the pause, and no object has been evacuated. It is read as a full
    /// collection.
    FullOrIdle,
    ConcurrentPause,
    Evacuation,
    Unknown,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Young => "a young collection",
            Self::YoungOrMixed => "a young or mixed collection",
            Self::Full => "a full collection",
            Self::ConcurrentPause => "a concurrent collection's pause",
            Self::Evacuation => "the evacuation of a concurrent collection",
            Self::FullOrIdle | Self::Unknown => "a garbage collection",
        };
        let effect = if self.is_full() {
            "only reachable objects are counted, and their hashes and locks may be missing"
        } else {
            "objects may be missing, stale or seen twice"
        };
        write!(f, "the JVM was in {name}, so {effect}")
    }
}

impl From<Phase> for Problem {
    fn from(phase: Phase) -> Self {
        Self::new(ProblemKind::Moment, phase)
    }
}

impl Phase {
    pub fn is_full(self) -> bool {
        matches!(self, Self::Full | Self::FullOrIdle)
    }

    /// Whether this is one of many full collections in a row, so that waiting would only lead into the next.
    /// That is so if the program ran for less time since the last than a full collection takes.
    pub fn is_thrashing(self, vm: &Vm) -> bool {
        let counter = |name| collector_counter(vm, FULL, name);
        let Some(count) = counter("invocations") else { return false };
        let Some(time) = counter("time") else { return false };
        let Some(entry) = counter("lastEntryTime") else { return false };
        let Some(exit) = counter("lastExitTime") else { return false };
        self.is_full() && count >= LEAST_FULL_COLLECTIONS && entry.saturating_sub(exit) < time / count
    }
}

pub fn moving_phase(jvm: &Jvm) -> Result<Option<Phase>> {
    if jvm.is_collecting()? {
        return pause_kind(jvm).map(Some);
    }
    if Adapter::of(jvm).evacuates_concurrently && is_evacuating(jvm)? {
        return Ok(Some(Phase::Evacuation));
    }
    Ok(None)
}

fn is_evacuating(vm: &Vm) -> Result<bool> {
    Ok(Space::list(vm)?.iter().any(|space| space.is_evacuating))
}

fn collector_counter(vm: &Vm, collector: usize, name: &str) -> Option<i64> {
    vm.counter(&format!("sun.gc.collector.{collector}.{name}"))
}

fn pause_kind(jvm: &Jvm) -> Result<Phase> {
    match Adapter::of(jvm).pauses {
        Pauses::Counted { young } => counted_pause(jvm, young),
        Pauses::FullWithoutCollectionSet if !is_evacuating(jvm)? => Ok(Phase::FullOrIdle),
        Pauses::FullWithoutCollectionSet | Pauses::Unknown => Ok(Phase::Unknown),
    }
}

/// The counters tell which kind of pause has begun and not ended. A full collection may be inside a young
/// one.
fn counted_pause(jvm: &Jvm, young: Phase) -> Result<Phase> {
    let is_open =
        |kind| collector_counter(jvm, kind, "lastEntryTime") > collector_counter(jvm, kind, "lastExitTime");
    Ok(if is_open(FULL) {
        Phase::Full
    } else if is_open(CONCURRENT) {
        Phase::ConcurrentPause
    } else if is_open(YOUNG) || has_evacuated(jvm)? {
        young
    } else {
        Phase::FullOrIdle
    })
}

/// Whether some young object has a copy that has grown older. A full collection's copies have no age.
fn has_evacuated(jvm: &Jvm) -> Result<bool> {
    let java = jvm.java()?;
    let memory = jvm.memory();
    let spaces = Space::list(jvm)?;
    let is_aged_copy = |copy: Addr| {
        let is_in = |space: &Space| {
            matches!(space.role, Role::To | Role::Survivor) && (space.bottom..space.end).contains(&copy)
        };
        let age = memory.word(copy).guess().and_then(|mark| jvm.format.mark.decode(mark).age);
        age > Some(0) && spaces.iter().any(is_in)
    };
    for space in spaces.iter().filter(|space| matches!(space.role, Role::Eden | Role::From | Role::Survivor))
    {
        let mut at = space.bottom;
        while at < space.top
            && let Some(object) = java.object(at).guess()
            && let Some(size) = java.size_of(object.class, |offset| memory.u32(at + offset)).guess()
        {
            let mark = memory.word(at)?;
            let copy = MarkFormat::pointer_in(mark);
            if MarkFormat::is_forwarded(mark)
                && copy != at
                && java.class_address(copy) == Ok(object.class.address())
                && is_aged_copy(copy)
            {
                return Ok(true);
            }
            at += size.max(jvm.format.alignment);
        }
    }
    Ok(false)
}

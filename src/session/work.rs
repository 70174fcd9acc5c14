//! A piece of work on a JVM, and what it asks of that JVM.

use super::StoppedJvm;
use crate::target::{Extent, Target, budget};
use crate::{Error, Problems, Result};
use std::path::Path;

/// How still the JVM must be for an answer to be right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// Only the VM's own structures.
    Structures,
    /// Single objects, so the collector must not be in a pause.
    Objects,
    /// All objects, so the collector must not be moving any. A live JVM is copied and let go.
    Heap,
    /// The same, but they are only counted, which takes no longer than copying them.
    Counts,
    /// `Heap` if there are virtual threads, which only a walk finds; otherwise `Objects`.
    Threads,
    /// The heap as a walk needs it, but only its bytes.
    Bytes,
    /// All objects in any order, so even a JVM that a debugger holds is copied.
    Copy,
}

impl Needs {
    /// Refuses an analysis of the heap if there is too little memory for any.
    pub fn check_memory(self) -> Result<()> {
        if matches!(self, Self::Heap | Self::Copy) { budget::check_least() } else { Ok(()) }
    }
}

/// What decides when a JVM is paused, and whether it is copied.
pub trait Demands {
    fn needs(&self) -> Needs;

    /// Whether on this JVM it needs a copy after all.
    fn follows_references(&self, _: &StoppedJvm) -> bool {
        false
    }

    /// Whether it would take a safepoint that is under way for a hang.
    fn judges_safepoints(&self) -> bool {
        false
    }

    /// What a copy of a live JVM must hold for it.
    fn extent(&self) -> Extent {
        Extent::Runtime
    }

    /// Whether it reads so much that even on a small JVM it outlasts a copy.
    fn is_slow(&self) -> bool {
        false
    }

    /// Whether it compresses the bytes that it reads, which takes longer than any copy.
    fn compresses(&self) -> bool {
        false
    }
}

impl Demands for Needs {
    fn needs(&self) -> Needs {
        *self
    }
}

/// Whether a JVM waits for the work that reads it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// It is a core, a copy, or in a debugger's hands.
    Relaxed,
    /// It is paused for this work, which must not block until [`Work::on_release`].
    JvmIsWaiting,
}

/// What a session runs.
pub trait Work: Demands {
    /// Refuses the work before anything is paused or copied for it. `core` is the file that it would read.
    fn check(&self, core: Option<&Path>) -> Result<()>;

    fn read(&mut self, jvm: &StoppedJvm, urgency: Urgency) -> Result<()>;

    fn read_dump(&mut self, dump: &super::OpenDump) -> Result<()>;
    /// Answers from the bytes alone, when a core is too damaged for `read`, which gave `error`.
    fn salvage(&mut self, target: &Target, error: Error) -> Result<()>;

    /// The JVM that waited for `read` runs again.
    fn on_release(&mut self) -> Result<()>;

    /// Where whatever spoils its answer is reported.
    fn problems(&self) -> &Problems;

    /// Takes a fact that is worth knowing, but spoils nothing.
    fn note(&mut self, note: String);
}

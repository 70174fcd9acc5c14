//! A JVM that holds still, and what has been learnt of it.

use super::{Demands, Needs, Reuse, Urgency, Work};
use crate::analysis::graph::{self};
use crate::analysis::hotspot::snapshot;
use crate::error::cached;
use crate::heap::{self, Phase};
use crate::model::hotspot::{HotSpot, threads};
use crate::oops::Jvm;
use crate::target::{Extent, Target};
use crate::vm::{Build, Vm, quirks};
use crate::{Problems, Result};
use std::sync::{Arc, OnceLock};

pub struct StoppedJvm {
    pub hotspot: HotSpot,
    pub reuse: Reuse,
    build: Arc<Build>,
    moving_phase: OnceLock<Option<Phase>>,
    pub graph: graph::Cache,
    /// By [`Extent`].
    copies: [OnceLock<Box<StoppedJvm>>; 2],
}

impl StoppedJvm {
    pub fn open(target: Target, reuse: Reuse) -> Result<Self> {
        let build = Arc::new(Build::find(&target)?);
        Self::of_build(target, build, reuse)
    }

    /// For a target whose libjvm has been read before.
    pub fn of_build(target: Target, build: Arc<Build>, reuse: Reuse) -> Result<Self> {
        Ok(Self {
            hotspot: HotSpot::new(Jvm::new(Vm::new(target, build.clone())?)),
            reuse,
            build,
            moving_phase: OnceLock::new(),
            graph: graph::Cache::default(),
            copies: Default::default(),
        })
    }

    pub fn build(&self) -> &Arc<Build> {
        &self.build
    }

    pub fn target(&self) -> &Target {
        &self.hotspot.jvm.target
    }

    /// Runs `work` on this JVM or on a copy, and tells it all that spoils its answer.
    pub fn perform(&self, work: &mut dyn Work, urgency: Urgency) -> Result<()> {
        work.check(self.target().core_path.as_deref())?;
        if self.needs_copy(work)? {
            return self.copy(work.extent())?.perform(work, urgency);
        }
        if let Some(note) = quirks::untested_release(&self.build) {
            work.note(note);
        }
        self.report_condition(work, work.problems());
        let outcome = work.read(self, urgency);
        self.report_losses(work.problems());
        outcome
    }

    /// Reports what spoils an answer before anything is read: the core's defects, and a collection under way.
    pub fn report_condition(&self, demands: &dyn Demands, problems: &Problems) {
        problems.report_all(self.target().defects());
        let Some(phase) = problems.tolerate(self.disturbance(demands)).flatten() else { return };
        problems.report(phase);
        // Reading the heap's map may move objects, so it comes before any is read.
        if phase.is_full()
            && self.target().is_file()
            && let Some(heap) = problems.tolerate(self.hotspot.heap())
        {
            problems.report_all(heap.stage());
        }
    }

    /// Hands over the losses that reading has met since the last call.
    pub fn report_losses(&self, problems: &Problems) {
        problems.report_all(self.target().unpacking_failure());
        problems.take_from(self.hotspot.jvm.problems());
    }

    /// What `demands` come to on this JVM. That is never `Needs::Threads`.
    pub(super) fn needs(&self, demands: &dyn Demands) -> Result<Needs> {
        if demands.follows_references(self) {
            return Ok(Needs::Copy);
        }
        Ok(match demands.needs() {
            Needs::Threads if threads::may_have_virtual(self.hotspot.jvm.java()?) => Needs::Heap,
            Needs::Threads => Needs::Objects,
            needs => needs,
        })
    }

    /// What the collector is doing that would spoil the answer.
    pub(super) fn disturbance(&self, demands: &dyn Demands) -> Result<Option<Phase>> {
        match self.needs(demands)? {
            Needs::Structures => Ok(None),
            Needs::Objects if !self.hotspot.jvm.is_collecting()? => Ok(None),
            _ => cached(&self.moving_phase, || heap::moving_phase(&self.hotspot.jvm)).copied(),
        }
    }

    /// Whether the work reads frames, and some thread's cannot be told at this moment.
    pub(super) fn has_awkward_thread(&self, demands: &dyn Demands) -> bool {
        // The work will meet any failure again, and report it.
        matches!(demands.needs(), Needs::Threads | Needs::Copy)
            && matches!(self.hotspot.jvm.java().and_then(threads::any_at_awkward_moment), Ok(true))
    }

    /// Whether the work would chase pointers all over a heap that is not in a file.
    pub(super) fn needs_copy(&self, demands: &dyn Demands) -> Result<bool> {
        if self.target().is_file() {
            return Ok(false);
        }
        Ok(match self.needs(demands)? {
            Needs::Copy => true,
            Needs::Heap | Needs::Counts => self.hotspot.heap()?.unparsable.is_some(),
            Needs::Structures | Needs::Objects | Needs::Threads | Needs::Bytes => false,
        })
    }

    /// The same JVM, from a private snapshot.
    fn copy(&self, extent: Extent) -> Result<&Self> {
        let make = || {
            let target = snapshot::plan(&self.hotspot.jvm, extent)?.into_target()?;
            Ok(Box::new(Self::of_build(target, self.build.clone(), self.reuse)?))
        };
        cached(&self.copies[extent as usize], make).map(Box::as_ref)
    }
}

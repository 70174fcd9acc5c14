//! A JVM that holds still, and what commands have learnt of it.

use super::Session;
use crate::analysis::graph::{self, Graph};
use crate::analysis::hotspot::snapshot;
use crate::command::render::output::Out;
use crate::command::{Needs, Run};
use crate::error::cached;
use crate::heap::{self, Heap, ObjectSet};
use crate::model::hotspot::{HotSpot, threads};
use crate::oops::{Java, Jvm};
use crate::target::{Extent, Target};
use crate::vm::{Build, Vm, quirks};
use crate::{Addr, Progress, Result};
use std::ffi::OsStr;
use std::sync::{Arc, OnceLock};

/// Gives the value of an expression in a debugger's language.
pub type Evaluate<'a> = &'a dyn Fn(&str) -> Result<Addr>;

pub struct Still {
    pub hotspot: HotSpot,
    build: Arc<Build>,
    /// More commands will follow, so it pays to work out more than one needs.
    lasts: bool,
    moving_phase: OnceLock<Option<heap::Phase>>,
    graph: graph::Cache,
    copy: OnceLock<Box<Still>>,
}

/// What a command runs on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub hotspot: &'a HotSpot,
    pub jvm: &'a Jvm,
    pub evaluate: Option<Evaluate<'a>>,
    pub more_commands_follow: bool,
    still: &'a Still,
}

impl Still {
    pub fn new(target: Target, build: Arc<Build>, lasts: bool) -> Result<Self> {
        let hotspot = HotSpot::new(Jvm::new(Vm::new(target, build.clone())?));
        let graph = graph::Cache::default();
        Ok(Self { hotspot, build, lasts, moving_phase: OnceLock::new(), graph, copy: OnceLock::new() })
    }

    pub fn context<'a>(&'a self, evaluate: Option<Evaluate<'a>>) -> Context<'a> {
        Context {
            hotspot: &self.hotspot,
            jvm: &self.hotspot.jvm,
            evaluate,
            more_commands_follow: self.lasts,
            still: self,
        }
    }

    pub fn needs(&self, command: &dyn Run) -> Result<Needs> {
        Ok(match command.needs() {
            _ if command.follows_references(&self.context(None)) => Needs::Copy,
            Needs::Threads if threads::may_have_virtual(self.hotspot.jvm.java()?) => Needs::Heap,
            Needs::Threads => Needs::Objects,
            needs => needs,
        })
    }

    /// What the collector is doing that would spoil a command's answer.
    pub fn disturbance(&self, command: &dyn Run) -> Result<Option<heap::Phase>> {
        match self.needs(command)? {
            Needs::Structures => Ok(None),
            Needs::Objects if !self.hotspot.jvm.is_collecting()? => Ok(None),
            _ => cached(&self.moving_phase, || heap::moving_phase(&self.hotspot.jvm)).copied(),
        }
    }

    /// Whether a command reads frames, and some thread's cannot be told at this moment.
    pub fn has_awkward_thread(&self, command: &dyn Run) -> bool {
        // The command will meet any failure again, and report it.
        matches!(command.needs(), Needs::Threads | Needs::Copy)
            && matches!(self.hotspot.jvm.java().and_then(threads::any_at_awkward_moment), Ok(true))
    }

    /// Whether a command would chase pointers all over a heap that is not in a file.
    pub fn needs_copy(&self, command: &dyn Run) -> Result<bool> {
        if self.hotspot.jvm.target.is_file() {
            return Ok(false);
        }
        Ok(match self.needs(command)? {
            Needs::Copy => true,
            Needs::Heap | Needs::Counts => self.context(None).heap()?.unparsable.is_some(),
            Needs::Structures | Needs::Objects | Needs::Threads | Needs::Bytes => false,
        })
    }

    /// The same JVM, from a private snapshot.
    fn copy(&self) -> Result<&Self> {
        let make = || {
            Ok(Box::new(Self::new(
                snapshot::plan(&self.hotspot.jvm, Extent::Runtime)?.into_target()?,
                self.build.clone(),
                self.lasts,
            )?))
        };
        cached(&self.copy, make).map(Box::as_ref)
    }

    pub fn run(&self, command: &dyn Run, evaluate: Option<Evaluate<'_>>, out: &mut Out<'_>) -> Result<()> {
        self.read_for(command, evaluate, out)?;
        command.publish(out)
    }

    /// The part of a command for which the JVM must hold still.
    pub fn read_for(
        &self,
        command: &dyn Run,
        evaluate: Option<Evaluate<'_>>,
        out: &mut Out<'_>,
    ) -> Result<()> {
        if let Some(destination) = command.destination() {
            destination.check(self.hotspot.jvm.target.core_path.as_deref())?;
        }
        if self.needs_copy(command)? {
            return self.copy()?.read_for(command, evaluate, out);
        }
        if let Some(note) = quirks::untested_release(&self.hotspot.jvm) {
            out.remarks.note(note);
        }
        out.lost(self.hotspot.jvm.target.defects());
        let phase = out.tolerate(self.disturbance(command)).flatten();
        out.lost(phase);
        // Reading the heap's map may move objects, so it comes before any is read.
        if phase.is_some_and(heap::Phase::is_full) && self.hotspot.jvm.target.is_file() {
            let stage = out.tolerate(self.context(None).heap()).and_then(|heap| heap.stage());
            out.lost(stage);
        }
        let outcome = command.run(&self.context(evaluate), out);
        out.remarks.problems.take_from(self.hotspot.jvm.problems());
        outcome
    }
}

impl<'a> Context<'a> {
    /// Another target, found as this one was.
    pub fn open(&self, target: &OsStr) -> Result<Session> {
        Session::open(target, self.jvm.target.locator(), false)
    }

    pub fn java(&self) -> Result<Java<'a>> {
        self.jvm.java()
    }

    pub fn heap(&self) -> Result<Heap<'a>> {
        self.hotspot.heap()
    }

    /// The objects that are strongly reachable.
    pub fn live(&self, out: &mut Out<'_>) -> Result<&'a ObjectSet> {
        self.hotspot.live(&out.progress())
    }

    /// What has spoilt the answer so far, a line each.
    pub fn problems_so_far(&self, out: &Out<'_>) -> Vec<String> {
        out.remarks.problems.take_from(self.jvm.problems());
        out.remarks.listed_problems()
    }

    pub fn graph<'g>(&self, progress: &'g dyn Progress) -> Result<Graph<'g>>
    where
        'a: 'g,
    {
        Graph::new(self.hotspot, &self.still.graph, progress)
    }
}

//! What a command runs on.

use super::render::output::{self, Out};
use crate::analysis::graph::{Graph, Locals};
use crate::analysis::hotspot::footprint::Footprint;
use crate::analysis::hotspot::native_holders;
use crate::analysis::hotspot::native_holders::NativeHolder;
use crate::analysis::leaks;
use crate::analysis::leaks::Leaks;
use crate::heap::{Heap, ObjectSet};
use crate::model::Image;
use crate::model::hotspot::HotSpot;
use crate::oops::{Java, Jvm};
use crate::session::{Reuse, Session, StoppedJvm};
use crate::target::Extent;
use crate::{Addr, Progress, Result};
use std::ffi::OsStr;

/// Gives the value of an expression in a debugger's language.
pub type Evaluate<'a> = &'a dyn Fn(&str) -> Result<Addr>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub hotspot: &'a HotSpot,
    pub jvm: &'a Jvm,
    pub evaluate: Option<Evaluate<'a>>,
    /// If so, it pays to work out more than this command needs.
    pub more_commands_follow: bool,
    /// What the command has asked for of a live JVM.
    pub(super) extent: Extent,
    stopped: &'a StoppedJvm,
}

impl<'a> Context<'a> {
    pub fn new(stopped: &'a StoppedJvm, evaluate: Option<Evaluate<'a>>) -> Self {
        Self {
            hotspot: &stopped.hotspot,
            jvm: &stopped.hotspot.jvm,
            evaluate,
            more_commands_follow: stopped.reuse == Reuse::Repeatedly,
            extent: Extent::Runtime,
            stopped,
        }
    }

    /// Another target, found as this one was.
    pub fn open(&self, target: &OsStr) -> Result<Session> {
        Session::open(target, self.jvm.target.locator(), Reuse::Once, &output::Progress::new(true))
    }

    pub fn java(&self) -> Result<Java<'a>> {
        self.jvm.java()
    }

    pub fn heap(&self) -> Result<Heap<'a>> {
        self.hotspot.heap()
    }

    /// The objects that are strongly reachable.
    pub fn live(&self, out: &mut Out<'_>) -> Result<&'a ObjectSet> {
        Image::reachable(self.hotspot, &out.progress())
    }

    /// Whether its native memory is at hand. A live JVM is not copied whole unless a command asks for that.
    pub fn has_native_memory(&self) -> bool {
        self.jvm.target.core_path.is_some() || (self.jvm.target.is_file() && self.extent == Extent::Whole)
    }

    /// The suspects in the heap, in Metaspace and, if it is at hand, in native memory.
    pub fn leaks(&self, out: &Out<'_>) -> Result<(Leaks, Option<Vec<NativeHolder>>)> {
        let progress = out.progress();
        let graph = self.graph(&progress)?;
        let mut native = None;
        if self.has_native_memory() {
            let tree = graph.dominators(Locals::Fallback)?;
            let find = |footprint| {
                native_holders::find(self.hotspot, &footprint, &graph, &|object| tree.node(object).is_some())
            };
            native = out.tolerate(Footprint::read(self.jvm).and_then(find));
        }
        let mut found = leaks::find(&graph)?;
        found.add(native.iter().flat_map(|holders| native_holders::suspects(holders)));
        Ok((found, native))
    }

    /// What has spoilt the answer so far, a line each.
    pub fn problems_so_far(&self, out: &Out<'_>) -> Vec<String> {
        self.stopped.report_losses(&out.remarks.problems);
        out.remarks.listed_problems()
    }

    pub fn graph<'g>(&self, progress: &'g dyn Progress) -> Result<Graph<'g>>
    where
        'a: 'g,
    {
        self.stopped.graph(progress)
    }
}

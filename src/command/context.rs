//! What a command runs on.

use super::render::output::{self, Out};
use crate::analysis::graph::{Graph, Locals};
use crate::analysis::hotspot::footprint::Footprint;
use crate::analysis::hotspot::native_holders;
use crate::analysis::hotspot::native_holders::NativeHolder;
use crate::analysis::leaks::Leaks;
use crate::analysis::{graph, leaks};
use crate::error::bail;
use crate::heap::Heap;
use crate::model::hotspot::HotSpot;
use crate::model::{Image, ObjectSet, Objects};
use crate::oops::{Java, Jvm};
use crate::session::{OpenDump, Reuse, Session, StoppedJvm};
use crate::target::Extent;
use crate::{Addr, Progress, Result};
use std::ffi::OsStr;

/// Gives the value of an expression in a debugger's language.
pub type Evaluate<'a> = &'a dyn Fn(&str) -> Result<Addr>;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub image: &'a dyn Image,
    pub evaluate: Option<Evaluate<'a>>,
    /// If so, it pays to work out more than this command needs.
    pub more_commands_follow: bool,
    /// What the command has asked for of a live JVM.
    pub(super) extent: Extent,
    pub(super) cache: &'a graph::Cache,
    source: Origin<'a>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Jvm(&'a StoppedJvm),
    Dump(&'a OpenDump),
}

impl<'a> Context<'a> {
    pub fn new(stopped: &'a StoppedJvm, evaluate: Option<Evaluate<'a>>) -> Self {
        Self {
            image: &stopped.hotspot,
            evaluate,
            more_commands_follow: stopped.reuse == Reuse::Repeatedly,
            extent: Extent::Runtime,
            cache: &stopped.graph,
            source: Origin::Jvm(stopped),
        }
    }

    pub fn of_dump(dump: &'a OpenDump) -> Self {
        Self {
            image: &dump.heap,
            evaluate: None,
            more_commands_follow: dump.reuse == Reuse::Repeatedly,
            extent: Extent::Runtime,
            cache: &dump.graph,
            source: Origin::Dump(dump),
        }
    }

    pub fn dump(&self) -> Option<&'a OpenDump> {
        if let Origin::Dump(dump) = self.source { Some(dump) } else { None }
    }

    /// The file, unless the target is a process.
    pub fn path(&self) -> Option<&'a std::path::Path> {
        match self.source {
            Origin::Jvm(stopped) => stopped.target().core_path.as_deref(),
            Origin::Dump(dump) => Some(&dump.path),
        }
    }

    /// The target as it would be typed in a shell.
    pub fn target_word(&self) -> Result<String> {
        let name = match self.path() {
            Some(path) => crate::Text::from(path).to_string(),
            None => self.jvm()?.target.pid.unwrap_or(0).to_string(),
        };
        Ok(shlex::try_quote(&name).map_err(std::io::Error::other)?.into_owned())
    }

    /// Another target, found as this one was.
    pub fn open(&self, target: &OsStr) -> Result<Session> {
        let locator = match self.source {
            Origin::Jvm(stopped) => stopped.target().locator(),
            Origin::Dump(dump) => &dump.locator,
        };
        Session::open(target, locator, Reuse::Once, &output::Progress::new(true))
    }

    pub fn objects(&self) -> Result<&'a dyn Objects> {
        self.image.objects()
    }

    /// The JVM's own memory, which a heap dump lacks.
    pub fn hotspot(&self) -> Result<&'a HotSpot> {
        match self.source {
            Origin::Jvm(stopped) => Ok(&stopped.hotspot),
            Origin::Dump(_) => bail!(
                "an HPROF heap dump does not record that: it has objects and stacks, but no headers, locks, VM structures \
                 or native memory; next time use -XX:OnOutOfMemoryError='hsinspect %p snapshot FILE', or `hsinspect PID snapshot FILE`"
            ),
        }
    }

    pub fn jvm(&self) -> Result<&'a Jvm> {
        Ok(&self.hotspot()?.jvm)
    }

    pub fn java(&self) -> Result<Java<'a>> {
        self.jvm()?.java()
    }

    pub fn heap(&self) -> Result<Heap<'a>> {
        self.hotspot()?.heap()
    }

    /// The objects that are strongly reachable.
    pub fn live(&self, out: &Out<'_>) -> Result<&'a ObjectSet> {
        self.image.reachable(&out.progress())
    }

    /// Whether its native memory is at hand. A live JVM is not copied whole unless a command asks for that.
    pub fn has_native_memory(&self) -> bool {
        matches!(self.jvm(), Ok(vm) if vm.target.core_path.is_some() || (vm.target.is_file() && self.extent == Extent::Whole))
    }

    /// The suspects in the heap, in Metaspace and, if it is at hand, in native memory.
    /// The holders of native memory come with them. Unless `wants_holders`, those are looked for only if one
    /// could be a suspect.
    pub fn leaks(&self, wants_holders: bool, out: &Out<'_>) -> Result<(Leaks, Vec<NativeHolder>)> {
        let progress = out.progress();
        let graph = self.graph(&progress)?;
        let mut found = leaks::find(&graph)?;
        let mut native = Vec::new();
        if self.has_native_memory()
            && let Some(footprint) = out.tolerate(Footprint::read(self.jvm()?))
            && (wants_holders || native_holders::most_bytes(&footprint) >= found.least())
        {
            let tree = graph.dominators(Locals::Fallback)?;
            let holders = native_holders::find(self.hotspot()?, &footprint, &graph, &|object| {
                tree.node(object).is_some()
            });
            native.extend(out.tolerate(holders).into_iter().flatten());
        }
        found.add(native_holders::suspects(&native));
        Ok((found, native))
    }

    /// What has spoilt the answer so far, a line each.
    pub fn problems_so_far(&self, out: &Out<'_>) -> Vec<String> {
        match self.source {
            Origin::Jvm(stopped) => stopped.report_losses(&out.remarks.problems),
            Origin::Dump(dump) => dump.report_losses(&out.remarks.problems),
        }
        out.remarks.listed_problems()
    }

    pub fn graph<'g>(&self, progress: &'g dyn Progress) -> Result<Graph<'g>>
    where
        'a: 'g,
    {
        Graph::new(self.image, self.cache, progress)
    }
}

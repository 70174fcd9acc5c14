//! The heap: a small adapter for each collector lists its spaces, and one walker serves every analysis.

pub mod collectors;
mod full;
mod marks;
mod permgen;
mod phase;
mod tlabs;
mod walk;

pub use full::cover_moved_objects;
pub use marks::ObjectSet;
pub use phase::{Phase, moving_phase};
pub use walk::lanes::{Entry, Rules};
pub use walk::locate::Place;
pub use walk::{Batch, Found, Gap, GapCause, Other, Visitor};

use crate::oops::{Java, Jvm};
use crate::vm::unexported::{CollectorMarks, g1_bitmap};
use crate::vm::{Collector, MOST_REGIONS, Vm};
use crate::{Addr, Problem, Result};
use serde::Serialize;
use std::ops::{Deref, Range};

/// A generation's space, a region or a page.
#[derive(Clone, Debug, Serialize)]
pub struct Space {
    pub name: &'static str,
    pub bottom: Addr,
    /// Where its objects end.
    pub top: Addr,
    pub end: Addr,
    #[serde(skip)]
    pub contents: Contents,
    /// A small number that all spaces of one name share.
    #[serde(skip)]
    pub kind: usize,
    /// A concurrent collector is moving its objects out.
    #[serde(skip)]
    pub is_evacuating: bool,
    /// Below this, only the objects in the collector's bitmap are alive.
    #[serde(skip)]
    marked_below: Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Objects from bottom to top.
    Objects,
    /// Objects and the free chunks of CMS.
    FreeList,
    /// One object, which may run on into `Continuation` spaces.
    Single,
    Continuation,
    Nothing,
}

impl Space {
    /// No collector has more names for its spaces.
    pub const KINDS: usize = 8;

    pub fn new(name: &'static str, [bottom, top, end]: [Addr; 3], contents: Contents) -> Self {
        Self { name, bottom, top, end, contents, kind: 0, is_evacuating: false, marked_below: bottom }
    }

    pub fn used(&self) -> u64 {
        if self.contents == Contents::Nothing { 0 } else { self.top.min(self.end) - self.bottom }
    }

    /// The spaces of the JVM's collector, in address order, and the stretches in them that hold no objects.
    pub fn list(vm: &Vm) -> Result<(Vec<Self>, Vec<Range<Addr>>)> {
        let mut holes = Vec::new();
        let mut spaces = match vm.collector {
            Collector::Serial | Collector::Cms => generations::serial_or_cms(vm, &mut holes)?,
            Collector::Parallel => generations::parallel(vm)?,
            Collector::Epsilon => generations::epsilon(vm)?,
            Collector::G1 => g1::regions(vm)?,
            Collector::Shenandoah => shenandoah::regions(vm)?,
            Collector::Z => zgc::pages(vm)?,
        };
        spaces.sort_by_key(|space| space.bottom);
        let mut names = Vec::new();
        for space in &mut spaces {
            names.extend(Some(space.name).filter(|name| !names.contains(name)));
            space.kind = names.iter().position(|&name| name == space.name).unwrap_or(0);
        }
        let heap = vm.heap_range()?;
        let is_sound = |space: &&Self| {
            heap.start <= space.bottom
                && space.bottom <= space.top.min(space.end)
                && space.top.max(space.end) <= heap.end
        };
        if let Some(Self { name, bottom, top, end, .. }) = spaces.iter().find(|space| !is_sound(space)) {
            crate::error::bail!(
                "the JVM's record of its heap is damaged: {name} has bounds {bottom}, {top}, {end}"
            );
        }
        Ok((spaces, holes))
    }
}

/// A stretch that is all objects, one after the other. No object crosses its end.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: Addr,
    end: Addr,
    /// The index of its space.
    space: usize,
    contents: Contents,
    /// It is walked by the collector's bitmap.
    is_marked: bool,
}

impl Span {
    fn parts_in(self, runs: &[Range<Addr>]) -> impl Iterator<Item = Self> {
        let later = runs[runs.partition_point(|run| run.end <= self.start)..].iter();
        let part = move |run: &Range<Addr>| Self {
            start: self.start.max(run.start),
            end: self.end.min(run.end),
            ..self
        };
        later.take_while(move |run| run.start < self.end).map(part)
    }

    fn last_start(self) -> Addr {
        if self.contents == Contents::Single { self.start } else { self.end - 1 }
    }
}

/// Where the objects are.
pub struct Map {
    pub spaces: Vec<Space>,
    /// In address order.
    spans: Vec<Span>,
    tlabs: Vec<tlabs::Tlab>,
    metadata: permgen::Metadata,
    marks: Option<CollectorMarks>,
    /// Why its objects can only be found by tracing from the roots, if so.
    pub unparsable: Option<&'static str>,
    /// A full collection is under way, so a forwarded object is not an old copy.
    is_sliding: bool,
    settled: Option<full::Settled>,
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub java: Java<'a>,
    pub map: &'a Map,
}

impl Deref for Heap<'_> {
    type Target = Map;

    fn deref(&self) -> &Map {
        self.map
    }
}

impl Map {
    /// Inside a full collection, this may change where objects are read: see [`full`].
    pub fn read(jvm: &Jvm) -> Result<Self> {
        let vm: &Vm = jvm;
        let (mut spaces, mut holes) = Space::list(vm)?;
        let is_sliding = vm.is_collecting()? && moving_phase(jvm)?.is_some_and(Phase::is_full);
        let mut settled = None;
        if is_sliding {
            holes.clear();
            // A heap that is traced is copied to a file first.
            if vm.target.is_file() {
                settled = Some(full::settle(jvm.java()?, &mut spaces)?);
            }
            cover_moved_objects(vm, &mut spaces)?;
            for space in &mut spaces {
                space.marked_below = space.bottom;
            }
        }
        let tlabs = tlabs::active(vm)?;
        // An empty hole is still a fence: a half-built object's stale header must not lead the walk into a TLAB.
        holes.extend(tlabs.iter().flat_map(|tlab| [tlab.start..tlab.start, tlab.top..tlab.end]));
        holes.extend(spaces.iter().map(|space| space.marked_below..space.marked_below));
        holes.sort_by_key(|hole| (hole.start, hole.end));

        let mut spans = Vec::new();
        for (index, space) in spaces.iter().enumerate() {
            let span = |start, end| Span {
                start,
                end,
                space: index,
                contents: space.contents,
                is_marked: end <= space.marked_below,
            };
            match space.contents {
                Contents::Nothing | Contents::Continuation => {}
                Contents::Single => {
                    let rest =
                        spaces[index + 1..].iter().take_while(|next| next.contents == Contents::Continuation);
                    spans.push(span(space.bottom, rest.map(|next| next.top).fold(space.top, Addr::max)));
                }
                Contents::Objects | Contents::FreeList => {
                    let mut start = space.bottom;
                    let first = holes.partition_point(|hole| hole.start < space.bottom);
                    for hole in holes[first..].iter().take_while(|hole| hole.start < space.top) {
                        spans.push(span(start, hole.start));
                        start = start.max(hole.end);
                    }
                    spans.push(span(start, space.top));
                }
            }
        }
        spans.retain(|span| span.start < span.end);
        let needs_marks = spans.iter().any(|span| span.is_marked);
        let marks =
            needs_marks.then(|| g1_bitmap::find(vm, g1_bitmap::Marking::Previous)).transpose()?.flatten();
        // A region in which nothing is alive is freed, so a bitmap with no marks is the wrong one.
        let marks = marks.filter(|marks| {
            let mut starts = Vec::new();
            let mut marked = spans.iter().filter(|span| span.is_marked);
            marked.any(|span| {
                marks.starts(vm.memory(), vm.format.alignment, span.start..span.end, &mut starts).is_err()
                    || !starts.is_empty()
            })
        });
        let has_unloaded = || vm.counter("java.cls.unloadedClasses").is_none_or(|count| count > 0);
        let unparsable = match vm.collector {
            _ if is_sliding => Some("a full collection is under way"),
            Collector::Z => Some("ZGC's pages cannot be walked"),
            Collector::Shenandoah if has_unloaded() => {
                Some("Shenandoah keeps dead objects of unloaded classes")
            }
            Collector::Parallel if vm.flag_is_on("UseNUMA") => Some("eden has a hole for each NUMA node"),
            _ => (needs_marks && marks.is_none()).then_some("G1's bitmap was not found"),
        };
        Ok(Self {
            spaces,
            spans,
            tlabs,
            metadata: permgen::Metadata::resolve(vm)?,
            marks,
            unparsable,
            is_sliding,
            settled,
        })
    }

    /// How far a full collection had come, and what follows from that.
    pub fn stage(&self) -> Option<Problem> {
        self.settled.as_ref().map(|settled| settled.stage.clone())
    }

    /// The bytes that a walk covers.
    pub fn used(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }

    /// Whether `class` is one of JDK 7's classes of metadata.
    pub fn is_metadata(&self, class: Addr) -> bool {
        self.metadata.has(class)
    }

    pub fn space_at(&self, at: Addr) -> Option<&Space> {
        self.spaces[..self.spaces.partition_point(|space| space.bottom <= at)]
            .last()
            .filter(|space| at < space.end)
    }

    fn span_at(&self, at: Addr) -> Option<Span> {
        self.spans
            .get(self.spans.partition_point(|span| span.end <= at))
            .copied()
            .filter(|span| span.start <= at)
    }
}

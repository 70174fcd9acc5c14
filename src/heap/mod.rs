//! The heap: an adapter for each collector lists its spaces, and one walker serves every analysis.

mod collectors;
mod full;
mod marks;
mod object_set;
mod permgen;
mod phase;
mod space;
mod tlabs;
mod walk;

pub use full::cover_moved_objects;
pub use marks::set_bits;
pub use object_set::ObjectSet;
pub use phase::{Phase, moving_phase};
pub use space::{Contents, Role, Space};
pub use walk::{Batch, Entry, Found, Gap, GapCause, Other, Place, Rules, Visitor};

use crate::oops::{Java, Jvm};
use crate::vm::Vm;
use crate::vm::unexported::CollectorMarks;
use crate::{Addr, Problem, Result};
use collectors::Adapter;
use space::Division;
use std::ops::{Deref, Range};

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
        let Division { mut spaces, mut holes } = Division::read(vm)?;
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
        // An empty hole is still a fence: a half-built object's stale header must not lead the walk into a
        // TLAB.
        holes.extend(tlabs.iter().flat_map(|tlab| [tlab.start..tlab.start, tlab.top..tlab.end]));
        holes.extend(spaces.iter().map(|space| space.marked_below..space.marked_below));
        holes.sort_by_key(|hole| (hole.start, hole.end));

        let spans = spans_between(&holes, &spaces);
        let needs_marks = spans.iter().any(|span| span.is_marked);
        let marks = if needs_marks { checked_marks(vm, &spans)? } else { None };
        let unparsable = if is_sliding {
            Some("a full collection is under way")
        } else if needs_marks && marks.is_none() {
            Some("G1's bitmap was not found")
        } else {
            (Adapter::of(vm).unparsable)(vm)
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

    /// Whether an object of `size` bytes at `at` would end inside the stretch of objects that it starts in.
    pub fn has_room_at(&self, at: Addr, size: u64) -> bool {
        self.span_at(at).is_some_and(|span| size <= span.end - at)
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

/// What is left of the spaces around the holes. Both are in address order.
fn spans_between(holes: &[Range<Addr>], spaces: &[Space]) -> Vec<Span> {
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
    spans
}

/// The bitmap for the marked spans. A region in which nothing is alive is freed, so one with no marks is the
/// wrong one.
fn checked_marks(vm: &Vm, spans: &[Span]) -> Result<Option<CollectorMarks>> {
    let Some(marks) = (Adapter::of(vm).concurrent_marks)(vm)? else { return Ok(None) };
    let mut starts = Vec::new();
    for span in spans.iter().filter(|span| span.is_marked) {
        // The walk reports a bitmap that cannot be read.
        let is_lost =
            marks.starts(vm.memory(), vm.format.alignment, span.start..span.end, &mut starts).is_err();
        if is_lost || !starts.is_empty() {
            return Ok(Some(marks));
        }
    }
    Ok(None)
}

//! The parallel walker.
//!
//! The heap is cut into jobs of a fixed size. A job that starts in the middle of a space guesses its first object,
//! and is done again if the job before it ends elsewhere. So the result is that of one walk from the bottom up.

pub mod lanes;
pub mod locate;
pub mod parser;
pub mod sites;
pub mod window;

use super::{Contents, Heap, ObjectSet, Space, Span};
use crate::error::Fault;
use crate::layout::{Mark, MarkFormat};
use crate::{Addr, Harmless, Problem, ProblemKind, Result, parallel};
use lanes::{Entry, LANES, Lane, Rules, Track};
use parser::{Item, Step};
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use window::Window;

/// How far into a job to look for its first object. Further than this is the inside of a large array.
const SEARCH: u64 = 64 << 10;

/// An object, as a walk meets it.
#[derive(Clone, Copy)]
pub struct Found<'w> {
    pub address: Addr,
    pub size: u64,
    /// The index of its class.
    pub class: u32,
    pub space: &'w Space,
    /// Memory from its start on: at least the header, and most often all of it.
    pub bytes: &'w [u8],
}

impl Found<'_> {
    /// An unsigned integer in its first 256 bytes.
    #[inline]
    pub fn uint(&self, offset: u64, size: u64) -> u64 {
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        match (size, rest.first_chunk(), rest.first_chunk()) {
            (8, Some(&wide), _) => u64::from_le_bytes(wide),
            (.., narrow) => narrow.map_or(0, |&narrow| u32::from_le_bytes(narrow).into()),
        }
    }

    #[inline]
    pub fn mark_word(&self, format: &MarkFormat) -> u64 {
        self.uint(0, (format.word_bits / 8).into())
    }

    #[inline]
    pub fn mark(&self, format: &MarkFormat) -> Mark {
        format.decode(self.mark_word(format))
    }
}

/// Some objects that lie in one stretch of memory, in address order.
#[derive(Clone, Copy)]
pub struct Batch<'w> {
    pub start: Addr,
    /// The memory from `start` on.
    pub bytes: &'w [u8],
    pub entries: &'w [Entry],
    pub space: &'w Space,
}

impl<'w> Batch<'w> {
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = Found<'w>> {
        self.entries.iter().map(move |entry| Found {
            address: self.start + entry.offset.into(),
            size: entry.size.into(),
            class: entry.class,
            space: self.space,
            bytes: self.bytes.get(entry.offset as usize..).unwrap_or_default(),
        })
    }
}

/// Something that takes room in the heap but is no object of a loaded class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Other {
    /// The room between marked objects.
    Dead,
    /// Objects whose class is in the CDS archive but was never loaded, or has been unloaded.
    Unloaded,
    /// One of the kinds of the VM's own data that JDK 7 keeps in its permanent generation.
    Metadata(&'static str),
}

impl fmt::Display for Other {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dead => "<dead objects>",
            Self::Unloaded => "<objects whose class is not loaded>",
            Self::Metadata(name) => name,
        })
    }
}

/// Sees one job's objects, in address order. It must change nothing but itself: a job that guessed wrong is done again.
pub trait Visitor: Send {
    /// The bytes of heap in a job. A visitor that grows with what it sees should ask for less.
    fn job_size(&self) -> u64 {
        16 << 20
    }

    fn object(&mut self, object: Found<'_>);

    /// Some objects in a row. A visitor may do once for them all what it would do for each.
    fn objects(&mut self, batch: Batch<'_>) {
        batch.iter().for_each(|object| self.object(object));
    }

    /// Whether to look, as well as can be done, at what lies between marked objects.
    fn wants_dead(&self) -> bool {
        false
    }

    /// Called on the worker, once it has seen the whole job.
    fn finish(&mut self) {}

    fn other(&mut self, _what: Other, _space: &Space, _size: u64) {}
}

impl<V: Visitor + ?Sized> Visitor for Box<V> {
    fn job_size(&self) -> u64 {
        (**self).job_size()
    }

    fn object(&mut self, object: Found<'_>) {
        (**self).object(object);
    }

    fn objects(&mut self, batch: Batch<'_>) {
        (**self).objects(batch);
    }

    fn wants_dead(&self) -> bool {
        (**self).wants_dead()
    }

    fn finish(&mut self) {
        (**self).finish();
    }

    fn other(&mut self, what: Other, space: &Space, size: u64) {
        (**self).other(what, space, size);
    }
}

/// A stretch that the walk had to skip.
#[derive(Clone, Debug)]
pub struct Gap {
    pub range: Range<Addr>,
    pub cause: GapCause,
}

#[derive(Clone, Debug)]
pub enum GapCause {
    Unreadable(Fault),
    BadClass(u64),
    BadSize(u64),
}

impl Gap {
    pub fn unreadable(fault: Fault) -> Self {
        Self { range: fault.at..fault.at, cause: GapCause::Unreadable(fault) }
    }
}

impl From<&Gap> for Problem {
    fn from(gap: &Gap) -> Self {
        match gap.cause {
            GapCause::Unreadable(fault) => Self::new(Self::from(fault).kind(), gap),
            GapCause::BadClass(_) | GapCause::BadSize(_) => Self::new(ProblemKind::Damage, gap),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.range.end - self.range.start {
            0 => write!(f, "skipped the object at {}: ", self.range.start)?,
            length => write!(f, "skipped {length} bytes at {}: ", self.range.start)?,
        }
        match &self.cause {
            GapCause::Unreadable(fault) => fault.why.fmt(f),
            GapCause::BadClass(stored) => write!(f, "the class pointer {stored:#x} names no class"),
            GapCause::BadSize(size) => write!(f, "an object of {size} bytes does not fit there"),
        }
    }
}

/// The objects of a span that start in `from..until`.
#[derive(Clone, Copy)]
struct Piece {
    span: Span,
    from: Addr,
    until: Addr,
}

pub(super) struct Done<V> {
    pub visitor: V,
    pub gaps: Vec<Gap>,
    /// Where the walk began and where it stopped. `None` if it found no start.
    walked: Option<Range<Addr>>,
}

/// A worker's buffers.
pub(super) struct Scratch<'a> {
    pub window: Window<'a>,
    lanes: [Lane; LANES],
    spare: Lane,
}

impl<'a> Heap<'a> {
    /// Shows every object to a visitor made by `make`, and hands the visitors to `consume` in address order, each
    /// with the bytes that it covered. With `traced`, those are the objects. `within` narrows the walk to some
    /// runs of whole objects, in address order. Reports the gaps that a healthy JVM would not have, and returns them.
    pub fn walk<V: Visitor>(
        &self,
        traced: Option<&ObjectSet>,
        within: Option<&[Range<Addr>]>,
        make: impl Fn() -> V + Sync,
        mut consume: impl FnMut(V, u64) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        let rules = Rules::new(self.java);
        let pool = Mutex::new(Vec::new());
        let run = |job: &[Piece], known_start: Option<Addr>| {
            let new = || Scratch {
                window: Window::new(self.java.vm().memory()),
                lanes: Default::default(),
                spare: Lane::default(),
            };
            let mut scratch = pool.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_else(new);
            let done = self.run_job(&rules, &mut scratch, job, known_start, traced, make());
            pool.lock().unwrap_or_else(PoisonError::into_inner).push(scratch);
            done
        };

        let jobs = self.jobs(make().job_size(), traced, within);
        let (mut gaps, mut reached) = (Vec::new(), Addr::NULL);
        parallel::in_order(
            &jobs,
            |job| (job, run(job, None)),
            |(job, mut done)| {
                let first = job[0];
                if first.from != first.span.start
                    && done.walked.as_ref().map(|walked| walked.start) != Some(reached)
                {
                    done = run(job, Some(reached));
                }
                reached = done.walked.map_or(reached, |walked| walked.end);
                gaps.extend(done.gaps);
                consume(done.visitor, job.iter().map(|piece| piece.until - piece.from).sum())
            },
        )?;
        gaps.retain(|gap| !self.is_site(gap));
        self.java.vm().problems().report_all(&gaps);
        Ok(gaps)
    }

    /// Each job is some whole spans, or one piece of a large span.
    fn jobs(&self, size: u64, traced: Option<&ObjectSet>, within: Option<&[Range<Addr>]>) -> Vec<Vec<Piece>> {
        // A small heap is still shared between workers.
        let size = size.min((self.used() / 16).next_power_of_two().max(1 << 20));
        let (mut jobs, mut filled) = (Vec::<Vec<Piece>>::new(), size);
        let spans: Vec<_> = match traced {
            Some(traced) => self.spans.iter().flat_map(|&span| traced.split(span, size)).collect(),
            None => self.finished_spans(),
        };
        for span in
            within.map(|runs| spans.iter().flat_map(|span| span.parts_in(runs)).collect()).unwrap_or(spans)
        {
            let length = span.end - span.start;
            if length > size && span.contents != Contents::Single && !span.is_marked {
                let piece = |from: u64| {
                    vec![Piece { span, from: Addr(from), until: span.end.min(Addr(from) + size) }]
                };
                jobs.extend((span.start.0..span.end.0).step_by(size as usize).map(piece));
                filled = size;
                continue;
            }
            let piece = Piece { span, from: span.start, until: span.end };
            match jobs.last_mut() {
                Some(job) if filled + length <= size => job.push(piece),
                _ => {
                    jobs.push(vec![piece]);
                    filled = 0;
                }
            }
            filled += length;
        }
        jobs
    }

    fn run_job<V: Visitor>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        job: &[Piece],
        known_start: Option<Addr>,
        traced: Option<&ObjectSet>,
        visitor: V,
    ) -> Done<V> {
        let mut done = Done { visitor, gaps: Vec::new(), walked: None };
        for &Piece { span, from, until } in job {
            scratch.window.reset();
            if span.is_marked {
                self.run_marked(rules, scratch, span, traced, &mut done);
                continue;
            }
            let start = match known_start {
                None if from == span.start => Some(from),
                None => {
                    self.foothold(&mut scratch.window, from, until.min(from + SEARCH), span).guess().flatten()
                }
                known => known,
            };
            done.walked = start
                .map(|from| from..self.run_linear(rules, scratch, Piece { span, from, until }, &mut done));
        }
        done.visitor.finish();
        done
    }

    /// Returns where the first object past the piece starts.
    fn run_linear<V: Visitor>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        piece: Piece,
        done: &mut Done<V>,
    ) -> Addr {
        match piece.span.contents {
            Contents::FreeList => self.run_piece::<V, true>(rules, scratch, piece, done),
            _ => self.run_piece::<V, false>(rules, scratch, piece, done),
        }
    }

    fn run_piece<V: Visitor, const FREE_LIST: bool>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        piece: Piece,
        done: &mut Done<V>,
    ) -> Addr {
        let Piece { span, from: mut at, until } = piece;
        let Scratch { window, lanes, spare } = scratch;
        let space = &self.spaces[span.space];
        let mut lanes_start = None;
        while at < until {
            let is_fresh = lanes_start != Some(window.start) || !window.holds_head(at);
            if span.contents != Contents::Single && (!is_fresh || window.fill(at, span.end).is_ok()) {
                let limit = (until - window.start).min(window.heads_held() as u64) as usize;
                let fence = (span.end - window.start).min(u32::MAX.into());
                let track = Track::<FREE_LIST> { rules, window, fence, least_step: self.least_step(span) };
                if is_fresh {
                    track.run_all(lanes, limit);
                    lanes_start = Some(window.start);
                }
                let offset = (at - window.start) as usize;
                let lane = match lanes.iter().find(|lane| lane.start >= offset && lane.end > lane.start) {
                    Some(lane) if lane.start == offset => lane,
                    ahead => {
                        track.run(spare, offset, ahead.map_or(limit, |lane| lane.start));
                        &*spare
                    }
                };
                done.visitor.objects(window.batch(lane.entries(), space));
                if !lane.entries().is_empty() {
                    at = window.start + lane.end as u64;
                    continue;
                }
            }
            at = self.careful_step(window, at, span, done);
        }
        at
    }

    /// Takes the one item at `at`, or skips to the next object. Returns where to go on.
    fn careful_step<V: Visitor>(
        &self,
        window: &mut Window<'_>,
        at: Addr,
        span: Span,
        done: &mut Done<V>,
    ) -> Addr {
        match self.step(window, at, span) {
            Ok(step) => self.report(window, at, &self.spaces[span.space], step, done),
            Err(cause) => {
                let next = self.resume(window, at, span);
                done.gaps.push(Gap { range: at..next, cause });
                next
            }
        }
    }

    /// Shows an item to the visitor. Returns where the next starts.
    pub(super) fn report<V: Visitor>(
        &self,
        window: &Window<'_>,
        at: Addr,
        space: &Space,
        step: Step<'_>,
        done: &mut Done<V>,
    ) -> Addr {
        match step.item {
            Item::Object(class) => {
                let (class, bytes) = (class.index().unwrap_or(0), window.from((at - window.start) as usize));
                done.visitor.object(Found { address: at, size: step.size, class, space, bytes });
            }
            Item::Other(what) => done.visitor.other(what, space, step.size),
            Item::Vacant => {}
        }
        step.next
    }

    /// The first object after a bad header or unreadable memory.
    pub(super) fn resume(&self, window: &mut Window<'_>, bad: Addr, span: Span) -> Addr {
        let memory = self.java.vm().memory();
        let mut from =
            if span.contents == Contents::Single { span.end } else { bad + self.java.vm().format.alignment };
        while from < span.end {
            match self.foothold(window, from, span.end, span) {
                Ok(found) => return found.unwrap_or(span.end),
                Err(fault) => from = memory.next_readable(fault.at.max(from)).unwrap_or(span.end),
            }
        }
        span.end
    }
}

//! Walking by a bitmap of object starts, where the dead objects between them cannot be trusted.
//!
//! A concurrent collector unloads classes but leaves their dead objects in place. Once another class takes the same
//! address, such an object looks valid and has the wrong size.

use super::walk::lanes::{Entry, Rules};
use super::walk::{Done, Scratch, Visitor};
use super::{Heap, Map, Other, Span};
use crate::error::Fault;
use crate::target::{Memory, on_huge_pages, prefetch};
use crate::vm::unexported::CollectorMarks;
use crate::{Addr, Harmless};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const GRANULE_SHIFT: u32 = 20;
/// A collector's bitmap is read for this much heap at a time.
const BATCH: u64 = 1 << 20;

/// A set of objects, at a bit for each place where one could start. Once ranked, it numbers them in address order.
pub struct ObjectSet {
    start: Addr,
    alignment_shift: u32,
    /// For each megabyte of the heap's range that is in use, its first block. Block 0 stands for all the others.
    granules: Vec<u32>,
    /// The address of each granule that is in use.
    bases: Vec<Addr>,
    blocks: Vec<Block>,
}

/// The rank lies beside the bits, so that one cache miss gives an object's number.
#[derive(Default)]
struct Block {
    bits: AtomicU32,
    rank: u32,
}

impl ObjectSet {
    pub fn new(map: &Map, alignment: u64) -> Self {
        Self::covering(map.spans.iter().map(|span| span.start..span.last_start() + 1), alignment)
    }

    /// For objects that start in some ranges, which are in address order.
    pub fn covering(ranges: impl Iterator<Item = Range<Addr>>, alignment: u64) -> Self {
        let ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        let start = Addr(ranges.first().map_or(0, |range| range.start.0 >> GRANULE_SHIFT << GRANULE_SHIFT));
        let granule = |at: Addr| ((at - start) >> GRANULE_SHIFT) as usize;
        let granules = vec![0; ranges.iter().map(|range| granule(range.end) + 1).max().unwrap_or(0)];
        let mut set = Self {
            start,
            alignment_shift: alignment.ilog2(),
            granules,
            bases: Vec::new(),
            blocks: Vec::new(),
        };
        for index in ranges.iter().flat_map(|range| granule(range.start)..=granule(range.end - 1)) {
            if set.granules[index] == 0 {
                set.granules[index] = (1 + set.bases.len() * set.blocks_in_granule()) as u32;
                set.bases.push(start + ((index as u64) << GRANULE_SHIFT));
            }
        }
        let count = 1 + set.bases.len() * set.blocks_in_granule();
        set.blocks = on_huge_pages(Vec::with_capacity(count));
        set.blocks.resize_with(count, Block::default);
        set
    }

    fn blocks_in_granule(&self) -> usize {
        1 << (GRANULE_SHIFT - self.alignment_shift - 5)
    }

    #[inline(always)]
    fn place(&self, at: Addr) -> Option<(&Block, u32)> {
        let offset = at - self.start;
        let first = *self.granules.get((offset >> GRANULE_SHIFT) as usize).filter(|&&first| first != 0)?;
        let slot = (offset & ((1 << GRANULE_SHIFT) - 1)) >> self.alignment_shift;
        let block = self.blocks.get(first as usize + (slot / 32) as usize)?;
        (offset.trailing_zeros() >= self.alignment_shift).then_some((block, 1 << (slot % 32)))
    }

    /// Whether it was new. `None` if no object could be there.
    #[inline(always)]
    pub fn insert(&self, at: Addr) -> Option<bool> {
        let (block, bit) = self.place(at)?;
        Some(block.bits.fetch_or(bit, Relaxed) & bit == 0)
    }

    /// Inserts some addresses, and appends those that were new to `new`. Each pass lets its cache misses overlap.
    #[inline]
    pub fn insert_all(&self, addresses: &mut [Addr], new: &mut Vec<Addr>) {
        addresses.iter().filter_map(|&at| self.place(at)).for_each(|(block, _)| prefetch(block));
        let mut absent = 0;
        for index in 0..addresses.len() {
            addresses[absent] = addresses[index];
            absent += usize::from(!self.contains(addresses[index]));
        }
        new.extend(addresses[..absent].iter().filter(|&&at| self.insert(at) == Some(true)));
    }

    /// Inserts addresses that are in order, with one atomic operation for each block.
    #[inline]
    pub fn extend(&self, sorted: impl Iterator<Item = Addr>) {
        let mut pending: Option<(&Block, u32)> = None;
        for (block, bit) in sorted.filter_map(|at| self.place(at)) {
            match &mut pending {
                Some((current, bits)) if std::ptr::eq(*current, block) => *bits |= bit,
                _ => {
                    _ = pending.replace((block, bit)).map(|(block, bits)| block.bits.fetch_or(bits, Relaxed))
                }
            }
        }
        pending.map(|(block, bits)| block.bits.fetch_or(bits, Relaxed));
    }

    pub fn remove(&self, at: Addr) {
        self.place(at).map(|(block, bit)| block.bits.fetch_and(!bit, Relaxed));
    }

    #[inline]
    pub fn contains(&self, at: Addr) -> bool {
        self.place(at).is_some_and(|(block, bit)| block.bits.load(Relaxed) & bit != 0)
    }

    /// Numbers the objects, and gives their count.
    pub fn rank(&mut self) -> u64 {
        let mut count = 0;
        for block in &mut self.blocks {
            block.rank = count as u32;
            count += u64::from(block.bits.get_mut().count_ones());
        }
        count
    }

    #[inline(always)]
    pub fn number(&self, at: Addr) -> Option<u32> {
        let (block, bit) = self.place(at)?;
        let bits = block.bits.load(Relaxed);
        (bits & bit != 0).then(|| block.rank + (bits & (bit - 1)).count_ones())
    }

    /// The object with this number.
    pub fn address(&self, number: u32) -> Addr {
        let index = self.blocks.partition_point(|block| block.rank <= number) - 1;
        let block = &self.blocks[index];
        let bit = set_bits(block.bits.load(Relaxed).into()).nth((number - block.rank) as usize).unwrap_or(0);
        let (granule, within) =
            ((index - 1) / self.blocks_in_granule(), (index - 1) % self.blocks_in_granule());
        self.bases[granule] + ((32 * within as u64 + bit) << self.alignment_shift)
    }

    /// Cuts a span, at objects, into marked spans of about `size` bytes.
    pub(super) fn split(&self, span: Span, size: u64) -> Vec<Span> {
        let mut cuts = Vec::new();
        for from in (span.start.0..=span.last_start().0).step_by(size as usize).skip(1).map(Addr) {
            let known = cuts.len();
            self.starts(from..span.end.min(from + 4096), &mut cuts);
            cuts.truncate(known + 1);
        }
        let bounds: Vec<_> = [span.start].into_iter().chain(cuts).chain([span.end]).collect();
        bounds.windows(2).map(|pair| Span { start: pair[0], end: pair[1], is_marked: true, ..span }).collect()
    }

    fn starts(&self, range: Range<Addr>, starts: &mut Vec<Addr>) {
        let covered = 32u64 << self.alignment_shift;
        for first in (range.start.0 / covered * covered..range.end.0).step_by(covered as usize).map(Addr) {
            let bits = self.place(first).map_or(0, |(block, _)| block.bits.load(Relaxed));
            let all = set_bits(bits.into()).map(|bit| first + (bit << self.alignment_shift));
            all.filter(|at| range.contains(at)).for_each(|at| starts.push(at));
        }
    }
}

#[inline]
fn set_bits(mut bits: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros().into());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl CollectorMarks {
    pub(super) fn starts(
        self,
        memory: &Memory,
        alignment: u64,
        range: Range<Addr>,
        starts: &mut Vec<Addr>,
    ) -> Result<(), Fault> {
        let covered = 64 * alignment;
        let (first, end) =
            ((range.start - self.heap_start) / covered, (range.end - self.heap_start).div_ceil(covered));
        let mut bytes = vec![0; 8 * (end - first) as usize];
        memory.copy(self.bitmap + 8 * first, &mut bytes)?;
        for (index, &word) in (first..).zip(bytes.as_chunks().0) {
            let marked = set_bits(u64::from_le_bytes(word))
                .map(|bit| self.heap_start + (64 * index + bit) * alignment);
            starts.extend(marked.filter(|at| range.contains(at)));
        }
        Ok(())
    }
}

impl Heap<'_> {
    /// Visits the marked objects of a span.
    pub(super) fn run_marked<V: Visitor>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        span: Span,
        traced: Option<&ObjectSet>,
        done: &mut Done<V>,
    ) {
        let (vm, space) = (self.java.vm(), &self.spaces[span.space]);
        let (mut starts, mut entries, mut reached) = (Vec::new(), Vec::new(), span.start);
        for from in (span.start.0..=span.last_start().0).step_by(BATCH as usize).map(Addr) {
            let range = from..span.end.min(from + BATCH);
            match (traced, self.marks) {
                (Some(traced), _) => traced.starts(range, &mut starts),
                (None, Some(marks)) => {
                    let lost =
                        marks.starts(vm.memory(), vm.format.alignment, range.clone(), &mut starts).err();
                    done.gaps.extend(lost.map(|fault| super::Gap { range, ..super::Gap::unreadable(fault) }));
                }
                (None, None) => {}
            }
            let mut rest = &starts[..];
            while let Some(&at) = rest.first() {
                // After an evacuation has failed, G1's bitmap has old marks inside live objects.
                if at < reached && traced.is_none() {
                    rest = &rest[1..];
                    continue;
                }
                self.run_unmarked(scratch, Span { start: reached, end: at, ..span }, span.end, done);
                let window = &mut scratch.window;
                // If this fails, so does the careful step below, which tells why.
                window.head(at, span.end).guess();
                // The ordinary objects that the window holds go to the visitor together.
                let (wants_dead, mut dead) = (done.visitor.wants_dead(), 0);
                let (bytes, held) = (window.padded(), window.heads_held());
                reached = at;
                entries.clear();
                for &at in rest {
                    let offset = (at - window.start) as usize;
                    let is_next = offset < held && (at == reached || (at > reached && !wants_dead));
                    let measured = is_next.then(|| rules.measure::<false>(bytes, offset)).flatten();
                    let Some((class, size)) =
                        measured.filter(|&(_, size)| size <= (span.end - at).min(u32::MAX.into()))
                    else {
                        break;
                    };
                    entries.push(Entry { offset: offset as u32, size: size as u32, class });
                    (dead, reached) = (dead + (at - reached), at + size);
                }
                done.visitor.objects(window.batch(&entries, space));
                if dead > 0 {
                    done.visitor.other(Other::Dead, space, dead);
                }
                if entries.is_empty() {
                    reached = match self.step(window, at, span) {
                        Ok(step) => self.report(window, at, space, step, done),
                        Err(cause) => {
                            done.gaps.push(super::Gap { range: at..at, cause });
                            at + vm.format.alignment
                        }
                    };
                }
                rest = &rest[entries.len().max(1)..];
            }
            starts.clear();
        }
        self.run_unmarked(scratch, Span { start: reached, ..span }, span.end, done);
    }

    /// What lies between marked objects. Nothing there counts as damage.
    #[inline]
    fn run_unmarked<V: Visitor>(
        &self,
        scratch: &mut Scratch<'_>,
        dead: Span,
        span_end: Addr,
        done: &mut Done<V>,
    ) {
        if dead.start >= dead.end || dead.contents == super::Contents::Single {
            return;
        }
        if !done.visitor.wants_dead() {
            return done.visitor.other(Other::Dead, &self.spaces[dead.space], dead.end - dead.start);
        }
        let mut at = dead.start;
        while at < dead.end {
            // Filling the window up to the end of this stretch only would take a read for each.
            scratch.window.head(at, span_end).guess();
            at = match self.step(&mut scratch.window, at, dead) {
                Ok(step) => self.report(&scratch.window, at, &self.spaces[dead.space], step, done),
                Err(_) => self.resume(&mut scratch.window, at, dead),
            };
        }
        scratch.window.reopen(span_end);
    }
}

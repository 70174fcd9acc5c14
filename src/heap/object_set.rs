//! A set of objects, as a bitmap over the parts of the heap that are in use.

use super::marks::set_bits;
use super::{Map, Span};
use crate::Addr;
use crate::target::{on_huge_pages, prefetch};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const GRANULE_SHIFT: u32 = 20;
const BLOCK_BITS: u64 = u32::BITS as u64;
const SIGNPOST_STRIDE: u32 = 64;
/// How far past the wanted place an object is looked for, to cut a span at.
const CUT_SEARCH: u64 = 4096;

/// A set of objects, at a bit for each place where one could start. Once ranked, it numbers them in address
/// order.
pub struct ObjectSet {
    start: Addr,
    alignment_shift: u32,
    /// For each megabyte of the heap's range that is in use, its first block. Block 0 stands for all the
    /// others.
    granules: Vec<u32>,
    /// The address of each granule that is in use.
    bases: Vec<Addr>,
    blocks: Vec<Block>,
    /// Once it is ranked, the block of each number that is a multiple of `SIGNPOST_STRIDE`.
    signposts: Vec<u32>,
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
            signposts: Vec::new(),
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
        1 << (GRANULE_SHIFT - self.alignment_shift - BLOCK_BITS.ilog2())
    }

    /// The block and the bit for an address, if an object could start there.
    #[inline(always)]
    fn place(&self, at: Addr) -> Option<(&Block, u32)> {
        let offset = at - self.start;
        let first = *self.granules.get((offset >> GRANULE_SHIFT) as usize).filter(|&&first| first != 0)?;
        let slot = (offset & ((1 << GRANULE_SHIFT) - 1)) >> self.alignment_shift;
        let block = self.blocks.get(first as usize + (slot / BLOCK_BITS) as usize)?;
        (offset.trailing_zeros() >= self.alignment_shift).then_some((block, 1 << (slot % BLOCK_BITS)))
    }

    /// Whether it was new. `None` if no object could be there.
    #[inline(always)]
    pub fn insert(&self, at: Addr) -> Option<bool> {
        let (block, bit) = self.place(at)?;
        Some(block.bits.fetch_or(bit, Relaxed) & bit == 0)
    }

    #[inline(always)]
    pub fn prefetch(&self, at: Addr) {
        if let Some((block, _)) = self.place(at) {
            prefetch(block);
        }
    }

    /// Inserts some addresses, and appends those that were new to `new`. Each pass lets its cache misses
    /// overlap.
    #[inline]
    pub fn insert_all(&self, addresses: &mut [Addr], new: &mut Vec<Addr>) {
        addresses.iter().for_each(|&at| self.prefetch(at));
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
                    if let Some((finished, bits)) = pending.replace((block, bit)) {
                        finished.bits.fetch_or(bits, Relaxed);
                    }
                }
            }
        }
        if let Some((block, bits)) = pending {
            block.bits.fetch_or(bits, Relaxed);
        }
    }

    pub fn remove(&self, at: Addr) {
        if let Some((block, bit)) = self.place(at) {
            block.bits.fetch_and(!bit, Relaxed);
        }
    }

    #[inline]
    pub fn contains(&self, at: Addr) -> bool {
        self.place(at).is_some_and(|(block, bit)| block.bits.load(Relaxed) & bit != 0)
    }

    /// Numbers the objects, and gives their count.
    pub fn rank(&mut self) -> u64 {
        let mut count = 0;
        for (index, block) in (0..).zip(&mut self.blocks) {
            block.rank = count as u32;
            count += u64::from(block.bits.get_mut().count_ones());
            if count > self.signposts.len() as u64 * u64::from(SIGNPOST_STRIDE) {
                self.signposts.push(index);
            }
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
        let signpost = (number / SIGNPOST_STRIDE) as usize;
        let first = self.signposts[signpost] as usize;
        let end = self.signposts.get(signpost + 1).map_or(self.blocks.len(), |&next| next as usize + 1);
        let index = first + self.blocks[first..end].partition_point(|block| block.rank <= number) - 1;
        let block = &self.blocks[index];
        let bit = set_bits(block.bits.load(Relaxed).into()).nth((number - block.rank) as usize).unwrap_or(0);
        let granule = (index - 1) / self.blocks_in_granule();
        let within = (index - 1) % self.blocks_in_granule();
        self.bases[granule] + ((BLOCK_BITS * within as u64 + bit) << self.alignment_shift)
    }

    /// Cuts a span, at objects, into marked spans of about `size` bytes.
    pub(super) fn split(&self, span: Span, size: u64) -> Vec<Span> {
        let mut cuts = Vec::new();
        for from in (span.start.0..=span.last_start().0).step_by(size as usize).skip(1).map(Addr) {
            let known = cuts.len();
            self.starts(from..span.end.min(from + CUT_SEARCH), &mut cuts);
            cuts.truncate(known + 1);
        }
        let bounds: Vec<_> = [span.start].into_iter().chain(cuts).chain([span.end]).collect();
        bounds.windows(2).map(|pair| Span { start: pair[0], end: pair[1], is_marked: true, ..span }).collect()
    }

    /// Appends the objects in `range`.
    pub(super) fn starts(&self, range: Range<Addr>, starts: &mut Vec<Addr>) {
        let covered = BLOCK_BITS << self.alignment_shift;
        for first in (range.start.0 / covered * covered..range.end.0).step_by(covered as usize).map(Addr) {
            let bits = self.place(first).map_or(0, |(block, _)| block.bits.load(Relaxed));
            let all = set_bits(bits.into()).map(|bit| first + (bit << self.alignment_shift));
            for at in all.filter(|at| range.contains(at)) {
                starts.push(at);
            }
        }
    }
}

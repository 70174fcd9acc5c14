//! Which of malloc's memory is one library's.
//!
//! A JVM's own structures share glibc's heaps with the program's direct buffers and native data. The former
//! can be reached by pointers from libjvm's variables and from the memory that the JVM maps for itself. The
//! latter are known only to Java objects and to other libraries, whose words are not followed. The layouts
//! are those of glibc's `malloc.c` and `arena.c`. Memory that does not have them is never left out.

use super::Target;
use super::occupancy::Stretch;
use super::pages::PAGE;
use super::snapshot::joined;
use crate::{Addr, Harmless, Result};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `HEAP_MAX_SIZE`: the size and alignment of each heap of an arena other than the main one.
pub const ARENA_HEAP: u64 = 64 << 20;
/// A chunk's `mchunk_prev_size` and `mchunk_size`.
const CHUNK_HEADER: u64 = 16;
const PREV_INUSE: u64 = 1;
const IS_MMAPPED: u64 = 2;
const NON_MAIN_ARENA: u64 = 4;
const SIZE_FLAGS: u64 = 7;
const LEAST_MMAPPED: u64 = 128 << 10;
/// The kernel joins neighbouring mappings, so in a large one a chunk is looked for this many used pages on.
const PROBES: usize = 512;
/// What the JVM puts before a block: the header of Native Memory Tracking, and padding up to a cache line.
const TRACKING_HEADER: u64 = 16;
const CACHE_LINE: u64 = 64;
const MOST_PADDING: u64 = 256;
/// A stack may have a stale pointer to a direct buffer, so only a variable or a chunk keeps a chunk above
/// this size.
const MOST_KEPT_BY_ANY: u64 = 1 << 20;
const SCAN: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    MainArena,
    HeapOfArena,
    MmappedChunk,
}

/// A stretch of malloc's memory.
struct Area {
    range: Range<Addr>,
    kind: Kind,
    /// For each page, whether it has been reached.
    reached: Vec<AtomicBool>,
}

/// Memory whose words are still to be followed.
struct Source {
    range: Range<Addr>,
    keeps_large: bool,
}

struct Search<'a> {
    target: &'a Target,
    /// In address order.
    areas: Vec<Area>,
}

impl Area {
    fn new(range: Range<Addr>, kind: Kind) -> Self {
        let pages = (range.end - range.start).div_ceil(PAGE);
        Self { range, kind, reached: (0..pages).map(|_| AtomicBool::new(false)).collect() }
    }

    fn page(&self, index: usize) -> Range<Addr> {
        let start = self.range.start + index as u64 * PAGE;
        start..start + PAGE
    }
}

impl Target {
    /// The pages of malloc's memory that no pointer leads to from `variables`, or from the rest of
    /// `stretches`. None if malloc has under `least` bytes, which are then cheaper to copy than to sort out.
    pub(super) fn unreached_by(
        &self,
        variables: &[Range<Addr>],
        stretches: &[Stretch],
        least: u64,
    ) -> Result<Vec<Range<Addr>>> {
        let used: Vec<_> = stretches.iter().flat_map(|stretch| stretch.used.iter().cloned()).collect();
        if !self.is_local || self.memory.word_size() != 8 || size_of_all(&used) < least {
            return Ok(Vec::new());
        }
        let start_of_brk = self.start_of_brk();
        let areas = stretches.par_iter().map(|stretch| self.areas_in(stretch, start_of_brk));
        let areas: Vec<_> = areas.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let ranges: Vec<_> = areas.iter().map(|area| area.range.clone()).collect();
        let others: Vec<_> = used.iter().flat_map(|range| without(range.clone(), &ranges)).collect();
        if size_of_all(&used) - size_of_all(&others) < least {
            return Ok(Vec::new());
        }

        let search = Search { target: self, areas };
        let mut sources = Vec::new();
        sources.extend(variables.iter().map(|range| Source { range: range.clone(), keeps_large: true }));
        sources.extend(others.into_iter().map(|range| Source { range, keeps_large: false }));
        while !sources.is_empty() {
            let reached = search.follow_all(&sources)?;
            sources = reached.into_iter().map(|range| Source { range, keeps_large: true }).collect();
        }
        let unreached = search.areas.iter().flat_map(|area| {
            let indexes = (0..area.reached.len()).filter(|&index| !area.reached[index].load(Relaxed));
            indexes.map(|index| area.page(index))
        });
        Ok(joined(unreached, 1))
    }

    /// Where the main arena is, if the kernel tells.
    fn start_of_brk(&self) -> Option<Addr> {
        let process = procfs::process::Process::new(self.pid? as i32).guess()?;
        process.stat().guess()?.start_brk.map(Addr)
    }

    fn areas_in(&self, stretch: &Stretch, start_of_brk: Option<Addr>) -> Result<Vec<Area>> {
        let whole = &stretch.range;
        if start_of_brk == Some(whole.start) {
            return Ok(vec![Area::new(whole.clone(), Kind::MainArena)]);
        }
        let most_probes = if whole.end - whole.start > 4 * MOST_KEPT_BY_ANY { PROBES } else { 1 };
        let mut areas = Vec::new();
        let mut next = whole.start;
        let mut probes = 0;
        for used in &stretch.used {
            next = next.max(used.start);
            while next < used.end {
                if probes >= most_probes && !next.0.is_multiple_of(ARENA_HEAP) {
                    next = Addr(next.0.next_multiple_of(ARENA_HEAP));
                    continue;
                }
                let Some(area) = self.area_at(next, whole.end)? else {
                    next += PAGE;
                    probes += 1;
                    continue;
                };
                // Two words of a collector's bitmap may look like a header, but what they claim has no
                // neighbour.
                let follows = next == areas.last().map_or(whole.start, |last: &Area| last.range.end);
                let end = area.range.end;
                if area.kind == Kind::HeapOfArena
                    || follows
                    || end == whole.end
                    || self.area_at(end, whole.end)?.is_some()
                {
                    next = end;
                    probes = 0;
                    areas.push(area);
                } else {
                    next += PAGE;
                }
            }
        }
        Ok(areas)
    }

    fn area_at(&self, at: Addr, limit: Addr) -> Result<Option<Area>> {
        Ok(self.malloc_area_at(at, limit)?.map(|(range, kind)| Area::new(range, kind)))
    }

    /// The heap or the mapped chunk that starts on this page, and ends by `limit`.
    pub fn malloc_area_at(&self, at: Addr, limit: Addr) -> Result<Option<(Range<Addr>, Kind)>> {
        let mut words = [[0; 8]; 4];
        self.memory.copy(at, words.as_flattened_mut())?;
        let words = words.map(u64::from_le_bytes);
        let fits = |size: u64| size > 0 && size.is_multiple_of(PAGE) && size <= limit - at;

        // A `heap_info`. Its arena's state follows that of the arena's first heap.
        let [arena, previous, size, writable] = words;
        let is_heap = at.0.is_multiple_of(ARENA_HEAP)
            && arena > ARENA_HEAP
            && (32..=64).contains(&(arena % ARENA_HEAP))
            && previous.is_multiple_of(ARENA_HEAP)
            && (size..=ARENA_HEAP).contains(&writable);
        if is_heap && fits(writable) {
            return Ok(Some((at..at + writable, Kind::HeapOfArena)));
        }
        // From glibc 2.43 on, the size leaves out that of a header.
        let size = words[1] ^ IS_MMAPPED;
        let size = if size % PAGE == PAGE - CHUNK_HEADER { size.wrapping_add(CHUNK_HEADER) } else { size };
        if words[0] == 0 && size >= LEAST_MMAPPED && fits(size) {
            return Ok(Some((at..at + size, Kind::MmappedChunk)));
        }
        Ok(None)
    }
}

impl Search<'_> {
    /// The pages that are newly reached.
    fn follow_all(&self, sources: &[Source]) -> Result<Vec<Range<Addr>>> {
        let mut pieces = Vec::new();
        for Source { range, keeps_large } in sources {
            for start in (range.start.0 / 8 * 8..range.end.0).step_by(SCAN as usize).map(Addr) {
                pieces.push(Source { range: start..range.end.min(start + SCAN), keeps_large: *keeps_large });
            }
        }
        let found = pieces.par_iter().with_min_len(8).map(|piece| self.follow(piece));
        let mut pages: Vec<_> = found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        pages.sort_unstable_by_key(|page| page.start);
        Ok(joined(pages, 1))
    }

    fn follow(&self, source: &Source) -> Result<Vec<Range<Addr>>> {
        let mut bytes = vec![0; (source.range.end - source.range.start) as usize];
        self.target.memory.copy(source.range.start, &mut bytes)?;
        let (Some(first), Some(last)) = (self.areas.first(), self.areas.last()) else {
            return Ok(Vec::new());
        };
        let bounds = first.range.start..last.range.end;
        let mut pages = Vec::new();
        for &word in bytes.as_chunks().0 {
            let pointer = Addr(u64::from_le_bytes(word));
            if !bounds.contains(&pointer) {
                continue;
            }
            let area = &self.areas[self.areas.partition_point(|area| area.range.end <= pointer)];
            if pointer < area.range.start {
                continue;
            }
            let large = self.end_of_chunk(area, pointer)?;
            let large = large.filter(|&end| source.keeps_large || end - pointer <= MOST_KEPT_BY_ANY);
            let end = large.unwrap_or(pointer + PAGE).min(area.range.end);
            for index in (pointer - area.range.start) / PAGE..(end - area.range.start).div_ceil(PAGE) {
                let reached = &area.reached[index as usize];
                if !reached.load(Relaxed) && !reached.swap(true, Relaxed) {
                    pages.push(area.page(index as usize));
                }
            }
        }
        Ok(pages)
    }

    /// The end of the chunk that starts at `pointer`, if it is in use and runs on for over a page.
    fn end_of_chunk(&self, area: &Area, pointer: Addr) -> Result<Option<Addr>> {
        if !pointer.0.is_multiple_of(CHUNK_HEADER) {
            return Ok(None);
        }
        let depth = pointer - area.range.start;
        if area.kind == Kind::MmappedChunk {
            return Ok(Some(area.range.end).filter(|_| (CHUNK_HEADER..=PAGE).contains(&depth)));
        }
        let padding = if pointer.0.is_multiple_of(CACHE_LINE) { MOST_PADDING } else { 0 };
        let mut furthest = None;
        for back in (CHUNK_HEADER..=depth.min(CHUNK_HEADER + TRACKING_HEADER + padding)).step_by(16) {
            if let Some(size) = self.size_of_large_chunk(area, pointer - back)? {
                // A chunk's last word is the first of the next one's header.
                furthest = furthest.max(Some(pointer - back + size + 8));
            }
        }
        Ok(furthest.filter(|&end| end > pointer + PAGE))
    }

    /// Any number may look like a size, so the flags and both neighbours must agree.
    fn size_of_large_chunk(&self, area: &Area, chunk: Addr) -> Result<Option<u64>> {
        let memory = &self.target.memory;
        let header = memory.u64(chunk + 8)?;
        let size = header & !SIZE_FLAGS;
        let flags = if area.kind == Kind::MainArena { 0 } else { NON_MAIN_ARENA };
        if (header % CHUNK_HEADER) & !PREV_INUSE != flags || !(PAGE..area.range.end - chunk).contains(&size) {
            return Ok(None);
        }
        if header & PREV_INUSE == 0 {
            let previous = memory.u64(chunk)?;
            let is_within = (CHUNK_HEADER..=chunk - area.range.start).contains(&previous);
            if !is_within || memory.u64(chunk - previous + 8)? & !SIZE_FLAGS != previous {
                return Ok(None);
            }
        }
        let next = memory.u64(chunk + size + 8)?;
        let is_in_use = (next % CHUNK_HEADER) & !NON_MAIN_ARENA == PREV_INUSE;
        Ok(Some(size).filter(|_| is_in_use && next & !SIZE_FLAGS <= area.range.end - (chunk + size)))
    }
}

fn size_of_all(ranges: &[Range<Addr>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// The parts of `range` that are in none of `holes`, which are in address order.
pub(super) fn without(range: Range<Addr>, holes: &[Range<Addr>]) -> Vec<Range<Addr>> {
    let mut parts = Vec::new();
    let mut start = range.start;
    let later = &holes[holes.partition_point(|hole| hole.end <= range.start)..];
    for hole in later.iter().take_while(|hole| hole.start < range.end) {
        parts.push(start..hole.start);
        start = hole.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| part.start < part.end);
    parts
}

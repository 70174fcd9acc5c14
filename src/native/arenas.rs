//! glibc's heap on a 64-bit processor, as `malloc.c` and `arena.c` lay it out. It takes no symbol but
//! `__curbrk`, which libc exports.

use crate::error::{bail, failure};
use crate::target::{ARENA_HEAP, MallocKind, Memory, Ranges, Target};
use crate::{Addr, Fault, Harmless, Problem, ProblemKind, Result};
use std::fmt;
use std::ops::Range;

/// `mchunk_prev_size` and `mchunk_size`, after which the program's bytes start.
pub const HEADER: u64 = 16;
const PREV_INUSE: u64 = 1;
/// `IS_MMAPPED`, and the bit that a size aligned to 16 never has.
const IMPOSSIBLE_BITS: u64 = 2 | 8;
const LEAST_CHUNK: u64 = 32;
/// The largest chunk of a fast bin, and of a thread's cache.
const MOST_FAST: u64 = 128;
const MOST_CACHED: u64 = 1040;
/// Where the first chunk may lie after a `malloc_state`, whose size varies between releases.
const STATE_SIZES: Range<u64> = 2048..2400;
const PAGE: u64 = 4096;
const WINDOW: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChunkState {
    InUse,
    /// In a thread's cache. `malloc_info` counts it as in use, but the program has freed it.
    Cached,
    Free,
}

#[derive(Clone, Copy)]
pub struct Chunk {
    /// Of its header.
    pub start: Addr,
    pub size: u64,
    pub state: ChunkState,
}

impl Chunk {
    pub fn range(self) -> Range<Addr> {
        self.start..self.start + self.size
    }
}

/// A stretch that is all chunks, after the arena's own header.
#[derive(Clone)]
pub struct Stretch {
    pub range: Range<Addr>,
    kind: MallocKind,
}

/// A header that is none.
pub struct Corruption {
    pub at: Addr,
    word: u64,
    before: Option<Chunk>,
    /// The first header after it from which the walk goes on soundly.
    after: Option<Addr>,
    /// A thread has it, or the chunk before it, in a register. `malloc` splits a chunk in two steps.
    is_in_hand: bool,
}

impl From<Corruption> for Problem {
    fn from(corruption: Corruption) -> Self {
        if corruption.is_in_hand {
            let doubt = "unless a thread that was stopped in malloc had yet to write that";
            Self::new(ProblemKind::Moment, format_args!("{corruption}, {doubt}"))
        } else {
            Self::new(ProblemKind::Damage, corruption)
        }
    }
}

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the malloc chunk at {} is corrupt: its size is {:#x}", self.at, self.word)?;
        if let Some(before) = self.before {
            let state = if before.state == ChunkState::Free { "free chunk" } else { "chunk" };
            write!(
                f,
                "; the {state} before it, which an overrun would have come from, is {} bytes at {}",
                before.size, before.start
            )?;
        }
        match self.after {
            Some(after) => write!(f, "; the next sound chunk is at {after}"),
            None => Ok(()),
        }
    }
}

pub struct CHeap<'a> {
    target: &'a Target,
    /// In address order.
    pub stretches: Vec<Stretch>,
}

impl<'a> CHeap<'a> {
    /// Finds the arenas in `anonymous`, and the chunks that are mapped by themselves and start in `touched`.
    pub fn find(target: &'a Target, anonymous: &Ranges, touched: &Ranges) -> Result<Self> {
        let mut stretches = Vec::new();
        if let Some(variable) = super::libc::variable(target, "__curbrk")? {
            let end = target.memory.pointer(variable)?;
            stretches.extend(
                anonymous
                    .around(end - 1)
                    .map(|area| Stretch { range: area.start..end, kind: MallocKind::MainArena }),
            );
        }
        for area in anonymous.iter() {
            for at in (area.start.0.next_multiple_of(ARENA_HEAP)..area.end.0).step_by(ARENA_HEAP as usize) {
                if let Some((range, kind @ MallocKind::HeapOfArena)) =
                    target.malloc_area_at(Addr(at), area.end)?
                {
                    stretches.push(Stretch { range, kind });
                }
            }
        }
        let rest = anonymous.minus(&stretches.iter().map(|stretch| stretch.range.clone()).collect());
        for area in rest.iter() {
            let mut at = area.start;
            for run in touched.within(area.clone()) {
                at = at.max(Addr(run.start.0.next_multiple_of(PAGE)));
                while at < run.end {
                    let found =
                        target.malloc_area_at(at, area.end)?.map(|(range, kind)| Stretch { range, kind });
                    at = found.as_ref().map_or(at + PAGE, |stretch| stretch.range.end);
                    stretches.extend(found);
                }
            }
        }
        stretches.sort_by_key(|stretch| stretch.range.start);
        Ok(Self { target, stretches })
    }

    pub fn ranges(&self) -> Ranges {
        self.stretches.iter().map(|stretch| stretch.range.clone()).collect()
    }

    pub fn chunk_at(&self, at: Addr) -> Result<Option<Chunk>> {
        let mut found = None;
        if let Some(stretch) = self.stretches.iter().find(|stretch| stretch.range.contains(&at)) {
            self.walk(stretch, |chunk| {
                if chunk.range().contains(&at) {
                    found = Some(chunk);
                }
            })?;
        }
        Ok(found)
    }

    /// Shows each chunk of a stretch to `visit`, in address order.
    pub fn walk(&self, stretch: &Stretch, mut visit: impl FnMut(Chunk)) -> Result<Vec<Corruption>> {
        let Range { start, end } = stretch.range;
        let memory = &self.target.memory;
        let (mut at, end) = match stretch.kind {
            MallocKind::MmappedChunk => {
                visit(Chunk { start, size: end - start, state: ChunkState::InUse });
                return Ok(Vec::new());
            }
            MallocKind::MainArena => (self.first_of_main_arena(&stretch.range)?, end),
            MallocKind::HeapOfArena => (self.first_of_heap(start)?, start + memory.u64(start + 16)?),
        };
        let mut window = Window { memory, end, start: at, bytes: Vec::new() };
        let mut corruptions = Vec::new();
        let mut before = None;
        // An arena's older heaps end in two headers that are no chunks.
        while at + HEADER + LEAST_CHUNK <= end {
            let [_, word, link, key] =
                window.words(at, before.is_none_or(|chunk: Chunk| chunk.size < PAGE))?;
            let size = word & !(HEADER - 1);
            if word & IMPOSSIBLE_BITS != 0 || size < HEADER || size > end - at {
                let after = self.next_sound(at + HEADER, end)?;
                let is_in_hand =
                    self.is_in_register(at) || before.is_some_and(|it| self.is_in_register(it.start));
                corruptions.push(Corruption { at, word, before, after, is_in_hand });
                at = after.unwrap_or(end);
                continue;
            }
            let is_top = end - at - size < HEADER;
            let state = if is_top || size < LEAST_CHUNK || window.size_word(at + size)? & PREV_INUSE == 0 {
                ChunkState::Free
            } else if size <= MOST_CACHED && self.is_link(at, link, size) {
                if size <= MOST_FAST {
                    ChunkState::Free
                } else if key != 0 {
                    ChunkState::Cached
                } else {
                    ChunkState::InUse
                }
            } else {
                ChunkState::InUse
            };
            let chunk = Chunk { start: at, size, state };
            visit(chunk);
            before = Some(chunk);
            at += size;
        }
        Ok(corruptions)
    }

    fn is_in_register(&self, chunk: Addr) -> bool {
        self.target.threads.iter().any(|thread| thread.registers.contains(&chunk.0))
    }

    /// Whether a chunk starts with the link of a fast bin or a cache, which `PROTECT_PTR` has mangled.
    #[inline]
    fn is_link(&self, chunk: Addr, word: u64, size: u64) -> bool {
        let next = Addr(word ^ (chunk + HEADER).0 >> 12);
        if next.is_null() || !next.0.is_multiple_of(HEADER) || next.0 < 1 << 40 && chunk.0 >= 1 << 40 {
            return next.is_null();
        }
        // A cache links the program's bytes, and a fast bin the headers.
        [next - 8, next + 8]
            .into_iter()
            .any(|word| self.target.memory.u64(word).guess().is_some_and(|word| word & !(HEADER - 1) == size))
    }

    /// The program's own variables may come before it in the mapping.
    fn first_of_main_arena(&self, range: &Range<Addr>) -> Result<Addr> {
        let first_page = self.target.memory.pointers(range.start, 2)?;
        if first_page[0].is_null() && first_page[1].0 & (HEADER - 1) == PREV_INUSE {
            return Ok(range.start);
        }
        self.next_sound(range.start, range.end)?
            .ok_or_else(|| failure!("malloc's main arena at {} has no chunks", range.start))
    }

    /// It follows the `heap_info` and, in an arena's first heap, the `malloc_state`.
    fn first_of_heap(&self, heap: Addr) -> Result<Addr> {
        let memory = &self.target.memory;
        let arena = memory.pointer(heap)?;
        if !(heap..heap + ARENA_HEAP).contains(&arena) {
            return Ok(heap + arena.0 % ARENA_HEAP);
        }
        for at in STATE_SIZES.step_by(HEADER as usize).map(|size| arena + size) {
            // The state ends with `max_system_mem`, and perhaps a word of padding.
            let [Addr(a), Addr(b), _, Addr(size)] = memory.pointers(at - HEADER, 4)?[..] else { break };
            let ends_state =
                [a, b].iter().any(|&word| word > 0 && word.is_multiple_of(PAGE) && word < 1 << 40);
            if ends_state && size & PREV_INUSE != 0 && (LEAST_CHUNK..ARENA_HEAP).contains(&size) {
                return Ok(at);
            }
        }
        bail!("the malloc arena at {arena} is corrupt, or of an unknown layout")
    }

    /// The first place from which many headers in a row make sense, or all up to the end.
    fn next_sound(&self, from: Addr, end: Addr) -> Result<Option<Addr>> {
        const RUN: usize = 32;
        'candidates: for start in (from.0..end.0 - LEAST_CHUNK).step_by(HEADER as usize).map(Addr) {
            let mut at = start;
            for _ in 0..RUN {
                let word = self.target.memory.u64(at + 8)?;
                let size = word & !(HEADER - 1);
                if word & IMPOSSIBLE_BITS != 0 || size < LEAST_CHUNK || size > end - at {
                    continue 'candidates;
                }
                at += size;
                if end - at <= LEAST_CHUNK {
                    break;
                }
            }
            return Ok(Some(start));
        }
        Ok(None)
    }
}

/// Small chunks are read many at a time.
struct Window<'a> {
    memory: &'a Memory,
    end: Addr,
    start: Addr,
    bytes: Vec<u8>,
}

impl Window<'_> {
    #[inline]
    fn at_hand<const N: usize>(&self, at: Addr) -> Option<[u64; N]> {
        let words = self.bytes.get((at - self.start) as usize..)?.as_chunks().0.first_chunk::<N>()?;
        Some(words.map(u64::from_le_bytes))
    }

    #[inline]
    fn words(&mut self, at: Addr, reads_ahead: bool) -> Result<[u64; 4], Fault> {
        loop {
            if let Some(words) = self.at_hand(at) {
                return Ok(words);
            }
            self.start = at;
            self.bytes.resize((self.end - at).min(if reads_ahead { WINDOW } else { PAGE }) as usize, 0);
            self.memory.copy(at, &mut self.bytes)?;
        }
    }

    #[inline]
    fn size_word(&self, chunk: Addr) -> Result<u64, Fault> {
        match self.at_hand(chunk) {
            Some([_, word]) => Ok(word),
            None => self.memory.u64(chunk + 8),
        }
    }
}

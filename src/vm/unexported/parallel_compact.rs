//! The state of Parallel's full collection (psParallelCompact.hpp, parMarkBitMap.hpp).
//!
//! The bitmap and the summary data are among libjvm's variables. The check is that each one's start and size
//! agree with the heap's.

use super::CollectorMarks;
use crate::error::failure;
use crate::target::OsThread;
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};

/// `ParallelCompactData::RegionSize`.
pub const REGION_WORDS: u64 = 1 << 16;
/// In `RegionData::_dc_and_los`, the state is above the count of live words.
const STATE_SHIFT: u32 = 27;
const COMPLETED: u32 = 0xc;
/// In `RegionData::_shadow_state`.
const FILLED_SHADOW: u32 = 2;
/// How much of a worker's stack to search for its closure.
const WORKER_FRAMES: u64 = 2048;

/// `PSParallelCompact::_mark_bitmap`, a `ParMarkBitMap` in all releases: {heap start, heap words, bitmap,
/// bits}.
pub struct MarkBitmap {
    pub address: Addr,
    pub starts: CollectorMarks,
}

/// A `ParallelCompactData::RegionData`, up to JDK 22.
pub struct RegionData {
    pub destination: Addr,
    /// Of an object that runs into it.
    pub partial_words: u64,
    /// Of the objects that start in it.
    pub live_words: u64,
    pub is_completed: bool,
    /// The index of the region that an idle worker has filled in its place, to be copied back once it is
    /// free.
    pub filled_shadow: Option<u64>,
}

/// What may be a `MoveAndUpdateClosure`, up to JDK 22. It may be stale, so hold it against the summary data.
pub struct MoveClosure {
    pub words_left: u64,
    pub source: Addr,
    pub destination: Addr,
    /// In bytes, from the region to its shadow if that is what is being filled.
    pub shadow_offset: u64,
}

pub fn mark_bitmap(vm: &Vm) -> Result<MarkBitmap> {
    let heap = vm.heap_range()?;
    let size = heap.end - heap.start;
    let expected = [heap.start, Addr(size / vm.word_size()), Addr(size / vm.format.alignment)];
    for [start, words, bitmap, bits] in vm.variables()?.words.array_windows() {
        if [start.value, words.value, bits.value] == expected {
            let starts = CollectorMarks { bitmap: bitmap.value, heap_start: heap.start };
            return Ok(MarkBitmap { address: start.address, starts });
        }
    }
    Err(failure!("the collector's mark bitmap was not found"))
}

/// `PSParallelCompact::_summary_data` is {heap start, …, …, regions, their count}.
pub fn summary_data(vm: &Vm) -> Result<Vec<RegionData>> {
    let heap = vm.heap_range()?;
    let count = (heap.end - heap.start).div_ceil(REGION_WORDS * vm.word_size());
    for [start, _, _, regions, length] in vm.variables()?.words.array_windows() {
        if start.value == heap.start && length.value == Addr(count) {
            return (0..count).map(|index| RegionData::read(vm, regions.value, index)).collect();
        }
    }
    Err(failure!("the collector's summary data was not found"))
}

impl RegionData {
    /// Three words, {destination, source or shadow region, partial object}, then 32 bits each for {the
    /// partial object's words, state and live words, a flag, shadow state}.
    fn read(vm: &Vm, array: Addr, index: u64) -> Result<Self> {
        let memory = vm.memory();
        let word = vm.word_size();
        let has_shadows = quirks::parallel_has_shadow_regions(vm);
        let numbers_size = if has_shadows { 16 } else { 12 };
        let record = array + index * (3 * word + numbers_size).next_multiple_of(word);
        let number = |place: u64| memory.u32(record + 3 * word + 4 * place);

        let partial_words = number(0)?.into();
        let state_and_live = number(1)?;
        let destination = memory.pointer(record)?;
        let is_completed = state_and_live >> STATE_SHIFT >= COMPLETED;
        let mut filled_shadow = None;
        if !is_completed && has_shadows && number(3)? == FILLED_SHADOW {
            filled_shadow = Some(memory.word(record + word)?);
        }
        let live_words = (state_and_live & ((1 << STATE_SHIFT) - 1)).into();
        Ok(Self { destination, partial_words, live_words, is_completed, filled_shadow })
    }
}

/// The closures on a worker's stack: {the `ParMarkBitMap`, a manager, words left, source, destination, start
/// array, words to the shadow}.
pub fn move_closures(vm: &Vm, thread: &OsThread, mark_bitmap: Addr) -> Vec<MoveClosure> {
    let Some(top) = thread.stack_pointer(vm.target.arch) else { return Vec::new() };
    let slots = (0..WORKER_FRAMES / vm.word_size()).map(|index| vm.memory().pointer_in(top, index));
    let words: Vec<_> = slots.map_while(Harmless::guess).collect();
    let has_shadows = quirks::parallel_has_shadow_regions(vm);
    let mut closures = Vec::new();
    for &[bitmap, _, Addr(words_left), source, destination, _, Addr(to_shadow)] in words.array_windows() {
        if bitmap == mark_bitmap {
            let shadow_offset = if has_shadows { to_shadow.wrapping_mul(vm.word_size()) } else { 0 };
            closures.push(MoveClosure { words_left, source, destination, shadow_offset });
        }
    }
    closures
}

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
const CLAIMED: u32 = 0x8;
const COMPLETED: u32 = 0xc;
/// In `RegionData::_shadow_state`.
const UNUSED_REGION: u32 = 0;
const FILLED_SHADOW: u32 = 2;
const COPIED_SHADOW: u32 = 3;
/// How much of a worker's stack to search for its closure.
const WORKER_FRAMES: u64 = 2048;

/// `PSParallelCompact::_mark_bitmap`, a `ParMarkBitMap` in all releases: {heap start, heap words, bitmap,
/// bits}.
pub struct MarkBitmap {
    pub address: Addr,
    pub starts: CollectorMarks,
}

/// A `ParallelCompactData::RegionData`.
pub struct RegionData {
    pub destination: Addr,
    /// Of an object that runs into it.
    pub partial_words: u64,
    /// Of the objects that start in it.
    pub live_words: u64,
    /// It has been handed to a worker.
    pub is_taken: bool,
    pub is_completed: bool,
    /// The index of the region that an idle worker has filled in its place, to be copied back once it is
    /// free.
    pub filled_shadow: Option<u64>,
}

/// A `SplitInfo`, from JDK 24: where the objects of a young space stop fitting into the old one.
pub struct Split {
    pub point: Addr,
    /// What is alive in its region before that point, and where that goes.
    pub preceding_words: u64,
    pub preceding_destination: Addr,
}

/// What may be a `MoveAndUpdateClosure`. It may be stale, so hold it against the summary data.
pub struct MoveClosure {
    pub words_left: u64,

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

/// Each is {the index of a region, a point in it, words, a destination}.
pub fn splits(vm: &Vm) -> Result<Vec<Split>> {
    let heap = vm.heap_range()?;
    let mut splits = Vec::new();
    for window in vm.variables()?.words.array_windows() {
        let [Addr(index), point, Addr(preceding_words), preceding_destination] = window.map(|it| it.value);
        if heap.contains(&point)
            && (point - heap.start) / (REGION_WORDS * vm.word_size()) == index
            && preceding_words < REGION_WORDS
            && heap.contains(&preceding_destination)
        {
            splits.push(Split { point, preceding_words, preceding_destination });
        }
    }
    Ok(splits)
}

impl RegionData {
    /// Three words, {destination, source or shadow region, partial object}, then 32 bits each for {the
    /// partial object's words, state and live words, a flag up to JDK 22, shadow state}.
    fn read(vm: &Vm, array: Addr, index: u64) -> Result<Self> {
        let memory = vm.memory();
        let word = vm.word_size();
        let has_shadows = quirks::parallel_has_shadow_regions(vm);
        let has_flag = !quirks::parallel_forwards_in_marks(vm);
        let numbers_size = 4 * (2 + u64::from(has_flag) + u64::from(has_shadows));
        let record = array + index * (3 * word + numbers_size).next_multiple_of(word);
        let number = |place: u64| memory.u32(record + 3 * word + 4 * place);

        let partial_words = number(0)?.into();
        let state_and_live = number(1)?;
        let destination = memory.pointer(record)?;
        let is_completed = state_and_live >> STATE_SHIFT >= COMPLETED;
        let shadow_state = if has_shadows { number(2 + u64::from(has_flag))? } else { UNUSED_REGION };
        let mut filled_shadow = None;
        if !is_completed && [FILLED_SHADOW, COPIED_SHADOW].contains(&shadow_state) {
            filled_shadow = Some(memory.word(record + word)?);
        }
        let live_words = (state_and_live & ((1 << STATE_SHIFT) - 1)).into();
        let is_taken = state_and_live >> STATE_SHIFT >= CLAIMED || shadow_state != UNUSED_REGION;
        Ok(Self { destination, partial_words, live_words, is_taken, is_completed, filled_shadow })
    }
}

/// The closures on a worker's stack: {the `ParMarkBitMap`, a manager up to JDK 22, words left, source,
/// destination, start array, words to the shadow}.
pub fn move_closures(vm: &Vm, thread: &OsThread, mark_bitmap: Addr) -> Vec<MoveClosure> {
    let Some(top) = thread.stack_pointer(vm.target.arch) else { return Vec::new() };
    let slots = (0..WORKER_FRAMES / vm.word_size()).map(|index| vm.memory().pointer_in(top, index));
    let words: Vec<_> = slots.map_while(Harmless::guess).collect();
    let has_shadows = quirks::parallel_has_shadow_regions(vm);
    let mut closures = Vec::new();
    let manager = usize::from(!quirks::parallel_forwards_in_marks(vm));
    for closure in words.windows(6 + manager).filter(|closure| closure[0] == mark_bitmap) {
        if let [.., Addr(words_left), _, destination, _, Addr(to_shadow)] = *closure {
            let shadow_offset = if has_shadows { to_shadow.wrapping_mul(vm.word_size()) } else { 0 };
            closures.push(MoveClosure { words_left, destination, shadow_offset });
        }
    }
    closures
}

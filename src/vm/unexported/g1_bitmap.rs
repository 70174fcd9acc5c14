//! G1's marking bitmaps: `G1CMBitMap` (g1ConcurrentMarkBitMap.hpp), JDK 8 and later.
//!
//! `G1CollectedHeap::_cm` leads to a `G1ConcurrentMark`, which holds each as {heap start, heap words, …,
//! bitmap, bits}. The check is that the start is the heap's, and that the number of bits follows from the
//! number of words.

use super::CollectorMarks;
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};

/// The bitmaps, and the pointers to them, are among this many words of a `G1ConcurrentMark`.
const SEARCHED_WORDS: u64 = 96;
/// The most words from a bitmap's heap start to its number of bits.
const BITMAP_WORDS: usize = 9;

/// Up to JDK 19 there is a bitmap for each. Later one serves for both.
#[derive(Clone, Copy)]
pub enum Marking {
    /// `_prev_mark_bitmap`: the last marking that finished.
    Previous,
    /// `_next_mark_bitmap`, which a full collection uses too.
    Next,
}

/// A `G1CMBitMap`.
struct Found {
    /// Of its heap start, which may follow a vtable pointer.
    address: Addr,
    bitmap: Addr,
}

pub fn find(vm: &Vm, marking: Marking) -> Result<Option<CollectorMarks>> {
    let members = vm.words_of(vm.heap()?, "G1CollectedHeap")?;
    let heap_start = vm.heap_range()?.start;
    let bitmap = members.into_iter().find_map(|member| in_concurrent_mark(vm, member, heap_start, marking));
    Ok(bitmap.map(|bitmap| CollectorMarks { bitmap, heap_start }))
}

fn in_concurrent_mark(vm: &Vm, object: Addr, heap_start: Addr, marking: Marking) -> Option<Addr> {
    let word = vm.word_size();
    let words = vm.memory().pointers(object, SEARCHED_WORDS).guess()?;
    let mut bitmaps = (0..).zip(words.windows(BITMAP_WORDS)).filter_map(|(index, members)| {
        Some(Found { address: object + index * word, bitmap: bitmap_in(vm, members, heap_start)? })
    });
    if !quirks::g1_has_two_bitmaps(vm) {
        return Some(bitmaps.next()?.bitmap);
    }

    // The last pair of pointers to the two is `_prev_mark_bitmap` and `_next_mark_bitmap`.
    let both = [bitmaps.next()?, bitmaps.next()?];
    let pointed_at = |pointer: Addr| both.iter().find(|found| found.address - pointer <= word);
    let index = words.windows(2).rposition(|pair| pair.iter().all(|&it| pointed_at(it).is_some()))?;
    let previous = words[index];
    let next = words[index + 1];
    if previous == next || index + 2 >= words.len() {
        return None;
    }
    let pointer = match marking {
        Marking::Previous => previous,
        Marking::Next => next,
    };
    Some(pointed_at(pointer)?.bitmap)
}

fn bitmap_in(vm: &Vm, members: &[Addr], heap_start: Addr) -> Option<Addr> {
    let &[start, Addr(heap_words), _, ref rest @ ..] = members else { return None };
    let heap_size = heap_words.checked_mul(vm.word_size())?;
    if start != heap_start || heap_size == 0 {
        return None;
    }
    for &[bitmap, Addr(bits)] in rest.array_windows() {
        if bits == heap_size / vm.format.alignment && bitmap != heap_start && !bitmap.is_null() {
            return Some(bitmap);
        }
    }
    None
}

//! `ShenandoahMarkBitMap` (shenandoahMarkBitMap.hpp), as in JDK 17 and later.
//!
//! `ShenandoahHeap::_marking_context` leads to it. It is {shift, heap start, heap words, bitmap, bits}, and
//! the check is that the start, the words and the bits all agree with the heap.

use super::CollectorMarks;
use crate::vm::Vm;
use crate::{Harmless, Result};

/// There is a bit for a strong mark, and then one for a mark through a finalizer.
pub const BITS_PER_OBJECT: u64 = 2;
/// The bitmap is among this many words of a `ShenandoahMarkingContext`.
const SEARCHED_WORDS: u64 = 8;

pub fn find(vm: &Vm) -> Result<Option<CollectorMarks>> {
    let heap = vm.heap_range()?;
    let size = heap.end - heap.start;
    let expected = [heap.start.0, size / vm.word_size(), BITS_PER_OBJECT * size / vm.format.alignment];
    for context in vm.words_of(vm.heap()?, "ShenandoahHeap")? {
        let Some(members) = vm.memory().pointers(context, SEARCHED_WORDS).guess() else { continue };
        for &[start, words, bitmap, bits] in members.array_windows() {
            if [start.0, words.0, bits.0] == expected {
                return Ok(Some(CollectorMarks { bitmap, heap_start: heap.start }));
            }
        }
    }
    Ok(None)
}

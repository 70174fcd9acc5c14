//! `Thread::_handle_area` (thread.hpp, arena.hpp), in all releases: the `Handle`s through which the VM's own
//! code holds objects while it works for a thread.
//!
//! The check is that the `Arena`'s high-water mark lies in its current chunk.

use crate::error::bail;
use crate::vm::{JavaThread, Vm, follow_list};
use crate::{Addr, Result};

/// `_first`, `_chunk`, `_hwm` and `_max` are among this many words of an `Arena`. What precedes them varies.
const ARENA_WORDS: u64 = 6;
/// A `Chunk` starts with `_next` and `_len`.
const CHUNK_HEADER_WORDS: u64 = 2;
const LARGEST_CHUNK: u64 = 1 << 20;

impl JavaThread {
    /// The slots of its `HandleArea` that are in use.
    pub fn handle_area(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let memory = vm.memory();
        let word = vm.word_size();
        // It and `_metadata_handles` come just before `_stack_base`.
        let arena = memory.pointer(vm.member(self.address, "JavaThread::_stack_base")? - 2 * word)?;
        let bottom = |chunk: Addr| chunk + CHUNK_HEADER_WORDS * word;
        let members = memory.pointers(arena, ARENA_WORDS)?;
        let found = members.array_windows().find(|&&[first, current, top, end]| {
            !first.is_null() && (bottom(current)..=end).contains(&top) && end - current <= LARGEST_CHUNK
        });
        let Some(&[first, current, top, _]) = found else {
            bail!("the handle area at {arena} is damaged or of an unknown layout");
        };
        let mut slots = Vec::new();
        follow_list(first, "handle area chunks", |chunk| {
            let is_current = chunk == current;
            let length = if is_current { top - bottom(chunk) } else { memory.word(chunk + word)? };
            slots.extend(vm.slots(bottom(chunk), length.min(LARGEST_CHUNK) / word));
            Ok(if is_current { Addr::NULL } else { memory.pointer(chunk)? })
        })?;
        Ok(slots)
    }
}

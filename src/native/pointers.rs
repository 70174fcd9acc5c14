//! Telling a pointer from a number, without reading what it points at.

use crate::Addr;
use crate::target::{Memory, Module};

/// Linux's usual `vm.mmap_min_addr`.
const LOWEST_MAPPED: u64 = 0x1_0000;

#[inline]
pub fn may_be_address(word: Addr) -> bool {
    word.0 >= LOWEST_MAPPED
}

/// Whether a word could point at memory that is not part of `library`.
pub fn may_point_outside(library: &Module, word: Addr) -> bool {
    may_be_address(word) && !library.range().contains(&word)
}

/// Whether a word could point at something that `library` got from malloc.
pub fn may_be_malloced(memory: &Memory, library: &Module, word: Addr) -> bool {
    word.0.is_multiple_of(memory.word_size()) && may_point_outside(library, word)
}

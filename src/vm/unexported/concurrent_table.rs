//! `ConcurrentHashTable` (concurrentHashTable.hpp), from JDK 11.
//!
//! libjvm's variables lead to each. It has {table, new table, log2 size limit, log2 start size, grow hint}.
//! The check is that the limit is an intern table's, and that the `InternalTable`'s three sizes agree.

use crate::error::Fault;
use crate::native::Variables;
use crate::target::Memory;
use crate::vm::tables::{Chains, Entries, Entry};
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};
use std::ops::Range;

/// In a bucket's first word: a resize has moved its nodes to the next table.
const REDIRECTED: u64 = 2;
/// Both intern tables may grow to 2^24 buckets.
const LOG2_LIMIT: u64 = 24;
/// The chain length at which they rehash, from JDK 11.0.7. The JVM's other tables have other values.
const REHASH_LENGTH: u64 = 100;
/// `_table` is among this many words at the start.
const SEARCHED_WORDS: u64 = 3;
const SAMPLE_SIZE: usize = 32;
/// A sample is read this many buckets at a time.
const SAMPLE_STEP: u32 = 256;

#[derive(Clone)]
pub struct ConcurrentTable {
    pub(in crate::vm) current: Chains,
    /// The table that a resize is filling.
    pub(in crate::vm) next: Option<Chains>,
    pub has_intern_settings: bool,
}

impl ConcurrentTable {
    /// Every table that one of libjvm's variables leads to, and that could be an intern table.
    pub(super) fn candidates(vm: &Vm, variables: &Variables<'_>) -> Vec<Self> {
        // On JDK 11 and 12 the variable names an object whose first member names the table.
        let objects = if quirks::tables_are_objects(vm) {
            variables.malloc_pointers_and_members(0)
        } else {
            variables.malloc_pointers()
        };
        let members = objects.into_iter().flat_map(|object| vm.slots(object, SEARCHED_WORDS));
        let mut tables: Vec<_> = members.filter_map(|member| Self::at(vm.memory(), member)).collect();
        tables.dedup_by_key(|table| table.current.heads);
        tables
    }

    /// Reads the members from `_table` on, whose place in the object varies.
    fn at(memory: &Memory, member: Addr) -> Option<Self> {
        let word = |index| memory.pointer_in(member, index).guess();
        if word(2)?.0 != LOG2_LIMIT || word(3)?.0 > LOG2_LIMIT {
            return None;
        }
        let current = inner(memory, word(0)?)?;
        let next = inner(memory, word(1)?).filter(|next| next.size == 2 * current.size);
        Some(Self { current, next, has_intern_settings: word(4)?.0 == REHASH_LENGTH })
    }

    /// The first few entries.
    pub fn sample(&self, memory: &Memory) -> Vec<Entry> {
        let mut entries = Entries::default();
        let size = self.current.size;
        for start in (0..size).step_by(SAMPLE_STEP as usize) {
            let read = self.read(memory, start..size.min(start + SAMPLE_STEP), &mut entries);
            if read.is_err() || entries.found.len() >= SAMPLE_SIZE {
                break;
            }
        }
        entries.found.truncate(SAMPLE_SIZE);
        entries.found
    }

    pub(in crate::vm) fn read(
        &self,
        memory: &Memory,
        buckets: Range<u32>,
        entries: &mut Entries,
    ) -> Result<(), Fault> {
        let mut heads = self.current.heads(memory, buckets.clone())?;
        let Some(next) = self.next else {
            self.current.follow(memory, heads, entries);
            return Ok(());
        };
        // Each bucket splits into two, which share nodes until the split is done.
        let size = self.current.size;
        let lower = next.heads(memory, buckets.clone())?;
        let upper = next.heads(memory, buckets.start + size..buckets.end + size)?;
        let mut moved = Vec::new();
        for (head, (lower, upper)) in heads.iter_mut().zip(lower.into_iter().zip(upper)) {
            if head.word.0 & REDIRECTED != 0 {
                *head = lower;
                moved.push(upper);
            }
        }
        heads.extend(moved);
        self.current.follow(memory, heads, entries);
        entries.drop_repeats();
        Ok(())
    }
}

/// An `InternalTable` is {buckets, log2 size, size, mask}.
fn inner(memory: &Memory, at: Addr) -> Option<Chains> {
    let [heads, Addr(log2), Addr(size), Addr(mask)] = memory.pointers(at, 4).guess()?.try_into().guess()?;
    if log2 > LOG2_LIMIT || size != 1 << log2 || mask != size - 1 {
        return None;
    }
    Some(Chains { heads, size: size as u32, next: 0, value: memory.word_size() })
}

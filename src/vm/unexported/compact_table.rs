//! The read-only hash tables of a CDS archive: `SimpleCompactHashtable` (compactHashtable.hpp), from JDK 9.
//!
//! Each is among libjvm's variables, as {base, 32-bit bucket count, 32-bit entry count, buckets, entries}.
//! The check is that the bucket array ends in its end marker, at an index that fits the entry count.

use crate::error::Fault;
use crate::native::{self, Variables};
use crate::target::Memory;
use crate::vm::Vm;
use crate::vm::tables::Entry;
use crate::{Addr, Harmless};
use std::ops::Range;

/// A bucket is an index into the entries, under a two-bit type.
const TYPE_SHIFT: u32 = 30;
const INDEX_MASK: u32 = (1 << TYPE_SHIFT) - 1;
const SINGLE_VALUE: u32 = 1;
const END_OF_TABLE: u32 = 3;
const MOST_ENTRIES: u32 = 1 << 24;
/// A table may have this many buckets, however few its entries.
const MOST_SPARE_BUCKETS: u32 = 1024;
/// The two arrays lie closer together than this.
const MOST_DISTANCE: u64 = 1 << 28;
const SAMPLED_BUCKETS: u32 = 16;

#[derive(Clone, Copy)]
pub struct Sampled {
    pub entry: Entry,
    /// An entry that is alone in its bucket is stored without.
    hash: Option<u32>,
}

#[derive(Clone)]
pub struct CompactTable {
    /// What the values of a symbol table count from.
    base: Addr,
    pub(in crate::vm) buckets: u32,
    pub count: u32,
    bucket_array: Addr,
    entry_array: Addr,
    entry_words: u32,
}

impl CompactTable {
    /// Every compact table among libjvm's variables that has entries.
    pub(super) fn all(vm: &Vm, variables: &Variables<'_>) -> Vec<Self> {
        let mut tables = Vec::new();
        for [buckets, entries] in variables.words.array_windows() {
            if entries.address - buckets.address == vm.word_size()
                && buckets.value.0.abs_diff(entries.value.0) < MOST_DISTANCE
                && native::may_point_outside(&vm.libjvm, buckets.value)
            {
                tables.extend(Self::at(vm.memory(), buckets.address - 8, buckets.value, entries.value));
            }
        }
        tables
    }

    fn at(memory: &Memory, counts: Addr, bucket_array: Addr, entry_array: Addr) -> Option<Self> {
        let buckets = memory.u32(counts).guess()?;
        let count = memory.u32(counts + 4).guess()?;
        if !(1..=MOST_ENTRIES).contains(&count) || !(1..=count.max(MOST_SPARE_BUCKETS)).contains(&buckets) {
            return None;
        }
        let first = memory.u32(bucket_array).guess()?;
        let end = memory.u32(bucket_array + 4 * u64::from(buckets)).guess()?;
        let entry_words = end & INDEX_MASK;
        let is_table = first & INDEX_MASK == 0
            && end >> TYPE_SHIFT == END_OF_TABLE
            && (count..=2 * count).contains(&entry_words);
        let base = memory.pointer(counts - memory.word_size()).guess()?;
        is_table.then_some(Self { base, buckets, count, bucket_array, entry_array, entry_words })
    }

    /// The metadata that a value names. From JDK 27 it counts in larger units than bytes.
    pub fn metadata(&self, vm: &Vm, value: Addr) -> Addr {
        let shift = vm.structs.optional_constant("AOTCompressedPointers::MetadataOffsetShift").unwrap_or(0);
        self.base + (value.0 << (shift & 7))
    }

    fn bucket_of(&self, hash: u32) -> u32 {
        hash % self.buckets
    }

    /// The entries of the first few buckets.
    pub fn sample(&self, memory: &Memory) -> Vec<Sampled> {
        let mut sample = Vec::new();
        let buckets = 0..self.buckets.min(SAMPLED_BUCKETS);
        self.read(memory, buckets, |entry, hash| sample.push(Sampled { entry, hash })).guess();
        sample
    }

    /// Whether a value with this hash would be stored as this entry is.
    pub fn is_home(&self, sampled: Sampled, hash: u32) -> bool {
        self.bucket_of(hash) == sampled.entry.bucket && sampled.hash.is_none_or(|stored| stored == hash)
    }

    /// Whether an entry is stored with this hash.
    pub(super) fn has_hash(&self, memory: &Memory, hash: u32) -> bool {
        let bucket = self.bucket_of(hash);
        let mut found = false;
        self.read(memory, bucket..bucket + 1, |_, stored| found |= stored == Some(hash)).is_ok() && found
    }

    pub(in crate::vm) fn read(
        &self,
        memory: &Memory,
        buckets: Range<u32>,
        mut visit: impl FnMut(Entry, Option<u32>),
    ) -> Result<(), Fault> {
        let word = |array: Addr, index: u32| memory.u32(array + 4 * u64::from(index));
        // Indexes only ever rise, which also bounds the work on a damaged table.
        let mut start = word(self.bucket_array, buckets.start)? & INDEX_MASK;
        for bucket in buckets {
            let end = (word(self.bucket_array, bucket + 1)? & INDEX_MASK).min(self.entry_words).max(start);
            let entry = |value: u32| Entry { bucket, value: Addr(value.into()), shared: true };
            if word(self.bucket_array, bucket)? >> TYPE_SHIFT == SINGLE_VALUE {
                visit(entry(word(self.entry_array, start)?), None);
            } else {
                for index in (start..end).step_by(2) {
                    visit(entry(word(self.entry_array, index + 1)?), Some(word(self.entry_array, index)?));
                }
            }
            start = end;
        }
        Ok(())
    }
}

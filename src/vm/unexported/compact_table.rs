//! The read-only hash tables of a CDS archive. Most are not exported, so they are found by their shape.

use crate::error::Fault;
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
    pub fn all(vm: &Vm, variables: &[(Addr, Addr)]) -> Vec<Self> {
        let (word, libjvm) = (vm.word_size(), vm.libjvm.range());
        // The header is {base, bucket count, entry count, buckets, entries}: look for its two pointers.
        let is_pair = |pair: &&[(Addr, Addr)]| {
            pair[1].0 - pair[0].0 == word && pair[0].1.0.abs_diff(pair[1].1.0) < 1 << 28
        };
        let outside = |pair: &&[(Addr, Addr)]| pair[0].1.0 > 0xffff && !libjvm.contains(&pair[0].1);
        let pairs = variables.windows(2).filter(is_pair).filter(outside);
        pairs.filter_map(|pair| Self::at(vm.memory(), pair[0].0 - 8, pair[0].1, pair[1].1)).collect()
    }

    fn at(memory: &Memory, counts: Addr, bucket_array: Addr, entry_array: Addr) -> Option<Self> {
        let (buckets, count) = (memory.u32(counts).guess()?, memory.u32(counts + 4).guess()?);
        if !(1..=MOST_ENTRIES).contains(&count) || !(1..=count.max(1024)).contains(&buckets) {
            return None;
        }
        let (first, end) =
            (memory.u32(bucket_array).guess()?, memory.u32(bucket_array + 4 * u64::from(buckets)).guess()?);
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

    /// The entries of the first few buckets, each with its hash if that is stored.
    pub fn sample(&self, memory: &Memory) -> Vec<(Entry, Option<u32>)> {
        let mut entries = Vec::new();
        self.read(memory, 0..self.buckets.min(16), |entry, hash| entries.push((entry, hash))).guess();
        entries
    }

    /// Whether a value with this hash would be stored as this entry is.
    pub fn is_home(&self, (entry, stored): (Entry, Option<u32>), hash: u32) -> bool {
        self.bucket_of(hash) == entry.bucket && stored.is_none_or(|stored| stored == hash)
    }

    /// Whether an entry is stored with this hash. One that is alone in its bucket is stored without.
    pub fn has_hash(&self, memory: &Memory, hash: u32) -> bool {
        let (bucket, mut found) = (self.bucket_of(hash), false);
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

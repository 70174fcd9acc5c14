//! The hash tables in which HotSpot interns strings and symbols, as buckets of raw words.

pub use super::unexported::compact_table::CompactTable;
pub use super::unexported::concurrent_table::ConcurrentTable;
pub use super::unexported::symbol_table::SymbolTable;

use super::Vm;
use crate::error::{Fault, bail, failure};
use crate::target::Memory;
use crate::{Addr, Error, Result};
use std::ops::Range;

/// The JVM's own limit is 2^24 for a concurrent table, and 111 million for a chained one.
const MOST_BUCKETS: u64 = 1 << 27;

/// The low bits of a bucket's first word, and of a link, are flags.
const LINK_FLAGS: u64 = 0b11;
/// A chained table marks the entries that CDS made in their links.
const SHARED: u64 = 0b01;

/// A table's entry, before its value is understood.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub bucket: u32,
    /// Where the value is; in a compact table, the value itself.
    pub value: Addr,
    /// It came from the CDS archive.
    pub shared: bool,
}

/// The entries of some buckets, in order, and why any chain was cut short.
#[derive(Default)]
pub struct Entries {
    pub found: Vec<Entry>,
    pub lost: Vec<Error>,
}

pub enum Table {
    /// JDK 7 to 10, and the SymbolTable of 11.
    Chained {
        chains: Chains,
        count: u32,
    },
    Concurrent(ConcurrentTable),
    Compact(CompactTable),
}

impl Table {
    pub fn chained(vm: &Vm, table: Addr) -> Result<Self> {
        let size = vm.read(table, "BasicHashtable<mtInternal>::_table_size")?;
        if !(1..=MOST_BUCKETS).contains(&size) {
            bail!("the JVM's hash table at {table} is damaged: it claims {size} buckets");
        }
        let chains = Chains {
            heads: vm.pointer(table, "BasicHashtable<mtInternal>::_buckets")?,
            size: size as u32,
            next: vm.structs.field("BasicHashtableEntry<mtInternal>::_next")?.offset,
            value: vm.structs.field("IntptrHashtableEntry::_literal")?.offset,
        };
        // `_number_of_entries` (hashtable.hpp) is not exported, and follows `_entry_size`. Each walk checks
        // it.
        let count = vm.memory().u32(vm.member(table, "BasicHashtable<mtInternal>::_entry_size")? + 4)?;
        Ok(Self::Chained { chains, count })
    }

    /// The number of entries that it says it has. A concurrent table keeps that elsewhere.
    pub fn own_count(&self) -> Option<u64> {
        match self {
            Self::Chained { count, .. } => Some((*count).into()),
            Self::Concurrent(_) => None,
            Self::Compact(table) => Some(table.count.into()),
        }
    }

    /// Holds the number of entries that a walk has met against the table's own.
    pub fn check_count(&self, vm: &Vm, name: &str, met: u64) -> Result<()> {
        if let Some(own) = self.own_count()
            && met.abs_diff(own) > vm.threads_in_vm()?
            && !vm.is_collecting()?
        {
            bail!(
                "the {name} is damaged or of an unknown layout: it counts {own} entries, but {met} were found"
            );
        }
        Ok(())
    }

    pub fn buckets(&self) -> u32 {
        match self {
            Self::Chained { chains, .. } => chains.size,
            Self::Concurrent(table) => table.current.size,
            Self::Compact(table) => table.buckets,
        }
    }

    /// Splits tables into runs of buckets, each a job for one worker.
    pub fn pieces(tables: &[Self]) -> impl Iterator<Item = (&Self, Range<u32>)> {
        const PIECE: u32 = 1024;
        tables.iter().flat_map(|table| {
            let end = table.buckets();
            (0..end).step_by(PIECE as usize).map(move |start| (table, start..end.min(start + PIECE)))
        })
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Compact(_))
    }

    pub fn is_resizing(&self) -> bool {
        matches!(self, Self::Concurrent(table) if table.next.is_some())
    }

    /// The bytes that the table itself takes, with this many entries.
    pub fn footprint(&self, word_size: u64, entries: u64) -> u64 {
        let buckets = u64::from(self.buckets());
        match self {
            Self::Chained { .. } | Self::Concurrent(_) => (buckets + 3 * entries) * word_size,
            Self::Compact(_) => 4 * buckets + 8 * entries,
        }
    }

    pub fn entries(&self, memory: &Memory, buckets: Range<u32>) -> Entries {
        let mut entries = Entries::default();
        let outcome = match self {
            Self::Chained { chains, .. } => {
                chains.heads(memory, buckets).map(|heads| chains.follow(memory, heads, &mut entries))
            }
            Self::Concurrent(table) => table.read(memory, buckets, &mut entries),
            Self::Compact(table) => table.read(memory, buckets, |entry, _| entries.found.push(entry)),
        };
        if let Err(fault) = outcome {
            entries.lost.push(fault.into());
        }
        entries
    }
}

/// An array of linked lists.
#[derive(Clone, Copy)]
pub struct Chains {
    pub(super) heads: Addr,
    pub(super) size: u32,
    /// The offsets in a node.
    pub(super) next: u64,
    pub(super) value: u64,
}

/// A bucket's number and first word.
#[derive(Clone, Copy)]
pub(super) struct Head {
    bucket: u32,
    pub word: Addr,
}

/// How far the walk of one chain has come.
struct Cursor {
    bucket: u32,
    node: Addr,
    /// An earlier node, to which a loop would lead back.
    noted: Addr,
}

impl Chains {
    pub(super) fn heads(&self, memory: &Memory, buckets: Range<u32>) -> Result<Vec<Head>, Fault> {
        let first = self.heads + u64::from(buckets.start) * memory.word_size();
        let words = memory.pointers(first, buckets.len() as u64)?;
        Ok(buckets.zip(words).map(|(bucket, word)| Head { bucket, word }).collect())
    }

    /// Takes one step along every chain in turn, so that their cache misses overlap.
    pub(super) fn follow(&self, memory: &Memory, heads: Vec<Head>, entries: &mut Entries) {
        let untagged = |word: Addr| Addr(word.0 & !LINK_FLAGS);
        let start = |head: Head| Cursor { bucket: head.bucket, node: untagged(head.word), noted: Addr::NULL };
        let mut cursors: Vec<_> = heads.into_iter().map(start).collect();
        let mut looped = false;
        for step in 1u64.. {
            cursors.retain(|cursor| !cursor.node.is_null());
            if cursors.is_empty() {
                break;
            }
            for cursor in &cursors {
                memory.prefetch(cursor.node);
            }
            for cursor in &mut cursors {
                let bucket = cursor.bucket;
                let node = std::mem::take(&mut cursor.node);
                match memory.pointer(node + self.next) {
                    Ok(_) if node == cursor.noted => {
                        looped = true;
                        entries.lost.push(failure!("the chain of bucket {bucket} loops"));
                    }
                    Ok(link) => {
                        let shared = link.0 & SHARED != 0;
                        entries.found.push(Entry { bucket, value: node + self.value, shared });
                        cursor.node = untagged(link);
                    }
                    Err(fault) => entries.lost.push(fault.into()),
                }
                if step.is_power_of_two() {
                    cursor.noted = node;
                }
            }
        }
        if looped {
            entries.drop_repeats();
        }
        entries.found.sort_by_key(|entry| entry.bucket);
    }
}

impl Entries {
    pub(super) fn drop_repeats(&mut self) {
        let mut seen = rustc_hash::FxHashSet::default();
        self.found.retain(|entry| seen.insert(entry.value));
    }
}

//! The StringTable and the SymbolTable behind one trait, and the parallel pass over either.

use crate::oops::{Interned, StringTable};
use crate::vm::Vm;
use crate::vm::tables::{Entry, SymbolTable, Table};
use crate::{Addr, Error, Problem, Result, Text, parallel};
use serde::Serialize;
use std::ops::Range;

pub trait InternTable: Sync {
    type Item: Item;

    fn vm(&self) -> &Vm;

    /// The JVM's own table, then those of the CDS archives.
    fn tables(&self) -> &[Table];

    /// Holds the tables against the JVM's other structures. `met` has how many entries were found in each.
    fn verify(&self, met: &[u64]) -> Result<()>;

    /// Gives each entry's item, or `None` if it is dead.
    fn read(&self, table: &Table, entries: &[Entry], visit: impl FnMut(Entry, Result<Option<Self::Item>>));
}

pub trait Item {
    fn value(&self) -> &Text;

    /// The bytes that its text takes in the JVM.
    fn footprint(&self) -> u64;
}

/// Runs `work` on the entries, or on those of one bucket, some at a time and on all cores. It adds what it
/// cannot read to its last argument. `consume` gets its results in the order of the buckets.
pub fn scan<T: Send>(
    source: &impl InternTable,
    only_bucket: Option<u32>,
    work: impl Fn(&Table, &[Entry], &mut Vec<Error>) -> T + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let vm = source.vm();
    let is_wanted = |(table, buckets): &(&Table, Range<u32>)| {
        only_bucket.is_none_or(|bucket| buckets.contains(&(bucket % table.buckets())))
    };
    let read_piece = |(table, buckets): (&Table, Range<u32>)| {
        let mut entries = table.entries(vm.memory(), buckets);
        if let Some(bucket) = only_bucket {
            entries.found.retain(|entry| entry.bucket == bucket);
        }
        let result = work(table, &entries.found, &mut entries.lost);
        Piece { result, entries: entries.found.len() as u64, lost: entries.lost }
    };
    let mut met = Vec::new();
    for table in source.tables() {
        let mut entries = 0;
        let pieces = Table::pieces(std::slice::from_ref(table)).filter(is_wanted);
        parallel::in_order(pieces, read_piece, |piece| {
            entries += piece.entries;
            for cause in piece.lost {
                vm.problems().report(Problem::from(cause).of("an entry is lost"));
            }
            consume(piece.result)
        })?;
        if only_bucket.is_none() {
            met.push(entries);
        }
    }
    vm.problems().tolerate(source.verify(&met));
    Ok(())
}

/// What came of one run of buckets.
struct Piece<T> {
    result: T,
    entries: u64,
    lost: Vec<Error>,
}

#[derive(Serialize)]
pub struct InternedString {
    pub address: Addr,
    pub value: Text,
    pub bucket: u32,
    pub shared: bool,
    #[serde(skip)]
    footprint: u64,
}

impl Item for InternedString {
    fn value(&self) -> &Text {
        &self.value
    }

    fn footprint(&self) -> u64 {
        self.footprint
    }
}

impl InternTable for StringTable<'_> {
    type Item = InternedString;

    fn vm(&self) -> &Vm {
        self.java.vm()
    }

    fn tables(&self) -> &[Table] {
        &self.tables
    }

    fn verify(&self, met: &[u64]) -> Result<()> {
        for (table, &met) in self.tables.iter().zip(met) {
            self.check_count(table, met)?;
        }
        self.check_constants()
    }

    fn read(
        &self,
        table: &Table,
        entries: &[Entry],
        mut visit: impl FnMut(Entry, Result<Option<Self::Item>>),
    ) {
        let item = |entry: Entry, found: Result<Option<Interned>>| {
            let Some(Interned { string, characters }) = found? else { return Ok(None) };
            let value = self.java.text_of(characters)?;
            let (own_size, array_size) = self.java.string_sizes(characters);
            Ok(Some(InternedString {
                address: string,
                value,
                bucket: entry.bucket,
                shared: entry.shared,
                footprint: own_size + array_size,
            }))
        };
        StringTable::read(self, table, entries, |entry, found| visit(entry, item(entry, found)));
    }
}

#[derive(Serialize)]
pub struct Symbol {
    pub address: Addr,
    pub value: Text,
    pub refcount: i64,
    pub permanent: bool,
    pub bucket: u32,
    pub shared: bool,
    #[serde(skip)]
    footprint: u64,
}

impl Item for Symbol {
    fn value(&self) -> &Text {
        &self.value
    }

    fn footprint(&self) -> u64 {
        self.footprint
    }
}

/// How to take a Symbol whose refcount is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unreferenced {
    /// It still has its text, and the JVM lists it too.
    Listed,
    Dead,
}

pub struct Symbols<'a> {
    vm: &'a Vm,
    table: SymbolTable,
    unreferenced: Unreferenced,
}

impl<'a> Symbols<'a> {
    pub fn find(vm: &'a Vm, unreferenced: Unreferenced) -> Result<Self> {
        Ok(Self { vm, table: SymbolTable::find(vm)?, unreferenced })
    }

    fn symbol(&self, table: &Table, entry: Entry) -> Result<Option<Symbol>> {
        let vm = self.vm;
        let address = self.table.symbol(vm, table, entry)?;
        let bytes = vm.symbols.bytes(vm.memory(), address)?;
        let count = vm.symbols.count(vm.memory(), address)?;
        if count.value == 0 && self.unreferenced == Unreferenced::Dead {
            return Ok(None);
        }
        Ok(Some(Symbol {
            address,
            value: Text::from_modified_utf8(&bytes),
            refcount: count.value,
            permanent: count.is_permanent,
            bucket: entry.bucket,
            shared: entry.shared,
            footprint: vm.symbols.size(bytes.len()),
        }))
    }
}

impl InternTable for Symbols<'_> {
    type Item = Symbol;

    fn vm(&self) -> &Vm {
        self.vm
    }

    fn tables(&self) -> &[Table] {
        &self.table.tables
    }

    fn verify(&self, _: &[u64]) -> Result<()> {
        self.table.verify(self.vm)
    }

    fn read(&self, table: &Table, entries: &[Entry], mut visit: impl FnMut(Entry, Result<Option<Symbol>>)) {
        for &entry in entries {
            visit(entry, self.symbol(table, entry));
        }
    }
}

//! Which of the hash tables are the `SymbolTable`'s (symbolTable.cpp). Up to JDK 11 its own is exported.
//!
//! A table is known by Symbols that are in the buckets of their hashes. The check is that the tables hold the
//! name of every loaded class.

use super::compact_table::Sampled;
use crate::error::{Fault, bail};
use crate::vm::tables::{CompactTable, ConcurrentTable, Entry, Table};
use crate::vm::{Class, Vm, quirks};
use crate::{Addr, Harmless, Result, parallel};
use rustc_hash::FxHashSet;

pub struct SymbolTable {
    /// The JVM's own table, then those of the CDS archives.
    pub tables: Vec<Table>,
    storage: SymbolStorage,
}

/// What a node of the JVM's own table holds.
#[derive(Clone, Copy)]
pub enum SymbolStorage {
    Pointer,
    /// The Symbol itself, from JDK 21.
    Inline,
}

impl SymbolStorage {
    const ALL: [Self; 2] = [Self::Pointer, Self::Inline];

    #[inline]
    fn symbol(self, vm: &Vm, entry: Entry) -> Result<Addr, Fault> {
        match self {
            Self::Pointer => vm.memory().pointer(entry.value),
            Self::Inline => Ok(entry.value),
        }
    }
}

/// What a run of buckets holds.
struct Piece {
    entries: u64,
    class_names: Vec<Addr>,
}

impl SymbolTable {
    pub fn find(vm: &Vm) -> Result<Self> {
        let variables = vm.variables()?;
        let mut found = if vm.structs.has("SymbolTable::_the_table") {
            let own = Table::chained(vm, vm.global_pointer("SymbolTable::_the_table")?)?;
            Self { tables: vec![own], storage: SymbolStorage::Pointer }
        } else {
            Self::among(vm, &ConcurrentTable::candidates(vm, &variables))?
        };
        let shared = CompactTable::all(vm, &variables).into_iter().filter(|table| table.holds_symbols(vm));
        found.tables.extend(shared.map(Table::Compact));
        if found.tables.len() == 1
            && vm.global("MetaspaceObj::_aot_metaspace_base").if_exported()?.is_some_and(|base| base != 0)
        {
            // The name of Object is in the archive, so this says why the archive cannot be read.
            vm.classes()?.well_known("Object")?.name()?;
            bail!("the JVM uses a CDS archive, but its table of symbols is damaged or has an unknown layout");
        }
        Ok(found)
    }

    fn among(vm: &Vm, candidates: &[ConcurrentTable]) -> Result<Self> {
        let chosen = |table: &ConcurrentTable, storage| {
            Ok(Self { tables: vec![Table::Concurrent(table.clone())], storage })
        };
        // Other tables' values may pass for Symbols, but are not in the buckets of their hashes.
        for table in candidates {
            for storage in SymbolStorage::ALL {
                if table.hashes_symbols(vm, storage) {
                    return chosen(table, storage);
                }
            }
        }
        // It may have been rehashed,
        for table in candidates {
            if let Some(storage) = table.symbol_storage(vm) {
                return chosen(table, storage);
            }
        }
        // or be empty.
        for table in candidates {
            if table.has_intern_settings && table.sample(vm.memory()).is_empty() {
                return chosen(table, SymbolStorage::Pointer);
            }
        }
        bail!("cannot find the SymbolTable: it is damaged, missing from the core, or of an unknown layout")
    }

    /// The tables were found by their shape, so they must prove to hold the name of every loaded class.
    pub fn verify(&self, vm: &Vm) -> Result<()> {
        let classes = vm.classes()?;
        let names = classes.iter().map(Class::symbol).collect::<Result<FxHashSet<_>>>()?;
        let mut missing = names.clone();
        let read_piece = |(table, buckets): (&Table, _)| -> Result<Piece, Fault> {
            let entries = table.entries(vm.memory(), buckets).found;
            let mut class_names = Vec::new();
            for &entry in &entries {
                class_names.extend(names.get(&self.symbol(vm, table, entry)?));
            }
            Ok(Piece { entries: entries.len() as u64, class_names })
        };
        for table in &self.tables {
            let mut count = 0;
            parallel::in_order(Table::pieces(std::slice::from_ref(table)), read_piece, |piece| {
                let piece = piece?;
                count += piece.entries;
                for name in &piece.class_names {
                    missing.remove(name);
                }
                Ok(())
            })?;
            table.check_count(vm, "SymbolTable", count)?;
        }
        for class in classes.iter() {
            if matches!(class.symbol(), Ok(name) if missing.contains(&name)) {
                bail!(
                    "the SymbolTable is damaged or of an unknown layout: \
                     it lacks the names of {} loaded classes, such as {}",
                    missing.len(),
                    class.name()?
                );
            }
        }
        Ok(())
    }

    /// The Symbol of an entry of `table`.
    pub fn symbol(&self, vm: &Vm, table: &Table, entry: Entry) -> Result<Addr, Fault> {
        match table {
            Table::Compact(shared) => Ok(shared.metadata(vm, entry.value)),
            _ => self.storage.symbol(vm, entry),
        }
    }
}

impl ConcurrentTable {
    fn hashes_symbols(&self, vm: &Vm, storage: SymbolStorage) -> bool {
        self.most_symbols(vm, storage, |entry, bytes| {
            (quirks::symbol_hash(vm, bytes) ^ entry.bucket).is_multiple_of(self.current.size)
        })
    }

    /// `None` unless its values are Symbols. Hashes are no test here, since the table may have been rehashed.
    pub(super) fn symbol_storage(&self, vm: &Vm) -> Option<SymbolStorage> {
        // Modified UTF-8 has no zero byte, while nearly all else in memory does.
        let is_text = |_, bytes: &[u8]| !bytes.is_empty() && !bytes.contains(&0);
        SymbolStorage::ALL.into_iter().find(|&storage| self.most_symbols(vm, storage, is_text))
    }

    /// Whether most of its first entries can be read as Symbols, and pass the test.
    fn most_symbols(&self, vm: &Vm, storage: SymbolStorage, test: impl Fn(Entry, &[u8]) -> bool) -> bool {
        let passes = |&&entry: &&Entry| {
            let bytes = storage.symbol(vm, entry).and_then(|symbol| vm.symbols.bytes(vm.memory(), symbol));
            bytes.guess().is_some_and(|bytes| test(entry, &bytes))
        };
        let sample = self.sample(vm.memory());
        2 * sample.iter().filter(passes).count() > sample.len()
    }
}

impl CompactTable {
    pub(super) fn holds_symbols(&self, vm: &Vm) -> bool {
        let sample = self.sample(vm.memory());
        !sample.is_empty() && sample.iter().all(|&sampled| self.is_symbol_at_home(vm, sampled))
    }

    fn is_symbol_at_home(&self, vm: &Vm, sampled: Sampled) -> bool {
        let symbol = self.metadata(vm, sampled.entry.value);
        // In a table of one bucket any value is at home, but an archived Symbol is also permanent.
        if matches!(vm.symbols.count(vm.memory(), symbol), Ok(count) if !count.is_permanent) {
            return false;
        }
        let Some(bytes) = vm.symbols.bytes(vm.memory(), symbol).guess() else { return false };
        !bytes.contains(&0) && self.is_home(sampled, quirks::symbol_hash(vm, &bytes))
    }
}

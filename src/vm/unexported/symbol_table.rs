//! The SymbolTable.

use crate::error::{Fault, bail};
use crate::vm::tables::{CompactTable, ConcurrentTable, Entry, Table};
use crate::vm::{Class, Vm, quirks};
use crate::{Addr, Harmless, Result, parallel};
use rustc_hash::FxHashSet;

pub struct SymbolTable {
    /// The JVM's own table, then those of the CDS archives.
    pub tables: Vec<Table>,
    /// From JDK 21 a node holds the Symbol itself, not its address.
    is_inline: bool,
}

impl SymbolTable {
    pub fn find(vm: &Vm) -> Result<Self> {
        let variables = vm.variables()?;
        let (own, is_inline) = match vm.structs.has("SymbolTable::_the_table") {
            true => (Table::chained(vm, vm.global_pointer("SymbolTable::_the_table")?)?, false),
            false => Self::concurrent(vm, ConcurrentTable::candidates(vm, &variables))?,
        };
        let shared = CompactTable::all(vm, &variables).into_iter().filter(|table| table.holds_symbols(vm));
        let tables: Vec<_> = [own].into_iter().chain(shared.map(Table::Compact)).collect();
        if tables.len() == 1
            && vm.global("MetaspaceObj::_aot_metaspace_base").if_exported()?.is_some_and(|base| base != 0)
        {
            // The name of Object is in the archive, so this says why the archive cannot be read.
            vm.classes()?.well_known("Object")?.name()?;
            bail!("the JVM uses a CDS archive, but its table of symbols is damaged or has an unknown layout");
        }
        Ok(Self { tables, is_inline })
    }

    fn concurrent(vm: &Vm, candidates: Vec<ConcurrentTable>) -> Result<(Table, bool)> {
        // Other tables' values may pass for Symbols, but are not in the buckets of their hashes.
        let layouts = |table: &ConcurrentTable| [false, true].map(|is_inline| (table.clone(), is_inline));
        let by_hash = candidates
            .iter()
            .flat_map(layouts)
            .find(|(table, is_inline)| table.hashes_symbols(vm, *is_inline));
        let rehashed =
            || candidates.iter().find_map(|table| Some((table.clone(), table.symbols_are_inline(vm)?)));
        let is_empty =
            |table: &&ConcurrentTable| table.has_intern_settings && table.sample(vm.memory()).is_empty();
        let empty = || Some((candidates.iter().find(is_empty)?.clone(), false));
        match by_hash.or_else(rehashed).or_else(empty) {
            Some((table, is_inline)) => Ok((Table::Concurrent(table), is_inline)),
            None => bail!(
                "cannot find the SymbolTable: it is damaged, missing from the core, or of an unknown layout"
            ),
        }
    }

    /// The tables were found by their shape, so they must prove to hold the name of every loaded class.
    pub fn verify(&self, vm: &Vm) -> Result<()> {
        let classes = vm.classes()?;
        let names = classes.iter().map(Class::symbol).collect::<Result<FxHashSet<_>>>()?;
        let mut missing = names.clone();
        let names_in = |(table, buckets): (&Table, _)| {
            let entries = table.entries(vm.memory(), buckets);
            let mut found = Vec::new();
            for &entry in &entries.found {
                found.extend(names.get(&self.symbol(vm, table, entry)?));
            }
            Ok::<(usize, Vec<Addr>), Fault>((entries.found.len(), found))
        };
        for table in &self.tables {
            let mut count = 0;
            parallel::in_order(Table::pieces(std::slice::from_ref(table)), names_in, |outcome| {
                let (entries, found) = outcome?;
                count += entries as u64;
                found.iter().for_each(|name| _ = missing.remove(name));
                Ok(())
            })?;
            table.check_count(vm, "SymbolTable", count)?;
        }
        match classes.iter().find(|class| matches!(class.symbol(), Ok(name) if missing.contains(&name))) {
            None => Ok(()),
            Some(class) => bail!(
                "the SymbolTable is damaged or of an unknown layout: it lacks the names of {} loaded classes, such as {}",
                missing.len(),
                class.name()?
            ),
        }
    }

    /// The Symbol of an entry of `table`.
    pub fn symbol(&self, vm: &Vm, table: &Table, entry: Entry) -> Result<Addr, Fault> {
        match table {
            Table::Compact(shared) => Ok(shared.metadata(vm, entry.value)),
            _ if self.is_inline => Ok(entry.value),
            _ => vm.memory().pointer(entry.value),
        }
    }
}

impl ConcurrentTable {
    fn hashes_symbols(&self, vm: &Vm, is_inline: bool) -> bool {
        let is_at_home = |entry: &Entry| {
            let symbol = if is_inline { Ok(entry.value) } else { vm.memory().pointer(entry.value) };
            let bytes = symbol.and_then(|symbol| vm.symbols.bytes(vm.memory(), symbol));
            bytes.guess().is_some_and(|bytes| {
                (quirks::symbol_hash(vm, &bytes) ^ entry.bucket).is_multiple_of(self.current.size)
            })
        };
        let sample = self.sample(vm.memory());
        2 * sample.iter().filter(|entry| is_at_home(entry)).count() > sample.len()
    }

    /// `None` unless its values are Symbols. Hashes are no test here, since the table may have been rehashed.
    pub fn symbols_are_inline(&self, vm: &Vm) -> Option<bool> {
        let (memory, sample) = (vm.memory(), self.sample(vm.memory()));
        // Modified UTF-8 has no zero byte, while nearly all else in memory does.
        let is_symbol = |at| {
            vm.symbols.bytes(memory, at).guess().is_some_and(|bytes| !bytes.is_empty() && !bytes.contains(&0))
        };
        let most = |test: &dyn Fn(Addr) -> bool| {
            2 * sample.iter().filter(|entry| test(entry.value)).count() > sample.len()
        };
        if most(&|value| memory.pointer(value).guess().is_some_and(is_symbol)) {
            Some(false)
        } else {
            most(&is_symbol).then_some(true)
        }
    }
}

impl CompactTable {
    pub fn holds_symbols(&self, vm: &Vm) -> bool {
        let sample = self.sample(vm.memory());
        let is_at_home = |&entry: &(Entry, _)| {
            let symbol = self.metadata(vm, entry.0.value);
            // In a table of one bucket any value is at home, but an archived Symbol is also permanent.
            let is_counted =
                vm.symbols.count(vm.memory(), symbol).guess().is_some_and(|(_, is_permanent)| !is_permanent);
            !is_counted
                && vm.symbols.bytes(vm.memory(), symbol).guess().is_some_and(|bytes| {
                    !bytes.contains(&0) && self.is_home(entry, quirks::symbol_hash(vm, &bytes))
                })
        };
        !sample.is_empty() && sample.iter().all(is_at_home)
    }
}

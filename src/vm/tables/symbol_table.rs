//! The SymbolTable.

use super::{CompactTable, ConcurrentTable, Entry, Table};
use crate::error::{Fault, bail};
use crate::vm::{Vm, quirks};
use crate::{Addr, Result};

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
        if tables.len() == 1 && vm.global("MetaspaceObj::_shared_metaspace_base").is_ok_and(|base| base != 0)
        {
            // The name of Object is in the archive, so this says why the archive cannot be read.
            vm.classes()?.well_known("Object")?.name()?;
            bail!("the JVM uses a CDS archive, but its table of symbols is damaged or has an unknown layout");
        }
        Ok(Self { tables, is_inline })
    }

    fn concurrent(vm: &Vm, candidates: Vec<ConcurrentTable>) -> Result<(Table, bool)> {
        let mut empty = None;
        for table in candidates {
            match table.symbols_are_inline(vm) {
                Some(is_inline) => return Ok((Table::Concurrent(table), is_inline)),
                None if table.has_intern_settings && table.sample(vm.memory()).is_empty() => {
                    empty = Some(table)
                }
                None => {}
            }
        }
        match empty {
            Some(table) => Ok((Table::Concurrent(table), false)),
            None => bail!(
                "cannot find the SymbolTable: it is damaged, missing from the core, or of an unknown layout"
            ),
        }
    }

    /// The Symbol of an entry of `table`.
    pub fn symbol(&self, vm: &Vm, table: &Table, entry: Entry) -> Result<Addr, Fault> {
        match table {
            Table::Compact(shared) => Ok(shared.base + entry.value.0),
            _ if self.is_inline => Ok(entry.value),
            _ => vm.memory().pointer(entry.value),
        }
    }
}

impl ConcurrentTable {
    /// `None` unless its values are Symbols. Hashes are no test here, since the table may have been rehashed.
    pub fn symbols_are_inline(&self, vm: &Vm) -> Option<bool> {
        let (memory, sample) = (vm.memory(), self.sample(vm.memory()));
        // Modified UTF-8 has no zero byte, while nearly all else in memory does.
        let is_symbol =
            |at| vm.symbols.bytes(memory, at).is_ok_and(|bytes| !bytes.is_empty() && !bytes.contains(&0));
        let most = |test: &dyn Fn(Addr) -> bool| {
            2 * sample.iter().filter(|&&value| test(value)).count() > sample.len()
        };
        if most(&|value| memory.pointer(value).is_ok_and(is_symbol)) {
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
            let bytes = vm.symbols.bytes(vm.memory(), self.base + entry.0.value.0);
            bytes.is_ok_and(|bytes| {
                !bytes.contains(&0) && self.is_home(entry, quirks::symbol_hash(vm, &bytes))
            })
        };
        !sample.is_empty() && sample.iter().all(is_at_home)
    }
}

//! Which of the hash tables are the `StringTable`'s (stringTable.cpp), and where its archived strings are.
//!
//! The check here is against the table's weak handles. `oops::StringTable`, which can read Strings, also
//! requires them to be in the buckets of their hashes, and the JDK's own constants to be among them.

use super::oop_storage;
use crate::error::{bail, failure};
use crate::native::Variables;
use crate::vm::Vm;
use crate::vm::tables::{CompactTable, ConcurrentTable, Entry, SymbolTable, Table};
use crate::{Addr, Harmless, Result, Text};

/// Literals of classes that every archive holds.
const ALWAYS_ARCHIVED: [&str; 6] = ["true", "false", "null", "java.version", "java.home", "file.encoding"];
/// No archive keeps its roots in more arrays.
pub const MOST_SEGMENTS: u32 = 1024;
/// How many nodes a thread unlinks before it frees them (concurrentHashTable.hpp).
const BULK_DELETE_LIMIT: u64 = 256;

/// The JVM's own table. From JDK 11 it is known by its contents or, if it is empty, by its settings.
pub fn own(vm: &Vm, variables: &Variables<'_>, is_string: impl Fn(Addr) -> bool) -> Result<Table> {
    if vm.structs.has("StringTable::_the_table") {
        return Table::chained(vm, vm.global_pointer("StringTable::_the_table")?);
    }
    let memory = vm.memory();
    let object_of = |entry: Entry| vm.references.root(memory, memory.pointer(entry.value).guess()?).guess();
    let holds_strings =
        |table: &&ConcurrentTable| table.sample(memory).into_iter().filter_map(object_of).any(&is_string);
    let has_its_settings =
        |table: &&ConcurrentTable| table.has_intern_settings && table.symbol_storage(vm).is_none();

    let tables = ConcurrentTable::candidates(vm, variables);
    match tables.iter().find(holds_strings).or_else(|| tables.iter().find(has_its_settings)) {
        Some(table) => Ok(Table::Concurrent(table.clone())),
        None => Err(failure!(
            "cannot find the StringTable: it is damaged, missing from the core, or of an unknown layout"
        )),
    }
}

/// The CDS archive's table, from JDK 9.
pub fn archived(vm: &Vm, variables: &Variables<'_>) -> Result<Option<CompactTable>> {
    for table in CompactTable::all(vm, variables) {
        let holds = |&literal: &&str| table.has_hash(vm.memory(), Text::from(literal).java_hash());
        if ALWAYS_ARCHIVED.iter().any(holds) && !table.holds_symbols(vm) {
            // Without the archive's names, its table of symbols would pass for this one.
            SymbolTable::find(vm)?;
            return Ok(Some(table));
        }
    }
    Ok(None)
}

/// The handles in what may be `AOTMappedHeapLoader::_root_segments` (aotMappedHeapLoader.cpp, from JDK 27).
/// It is a `GrowableArrayCHeap`: {32-bit length, 32-bit capacity, data}.
pub fn root_segment_handles(vm: &Vm, array: Addr) -> Option<Vec<Addr>> {
    let memory = vm.memory();
    let length = memory.u32(array).guess()?;
    if !(1..=MOST_SEGMENTS).contains(&length) {
        return None;
    }
    memory.pointers(memory.pointer(array + 8).guess()?, length.into()).guess()
}

/// Holds the number of entries that a walk of `table` has met against the JVM's own account of it.
pub fn check_count(vm: &Vm, table: &Table, met: u64) -> Result<()> {
    if table.own_count().is_some() {
        return table.check_count(vm, "StringTable", met);
    }
    // Each node has a weak handle of its own. A thread that unlinks dead nodes releases theirs in batches.
    let handles = oop_storage::string_table_handles(vm)?;
    let slack = BULK_DELETE_LIMIT * vm.threads_in_vm()?;
    if met.abs_diff(handles) > slack && !vm.is_collecting()? {
        bail!(
            "the StringTable is damaged or of an unknown layout: it has {handles} weak handles, \
             but {met} entries were found"
        );
    }
    Ok(())
}

//! Reading each of the VM's structures to its end, so that any damage in it is reported.

use super::info::Info;
use super::verify;
use crate::Result;
use crate::oops::{Java, Jvm, StringTable};
use crate::vm::Vm;
use crate::vm::tables::SymbolTable;

/// Returns how many flags there are.
pub fn settings(vm: &Vm) -> Result<usize> {
    Info::read(vm)?;
    let flags = vm.settable_flags()?;
    for (flag, _) in &flags {
        vm.problems().tolerate(flag.value(vm.memory()));
    }
    Ok(flags.len())
}

/// Returns how many classes are loaded.
pub fn classes(jvm: &Jvm) -> Result<usize> {
    let classes = jvm.classes()?;
    for class in classes.iter() {
        verify::class(jvm.java()?, class)?;
    }
    Ok(classes.iter().len())
}

/// Returns how many tables there are, with those of the CDS archives.
pub fn symbol_table(vm: &Vm) -> Result<usize> {
    let table = SymbolTable::find(vm)?;
    table.verify(vm)?;
    Ok(table.tables.len())
}

/// Returns how many tables there are, with those of the CDS archives.
pub fn string_table(java: Java<'_>) -> Result<usize> {
    let table = StringTable::find(java)?;
    table.check_constants()?;
    let read = |string| java.string_prefix(string, 0);
    let report = |damaged: Vec<_>| {
        for string in damaged {
            java.vm().problems().tolerate(read(string));
        }
    };
    table.each(&table.tables, |string| read(string).is_err(), report)?;
    Ok(table.tables.len())
}

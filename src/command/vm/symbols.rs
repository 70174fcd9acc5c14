//! `symbols`

use super::interned::{self, Options, Source, Stats};
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::vm::Vm;
use crate::vm::tables::{Entry, SymbolTable, Table};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// Every name and constant in the SymbolTable
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Row {
    address: Addr,
    value: Text,
    refcount: i64,
    permanent: bool,
    bucket: u32,
    shared: bool,
    #[serde(skip)]
    footprint: u64,
}

impl interned::Row for Row {
    fn value(&self) -> &Text {
        &self.value
    }

    fn footprint(&self) -> u64 {
        self.footprint
    }
}

struct Symbols<'a> {
    vm: &'a Vm,
    table: SymbolTable,
    /// A Symbol that nothing refers to still has its text, so it is listed, as the JVM lists it.
    counts_dead: bool,
}

impl Source for Symbols<'_> {
    type Row = Row;
    const HEADING: &'static str = "ADDRESS              BUCKET      REFS VALUE";

    fn tables(&self) -> &[Table] {
        &self.table.tables
    }

    fn verify(&self, _: &[u64]) -> Result<()> {
        self.table.verify(self.vm)
    }

    fn read(&self, table: &Table, entries: &[Entry], mut visit: impl FnMut(Entry, Result<Option<Row>>)) {
        let (vm, memory) = (self.vm, self.vm.memory());
        let row = |entry: Entry| {
            let address = self.table.symbol(vm, table, entry)?;
            let bytes = vm.symbols.bytes(memory, address)?;
            let count = vm.symbols.count(memory, address)?;
            let (value, footprint) = (Text::from_modified_utf8(&bytes), vm.symbols.size(bytes.len()));
            let row = Row {
                address,
                value,
                refcount: count.value,
                permanent: count.is_permanent,
                bucket: entry.bucket,
                shared: entry.shared,
                footprint,
            };
            Ok((count.value != 0 || !self.counts_dead).then_some(row))
        };
        entries.iter().for_each(|&entry| visit(entry, row(entry)));
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let vm = context.jvm;
        let symbols = Symbols { vm, table: SymbolTable::find(vm)?, counts_dead: self.options.stats };
        if !self.options.stats {
            return self.options.list(&symbols, vm.memory(), out);
        }
        let stats = Stats::gather(&symbols, vm.memory(), out)?;
        out.row(&stats)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count: &dyn fmt::Display = if self.permanent { &"perm" } else { &self.refcount };
        let origin = if self.shared { "cds" } else { "   " };
        write!(f, "{:#} {:>8} {origin} {count:>5} \"{}\"", self.address, self.bucket, self.value)
    }
}

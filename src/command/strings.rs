//! `strings`

use super::interned::{self, Options, Source, Stats};
use super::{Context, Needs, Out, Run};
use crate::oops::{Interned, StringTable};
use crate::vm::tables::{Entry, Table};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// Every interned string, from the StringTable's own buckets
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
pub struct Row {
    address: Addr,
    value: Text,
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

impl Source for StringTable<'_> {
    type Row = Row;
    const HEADING: &'static str = "ADDRESS              BUCKET     VALUE";

    fn tables(&self) -> &[Table] {
        &self.tables
    }

    fn read(&self, table: &Table, entries: &[Entry], mut visit: impl FnMut(Entry, Result<Option<Row>>)) {
        StringTable::read(self, table, entries, |entry, found| {
            let row = |Interned { string, characters }| {
                let (value, footprint) =
                    (self.java.text_of(characters)?, self.java.string_footprint(characters));
                Ok(Row { address: string, value, bucket: entry.bucket, shared: entry.shared, footprint })
            };
            visit(entry, found.and_then(|found| found.map(row).transpose()));
        });
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (table, memory) = (StringTable::find(context.java()?)?, context.jvm.memory());
        if !self.options.stats {
            return self.options.list(&table, memory, out);
        }
        let stats = Stats::gather(&table, memory, out)?;
        out.row(&stats)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:#} {:>8} {} \"{}\"",
            self.address,
            self.bucket,
            if self.shared { "cds" } else { "   " },
            self.value
        )
    }
}

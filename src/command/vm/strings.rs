//! `strings`

use super::interned::{self, Options, Source, Stats};
use crate::analysis::graph::Locals;
use crate::command::args::holders::Holders;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};
use crate::oops::{Interned, StringTable};
use crate::vm::tables::{Entry, Table};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

const LISTED_HOLDERS: usize = 10;

/// Every interned string, from the StringTable's own buckets
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    holders: Holders,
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

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    stats: Stats,
    holders: Option<Vec<Holder>>,
}

#[derive(Serialize)]
struct Holder {
    /// `None` for the strings that the next collection will clear.
    holder: Option<String>,
    count: u64,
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

    fn verify(&self, met: &[u64]) -> Result<()> {
        for (table, &met) in self.tables.iter().zip(met) {
            self.check_count(table, met)?;
        }
        self.check_constants()
    }

    fn read(&self, table: &Table, entries: &[Entry], mut visit: impl FnMut(Entry, Result<Option<Row>>)) {
        StringTable::read(self, table, entries, |entry, found| {
            let row = |Interned { string, characters }| {
                let (value, (own, array)) =
                    (self.java.text_of(characters)?, self.java.string_sizes(characters));
                Ok(Row {
                    address: string,
                    value,
                    bucket: entry.bucket,
                    shared: entry.shared,
                    footprint: own + array,
                })
            };
            visit(entry, found.and_then(|found| found.map(row).transpose()));
        });
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn follows_references(&self, context: &Context<'_>) -> bool {
        self.options.stats && self.holders.are_wanted(context)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (table, memory) = (StringTable::find(context.java()?)?, context.jvm.memory());
        if !self.options.stats {
            return self.options.list(&table, memory, out);
        }
        let stats = Stats::gather(&table, memory, out)?;
        let holders = self.holders.are_wanted(context).then(|| {
            let (progress, mut strings) = (out.progress(), Vec::new());
            table.each(&table.tables[..1], |_| true, |some| strings.extend(some))?;
            let holders = context.graph(&progress)?.paths(Locals::Fallback)?.holders(strings)?;
            Ok(holders
                .into_iter()
                .take(LISTED_HOLDERS)
                .map(|(holder, count)| Holder { holder, count })
                .collect())
        });
        let holders = holders.and_then(|holders: Result<_>| out.tolerate(holders));
        out.row(&Report { stats, holders })
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // There may be millions of rows, and `{:>8}` pads one character at a time.
        let (mut line, mut digits) = (*b"0x                              \"", itoa::Buffer::new());
        let bucket = digits.format(self.bucket).as_bytes();
        line[2..18].copy_from_slice(&self.address.digits());
        line[27 - bucket.len().min(9)..27].copy_from_slice(&bucket[..bucket.len().min(9)]);
        line[28..31].copy_from_slice(if self.shared { b"cds" } else { b"   " });
        f.write_str(str::from_utf8(&line).map_err(|_| fmt::Error)?)?;
        self.value.fmt(f)?;
        f.write_str("\"")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(holders) = &self.holders else { return write!(f, "{}\n\n{}", self.stats, Holders::HINT) };
        let lines = holders
            .iter()
            .map(|it| format!("{:>9}\t{}", it.count, Or(&it.holder, "nothing: they are garbage")));
        write!(
            f,
            "{}\n\n{}",
            self.stats,
            aligned(["    COUNT\tKEPT ALIVE BY".into()].into_iter().chain(lines)).trim_end()
        )
    }
}

//! `strings`

use super::listing::Options;
use crate::Result;
use crate::analysis::graph::Locals;
use crate::analysis::hotspot::interned::InternedString;
use crate::analysis::hotspot::table_stats::TableStats;
use crate::command::args::holders::Holders;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};
use crate::oops::StringTable;
use serde::Serialize;
use std::fmt;
use std::ops::Range;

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
struct Report {
    #[serde(flatten)]
    stats: TableStats,
    holders: Option<Vec<Holder>>,
}

#[derive(Serialize)]
struct Holder {
    /// `None` for the strings that the next collection will clear.
    holder: Option<String>,
    count: u64,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn follows_references(&self, context: &Context<'_>) -> bool {
        self.options.stats && self.holders.are_wanted(context)
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let table = StringTable::find(context.java()?)?;
        if !self.options.stats {
            return self.options.list(&table, "ADDRESS              BUCKET     VALUE", out);
        }
        let mut report = Report { stats: TableStats::gather(&table)?, holders: None };
        if self.holders.are_wanted(context) {
            report.holders = out.tolerate(commonest_holders(context, &table, out));
        }
        out.row(&report)
    }
}

fn commonest_holders(context: &Context<'_>, table: &StringTable<'_>, out: &Out<'_>) -> Result<Vec<Holder>> {
    let progress = out.progress();
    let mut strings = Vec::new();
    table.each(&table.tables[..1], |_| true, |some| strings.extend(some))?;
    let holders = context.graph(&progress)?.paths(Locals::Fallback)?.holders(strings)?;
    Ok(holders.into_iter().take(LISTED_HOLDERS).map(|(holder, count)| Holder { holder, count }).collect())
}

/// There may be millions of rows, and `{:>8}` pads one character at a time. So this fills in a blank line.
impl fmt::Display for InternedString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADDRESS: Range<usize> = 2..18;
        const BUCKET: Range<usize> = 18..27;
        const ORIGIN: Range<usize> = 28..31;

        let mut line = *b"0x                              \"";
        line[ADDRESS].copy_from_slice(&self.address.digits());
        let mut digits = itoa::Buffer::new();
        let bucket = digits.format(self.bucket).as_bytes();
        let width = bucket.len().min(BUCKET.len());
        line[BUCKET.end - width..BUCKET.end].copy_from_slice(&bucket[..width]);
        if self.shared {
            line[ORIGIN].copy_from_slice(b"cds");
        }
        f.write_str(str::from_utf8(&line).map_err(|_| fmt::Error)?)?;
        self.value.fmt(f)?;
        f.write_str("\"")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n", self.stats)?;
        let Some(holders) = &self.holders else { return f.write_str(Holders::HINT) };
        let mut lines = vec!["    COUNT\tKEPT ALIVE BY".to_owned()];
        for Holder { holder, count } in holders {
            lines.push(format!("{count:>9}\t{}", Or(holder, "nothing: they are garbage")));
        }
        f.write_str(aligned(lines).trim_end())
    }
}

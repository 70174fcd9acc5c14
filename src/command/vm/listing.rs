//! What `strings` and `symbols` have in common: their options, and the listing.

use crate::analysis::hotspot::interned::{self, InternTable, Item};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Out, render};
use crate::vm::tables::{Entry, Table};
use crate::{Error, Result};
use serde::Serialize;
use std::fmt::Display;

/// Most rows fit in this.
const BYTES_OF_ROW: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// Load, chain lengths, footprint, dead entries and commonest prefixes
    #[arg(long, conflicts_with_all = ["grep", "bucket"])]
    pub stats: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
    /// Only the entries in this bucket
    #[arg(long, value_name = "N")]
    bucket: Option<u32>,
}

impl Options {
    pub fn list<S: InternTable<Item: Serialize + Display>>(
        &self,
        source: &S,
        heading: &str,
        out: &mut Out<'_>,
    ) -> Result<()> {
        self.check_bucket(source.tables())?;
        let json = out.json;
        let render_piece = |table: &Table, entries: &[Entry], lost: &mut Vec<Error>| {
            let mut rendered = Vec::with_capacity(BYTES_OF_ROW * entries.len());
            source.read(table, entries, |_, item| match item {
                Ok(Some(item)) if self.grep.matches(item.value()) => _ = render(json, &mut rendered, &item),
                Ok(_) => {}
                Err(cause) => lost.push(cause),
            });
            rendered
        };
        let mut has_heading = false;
        let mut budget = self.cap.budget(json);
        interned::scan(source, self.bucket, render_piece, |rendered| {
            if !has_heading && !rendered.is_empty() {
                out.text(heading)?;
                has_heading = true;
            }
            out.rendered(budget.part_of(&rendered))
        })?;
        out.cut(budget.refused)
    }

    fn check_bucket(&self, tables: &[Table]) -> Result<()> {
        let buckets = |table: &Table| if table.is_resizing() { 2 * table.buckets() } else { table.buckets() };
        let most = tables.iter().map(buckets).max().unwrap_or(0);
        match self.bucket {
            Some(bucket) if bucket >= most => {
                Err(Error::Usage(format!("there is no bucket {bucket}; they go from 0 to {}", most - 1)))
            }
            _ => Ok(()),
        }
    }
}

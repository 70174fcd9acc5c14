//! What `strings` and `symbols` have in common: their options, the parallel listing, and the statistics.

use crate::command::render::output::{Out, aligned, render};
use crate::target::Memory;
use crate::vm::tables::{Entry, Table};
use crate::{Error, Problem, Result, Text, parallel};
use indicatif::HumanBytes;
use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

const LISTED_PREFIXES: usize = 10;

#[derive(clap::Args)]
pub struct Grep {
    /// Only those that match this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<Regex>,
}

impl Grep {
    pub fn matches(&self, text: &Text) -> bool {
        self.grep.as_ref().is_none_or(|pattern| pattern.is_match(text.as_str()))
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Load, chain lengths, footprint, dead entries and commonest prefixes
    #[arg(long, conflicts_with_all = ["grep", "bucket"])]
    pub stats: bool,
    #[command(flatten)]
    grep: Grep,
    /// Only the entries in this bucket
    #[arg(long, value_name = "N")]
    bucket: Option<u32>,
}

pub trait Row: Serialize + Display {
    fn value(&self) -> &Text;
    /// The bytes that its text takes in the JVM.
    fn footprint(&self) -> u64;
}

/// An intern table, and how to read its entries.
pub trait Source: Sync {
    type Row: Row;
    const HEADING: &str;

    fn tables(&self) -> &[Table];

    /// Holds the tables against the JVM's other structures. `met` has the entries that a walk found in each.
    fn verify(&self, met: &[u64]) -> Result<()>;
    /// Gives each entry's row, or `None` if it is dead.
    fn read(&self, table: &Table, entries: &[Entry], visit: impl FnMut(Entry, Result<Option<Self::Row>>));
}

impl Options {
    pub fn list<S: Source>(&self, source: &S, memory: &Memory, out: &mut Out<'_>) -> Result<()> {
        let tables = source.tables();
        let most =
            tables.iter().map(|table| table.buckets() << u8::from(table.is_resizing())).max().unwrap_or(0);
        if let Some(bucket) = self.bucket.filter(|&bucket| bucket >= most) {
            return Err(Error::Usage(format!("there is no bucket {bucket}; they go from 0 to {}", most - 1)));
        }
        let is_wanted = |(table, buckets): &(&Table, std::ops::Range<u32>)| {
            self.bucket.is_none_or(|bucket| buckets.contains(&(bucket % table.buckets())))
        };
        let json = out.json;
        let work = |(table, buckets): (&Table, _)| {
            let mut entries = table.entries(memory, buckets);
            entries.found.retain(|entry| self.bucket.is_none_or(|bucket| bucket == entry.bucket));
            let mut rendered = Vec::with_capacity(100 * entries.found.len());
            source.read(table, &entries.found, |_, row| match row {
                Ok(Some(row)) if self.grep.matches(row.value()) => _ = render(json, &mut rendered, &row),
                Ok(_) => {}
                Err(cause) => entries.lost.push(cause),
            });
            (rendered, entries.lost, entries.found.len() as u64)
        };
        let mut heading = Some(S::HEADING);
        let mut met = vec![0; tables.len()];
        for (table, met) in tables.chunks(1).zip(&mut met) {
            parallel::in_order(Table::pieces(table).filter(is_wanted), work, |(rendered, lost, entries)| {
                *met += entries;
                lost.iter()
                    .for_each(|cause| out.incomplete(Problem::from(cause.clone()).of("an entry is lost")));
                heading.take_if(|_| !rendered.is_empty()).map_or(Ok(()), |heading| out.text(heading))?;
                out.rendered(&rendered)
            })?;
        }
        out.tolerate(source.verify(if self.bucket.is_none() { &met } else { &[] }));
        Ok(())
    }
}

#[derive(Default, Serialize)]
pub struct Stats {
    pub buckets: u32,
    /// As the JVM counts them: with the dead, and without the archive's.
    pub entries: u64,
    pub dead: u64,
    pub shared: u64,
    pub longest_chain: usize,
    pub load: f64,
    resizing: bool,
    table_bytes: u64,
    pub text_bytes: u64,
    /// How many buckets have a chain of each length.
    pub chains: BTreeMap<usize, u64>,
    prefixes: Vec<Prefix>,
}

#[derive(Serialize)]
struct Prefix {
    prefix: Text,
    count: u64,
}

/// What generated names tend to share: the text up to the last separator before any digit.
fn prefix_of(text: &str) -> &str {
    let end = text.char_indices().enumerate().find(|(count, (_, c))| *count == 24 || c.is_ascii_digit());
    let stem = &text[..end.map_or(text.len(), |(_, (at, _))| at)];
    match stem.trim_end_matches(char::is_alphanumeric) {
        "" if text[stem.len()..].starts_with(|c: char| c.is_ascii_digit()) => stem,
        separated => separated,
    }
}

impl Stats {
    /// A table's entries and buckets. Unless it must be `exact`, a sample of the buckets stands for them all.
    pub fn estimate(table: &Table, memory: &Memory, exact: bool) -> Result<(u64, u32)> {
        let (mut entries, mut counted) = (0, 0);
        let pieces = Table::pieces(std::slice::from_ref(table)).map(|(_, buckets)| buckets);
        let pieces = pieces.step_by(if exact { 1 } else { table.buckets() as usize / 2048 + 1 });
        parallel::in_order(
            pieces,
            |buckets| (buckets.len(), table.entries(memory, buckets)),
            |(buckets, found)| {
                (entries, counted) = (entries + found.found.len() as u64, counted + buckets as u64);
                found.lost.into_iter().try_for_each(Err)
            },
        )?;
        Ok((entries * u64::from(table.buckets()) / counted.max(1), table.buckets()))
    }

    pub fn gather<S: Source>(source: &S, memory: &Memory, out: &mut Out<'_>) -> Result<Self> {
        let own = &source.tables()[0];
        let work = |(table, buckets): (&Table, _)| {
            let mut entries = table.entries(memory, buckets);
            let (mut part, mut prefixes) = (Self::default(), FxHashMap::<String, u64>::default());
            for chain in entries.found.chunk_by(|a, b| a.bucket == b.bucket).filter(|_| !table.is_shared()) {
                *part.chains.entry(chain.len()).or_default() += 1;
            }
            source.read(table, &entries.found, |entry, row| {
                part.shared += u64::from(entry.shared);
                part.entries += u64::from(!table.is_shared());
                match row {
                    Ok(Some(row)) if !table.is_shared() => {
                        part.text_bytes += row.footprint();
                        let prefix = prefix_of(row.value().as_str());
                        match prefixes.get_mut(prefix) {
                            Some(count) => *count += 1,
                            None => _ = prefixes.insert(prefix.into(), 1),
                        }
                    }
                    Ok(row) => part.dead += u64::from(row.is_none()),
                    Err(cause) => entries.lost.push(cause),
                }
            });
            (part, prefixes, entries.lost, entries.found.len() as u64)
        };
        let mut all = Self { buckets: own.buckets(), resizing: own.is_resizing(), ..Self::default() };
        let mut prefixes = FxHashMap::<String, u64>::default();
        let mut met = vec![0; source.tables().len()];
        for (table, met) in source.tables().chunks(1).zip(&mut met) {
            parallel::in_order(Table::pieces(table), work, |(part, some, lost, entries)| {
                *met += entries;
                lost.iter()
                    .for_each(|cause| out.incomplete(Problem::from(cause.clone()).of("an entry is lost")));
                all.entries += part.entries;
                all.dead += part.dead;
                all.shared += part.shared;
                all.text_bytes += part.text_bytes;
                part.chains
                    .into_iter()
                    .for_each(|(length, count)| *all.chains.entry(length).or_default() += count);
                some.into_iter().for_each(|(prefix, count)| *prefixes.entry(prefix).or_default() += count);
                Ok(())
            })?;
        }
        out.tolerate(source.verify(&met));
        all.longest_chain = all.chains.keys().last().copied().unwrap_or(0);
        all.chains.insert(0, u64::from(all.buckets).saturating_sub(all.chains.values().sum()));
        all.load = all.entries as f64 / f64::from(all.buckets);
        all.table_bytes = own.footprint(memory.word_size(), all.entries);
        let mut prefixes: Vec<_> =
            prefixes.into_iter().filter(|(prefix, count)| !prefix.is_empty() && *count > 1).collect();
        prefixes.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let commonest = prefixes.into_iter().take(LISTED_PREFIXES);
        all.prefixes = commonest.map(|(prefix, count)| Prefix { prefix: prefix.into(), count }).collect();
        Ok(all)
    }
}

impl Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![
            format!("Buckets\t{}{}", self.buckets, if self.resizing { ", being doubled" } else { "" }),
            format!("Entries\t{}, of which {} dead", self.entries, self.dead),
            format!("From CDS\t{}", self.shared),
            format!("Load\t{:.2} entries a bucket", self.load),
            format!("Longest chain\t{}", self.longest_chain),
            format!(
                "Footprint\t{} of table, {} of text",
                HumanBytes(self.table_bytes),
                HumanBytes(self.text_bytes)
            ),
            "\nCHAIN LENGTH\tBUCKETS".into(),
        ];
        // Long chains are grouped, so that the picture fits a screen.
        let step = self.longest_chain / 20 + 1;
        let mut bars = BTreeMap::<usize, u64>::new();
        self.chains
            .iter()
            .for_each(|(length, count)| *bars.entry(length / step * step).or_default() += count);
        let tallest = bars.values().copied().max().unwrap_or(0).max(1);
        lines.extend(bars.iter().map(|(&length, count)| {
            let label =
                if step == 1 { length.to_string() } else { format!("{length}-{}", length + step - 1) };
            format!("{label:>12}\t{count:>9} {}", "#".repeat((count * 40).div_ceil(tallest) as usize))
        }));
        lines.extend(self.prefixes.first().map(|_| "\n    COUNT\tCOMMONEST PREFIXES".into()));
        lines.extend(self.prefixes.iter().map(|row| format!("{:>9}\t\"{}\"", row.count, row.prefix)));
        f.write_str(aligned(lines).trim_end())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_is_what_generated_names_share() {
        let texts = ["user-1234", "session:af03", "order17", "java/lang/String", "word", "12"];
        assert_eq!(texts.map(super::prefix_of), ["user-", "session:", "order", "java/lang/", "", ""]);
    }
}

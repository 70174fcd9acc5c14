//! How full the StringTable or the SymbolTable is, and of what.

use super::interned::{self, InternTable, Item};
use crate::target::Memory;
use crate::vm::tables::{Entry, Table};
use crate::{Error, Result, Text, parallel};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;

const LISTED_PREFIXES: usize = 10;
/// In characters.
const LONGEST_PREFIX: usize = 24;
/// A sample has about this many buckets.
const SAMPLED_BUCKETS: usize = 2048;

#[derive(Serialize)]
pub struct TableStats {
    pub buckets: u32,
    /// As the JVM counts them: with the dead, and without the archive's.
    pub entries: u64,
    pub dead: u64,
    pub shared: u64,
    pub longest_chain: usize,
    pub load: f64,
    pub resizing: bool,
    pub table_bytes: u64,
    pub text_bytes: u64,
    /// How many buckets have a chain of each length.
    pub chains: BTreeMap<usize, u64>,
    /// Commonest first.
    pub prefixes: Vec<Prefix>,
}

#[derive(Serialize)]
pub struct Prefix {
    pub prefix: Text,
    pub count: u64,
}

impl TableStats {
    pub fn gather(source: &impl InternTable) -> Result<Self> {
        let mut all = Tally::default();
        let work =
            |table: &Table, entries: &[Entry], lost: &mut Vec<Error>| Tally::of(source, table, entries, lost);
        interned::scan(source, None, work, |part| {
            all.merge(part);
            Ok(())
        })?;

        let own = &source.tables()[0];
        let buckets = own.buckets();
        let mut chains = all.chains;
        let longest_chain = chains.keys().last().copied().unwrap_or(0);
        chains.insert(0, u64::from(buckets).saturating_sub(chains.values().sum()));
        Ok(Self {
            buckets,
            entries: all.entries,
            dead: all.dead,
            shared: all.shared,
            longest_chain,
            load: all.entries as f64 / f64::from(buckets),
            resizing: own.is_resizing(),
            table_bytes: own.footprint(source.vm().word_size(), all.entries),
            text_bytes: all.text_bytes,
            chains,
            prefixes: commonest(all.prefixes),
        })
    }
}

/// The counts of some buckets.
#[derive(Default)]
struct Tally {
    entries: u64,
    dead: u64,
    shared: u64,
    text_bytes: u64,
    chains: BTreeMap<usize, u64>,
    prefixes: FxHashMap<String, u64>,
}

impl Tally {
    fn of(source: &impl InternTable, table: &Table, entries: &[Entry], lost: &mut Vec<Error>) -> Self {
        let mut tally = Self::default();
        let is_own = !table.is_shared();
        if is_own {
            tally.entries = entries.len() as u64;
            for chain in entries.chunk_by(|a, b| a.bucket == b.bucket) {
                *tally.chains.entry(chain.len()).or_default() += 1;
            }
        }
        source.read(table, entries, |entry, item| {
            tally.shared += u64::from(entry.shared);
            match item {
                Ok(Some(item)) if is_own => tally.add(&item),
                Ok(Some(_)) => {}
                Ok(None) => tally.dead += 1,
                Err(cause) => lost.push(cause),
            }
        });
        tally
    }

    fn add(&mut self, item: &impl Item) {
        self.text_bytes += item.footprint();
        let prefix = prefix_of(item.value().as_str());
        // `entry` would make a String of each prefix.
        if let Some(count) = self.prefixes.get_mut(prefix) {
            *count += 1;
        } else {
            self.prefixes.insert(prefix.into(), 1);
        }
    }

    fn merge(&mut self, other: Self) {
        self.entries += other.entries;
        self.dead += other.dead;
        self.shared += other.shared;
        self.text_bytes += other.text_bytes;
        for (length, count) in other.chains {
            *self.chains.entry(length).or_default() += count;
        }
        for (prefix, count) in other.prefixes {
            *self.prefixes.entry(prefix).or_default() += count;
        }
    }
}

/// What generated names tend to share: the text up to the last separator before any digit.
fn prefix_of(text: &str) -> &str {
    let mut stem = text;
    for (count, (offset, character)) in text.char_indices().enumerate() {
        if count == LONGEST_PREFIX || character.is_ascii_digit() {
            stem = &text[..offset];
            break;
        }
    }
    match stem.trim_end_matches(char::is_alphanumeric) {
        "" if text[stem.len()..].starts_with(|c: char| c.is_ascii_digit()) => stem,
        separated => separated,
    }
}

fn commonest(counts: FxHashMap<String, u64>) -> Vec<Prefix> {
    let repeated = counts.into_iter().filter(|(prefix, count)| !prefix.is_empty() && *count > 1);
    let mut prefixes: Vec<_> =
        repeated.map(|(prefix, count)| Prefix { prefix: prefix.into(), count }).collect();
    prefixes.sort_unstable_by(|a, b| b.count.cmp(&a.count).then_with(|| a.prefix.cmp(&b.prefix)));
    prefixes.truncate(LISTED_PREFIXES);
    prefixes
}

/// How many entries a table has.
pub fn count_entries(table: &Table, memory: &Memory) -> Result<u64> {
    extrapolate(table, memory, 1)
}

/// The same, judged from a sample of its buckets.
pub fn estimate_entries(table: &Table, memory: &Memory) -> Result<u64> {
    extrapolate(table, memory, table.buckets() as usize / SAMPLED_BUCKETS + 1)
}

/// Counts the entries in one of every `step` runs of buckets, and scales that to the table.
fn extrapolate(table: &Table, memory: &Memory, step: usize) -> Result<u64> {
    let runs = Table::pieces(std::slice::from_ref(table)).map(|(_, buckets)| buckets).step_by(step);
    let read = |buckets: Range<u32>| (buckets.len(), table.entries(memory, buckets));
    let mut entries_met = 0;
    let mut buckets_met = 0;
    parallel::in_order(runs, read, |(buckets, entries)| {
        if let Some(cause) = entries.lost.into_iter().next() {
            return Err(cause);
        }
        entries_met += entries.found.len() as u64;
        buckets_met += buckets as u64;
        Ok(())
    })?;
    Ok(entries_met * u64::from(table.buckets()) / buckets_met.max(1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_is_what_generated_names_share() {
        let texts = ["user-1234", "session:af03", "order17", "java/lang/String", "word", "12"];
        assert_eq!(texts.map(super::prefix_of), ["user-", "session:", "order", "java/lang/", "", ""]);
    }
}

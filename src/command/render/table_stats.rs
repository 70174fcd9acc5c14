//! The statistics of the StringTable or the SymbolTable as text.

use super::output::aligned;
use crate::HumanBytes;
use crate::analysis::hotspot::table_stats::TableStats;
use std::collections::BTreeMap;
use std::fmt;

/// Chains of several lengths share a bar where there would be more than this, so that they fit a screen.
const MOST_BARS: usize = 20;
const LONGEST_BAR: u64 = 40;

impl fmt::Display for TableStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table_bytes = HumanBytes(self.table_bytes);
        let mut lines = vec![
            format!("Buckets\t{}{}", self.buckets, if self.resizing { ", being doubled" } else { "" }),
            format!("Entries\t{}, of which {} dead", self.entries, self.dead),
            format!("From CDS\t{}", self.shared),
            format!("Load\t{:.2} entries a bucket", self.load),
            format!("Longest chain\t{}", self.longest_chain),
            format!("Footprint\t{table_bytes} of table, {} of text", HumanBytes(self.text_bytes)),
            "\nCHAIN LENGTH\tBUCKETS".into(),
        ];
        lines.extend(chain_bars(self));
        if !self.prefixes.is_empty() {
            lines.push("\n    COUNT\tCOMMONEST PREFIXES".into());
        }
        for row in &self.prefixes {
            lines.push(format!("{:>9}\t\"{}\"", row.count, row.prefix));
        }
        f.write_str(aligned(lines).trim_end())
    }
}

fn chain_bars(stats: &TableStats) -> Vec<String> {
    let step = stats.longest_chain / MOST_BARS + 1;
    let mut bars = BTreeMap::<usize, u64>::new();
    for (length, count) in &stats.chains {
        *bars.entry(length / step * step).or_default() += count;
    }
    let largest = bars.values().copied().max().unwrap_or(0).max(1);
    let mut lines = Vec::new();
    for (length, count) in bars {
        let label = if step == 1 { length.to_string() } else { format!("{length}-{}", length + step - 1) };
        let bar = "#".repeat((count * LONGEST_BAR).div_ceil(largest) as usize);
        lines.push(format!("{label:>12}\t{count:>9} {bar}"));
    }
    lines
}

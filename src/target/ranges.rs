//! Sets of addresses.

use super::malloc::without;
use super::snapshot::joined;
use crate::Addr;
use std::ops::Range;

/// Disjoint ranges, in address order.
#[derive(Clone, Default)]
pub struct Ranges(Vec<Range<Addr>>);

impl FromIterator<Range<Addr>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<Addr>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable_by_key(|range| range.start);
        Self(joined(ranges, 1))
    }
}

impl Ranges {
    pub fn iter(&self) -> impl Iterator<Item = Range<Addr>> {
        self.0.iter().cloned()
    }

    pub fn size(&self) -> u64 {
        self.iter().map(|range| range.end - range.start).sum()
    }

    pub fn around(&self, at: Addr) -> Option<Range<Addr>> {
        self.0
            .get(self.0.partition_point(|range| range.end <= at))
            .filter(|range| range.contains(&at))
            .cloned()
    }

    /// The parts of it that are in `range`.
    pub fn within(&self, range: Range<Addr>) -> impl Iterator<Item = Range<Addr>> {
        let later = self.0[self.0.partition_point(|own| own.end <= range.start)..].iter();
        later
            .take_while(move |own| own.start < range.end)
            .map(move |own| own.start.max(range.start)..own.end.min(range.end))
    }

    pub fn size_within(&self, range: Range<Addr>) -> u64 {
        self.within(range).map(|part| part.end - part.start).sum()
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(other.iter().flat_map(|range| self.within(range)).collect())
    }

    pub fn or(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn minus(&self, other: &Self) -> Self {
        Self(self.iter().flat_map(|range| without(range, &other.0)).collect())
    }
}

//! Reading a collector's mark bitmap.

use crate::Addr;
use crate::error::Fault;
use crate::target::Memory;
use crate::vm::unexported::CollectorMarks;
use std::ops::Range;

/// The numbers of the bits that are set, lowest first.
#[inline]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros().into());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl CollectorMarks {
    /// Appends the marked addresses in `range`.
    pub(super) fn starts(
        self,
        memory: &Memory,
        alignment: u64,
        range: Range<Addr>,
        starts: &mut Vec<Addr>,
    ) -> Result<(), Fault> {
        let covered = 64 * alignment;
        let first = (range.start - self.heap_start) / covered;
        let end = (range.end - self.heap_start).div_ceil(covered);
        let mut bytes = vec![0; 8 * (end - first) as usize];
        memory.copy(self.bitmap + 8 * first, &mut bytes)?;
        for (index, &word) in (first..).zip(bytes.as_chunks().0) {
            let marked = set_bits(u64::from_le_bytes(word))
                .map(|bit| self.heap_start + (64 * index + bit) * alignment);
            starts.extend(marked.filter(|at| range.contains(at)));
        }
        Ok(())
    }
}

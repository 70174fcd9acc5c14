//! Which pages of anonymous memory are worth copying.

use super::Target;
use super::snapshot::joined;
use crate::error::{Absence, Fault};
use crate::{Addr, Harmless, Result};
use procfs::Current;
use rayon::prelude::*;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Bits of an entry of `/proc/PID/pagemap`.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
/// How much memory one step covers.
const BY_PAGEMAP: u64 = 256 << 20;
const BY_CONTENTS: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Page {
    Zeros,
    Used,
    /// A lightweight guard (`MADV_GUARD_INSTALL`), as newer glibc puts under a thread's stack. It cannot be
    /// read, though its mapping says that it can.
    Guard,
}

/// Readable memory, and the runs of its pages that may not be zeros.
pub struct Stretch {
    pub range: Range<Addr>,
    pub used: Vec<Range<Addr>>,
}

impl Stretch {
    pub fn within(&self, range: Range<Addr>) -> Self {
        let later = &self.used[self.used.partition_point(|run| run.end <= range.start)..];
        let overlapping = later.iter().take_while(|run| run.start < range.end);
        Self {
            used: overlapping.map(|run| run.start.max(range.start)..run.end.min(range.end)).collect(),
            range,
        }
    }
}

struct Run {
    range: Range<Addr>,
    kind: Page,
}

impl Target {
    /// A region of anonymous memory, split at its guard pages.
    pub(super) fn stretches(&self, region: Range<Addr>) -> Result<Vec<Stretch>> {
        let pagemap = self.pagemap_for(region.start);
        let step = if pagemap.is_some() { BY_PAGEMAP } else { BY_CONTENTS };
        let runs_from = |start: u64| -> Result<Vec<Run>> {
            let part = Addr(start)..region.end.min(Addr(start) + step);
            let pages = match &pagemap {
                Some(pagemap) => self.pages_by_pagemap(pagemap, &part)?,
                None => self.pages_by_contents(&part)?,
            };
            Ok(runs(&part, &pages))
        };
        let starts: Vec<_> = (region.start.0..region.end.0).step_by(step as usize).collect();
        let parts = starts.into_par_iter().map(runs_from).collect::<Result<Vec<_>>>()?;

        let mut stretches = Vec::new();
        let mut start = region.start;
        let mut used = Vec::new();
        for run in parts.into_iter().flatten() {
            match run.kind {
                Page::Zeros => {}
                Page::Used => used.push(run.range),
                Page::Guard => {
                    stretches
                        .push(Stretch { range: start..run.range.start, used: joined(used.drain(..), 1) });
                    start = run.range.end;
                }
            }
        }
        stretches.push(Stretch { range: start..region.end, used: joined(used, 1) });
        Ok(stretches)
    }

    /// The kernel's record of the pages that a live process has touched, if it is whole for the memory at
    /// `at`.
    fn pagemap_for(&self, at: Addr) -> Option<File> {
        // Shared memory has a name, and a page of it that is swapped out leaves no trace in the page table.
        if !self.is_local || (self.mapping_at(at).is_some() && is_swap_in_use()) {
            return None;
        }
        File::open(format!("/proc/{}/pagemap", self.pid?)).guess()
    }

    fn pages_by_pagemap(&self, pagemap: &File, part: &Range<Addr>) -> Result<Vec<Page>> {
        let size = procfs::page_size();
        let mut entries = vec![0; ((part.end - part.start) / size * 8) as usize];
        pagemap.read_exact_at(&mut entries, part.start.0 / size * 8)?;
        let mut pages = Vec::with_capacity(entries.len() / 8);
        for (index, &entry) in entries.as_chunks().0.iter().enumerate() {
            let entry = u64::from_le_bytes(entry);
            pages.push(if entry & PRESENT != 0 {
                Page::Used
            } else if entry & SWAPPED == 0 {
                Page::Zeros
            } else if self.read_unless_guard(part.start + index as u64 * size, &mut [0])? {
                Page::Used
            } else {
                // A guard counts as swapped. Only from Linux 6.15 does a bit tell them apart.
                Page::Guard
            });
        }
        Ok(pages)
    }

    fn pages_by_contents(&self, part: &Range<Addr>) -> Result<Vec<Page>> {
        let size = procfs::page_size();
        let mut bytes = vec![0; (part.end - part.start) as usize];
        let is_whole = self.read_unless_guard(part.start, &mut bytes)?;
        let mut pages = Vec::new();
        for (index, page) in bytes.chunks_mut(size as usize).enumerate() {
            pages.push(if !is_whole && !self.read_unless_guard(part.start + index as u64 * size, page)? {
                Page::Guard
            } else if page.iter().fold(0, |any, byte| any | byte) == 0 {
                Page::Zeros
            } else {
                Page::Used
            });
        }
        Ok(pages)
    }

    /// False if a guard page is in the way.
    fn read_unless_guard(&self, at: Addr, buffer: &mut [u8]) -> Result<bool, Fault> {
        match self.memory.copy(at, buffer) {
            Ok(()) => Ok(true),
            Err(Fault { why: Absence::Unmapped, .. }) => Ok(false),
            Err(fault) => Err(fault),
        }
    }
}

fn runs(part: &Range<Addr>, pages: &[Page]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut start = part.start;
    for alike in pages.chunk_by(|a, b| a == b) {
        let end = part.end.min(start + alike.len() as u64 * procfs::page_size());
        runs.push(Run { range: start..end, kind: alike[0] });
        start = end;
    }
    runs
}

fn is_swap_in_use() -> bool {
    !matches!(procfs::Meminfo::current(), Ok(memory) if memory.swap_free == memory.swap_total)
}

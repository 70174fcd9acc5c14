//! Which pages were in RAM. The kernel tells that of a live process, and a snapshot records it. Of a core,
//! only the pages that were ever touched can be told.

use super::Ranges;
use super::pages::PAGE;
use crate::target::Target;
use crate::{Addr, Harmless, Result};
use nix::unistd::{Whence, lseek};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

/// Bits of an entry of `/proc/PID/pagemap`. The zero page, which a read maps, is present but not exclusive.
const PRESENT: u64 = 1 << 63;
const EXCLUSIVE: u64 = 1 << 56;
const PAGES_IN_READ: u64 = 1 << 16;

#[derive(Clone)]
pub struct Residency {
    pub pages: Ranges,
    /// Whether it is the kernel's own word.
    pub is_exact: bool,
}

impl Target {
    /// `known` is taken to be resident where that must be estimated, and is not read.
    pub fn residency(&self, known: &Ranges) -> Result<Residency> {
        if let Some(pages) = self.exact_residency()? {
            return Ok(Residency { pages, is_exact: true });
        }
        let held: Ranges = match self.memory.core() {
            Some(core) => core.held().map(|(start, bytes)| start..start + bytes.len() as u64).collect(),
            None => self
                .regions
                .iter()
                .filter(|region| self.mapping_at(region.start).is_none())
                .cloned()
                .collect(),
        };
        let mut touched: Vec<_> = known.iter().collect();
        match self.memory.core().and_then(|core| Some((core, core.file()?))) {
            Some((core, file)) if is_sparse(file)? => {
                let data = data_in(file)?;
                for (start, bytes) in core.held() {
                    let offset = Addr(core.offset_of(bytes));
                    let parts = data.within(offset..offset + bytes.len() as u64);
                    touched
                        .extend(parts.map(|part| start + (part.start - offset)..start + (part.end - offset)));
                }
            }
            _ => {
                for region in held.minus(known).iter() {
                    touched.extend(self.stretches(region)?.into_iter().flat_map(|stretch| stretch.used));
                }
            }
        }
        Ok(Residency { pages: touched.into_iter().collect(), is_exact: false })
    }

    pub(super) fn exact_residency(&self) -> Result<Option<Ranges>> {
        let Some(pid) = self.pid.filter(|_| self.is_local) else {
            return Ok(self.recorded_residency.clone());
        };
        // A sandbox such as gVisor has no such file.
        let Some(pagemap) = File::open(format!("/proc/{pid}/pagemap")).guess() else { return Ok(None) };
        let size = procfs::page_size();
        let mut runs = Vec::<Range<Addr>>::new();
        let mut entries = Vec::new();
        for region in &self.regions {
            let wanted = if self.mapping_at(region.start).is_some() { PRESENT } else { PRESENT | EXCLUSIVE };
            for start in (region.start.0..region.end.0).step_by((PAGES_IN_READ * size) as usize) {
                entries.resize(((region.end.0 - start) / size).min(PAGES_IN_READ) as usize, [0; 8]);
                pagemap.read_exact_at(entries.as_flattened_mut(), start / size * 8)?;
                for (index, _) in
                    (0..).zip(&entries).filter(|(_, entry)| u64::from_le_bytes(**entry) & wanted == wanted)
                {
                    let page = Addr(start + index * size);
                    match runs.last_mut() {
                        Some(run) if run.end == page => run.end += size,
                        _ => runs.push(page..page + size),
                    }
                }
            }
        }
        Ok(Some(runs.into_iter().collect()))
    }
}

/// The kernel leaves a hole in a core for each page that was never touched.
fn is_sparse(file: &File) -> io::Result<bool> {
    const BLOCK: u64 = 512;
    let metadata = file.metadata()?;
    Ok(metadata.blocks() * BLOCK + PAGE < metadata.len() / 10 * 9)
}

/// The offsets at which a file is no hole.
fn data_in(file: &File) -> io::Result<Ranges> {
    let mut parts = Vec::new();
    let mut end = 0;
    while let Ok(start) = lseek(file, end, Whence::SeekData) {
        end = lseek(file, start, Whence::SeekHole)?;
        parts.push(Addr(start as u64)..Addr(end as u64));
    }
    Ok(parts.into_iter().collect())
}

//! The performance counters that `jstat` shows.

use super::Vm;
use crate::{Addr, Harmless, Result};

const MOST_COUNTERS: u64 = 10_000;

impl Vm {
    /// An address in the file of counters, and the last one in the CDS archives.
    pub fn places_in_own_files(&self) -> Result<Vec<Addr>> {
        let counters = self.global_pointer("PerfMemory::_prologue").if_exported()?;
        let archive_top = self.global_pointer("MetaspaceObj::_aot_metaspace_top").if_exported()?;
        Ok(counters.into_iter().chain(archive_top.map(|top| top - 1)).collect())
    }

    /// A numeric counter. `None` if counters are off, or their memory is not in the core; so use one only as
    /// a hint.
    pub fn counter(&self, name: &str) -> Option<i64> {
        self.memory().int(self.counter_data(name).guess()??, 8).guess()
    }

    fn counter_data(&self, name: &str) -> Result<Option<Addr>> {
        let memory = self.memory();
        let prologue = self.global_pointer("PerfMemory::_prologue")?;
        let length = self.structs.field("PerfDataEntry::entry_length")?;
        let name_offset = self.structs.field("PerfDataEntry::name_offset")?;
        let mut entry = prologue + self.read(prologue, "PerfDataPrologue::entry_offset")?;
        for _ in 0..self.read(prologue, "PerfDataPrologue::num_entries")?.min(MOST_COUNTERS) {
            let spelled = memory.bytes(entry + name_offset.read(memory, entry)?, name.len() as u64 + 1)?;
            if spelled.strip_suffix(b"\0") == Some(name.as_bytes()) {
                return Ok(Some(entry + self.read(entry, "PerfDataEntry::data_offset")?));
            }
            entry += length.read(memory, entry)?;
        }
        Ok(None)
    }
}

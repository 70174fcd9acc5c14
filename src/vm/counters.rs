//! The performance counters that `jstat` shows.

use super::Vm;
use crate::error::{bail, failure};
use crate::vm::FlagValue;
use crate::{Addr, Error, Harmless, Result, Text};
use serde::Serialize;

const MOST_COUNTERS: u64 = 10_000;

/// `BasicType`'s letter for a `jlong`. The other counters are strings.
const LONG: u64 = b'J' as u64;

/// The counters that the JDK's tools make up from the memory's own header.
const OF_PROLOGUE: [(&str, &str); 6] = [
    ("majorVersion", "PerfDataPrologue::major_version"),
    ("minorVersion", "PerfDataPrologue::minor_version"),
    ("overflow", "PerfDataPrologue::overflow"),
    ("size", "PerfMemory::_capacity"),
    ("timestamp", "PerfDataPrologue::mod_time_stamp"),
    ("used", "PerfDataPrologue::used"),
];

#[derive(Serialize)]
pub struct Counter {
    pub name: Text,
    pub value: FlagValue,
}

impl Vm {
    pub fn counters(&self) -> Result<Vec<Counter>> {
        if !self.flag_is_on("UsePerfData") {
            bail!("this JVM kept no counters: it ran with -XX:-UsePerfData");
        }
        self.read_counters().map_err(|cause| match cause {
            Error::Unreadable(_) => failure!(
                "the counters are in a shared file, which this core leaves out; \
                 use a `snapshot`, or run the JVM with -XX:+PerfDisableSharedMem"
            ),
            other => other,
        })
    }

    fn read_counters(&self) -> Result<Vec<Counter>> {
        let memory = self.memory();
        let mut counters = Vec::new();
        for entry in self.counter_entries()? {
            let data = entry + self.read(entry, "PerfDataEntry::data_offset")?;
            let value = match self.read(entry, "PerfDataEntry::data_type")? {
                LONG => FlagValue::Signed(memory.int(data, 8)?),
                _ => FlagValue::Text(memory.c_string(data)?),
            };
            let name = memory.c_string(entry + self.read(entry, "PerfDataEntry::name_offset")?)?;
            counters.push(Counter { name, value });
        }
        let prologue = self.global_pointer("PerfMemory::_prologue")?;
        for (name, member) in OF_PROLOGUE {
            let base = if member.starts_with("PerfMemory") { Addr::NULL } else { prologue };
            let value = FlagValue::Unsigned(self.read(base, member)?);
            counters.push(Counter { name: format!("sun.perfdata.{name}").into(), value });
        }
        Ok(counters)
    }

    fn counter_entries(&self) -> Result<Vec<Addr>> {
        let prologue = self.global_pointer("PerfMemory::_prologue")?;
        let length = self.structs.field("PerfDataEntry::entry_length")?;
        let mut entry = prologue + self.read(prologue, "PerfDataPrologue::entry_offset")?;
        let mut entries = Vec::new();
        for _ in 0..self.read(prologue, "PerfDataPrologue::num_entries")?.min(MOST_COUNTERS) {
            entries.push(entry);
            entry += length.read(self.memory(), entry)?;
        }
        Ok(entries)
    }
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
        let name_offset = self.structs.field("PerfDataEntry::name_offset")?;
        for entry in self.counter_entries()? {
            let spelled = memory.bytes(entry + name_offset.read(memory, entry)?, name.len() as u64 + 1)?;
            if spelled.strip_suffix(b"\0") == Some(name.as_bytes()) {
                return Ok(Some(entry + self.read(entry, "PerfDataEntry::data_offset")?));
            }
        }
        Ok(None)
    }
}

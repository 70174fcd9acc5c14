//! The totals of Native Memory Tracking: `MallocMemorySummary` and `VirtualMemorySummary`, in nmt/.
//!
//! Only symbols name them. Each is an array by category. One of malloc's entries is two counters, of blocks
//! and of arenas, and each starts {count, bytes}. One of the others starts {reserved, committed}. The second
//! fact is that the first category is the Java heap.

use crate::error::{bail, failure};
use crate::vm::{Vm, quirks};
use crate::{Error, Result, Text};
use serde::Serialize;

const FLAG: &str = "NativeMemoryTracking";
const HEADER_WORDS: u64 = 2;
/// From JDK 18 a block also has a canary after it.
const FOOTER: u64 = 2;

#[derive(Serialize)]
pub struct Category {
    pub category: Text,
    pub reserved: u64,
    pub committed: u64,
}

impl Vm {
    /// As `jcmd VM.native_memory` sums them. `touched_stacks` is what it would ask the kernel for.
    pub fn native_memory_tracking(&self, touched_stacks: u64) -> Result<Vec<Category>> {
        let memory = self.memory();
        let word = self.word_size();
        if self.flags.get(memory, FLAG)?.is_none_or(|level| level.to_string() == "off") {
            bail!("Native Memory Tracking was off; `memory` and `memory --holders` do not need it");
        }
        let symbol = |name| {
            self.private_symbol(name)
                .ok_or_else(|| failure!("--nmt needs libjvm's symbols; name the same build with --java-home"))
        };
        // Newer releases have the constant's name before the category's.
        let (names, stride) = match symbol("_ZN7NMTUtil8_stringsE") {
            Ok(table) => (table, 2 * word),
            Err(_) => (symbol("_ZN7NMTUtil18_memory_type_namesE")?, word),
        };
        let count = (names.end - names.start) / stride;
        let malloced = symbol("_ZN19MallocMemorySummary9_snapshotE")?;
        let mapped = symbol("_ZN20VirtualMemorySummary9_snapshotE")?;
        let counter = (malloced.end - malloced.start) / (2 * count + 1);
        let mut categories = Vec::new();
        let mut blocks = 0;
        let mut in_arenas = 0;
        for index in 0..count {
            let entry = malloced.start + 2 * counter * index;
            let arenas = memory.word(entry + counter + word)?;
            let bytes = memory.word(entry + word)? + arenas;
            blocks += memory.word(entry)?;
            in_arenas += arenas;
            let regions = mapped.start + (mapped.end - mapped.start) / count * index;
            categories.push(Category {
                category: memory.c_string(memory.pointer(names.start + stride * (index + 1) - word)?)?,
                reserved: bytes + memory.word(regions)?,
                committed: bytes + memory.word(regions + word)?,
            });
        }
        if categories.first().is_none_or(|first| first.category.as_str() != "Java Heap") {
            return Err(Error::Missing("the categories of Native Memory Tracking".into()));
        }
        let mut add = |name: &str, reserved: u64, committed: u64| {
            for own in categories.iter_mut().filter(|own| own.category.as_str() == name) {
                own.reserved = own.reserved.wrapping_add(reserved);
                own.committed = own.committed.wrapping_add(committed);
            }
        };
        let headers = blocks * (HEADER_WORDS * word + if stride > word { FOOTER } else { 0 });
        add("Native Memory Tracking", headers, headers);
        add("Arena Chunk", in_arenas.wrapping_neg(), in_arenas.wrapping_neg());
        let is_stacks = |own: &mut Category| own.category.as_str() == "Thread Stack";
        let stacks = categories.extract_if(.., is_stacks).next();
        if let Some((stacks, threads)) =
            stacks.zip(categories.iter_mut().find(|own| own.category.as_str() == "Thread"))
        {
            threads.reserved += stacks.reserved;
            threads.committed +=
                if quirks::tracks_touched_stacks(self) { touched_stacks } else { stacks.committed };
        }
        categories.retain(|own| own.reserved >= 1024);
        Ok(categories)
    }
}

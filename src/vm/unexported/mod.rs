//! What vmStructs leaves out, and is found by its shape or by its place beside something that is exported.
//!
//! These are what a new JDK breaks. Each file names the HotSpot type, its source file and the releases, and
//! holds the second fact that a find must agree with. A layout is written {first member, second member, …}.

pub mod compact_table;
pub mod concurrent_table;
pub mod event_logs;
pub mod g1_bitmap;
pub mod g1_region;
mod handle_area;
pub mod hash_generators;
mod loader_handles;
pub mod metaspace;
pub mod nmt;
pub mod oop_storage;
pub mod parallel_compact;
pub mod safepoint;
pub mod shenandoah_bitmap;
pub mod shenandoah_regions;
pub mod string_table;
pub mod symbol_table;
pub mod thread_members;
pub mod uptime;
pub mod vm_error;
pub mod zgc_forwarding;
mod zgc_nmethod;
pub mod zgc_watermark;

use super::Vm;
use crate::native::Variables;
use crate::{Addr, Result};
use std::ops::Range;

/// No type whose members are searched is larger.
const LARGEST_TYPE: u64 = 1 << 16;

/// One of the collector's own bitmaps, with a bit for each place where an object could start.
#[derive(Clone, Copy)]
pub struct CollectorMarks {
    pub bitmap: Addr,
    pub heap_start: Addr,
}

impl Vm {
    /// A symbol that libjvm does not export, if its file is here and is not stripped.
    pub fn private_symbol(&self, mangled: &str) -> Option<Range<Addr>> {
        self.target.library_at(self.libjvm.range().start)?.symbol_named(&self.target, mangled)
    }

    /// libjvm's variables: where most searches start.
    pub fn variables(&self) -> Result<Variables<'_>> {
        Variables::read(self.memory(), &self.libjvm)
    }

    /// Each word of the C++ object at `object`, whose type is `type_name`.
    fn words_of(&self, object: Addr, type_name: &str) -> Result<Vec<Addr>> {
        let size = self.structs.size(type_name)?.min(LARGEST_TYPE);
        Ok(self.memory().pointers(object, size / self.word_size())?)
    }
}

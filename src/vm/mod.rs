//! HotSpot's own structures, read by the offsets that the JVM exports. Knows nothing of walking the heap.

mod build;
mod class;
mod class_checks;
mod class_table;
mod classes;
mod code;
mod collector;
mod counters;
mod fields;
mod flags;
mod format;
mod handles;
mod launch;
mod methods;
mod names;
pub mod quirks;
mod references;
mod stream;
mod structs;
mod symbols;
pub mod tables;
mod threads;
pub mod unexported;
mod zgc;

pub use build::Build;
pub use class::Class;
pub use classes::Classes;
pub use code::{Blob, CodeCache, Compiled};
pub use collector::Collector;
pub use counters::Counter;
pub use fields::JavaField;
pub use flags::FlagValue;
pub use handles::{JNI_GLOBAL, Storage};
pub use methods::{Handler, Method, NameAndType};
pub use names::{binary_name, internal_name, is_filler_name, is_jdk_name, source_name, source_of};
pub use references::References;
pub use stream::Stream;
pub use structs::{Field, Structs};
pub use symbols::SymbolLayout;
pub use threads::{JavaThread, ThreadState};
pub use unexported::uptime::Uptime;
pub use unexported::zgc_watermark::Colour;
pub use zgc::GRANULE_SHIFT;

use crate::layout::HeaderFormat;
use crate::target::{Memory, Target};
use crate::{Addr, Memo, Problems, Result};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

/// More regions than a heap of many terabytes has.
pub const MOST_REGIONS: u64 = 1 << 24;

/// One JVM at one moment.
pub struct Vm {
    pub target: Target,
    build: Arc<Build>,
    pub format: HeaderFormat,
    pub references: References,
    pub symbols: SymbolLayout,
    problems: Problems,
    classes: Memo<class_table::Table>,
    threads: OnceLock<Result<Vec<JavaThread>>>,
    methods: crate::AddrCache<Method>,
    code: OnceLock<Result<code::Index>>,
}

impl Deref for Vm {
    type Target = Build;

    fn deref(&self) -> &Build {
        &self.build
    }
}

impl Vm {
    /// Resolves only how headers, references and Symbols are encoded. All else is read when first needed.
    pub fn new(target: Target, build: Arc<Build>) -> Result<Self> {
        let memory = &target.memory;
        Ok(Self {
            format: format::resolve(&build, memory)?,
            references: References::resolve(&build, memory)?,
            symbols: SymbolLayout::resolve(&build.structs)?,
            problems: Problems::default(),
            classes: Memo::default(),
            threads: OnceLock::new(),
            methods: crate::AddrCache::default(),
            code: OnceLock::new(),
            target,
            build,
        })
    }

    /// What has spoilt the answer that is being worked out.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    #[inline]
    pub fn memory(&self) -> &Memory {
        &self.target.memory
    }

    #[inline]
    pub fn word_size(&self) -> u64 {
        self.memory().word_size()
    }

    /// The addresses of `count` words from `first` on.
    #[inline]
    pub fn slots(&self, first: Addr, count: u64) -> impl Iterator<Item = Addr> + use<> {
        let word = self.word_size();
        (0..count).map(move |index| first + index * word)
    }

    /// Reads a member by name. Loops should resolve a [`Field`] once instead.
    pub fn read(&self, base: Addr, name: &str) -> Result<u64> {
        Ok(self.structs.field(name)?.read(self.memory(), base)?)
    }

    pub fn pointer(&self, base: Addr, name: &str) -> Result<Addr> {
        self.read(base, name).map(Addr)
    }

    /// The address of a member.
    pub fn member(&self, base: Addr, name: &str) -> Result<Addr> {
        Ok(self.structs.field(name)?.at(base))
    }

    /// Reads a static member.
    pub fn global(&self, name: &str) -> Result<u64> {
        self.read(Addr::NULL, name)
    }

    pub fn global_pointer(&self, name: &str) -> Result<Addr> {
        self.global(name).map(Addr)
    }

    /// The object that a member names, directly or through a handle.
    pub fn object_in(&self, base: Addr, field: Field) -> Result<Addr> {
        let slot = if field.is_handle { self.memory().pointer(field.at(base))? } else { field.at(base) };
        Ok(if slot.is_null() { slot } else { self.references.root(self.memory(), slot)? })
    }

    pub fn heap(&self) -> Result<Addr> {
        self.global_pointer("Universe::_collectedHeap")
    }

    /// The addresses that the heap may ever use.
    pub fn heap_range(&self) -> Result<Range<Addr>> {
        self.references.check(self.memory())?;
        if let Some(zgc) = self.references.zgc() {
            return Ok(zgc.range());
        }
        let region = self.member(self.heap()?, "CollectedHeap::_reserved")?;
        let start = self.pointer(region, "MemRegion::_start")?;
        Ok(start..start + self.read(region, "MemRegion::_word_size")?.wrapping_mul(self.word_size()))
    }

    /// Whether the JVM is inside a pause of the collector, when objects are on the move.
    pub fn is_collecting(&self) -> Result<bool> {
        let flag =
            self.read(self.heap()?, "CollectedHeap::_is_stw_gc_active|CollectedHeap::_is_gc_active")?;
        Ok(flag != 0)
    }
}

/// Follows a linked list of the target, which may be circular.
pub fn follow_list(first: Addr, what: &str, mut visit: impl FnMut(Addr) -> Result<Addr>) -> Result<()> {
    // Brent's method: a loop brings the walk back to a node that it has noted.
    let mut node = first;
    let mut noted = Addr::NULL;
    for step in 1u64.. {
        if node.is_null() {
            break;
        }
        if node == noted {
            crate::error::bail!("the JVM's list of {what} is damaged: it loops at {node}");
        }
        if step.is_power_of_two() {
            noted = node;
        }
        node = visit(node)?;
    }
    Ok(())
}

//! Stacks: interpreted, compiled and native frames, their locals and their locks. Knows nothing of commands.

mod bytecode;
mod deoptimization;
mod frame;
mod locals;
mod mixed;
mod native;
mod oop_maps;
mod registers;
mod scopes;
mod signals;
mod top;
mod unmapped;
mod untabled;
mod unwind;

pub use frame::{Activation, Cursor, Frame, Kind};
pub use locals::{Evidence, Local, LocalValue};
pub use mixed::Mixed;
pub use native::NativeFrame;
pub use registers::Registers;
pub use signals::Signal;
pub use top::switching;
pub use unwind::{Part, Stack};

use crate::oops::Java;
use crate::vm::{CodeCache, quirks};
use crate::{Addr, Result};
use std::sync::OnceLock;

/// Reads the stacks of one JVM.
pub struct Stacks<'a> {
    pub java: Java<'a>,
    code: CodeCache<'a>,
    slots: quirks::FrameSlots,
    word: u64,
    unwind_tables: elsa::sync::FrozenMap<Addr, Box<Option<native::Tables>>>,
    opcodes: OnceLock<Result<bytecode::Opcodes>>,
    slot_kinds: elsa::sync::FrozenMap<(Addr, u32), Box<Option<Vec<bytecode::SlotKind>>>>,
}

impl<'a> Stacks<'a> {
    pub fn new(java: Java<'a>) -> Result<Self> {
        let vm = java.vm();
        Ok(Self {
            java,
            code: vm.code_cache()?,
            slots: quirks::frame_slots(vm),
            word: vm.word_size(),
            unwind_tables: elsa::sync::FrozenMap::new(),
            opcodes: OnceLock::new(),
            slot_kinds: elsa::sync::FrozenMap::new(),
        })
    }

    /// The address `words` words from `base`.
    #[inline]
    fn at(&self, base: Addr, words: i64) -> Addr {
        base + (words as u64).wrapping_mul(self.word)
    }

    #[inline]
    fn load(&self, base: Addr, words: i64) -> Result<Addr> {
        Ok(self.java.vm().memory().pointer(self.at(base, words))?)
    }
}

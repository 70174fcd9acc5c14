//! Stacks: interpreted, compiled and native frames, their locals and their locks. Knows nothing of commands.

mod arch;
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
mod unwind;

pub use bytecode::Outline;
pub use frame::{Activation, Cursor, Frame, Kind};
pub use locals::{Evidence, Local, LocalValue};
pub use mixed::Mixed;
pub use native::NativeFrame;
pub use registers::Registers;
pub use signals::Signal;
pub use top::switching;
pub use unwind::{Part, Stack};

use crate::oops::Java;
use crate::vm::CodeCache;
use crate::{Addr, Result};
use std::sync::OnceLock;

/// aarch64 may sign a return address in the bits above these.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// Reads the stacks of one JVM.
pub struct Stacks<'a> {
    pub java: Java<'a>,
    code: CodeCache<'a>,
    port: &'static arch::Port,
    slots: arch::FrameSlots,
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
            port: arch::Port::of(vm.target.arch),
            slots: arch::FrameSlots::of(vm),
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

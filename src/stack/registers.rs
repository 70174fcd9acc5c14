//! A thread's registers, of which unwinding may know only some.

use super::Cursor;
use crate::Addr;
use crate::target::{Arch, OsThread};

#[derive(Clone)]
pub struct Registers {
    pub arch: Arch,
    /// In the order of [`Arch::register_names`].
    values: Vec<Option<Addr>>,
}

impl Registers {
    pub fn unknown(arch: Arch) -> Self {
        Self { arch, values: vec![None; arch.register_names().len()] }
    }

    pub fn of(arch: Arch, thread: &OsThread) -> Option<Self> {
        let values: Vec<_> = thread.registers.iter().map(|&value| Some(Addr(value))).collect();
        (values.len() == arch.register_names().len()).then_some(Self { arch, values })
    }

    pub fn get(&self, name: &str) -> Option<Addr> {
        self.values[self.arch.register_index(name)?]
    }

    pub fn values(&self) -> impl Iterator<Item = Addr> {
        self.values.iter().flatten().copied()
    }

    pub fn set(&mut self, name: &str, value: Option<Addr>) {
        if let Some(index) = self.arch.register_index(name) {
            self.values[index] = value;
        }
    }

    pub fn with_frame(mut self, frame: Cursor) -> Self {
        let [pc, sp, fp] = self.arch.frame_registers();
        self.set(pc, Some(frame.pc));
        self.set(sp, Some(frame.sp));
        self.set(fp, Some(frame.fp));
        self
    }

    /// Where the newest frame is. A register that is not known counts as null.
    pub fn frame(&self) -> Cursor {
        let [pc, sp, fp] = self.arch.frame_registers().map(|name| self.get(name).unwrap_or_default());
        Cursor { pc, sp, fp }
    }

    /// The names of the general registers, by their numbers in DWARF.
    pub fn dwarf_names(&self) -> &'static [&'static str] {
        self.arch.dwarf_register_names()
    }
}

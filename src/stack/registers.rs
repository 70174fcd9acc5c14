//! A thread's registers, of which unwinding may know only some.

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

    fn index(&self, name: &str) -> Option<usize> {
        self.arch.register_names().iter().position(|&known| known == name)
    }

    pub fn get(&self, name: &str) -> Option<Addr> {
        self.values[self.index(name)?]
    }

    pub fn values(&self) -> impl Iterator<Item = Addr> {
        self.values.iter().flatten().copied()
    }

    pub fn set(&mut self, name: &str, value: Option<Addr>) {
        if let Some(index) = self.index(name) {
            self.values[index] = value;
        }
    }

    pub fn with_frame(mut self, [pc, sp, fp]: [Addr; 3]) -> Self {
        self.arch
            .frame_registers()
            .into_iter()
            .zip([pc, sp, fp])
            .for_each(|(name, value)| self.set(name, Some(value)));
        self
    }

    /// The program counter, the stack pointer and the frame pointer.
    pub fn frame(&self) -> [Addr; 3] {
        self.arch.frame_registers().map(|name| self.get(name).unwrap_or_default())
    }

    /// The names of the general registers, by their numbers in DWARF.
    pub fn dwarf_names(&self) -> &'static [&'static str] {
        match self.arch {
            Arch::X86_64 => &[
                "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
                "r13", "r14", "r15", "rip",
            ],
            Arch::X86 => &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"],
            Arch::Aarch64 => &self.arch.register_names()[..33],
        }
    }
}

//! What differs between processors.

use crate::Addr;
use goblin::elf::header::{EM_386, EM_AARCH64, EM_X86_64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
}

impl Arch {
    pub const ALL: [Self; 3] = [Self::X86_64, Self::X86, Self::Aarch64];

    pub fn from_elf_machine(machine: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.elf_machine() == machine)
    }

    pub fn elf_machine(self) -> u16 {
        match self {
            Self::X86_64 => EM_X86_64,
            Self::X86 => EM_386,
            Self::Aarch64 => EM_AARCH64,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::X86 => "x86",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn word_size(self) -> u64 {
        if self == Self::X86 { 4 } else { 8 }
    }

    /// The general registers, in the order in which the kernel saves them.
    #[rustfmt::skip]
    pub fn register_names(self) -> &'static [&'static str] {
        match self {
            Self::X86_64 => &[
                "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi",
                "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs",
            ],
            Self::X86 => &[
                "ebx", "ecx", "edx", "esi", "edi", "ebp", "eax", "ds", "es", "fs", "gs", "orig_eax", "eip", "cs",
                "eflags", "esp", "ss",
            ],
            Self::Aarch64 => &[
                "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
                "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29",
                "x30", "sp", "pc", "cpsr",
            ],
        }
    }

    /// The names of the program counter, the stack pointer and the frame pointer.
    pub fn frame_registers(self) -> [&'static str; 3] {
        match self {
            Self::X86_64 => ["rip", "rsp", "rbp"],
            Self::X86 => ["eip", "esp", "ebp"],
            Self::Aarch64 => ["pc", "sp", "x29"],
        }
    }

    /// Splits little-endian bytes into words.
    pub fn words(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        bytes.chunks_exact(self.word_size() as usize).map(|word| match word.first_chunk() {
            Some(&wide) => u64::from_le_bytes(wide),
            None => word.first_chunk().map_or(0, |&narrow| u32::from_le_bytes(narrow).into()),
        })
    }
}

/// A thread as the kernel knows it.
#[derive(Clone, Debug)]
pub struct OsThread {
    /// In the target's own pid namespace.
    pub tid: u32,
    /// In the order of [`Arch::register_names`]; empty for a thread that could not be stopped.
    pub registers: Vec<u64>,
}

impl OsThread {
    pub fn register(&self, arch: Arch, name: &str) -> Option<Addr> {
        self.registers.get(arch.register_names().iter().position(|&known| known == name)?).copied().map(Addr)
    }

    pub fn stack_pointer(&self, arch: Arch) -> Option<Addr> {
        self.register(arch, arch.frame_registers()[1])
    }
}

/// The start of a `siginfo_t`.
#[derive(Clone, Copy, Debug)]
pub struct SignalInfo {
    pub number: i32,
    /// Why it came: above zero from the kernel, otherwise from a process.
    pub code: i32,
    /// The address at fault or, in its low half, the process that sent it.
    pub detail: Addr,
}

impl SignalInfo {
    pub(super) fn detail_offset(arch: Arch) -> usize {
        12usize.next_multiple_of(arch.word_size() as usize)
    }

    pub fn parse(bytes: &[u8], arch: Arch) -> Option<Self> {
        let int = |offset: usize| Some(i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
        let detail = arch.words(bytes.get(Self::detail_offset(arch)..)?).next()?;
        Some(Self { number: int(0)?, code: int(8)?, detail: Addr(detail) })
    }
}

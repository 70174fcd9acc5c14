//! The processors whose programs can be read: one [`Cpu`] for each. `stack/arch/` has what unwinding needs.

use crate::Addr;
use goblin::elf::header::{EM_386, EM_AARCH64, EM_X86_64};
use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
}

/// What the kernel, ELF and debuggers say of one processor.
struct Cpu {
    name: &'static str,
    /// What gdb and lldb call it.
    debugger_names: &'static [&'static str],
    elf_machine: u16,
    word_size: u64,
    /// The general registers, in the order of the kernel's `user_regs_struct`.
    registers: &'static [&'static str],
    /// The general registers, by their numbers in DWARF.
    dwarf_registers: &'static [&'static str],
    pc: &'static str,
    sp: &'static str,
    fp: &'static str,
}

const X86_64: Cpu = Cpu {
    name: "x86-64",
    debugger_names: &["i386:x86-64", "x86_64"],
    elf_machine: EM_X86_64,
    word_size: 8,
    registers: &[
        "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi",
        "rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs",
    ],
    dwarf_registers: &[
        "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
        "r14", "r15", "rip",
    ],
    pc: "rip",
    sp: "rsp",
    fp: "rbp",
};

const X86: Cpu = Cpu {
    name: "x86",
    debugger_names: &["i386", "i686"],
    elf_machine: EM_386,
    word_size: 4,
    registers: &[
        "ebx", "ecx", "edx", "esi", "edi", "ebp", "eax", "ds", "es", "fs", "gs", "orig_eax", "eip", "cs",
        "eflags", "esp", "ss",
    ],
    dwarf_registers: &["eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"],
    pc: "eip",
    sp: "esp",
    fp: "ebp",
};

const AARCH64_REGISTERS: &[&str] = &[
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
    "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30",
    "sp", "pc", "cpsr",
];

const AARCH64: Cpu = Cpu {
    name: "aarch64",
    debugger_names: &["aarch64"],
    elf_machine: EM_AARCH64,
    word_size: 8,
    registers: AARCH64_REGISTERS,
    // All but `cpsr`.
    dwarf_registers: AARCH64_REGISTERS.split_at(AARCH64_REGISTERS.len() - 1).0,
    pc: "pc",
    sp: "sp",
    fp: "x29",
};

impl Arch {
    pub const ALL: [Self; 3] = [Self::X86_64, Self::X86, Self::Aarch64];

    #[inline(always)]
    const fn cpu(self) -> &'static Cpu {
        match self {
            Self::X86_64 => &X86_64,
            Self::X86 => &X86,
            Self::Aarch64 => &AARCH64,
        }
    }

    pub fn from_elf_machine(machine: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.elf_machine() == machine)
    }

    pub fn from_debugger_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.cpu().debugger_names.contains(&name))
    }

    /// Why a target with some other processor is refused.
    pub fn refusal(processor: impl Display) -> String {
        let [others @ .., last] = Self::ALL.map(Self::name);
        format!("the processor is {processor}; hsinspect reads {} and {last}", others.join(", "))
    }

    pub fn elf_machine(self) -> u16 {
        self.cpu().elf_machine
    }

    pub fn name(self) -> &'static str {
        self.cpu().name
    }

    /// Every read of a pointer asks, so this is a choice between constants, and loads nothing.
    #[inline(always)]
    pub fn word_size(self) -> u64 {
        match self {
            Self::X86_64 => X86_64.word_size,
            Self::X86 => X86.word_size,
            Self::Aarch64 => AARCH64.word_size,
        }
    }

    /// The general registers, in the order in which the kernel saves them.
    pub const fn register_names(self) -> &'static [&'static str] {
        self.cpu().registers
    }

    /// Where a register is among those.
    pub fn register_index(self, name: &str) -> Option<usize> {
        self.register_names().iter().position(|&known| known == name)
    }

    /// The general registers, by their numbers in DWARF.
    pub fn dwarf_register_names(self) -> &'static [&'static str] {
        self.cpu().dwarf_registers
    }

    /// The names of the program counter, the stack pointer and the frame pointer.
    pub fn frame_registers(self) -> [&'static str; 3] {
        let cpu = self.cpu();
        [cpu.pc, cpu.sp, cpu.fp]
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
    /// The kernel's `NT_PRFPREG` set, which has the vector registers; empty if that is not known.
    pub vector_state: Vec<u8>,
}

impl OsThread {
    pub fn register(&self, arch: Arch, name: &str) -> Option<Addr> {
        self.registers.get(arch.register_index(name)?).copied().map(Addr)
    }

    pub fn stack_pointer(&self, arch: Arch) -> Option<Addr> {
        self.register(arch, arch.cpu().sp)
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
    /// The offsets of `si_signo` and `si_code`.
    pub(super) const NUMBER: usize = 0;
    pub(super) const CODE: usize = 8;

    pub(super) fn detail_offset(arch: Arch) -> usize {
        (Self::CODE + 4).next_multiple_of(arch.word_size() as usize)
    }

    pub fn parse(bytes: &[u8], arch: Arch) -> Option<Self> {
        let int = |offset: usize| Some(i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
        let detail = arch.words(bytes.get(Self::detail_offset(arch)..)?).next()?;
        Some(Self { number: int(Self::NUMBER)?, code: int(Self::CODE)?, detail: Addr(detail) })
    }
}

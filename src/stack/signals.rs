//! What the kernel leaves on a stack when it delivers a signal.

use super::{Registers, Stacks};
use crate::target::{Arch, SignalInfo, Target};
use crate::{Addr, Harmless};

/// A signal that a thread is handling, and the registers at the moment that it came.
#[derive(Clone)]
pub struct Signal {
    pub info: SignalInfo,
    pub registers: Registers,
}

/// Error reporting is not deeper than this.
const SEARCHED: u64 = 64 << 10;

/// Whether the code at `pc` is the system call that returns from a signal handler.
pub(super) fn is_signal_return(target: &Target, pc: Addr) -> bool {
    let code: &[u8] = match target.arch {
        Arch::X86_64 => b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
        Arch::X86 => b"\xb8\xad\x00\x00\x00\xcd\x80",
        Arch::Aarch64 => b"\x68\x11\x80\xd2\x01\x00\x00\xd4",
    };
    target.memory.bytes(pc, code.len() as u64).guess().is_some_and(|bytes| bytes == code)
}

impl Stacks<'_> {
    /// The signal frame at `sp`, which is the stack pointer with which a handler returns.
    pub(super) fn signal_at(&self, sp: Addr) -> Option<Signal> {
        let (vm, arch) = (self.java.vm(), self.java.vm().target.arch);
        #[rustfmt::skip]
        let (info, context, first, names): (_, _, _, &[&str]) = match arch {
            Arch::X86_64 => (sp + 304, sp, 40, &[
                "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx",
                "rsp", "rip", "eflags", "cs",
            ]),
            Arch::X86 => (sp + 12, sp + 140, 36, &[
                "edi", "esi", "ebp", "esp", "ebx", "edx", "ecx", "eax", "", "", "eip", "cs", "eflags",
            ]),
            Arch::Aarch64 => (sp, sp + 128, 184, arch.register_names()),
        };
        let flags = self.load(context, 0).guess()?;
        let link = self.load(context, 1).guess()?;
        if flags.0 >= 8 || !link.is_null() {
            return None;
        }
        let mut registers = Registers::unknown(arch);
        let values = vm.memory().pointers(context + first, names.len() as u64).guess()?;
        names.iter().zip(values).for_each(|(name, value)| registers.set(name, Some(value)));
        let info = SignalInfo::parse(&vm.memory().array::<32>(info).guess()?, arch)?;
        let is_user_code =
            registers.get("cs").is_none_or(|segment| [0x33, 0x23, 0x73].contains(&(segment.0 & 0xffff)));
        let is_real = is_user_code
            && (1..=64).contains(&info.number)
            && (1..1 << 20).contains(&(registers.frame()[1] - sp));
        is_real.then_some(Signal { info, registers })
    }

    /// The oldest signal that a thread is still handling. A crash while reporting a crash comes later.
    pub fn signal_of(&self, registers: &Registers) -> Option<Signal> {
        let (frames, rest) = self.native_frames(registers.clone());
        if rest.is_ok() {
            return frames.into_iter().rev().find_map(|frame| frame.signal);
        }
        // Without unwind tables, the frames are known by their shape.
        let sp = registers.frame()[1];
        let mut places = (sp.0..sp.0.saturating_add(SEARCHED)).step_by(self.word as usize);
        let first = places.find_map(|at| self.signal_at(Addr(at)))?;
        Some(self.signal_of(&first.registers).unwrap_or(first))
    }
}

//! What the kernel leaves on a stack when it delivers a signal.

use super::arch::Port;
use super::{Registers, Stacks};
use crate::target::{SignalInfo, Target};
use crate::{Addr, Harmless};

/// A signal that a thread is handling, and the registers at the moment that it came.
#[derive(Clone)]
pub struct Signal {
    pub info: SignalInfo,
    pub registers: Registers,
}

/// Error reporting is not deeper than this.
const SEARCHED: u64 = 64 << 10;
const SIGRTMAX: i32 = 64;
/// The kernel sets no other bits of `uc_flags`.
const CONTEXT_FLAGS: u64 = 0b111;
/// The interrupted frame is nearer than this to the signal's.
const FARTHEST_FRAME: u64 = 1 << 20;

/// Whether the code at `pc` is the system call that returns from a signal handler.
pub(super) fn is_signal_return(target: &Target, pc: Addr) -> bool {
    let code = Port::of(target.arch).signal_frame.return_code;
    target.memory.bytes(pc, code.len() as u64).guess().is_some_and(|bytes| bytes == code)
}

impl Stacks<'_> {
    /// The signal frame at `sp`, which is the stack pointer with which a handler returns.
    pub(super) fn signal_at(&self, sp: Addr) -> Option<Signal> {
        let vm = self.java.vm();
        let layout = &self.port.signal_frame;
        let context = sp + layout.context;
        let flags = self.load(context, 0).guess()?;
        let link = self.load(context, 1).guess()?;
        if flags.0 & !CONTEXT_FLAGS != 0 || !link.is_null() {
            return None;
        }
        let mut registers = Registers::unknown(vm.target.arch);
        let values = vm.memory().pointers(context + layout.first_register, layout.registers.len() as u64);
        for (name, value) in layout.registers.iter().zip(values.guess()?) {
            registers.set(name, Some(value));
        }
        let info = SignalInfo::parse(&vm.memory().array::<32>(sp + layout.info).guess()?, vm.target.arch)?;
        let is_real = (layout.is_user_mode)(&registers)
            && (1..=SIGRTMAX).contains(&info.number)
            && (1..FARTHEST_FRAME).contains(&(registers.frame().sp - sp));
        is_real.then_some(Signal { info, registers })
    }

    /// The oldest signal that a thread is still handling. A crash while reporting a crash comes later.
    pub fn signal_of(&self, registers: &Registers) -> Option<Signal> {
        let (frames, rest) = self.native_frames(registers.clone());
        if rest.is_ok() {
            return frames.into_iter().rev().find_map(|frame| frame.signal);
        }
        // Without unwind tables, the frames are known by their shape.
        let sp = registers.frame().sp;
        let mut places = (sp.0..sp.0.saturating_add(SEARCHED)).step_by(self.word as usize);
        let first = places.find_map(|at| self.signal_at(Addr(at)))?;
        Some(self.signal_of(&first.registers).unwrap_or(first))
    }
}

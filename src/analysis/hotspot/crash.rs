//! Why the JVM died. Its error handler ends in `abort()`, so the core's own signal hides the real one.

use crate::stack::{Registers, Signal, Stacks};
use crate::target::{OsThread, SignalInfo};
use crate::vm::Vm;
use crate::vm::unexported::vm_error::VmError;
use crate::{Addr, Harmless, Result, Text};
use serde::Serialize;

const SIGINT: i32 = 2;
const SIGILL: i32 = 4;
const SIGTRAP: i32 = 5;
const SIGABRT: i32 = 6;
const SIGBUS: i32 = 7;
const SIGFPE: i32 = 8;
const SIGSEGV: i32 = 11;
const SIGSTOP: i32 = 19;
const FAULTS: [i32; 5] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV];
const SI_KERNEL: i32 = 0x80;
const SI_TKILL: i32 = -6;
const HEAP_EXHAUSTED: &str = "OutOfMemory encountered: ";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// A fault in the process's own code.
    Signal,
    /// `-XX:+CrashOnOutOfMemoryError`.
    OutOfMemory,
    /// The VM itself ran out of memory, or one of its checks failed.
    InternalError,
    /// Native code called `abort()`.
    Abort,
    /// Another process sent a signal.
    Killed,
    /// It was dumped, or is being read, while it ran.
    None,
}

pub struct Crash<'a> {
    pub cause: Cause,
    pub signal: Option<SignalInfo>,
    pub message: Option<Text>,
    /// The VM ended itself because `malloc`, `mmap` or `mprotect` failed.
    pub is_out_of_native_memory: bool,
    pub thread: Option<&'a OsThread>,
    /// At the fault, if there was one; otherwise as the thread has them now.
    pub registers: Option<Registers>,
}

pub fn diagnose<'a>(stacks: &Stacks<'a>) -> Result<Crash<'a>> {
    let vm = stacks.java.vm();
    let mut last = vm.target.signal.filter(|signal| !is_from_debugger(signal));
    let thread = crashed_thread(stacks, last.is_some())?;
    let registers = thread.and_then(|thread| Registers::of(vm.target.arch, thread));
    let mut fault = registers.as_ref().and_then(|registers| handled_fault(stacks, registers));

    // The kernel shields PID 1 from its own SIGABRT, so `abort()` goes on to an instruction that traps.
    let trapped_at = match &fault {
        Some(fault) => Some(&fault.registers),
        None if last.is_some_and(|signal| signal.code > 0) => registers.as_ref(),
        None => None,
    };
    if trapped_at.is_some_and(|registers| is_in_abort(vm, registers.frame().pc)) {
        fault = None;
        last = Some(SignalInfo { number: SIGABRT, code: SI_KERNEL, detail: Addr::NULL });
    }

    let is_sent = |signal: &SignalInfo| signal.code <= 0 && !is_own(vm, signal);
    if let Some(error) = thread.and_then(|thread| vm.fatal_error(thread)) {
        let is_out_of_native_memory = error.is_out_of_native_memory;
        let (cause, message) = explain(error);
        return Ok(Crash {
            cause,
            is_out_of_native_memory,
            signal: last,
            message: Some(message),
            thread,
            registers,
        });
    }
    if let Some(Signal { info, registers }) = fault {
        let cause = if is_sent(&info) { Cause::Killed } else { Cause::Signal };
        return Ok(Crash {
            cause,
            signal: Some(info),
            message: None,
            is_out_of_native_memory: false,
            thread,
            registers: Some(registers),
        });
    }
    let cause = match last {
        None => Cause::None,
        Some(signal) if is_sent(&signal) => Cause::Killed,
        Some(signal) if signal.number == SIGABRT => Cause::Abort,
        Some(_) => Cause::Signal,
    };
    if matches!(cause, Cause::None | Cause::Killed) {
        return Ok(Crash {
            cause,
            signal: last,
            message: None,
            thread: None,
            is_out_of_native_memory: false,
            registers: None,
        });
    }
    let message = if cause == Cause::Abort { crate::native::abort_message(&vm.target)? } else { None };
    Ok(Crash { cause, signal: last, message, is_out_of_native_memory: false, thread, registers })
}

/// Debuggers leave the signal with which they stopped the process.
fn is_from_debugger(signal: &SignalInfo) -> bool {
    [0, SIGINT, SIGSTOP].contains(&signal.number) || (signal.number == SIGTRAP && signal.code <= 0)
}

fn crashed_thread<'a>(stacks: &Stacks<'a>, has_signal: bool) -> Result<Option<&'a OsThread>> {
    let vm = stacks.java.vm();
    if let Some(reporter) = vm.reporting_thread()?.and_then(|thread| stacks.os_thread_at(thread)) {
        return Ok(Some(reporter));
    }
    if has_signal {
        return Ok(vm.target.threads.first());
    }
    if vm.names_reporting_thread() {
        return Ok(None);
    }
    // One is reporting an error while -XX:OnError dumps the process.
    Ok(vm.target.threads.iter().find(|&thread| is_reporting(stacks, thread)))
}

/// The fault whose handler a thread is in.
fn handled_fault(stacks: &Stacks<'_>, registers: &Registers) -> Option<Signal> {
    stacks.signal_of(registers).filter(|signal| FAULTS.contains(&signal.info.number))
}

fn explain(error: VmError) -> (Cause, Text) {
    let parts: Vec<_> = error.message.iter().chain(&error.detail).map(|text| text.as_str().trim()).collect();
    let message = parts.join(": ");
    if let Some((_, detail)) = message.split_once(HEAP_EXHAUSTED) {
        return (Cause::OutOfMemory, format!("java.lang.OutOfMemoryError: {detail}").into());
    }
    let message = match error.file {
        Some(path) => format!("{message} ({})", path.as_str().rsplit('/').next().unwrap_or_default()),
        None => message,
    };
    (Cause::InternalError, message.into())
}

/// Whether the process sent this signal to itself.
fn is_own(vm: &Vm, signal: &SignalInfo) -> bool {
    let sender = signal.detail.0 as u32;
    // A container's core that was made from the host lacks the pid that the process knew. `raise` uses tkill.
    let has_host_ids = || {
        let mut threads = vm.problems().tolerate(vm.threads()).unwrap_or_default().iter();
        threads.any(|thread| {
            thread
                .os_thread(vm)
                .is_some_and(|os| vm.problems().tolerate(thread.tid(vm)).is_some_and(|own| own != os.tid))
        })
    };
    Some(sender) == vm.target.pid
        || vm.target.threads.iter().any(|thread| thread.tid == sender)
        || (signal.code == SI_TKILL && has_host_ids())
}

fn is_in_abort(vm: &Vm, pc: Addr) -> bool {
    let symbol = vm.target.library_at(pc).and_then(|library| library.symbol_at(&vm.target, pc));
    symbol.is_some_and(|(name, _)| name.as_str() == "abort")
}

/// A handler that deals with an ordinary fault returns at once; one that reports a crash waits in a system
/// call.
fn is_reporting(stacks: &Stacks<'_>, thread: &OsThread) -> bool {
    let vm = stacks.java.vm();
    let waits_in_handler = Registers::of(vm.target.arch, thread).is_some_and(|registers| {
        handled_fault(stacks, &registers).is_some() && !vm.libjvm.range().contains(&registers.frame().pc)
    });
    waits_in_handler || vm.fatal_error(thread).is_some()
}

pub fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .guess()
        .map_or(format!("signal {number}"), |signal| signal.as_str().into())
}

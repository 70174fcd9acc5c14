//! Why the JVM died. Its error handler ends in `abort()`, so the core's own signal hides the real one.

use crate::stack::{Registers, Signal, Stacks};
use crate::target::{OsThread, SignalInfo};
use crate::vm::Vm;
use crate::{Addr, Harmless, Result, Text};
use serde::Serialize;

const SIGABRT: i32 = 6;
const SI_KERNEL: i32 = 0x80;
const SI_TKILL: i32 = -6;
/// How far up the stack the first error may be, when the trap in `abort()` has started a second report.
const DEEPEST_REPORT: u64 = 48 << 10;
/// SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV.
const FAULTS: [i32; 5] = [4, 5, 7, 8, 11];
/// The VM's numbers for errors that are no signal: internal, then three kinds of running out of native memory or heap.
const ERROR_IDS: std::ops::RangeInclusive<u32> = 0xe000_0000..=0xe000_0004;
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
    pub thread: Option<&'a OsThread>,
    /// At the fault, if there was one; otherwise as the thread has them now.
    pub registers: Option<Registers>,
}

pub fn diagnose<'a>(stacks: &Stacks<'a>) -> Result<Crash<'a>> {
    let vm = stacks.java.vm();
    let target = &vm.target;
    let registers_of = |thread| Registers::of(vm.target.arch, thread);
    // Debuggers leave the signal with which they stopped the process.
    let last = target
        .signal
        .filter(|signal| ![0, 2, 19].contains(&signal.number) && (signal.number != 5 || signal.code > 0));
    let fault_in = |thread| {
        stacks.signal_of(&registers_of(thread)?).filter(|signal| FAULTS.contains(&signal.info.number))
    };

    let reporter = vm.global_pointer("VMError::_thread").if_exported()?.and_then(Addr::non_null);
    let suspects: Vec<_> = match (reporter.and_then(|thread| stacks.os_thread_at(thread)), last) {
        (Some(reporter), _) => vec![reporter],
        (_, Some(_)) => target.threads.iter().take(1).collect(),
        // JDK 7 and 8 do not say which thread is reporting an error, as one is while -XX:OnError dumps the process.
        _ if !vm.structs.has("VMError::_thread") => {
            target.threads.iter().filter(|&thread| is_reporting(stacks, thread)).collect()
        }
        _ => Vec::new(),
    };
    let thread = suspects.first().copied();
    let crash = |cause, signal, message| Crash {
        cause,
        signal,
        message,
        thread,
        registers: thread.and_then(registers_of),
    };
    let is_sent = |signal: &SignalInfo| signal.code <= 0 && !is_own(vm, signal);
    let mut fault = thread.and_then(fault_in);
    let mut last = last;
    // The kernel shields PID 1 from its own SIGABRT, so `abort()` goes on to an instruction that traps.
    let trapped_at = match &fault {
        Some(fault) => Some(fault.registers.clone()),
        None => last.filter(|signal| signal.code > 0).and(thread).and_then(registers_of),
    };
    if trapped_at.is_some_and(|registers| is_in_abort(vm, registers.frame().pc)) {
        fault = None;
        last = Some(SignalInfo { number: SIGABRT, code: SI_KERNEL, detail: Addr::NULL });
    }

    Ok(match (thread.and_then(|thread| error_message(vm, thread)), fault, last) {
        (Some(message), ..) => match message.as_str().split_once(HEAP_EXHAUSTED) {
            Some((_, detail)) => {
                crash(Cause::OutOfMemory, last, Some(format!("java.lang.OutOfMemoryError: {detail}").into()))
            }
            None => crash(Cause::InternalError, last, Some(message)),
        },
        (_, Some(Signal { info, registers }), _) => Crash {
            registers: Some(registers),
            ..crash(if is_sent(&info) { Cause::Killed } else { Cause::Signal }, Some(info), None)
        },
        (.., Some(signal)) if is_sent(&signal) => {
            Crash { thread: None, registers: None, ..crash(Cause::Killed, last, None) }
        }
        (.., Some(signal)) => {
            crash(if signal.number == SIGABRT { Cause::Abort } else { Cause::Signal }, last, None)
        }
        _ => Crash { thread: None, registers: None, ..crash(Cause::None, None, None) },
    })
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

/// A handler that deals with an ordinary fault returns at once; one that reports a crash waits in a system call.
fn is_reporting(stacks: &Stacks<'_>, thread: &OsThread) -> bool {
    let vm = stacks.java.vm();
    let registers = Registers::of(stacks.java.vm().target.arch, thread);
    let in_handler = registers
        .as_ref()
        .and_then(|it| stacks.signal_of(it))
        .is_some_and(|it| FAULTS.contains(&it.info.number));
    let is_waiting = registers.is_some_and(|it| !vm.libjvm.range().contains(&it.frame().pc));
    (in_handler && is_waiting) || error_message(vm, thread).is_some()
}

fn printable(vm: &Vm, at: Addr) -> Option<Text> {
    let text = vm.memory().c_string(at).guess()?;
    (text.as_str().len() > 2
        && text.as_str().chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace()))
    .then_some(text)
}

/// The message of an error that is no signal. The VM exports none of it.
fn error_message(vm: &Vm, thread: &OsThread) -> Option<Text> {
    let memory = vm.memory();
    let word = vm.word_size();
    let is_source = |text: &Text| text.as_str().ends_with(".cpp") || text.as_str().ends_with(".hpp");
    let (message, detail, file) = match vm.member(Addr::NULL, "VMError::_thread") {
        // From JDK 9 the parts are variables around this one, the detail in a buffer of 1024 bytes.
        Ok(near) => {
            let around = |reach: u64| (near.0 - reach..near.0 + reach).step_by(4).map(Addr);
            let id =
                around(1200).find(|&at| memory.u32(at).guess().is_some_and(|id| ERROR_IDS.contains(&id)))?;
            let pointed =
                |at: Addr| printable(vm, memory.pointer(at).guess().filter(|_| at.0.is_multiple_of(word))?);
            let message = [id - word, id + word].into_iter().find_map(pointed);
            let between = (id.min(near).0..id.max(near).0).step_by(word as usize).map(Addr);
            let detail = between
                .filter(|&at| memory.u8(at - 1) == Ok(0) && pointed(at).is_none())
                .find_map(|at| printable(vm, at));
            (message, detail, around(8 * word).filter_map(pointed).find(is_source))
        }
        // Before, they are an object on the stack: {id, message, detail, thread, pc, siginfo, context, file}.
        Err(_) => {
            let sp = thread.stack_pointer(vm.target.arch)?;
            let read = |at: Addr| {
                memory.u32(at).guess().filter(|id| ERROR_IDS.contains(id))?;
                let text = |index| printable(vm, memory.pointer_in(at, index).guess()?);
                Some((text(1), text(2), Some(text(7).filter(is_source)?)))
            };
            (sp.0..sp.0 + DEEPEST_REPORT).step_by(word as usize).map(Addr).find_map(read)?
        }
    };
    let parts: Vec<_> = message.iter().chain(&detail).map(|text| text.as_str().trim()).collect();
    let file = file.filter(|_| !parts.iter().any(|part| part.contains(HEAP_EXHAUSTED)));
    let place = file.map(|file| format!(" ({})", file.as_str().rsplit('/').next().unwrap_or_default()));
    Some(format!("{}{}", parts.join(": "), place.unwrap_or_default()).into())
}

pub fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .guess()
        .map_or(format!("signal {number}"), |signal| signal.as_str().into())
}

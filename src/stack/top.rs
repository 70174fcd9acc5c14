//! The newest frame of a thread.
//!
//! A thread that left Java code has recorded where. One that was stopped in it may be at any instruction, with its
//! frame half made or half gone. Then each way that its registers could be read is tried, likeliest first, and the
//! first from which the whole stack unwinds is taken. If only a search of the stack finds a frame, newer ones may be
//! missing, and the stack says so.

use super::{Cursor, Frame, Kind, Registers, Stack, Stacks};
use crate::error::failure;
use crate::target::Arch;
use crate::vm::{JavaThread, ThreadState};
use crate::{Addr, Error, Harmless, Result};

/// How many words of a stack are searched for a return address when all else fails.
const SEARCHED: i64 = 4096;
/// On x86, the opcode of a call to a 32-bit distance.
const CALL: u8 = 0xe8;

/// The registers in which the interpreter keeps the caller's stack pointer, a return address, and the bytecode.
struct Conventions {
    sender_sp: [&'static str; 2],
    return_pc: [&'static str; 2],
    bytecode: &'static str,
    /// Where compiled code keeps the address that an exception came to, while its handler is looked for.
    exception_pc: &'static str,
}

/// A frame that a thread may be about to return to.
struct Guess {
    at: Cursor,
    /// A search found it, so there may be frames above it.
    is_searched: bool,
}

fn between_frames(pc: Addr) -> Error {
    Error::Moment(format!("it was stopped between frames, at {pc}, so its newest ones may be missing"))
}

/// The reason why a virtual thread's frames, and its carrier's, are in doubt.
pub fn switching() -> Error {
    Error::Moment("it was stopped while a virtual thread's frames were being frozen or thawed".into())
}

fn conventions(arch: Arch) -> Conventions {
    match arch {
        Arch::X86_64 => Conventions {
            sender_sp: ["r13", "rbx"],
            return_pc: ["rax", "r13"],
            bytecode: "r13",
            exception_pc: "rdx",
        },
        Arch::X86 => Conventions {
            sender_sp: ["esi", "ebx"],
            return_pc: ["eax", "esi"],
            bytecode: "esi",
            exception_pc: "edx",
        },
        Arch::Aarch64 => Conventions {
            sender_sp: ["x13", "x19"],
            return_pc: ["x30", "x30"],
            bytecode: "x22",
            exception_pc: "x3",
        },
    }
}

impl<'a> Stacks<'a> {
    pub fn stack(&self, thread: &JavaThread) -> Stack<'a> {
        self.stack_from(thread, None)
    }

    /// The same with the registers given, for a target that does not know them.
    pub fn stack_from(&self, thread: &JavaThread, registers: Option<Registers>) -> Stack<'a> {
        let read = || {
            let (mut stack, colours) = (self.read_stack(thread, registers)?, thread.colours(self.java.vm())?);
            for frame in &mut stack.frames {
                // The collector goes by where the callee's frame ends.
                let link = frame.saved_fp.filter(|link| thread.stack.contains(link));
                frame.colour = colours.of_frame(link.map_or(frame.at.sp, |link| self.at(link, 2)));
            }
            Ok(stack)
        };
        read().unwrap_or_else(|error| Stack { frames: Vec::new(), broken: Some(error) })
    }

    fn read_stack(&self, thread: &JavaThread, given: Option<Registers>) -> Result<Stack<'a>> {
        let vm = self.java.vm();
        if let Some(stack) = self.deoptimizing(thread)? {
            return Ok(stack);
        }
        let state = thread.state(vm)?;
        let anchored = self.anchored(vm.member(thread.address, "JavaThread::_anchor")?)?.map(|at| {
            self.frame(at, true).or_else(|_| self.frame(at, false)).map(|top| self.unwind(thread, top))
        });
        if !state.is_busy() {
            return anchored.unwrap_or_else(|| Ok(Stack::default()));
        }
        let registers = thread.os_thread(vm).and_then(|os| Registers::of(vm.target.arch, os)).or(given);
        let mut stack = match (anchored, registers) {
            (Some(Ok(sound)), _) if sound.broken.is_none() && self.is_coherent(&sound) => sound,
            (Some(broken), _) if state == ThreadState::Vm => broken?,
            // It has no Java frames, unless it is just returning from a call into Java and has yet to restore them.
            (None, registers) if state == ThreadState::Vm => {
                match registers.map(|registers| self.native_frames(registers).1) {
                    Some(Ok(Some(caller))) => {
                        Stack { frames: Vec::new(), broken: Some(between_frames(caller.frame()[0])) }
                    }
                    _ => Stack::default(),
                }
            }
            (anchored, Some(registers)) => match (self.running(thread, &registers), anchored) {
                (Some(stack), _) => stack,
                (None, anchored) => Stack {
                    frames: anchored.and_then(Harmless::guess).unwrap_or_default().frames,
                    broken: Some(between_frames(registers.frame()[0])),
                },
            },
            (_, None) => return Err(failure!("it was running Java code, and its registers are not known")),
        };
        if self.is_switching(thread, &stack)? {
            stack.broken = Some(switching());
        }
        Ok(stack)
    }

    /// Whether a busy thread may be copying frames between its stack and a chunk, so that they are in both or neither.
    fn is_switching(&self, thread: &JavaThread, stack: &Stack<'a>) -> Result<bool> {
        let vm = self.java.vm();
        let Some(top) = stack.frames.first() else { return Ok(false) };
        if top.is_continuation_entry() || top.is_in_continuation("doYield") {
            return Ok(true);
        }
        // From JDK 24 a virtual thread is also frozen at a monitor.
        for name in ["JavaThread::_current_pending_monitor", "JavaThread::_current_waiting_monitor"] {
            if !vm.pointer(thread.address, name)?.is_null() && thread.mounted(vm)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn running(&self, thread: &JavaThread, registers: &Registers) -> Option<Stack<'a>> {
        // It may be in a signal handler, or in native code that it calls without leaving Java's state.
        let (native, in_java) = self.native_frames(registers.clone());
        let registers = match in_java {
            Ok(Some(in_java)) => in_java,
            // It is about to make its first call into Java, or has returned from it.
            Ok(None) if native.iter().all(|frame| frame.signal.is_none()) => return Some(Stack::default()),
            _ => self.signal_of(registers).map_or(registers.clone(), |signal| signal.registers),
        };
        let has_called = native.last().is_some_and(|frame| frame.signal.is_none());
        let [pc, sp, fp] = registers.frame();
        let complete = |top: Frame<'a>| Some(self.unwind(thread, top)).filter(|stack| stack.broken.is_none());

        let own = self
            .frame(Cursor { pc, sp, fp }, false)
            .guess()
            .map(|frame| self.with_live_bytecode(frame, &registers));
        let is_whole = |frame: &Frame<'a>| match &frame.kind {
            // A frame that has made a call is the top only if that call has no frame yet, or none any more.
            Kind::Interpreted(own) => own.last_sp.is_null() || sp >= self.at(own.last_sp, -2),
            Kind::Compiled { .. } | Kind::Stub(_) => has_called || !self.is_between_frames(frame),
            Kind::Entry { .. } => true,
        };
        if let Some(stack) = own.clone().filter(is_whole).and_then(complete)
            && self.is_coherent(&stack)
        {
            return Some(stack);
        }
        let stub = match own {
            Some(Frame { kind: Kind::Stub(blob), .. }) => blob.name.as_str().to_ascii_lowercase(),
            _ => String::new(),
        };
        // The top method is known from the pc, even where its frame is not there.
        let partial = own.filter(|frame| matches!(frame.kind, Kind::Compiled { .. }));
        let likely = self.likely_callers(&registers).into_iter().map(|at| Guess { at, is_searched: false });
        let searched = self.searched_callers(thread, sp, fp).map(|at| Guess { at, is_searched: true });
        let (guess, mut stack) = likely.chain(searched).find_map(|guess| {
            let mut stack = complete(self.resumed(guess.at)?)?;
            stack.frames.splice(..0, partial.clone());
            self.is_coherent(&stack).then_some((guess, stack))
        })?;
        // These stubs move the stack pointer past frames, and leave stale return addresses behind.
        let is_rewriting = ["deopt", "uncommon"].iter().any(|name| stub.contains(name));
        if stub.contains("continuation") {
            stack.broken = Some(switching());
        } else if guess.is_searched || is_rewriting || !self.code.contains(pc) {
            stack.broken = Some(between_frames(pc));
        }
        Some(stack)
    }

    /// Whether the newest frames were called by the ones below them. A stale return address can make a stack that
    /// unwinds, but compiled code on x86 mostly names what it calls.
    fn is_coherent(&self, stack: &Stack<'a>) -> bool {
        let vm = self.java.vm();
        let called_by = |caller: &Frame<'a>| {
            let Kind::Compiled { .. } = caller.kind else { return None };
            let [CALL, distance @ ..] = vm.memory().array::<5>(caller.at.pc - 5).guess()? else {
                return None;
            };
            let target = caller.at.pc + i64::from(i32::from_le_bytes(distance)) as u64;
            let method = vm.method(self.code.blob_at(target).guess()??.compiled.as_ref()?.method).guess()?;
            // The VM's own methods, such as those that link method handles, jump on to others.
            (!method.is_native).then_some(method.address)
        };
        let is_possible = |[callee, caller]: &[Frame<'a>; 2]| match (&callee.kind, called_by(caller)) {
            (Kind::Compiled { method, .. }, Some(called)) => method.address == called,
            _ => true,
        };
        vm.target.arch == Arch::Aarch64 || stack.frames.array_windows().take(2).all(is_possible)
    }

    /// The frame keeps its bytecode pointer only across calls.
    fn with_live_bytecode(&self, mut frame: Frame<'a>, registers: &Registers) -> Frame<'a> {
        if let (Kind::Interpreted(own), Some(live)) =
            (&mut frame.kind, registers.get(conventions(registers.arch).bytecode))
            && own.method.bytecodes.contains(&live)
        {
            own.bytecode_index = (live - own.method.bytecodes.start) as u32;
        }
        frame
    }

    /// Whether compiled code is still making its frame, or has taken it down.
    fn is_between_frames(&self, frame: &Frame<'a>) -> bool {
        let (vm, pc) = (self.java.vm(), frame.at.pc);
        let (Kind::Compiled { blob, .. } | Kind::Stub(blob)) = frame.kind else { return false };
        let complete = vm
            .structs
            .field("CodeBlob::_frame_complete_offset")
            .and_then(|it| Ok(it.signed(vm.memory(), blob.address)?));
        // On x86 a method ends with `pop rbp`, perhaps a safepoint check, and `ret`.
        let is_leaving = vm.target.arch != Arch::Aarch64
            && vm.memory().array::<32>(pc - 16).guess().is_some_and(|code| {
                let pop = code[..=16].iter().rposition(|&byte| byte == 0x5d);
                pop.is_some_and(|pop| code[16.max(pop + 1)..(pop + 16).max(17)].contains(&0xc3))
            });
        is_leaving || complete.guess().is_some_and(|offset| ((pc - blob.code.start) as i64) < offset)
    }

    /// The frame at `at`, if it could be waiting for a call to return there.
    fn resumed(&self, at: Cursor) -> Option<Frame<'a>> {
        let frame = self.frame(at, true).or_else(|_| self.frame(at, false)).guess()?;
        let is_aarch64 = self.java.vm().target.arch == Arch::Aarch64;
        let is_waiting = match &frame.kind {
            Kind::Interpreted(own) => own.last_sp.is_null() || own.last_sp == at.sp || is_aarch64,
            // A call of a stub has no record, but still follows a call instruction.
            Kind::Compiled { .. } if !frame.is_exact && !is_aarch64 => {
                matches!(
                    self.java.vm().memory().array::<5>(at.pc - 5),
                    Ok([CALL, ..] | [_, _, 0x41, 0xff, _])
                )
            }
            _ => true,
        };
        is_waiting.then_some(frame)
    }

    fn likely_callers(&self, registers: &Registers) -> Vec<Cursor> {
        let ([pc, sp, fp], names) = (registers.frame(), conventions(registers.arch));
        let load = |base, words| self.load(base, words).guess().unwrap_or_default();
        let named = |name| registers.get(name).unwrap_or_default();
        let (senders, returns) = (names.sender_sp.map(named), names.return_pc.map(named));
        let mut callers = Vec::new();
        let linked = |link: Addr, sp| Cursor { pc: load(link, 1), sp, fp: load(link, 0) };
        let blob = self.code.blob_at(pc).guess().flatten().filter(|_| !self.code.is_interpreter(pc));
        if blob.is_none_or(|blob| blob.name.as_str().contains("adapters")) {
            // The interpreter has begun a frame; or it, or an adapter, is moving arguments.
            if fp - sp <= 12 * self.word {
                callers.extend([load(fp, self.slots.sender_sp), senders[0]].map(|sp| linked(fp, sp)));
            }
            let pcs = [load(sp, 0), returns[0], returns[1]];
            callers
                .extend(senders.into_iter().chain([sp]).flat_map(|sp| pcs.map(|pc| Cursor { pc, sp, fp })));
        }
        if blob.is_some_and(|blob| blob.name.as_str().to_ascii_lowercase().contains("exception")) {
            callers.push(Cursor { pc: named(names.exception_pc), sp, fp });
        }
        callers.extend(registers.get("x30").map(|pc| Cursor { pc, sp, fp }));
        callers.extend([Cursor { pc: load(sp, 0), sp: self.at(sp, 1), fp }, linked(sp, self.at(sp, 2))]);
        callers.extend(blob.map(|blob| sp + blob.frame_size).map(|sp| linked(self.at(sp, -2), sp)));
        // Compiled code may leave an interpreted caller's frame pointer in place, and that frame must not be skipped.
        let is_interpreted = self.interpreted(fp).guess().is_some_and(|frame| frame.monitors.start >= sp);
        if fp - sp < 1024 && !is_interpreted {
            callers.push(linked(fp, self.at(fp, 2)));
        }
        // Called from the interpreter, code may have moved the arguments and aligned the stack.
        let last_sp = self.stack_address(fp, self.slots.last_sp).guess().unwrap_or_default();
        let moved: Vec<_> = callers
            .iter()
            .filter(|at| last_sp - at.sp < 256)
            .map(|&at| Cursor { sp: last_sp, ..at })
            .collect();
        callers.extend(moved);
        callers.retain(|at| at.sp >= sp);
        callers
    }

    /// Each return address above `sp`, with the frame pointer as it is now and as it may have been saved.
    fn searched_callers(&self, thread: &JavaThread, sp: Addr, fp: Addr) -> impl Iterator<Item = Cursor> {
        let slots =
            (0..SEARCHED).map(move |words| self.at(sp, words)).take_while(|slot| thread.stack.contains(slot));
        let returns = slots.filter_map(|slot| {
            Some((slot, self.load(slot, 0).guess().filter(|&pc| self.code.contains(pc))?))
        });
        returns.flat_map(move |(slot, pc)| {
            [self.load(slot, -1).guess().unwrap_or_default(), fp].map(|fp| {
                let last_sp = self
                    .stack_address(fp, self.slots.last_sp)
                    .guess()
                    .filter(|_| self.code.is_interpreter(pc));
                Cursor { pc, sp: last_sp.filter(|&last| last - slot < 256).unwrap_or(self.at(slot, 1)), fp }
            })
        })
    }
}

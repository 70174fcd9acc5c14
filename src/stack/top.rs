//! The newest frame of a thread.
//!
//! A thread that left Java code has recorded where. One that was stopped in it may be at any instruction,
//! with its frame half made or half gone. Then each way that its registers could be read is tried, likeliest
//! first, and the first from which the whole stack unwinds is taken. If only a search of the stack finds a
//! frame, newer ones may be missing, and the stack says so.

use super::{Cursor, Frame, Kind, Registers, Stack, Stacks};
use crate::error::failure;
use crate::vm::{JavaThread, NameAndType, ThreadState};
use crate::{Addr, Error, Harmless, Result};

/// How many words of a stack are searched for a return address when all else fails.
const SEARCHED: u64 = 4096;
/// The fixed part of an interpreted frame has no more words.
const FIXED_WORDS: u64 = 12;
/// A frame pointer that is further than this above the stack pointer is not the newest frame's.
const LARGEST_FRAME: u64 = 1024;
/// An adapter moves the stack pointer by less than this.
const LARGEST_ADJUSTMENT: u64 = 256;

/// `CodeOffsets::frame_never_safe`: a stub does not say from where on its frame is whole.
const FRAME_NEVER_SAFE: i64 = -1;

/// A wrong guess has joined the true stack within this many calls.
const CHECKED_CALLS: usize = 3;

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

/// Whether `pc` is in the stubs of a frame's compiled method, through which it calls interpreted ones.
fn is_in_stubs(frame: &Frame<'_>, pc: Addr) -> bool {
    let Kind::Compiled { blob, .. } = frame.kind else { return false };
    blob.compiled.as_ref().is_some_and(|compiled| (compiled.stubs..blob.code.end).contains(&pc))
}

impl<'a> Stacks<'a> {
    pub fn stack(&self, thread: &JavaThread) -> Stack<'a> {
        self.stack_from(thread, None)
    }

    /// The same with the registers given, for a target that does not know them.
    pub fn stack_from(&self, thread: &JavaThread, registers: Option<Registers>) -> Stack<'a> {
        let read = || {
            let mut stack = self.read_stack(thread, registers)?;
            let colours = thread.colours(self.java.vm())?;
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
        let anchored = self
            .anchored(vm.member(thread.address, "JavaThread::_anchor")?)?
            .map(|at| self.nearest_frame(at).map(|top| self.unwind(thread, top)));
        if !state.is_busy() {
            return anchored.unwrap_or_else(|| Ok(Stack::default()));
        }
        let registers = thread.os_thread(vm).and_then(|os| Registers::of(vm.target.arch, os)).or(given);
        let mut stack = match (anchored, registers) {
            (Some(Ok(sound)), _) if sound.broken.is_none() && self.is_coherent(&sound) => sound,
            (Some(broken), _) if state == ThreadState::Vm => broken?,
            // It has no Java frames, unless it is just returning from a call into Java and has yet to restore
            // them.
            (None, registers) if state == ThreadState::Vm => {
                match registers.map(|registers| self.native_frames(registers).1) {
                    Some(Ok(Some(caller))) if !self.is_flushing_code(caller.frame().pc) => {
                        Stack { frames: Vec::new(), broken: Some(between_frames(caller.frame().pc)) }
                    }
                    _ => Stack::default(),
                }
            }
            (anchored, Some(registers)) => match (self.running(thread, &registers), anchored) {
                (Some(stack), _) => stack,
                (None, anchored) => Stack {
                    frames: anchored.and_then(Harmless::guess).unwrap_or_default().frames,
                    broken: Some(between_frames(registers.frame().pc)),
                },
            },
            (_, None) => return Err(failure!("it was running Java code, and its registers are not known")),
        };
        if self.is_switching(thread, &stack)? {
            stack.broken = Some(switching());
        }
        Ok(stack)
    }

    /// The VM calls this stub itself, as a compiler thread does when it installs a method.
    fn is_flushing_code(&self, pc: Addr) -> bool {
        self.code.blob_at(pc).guess().flatten().is_some_and(|blob| blob.name.as_str() == "flush_icache_stub")
    }

    /// Whether a busy thread may be copying frames between its stack and a chunk, so that they are in both or
    /// neither.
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
        let Cursor { pc, sp, fp } = registers.frame();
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
        let searched = self
            .searched_callers(thread, Cursor { pc, sp, fp }, SEARCHED)
            .map(|at| Guess { at, is_searched: true });
        let (guess, mut stack) = likely.chain(searched).find_map(|guess| {
            let mut stack = complete(self.resumed(guess.at)?)?;
            // In one of its stubs, the method is the caller.
            if !stack.frames.first().is_some_and(|caller| is_in_stubs(caller, pc)) {
                stack.frames.splice(..0, partial.clone());
            }
            self.is_coherent(&stack).then_some((guess, stack))
        })?;
        // These stubs move the stack pointer past frames, and leave stale return addresses behind.
        let is_rewriting =
            ["deopt", "uncommon", "exception", "safepoint"].iter().any(|name| stub.contains(name));
        if stub.contains("continuation") {
            stack.broken = Some(switching());
        } else if guess.is_searched
            || is_rewriting
            || !self.code.contains(pc)
            || self.may_skip_a_frame(thread, Cursor { pc, sp, fp }, guess.at)
        {
            stack.broken = Some(between_frames(pc));
        }
        Some(stack)
    }

    /// Whether a return address between the stack pointer and a guessed caller leads to a compiled frame from
    /// which the stack unwinds too. It may be stale, but the guess is then in doubt.
    fn may_skip_a_frame(&self, thread: &JavaThread, now: Cursor, caller: Cursor) -> bool {
        let words = (caller.sp - now.sp) / self.word;
        let newer = self.searched_callers(thread, now, words).filter(|at| at.sp < caller.sp);
        newer.filter_map(|at| self.resumed(at)).any(|frame| {
            matches!(frame.kind, Kind::Compiled { .. })
                && frame.at.pc != caller.pc
                && self.unwind(thread, frame).broken.is_none()
        })
    }

    /// Whether the newest frames were called by the ones below them. A stale return address can make a stack
    /// that unwinds, but a caller's bytecode names what it calls.
    fn is_coherent(&self, stack: &Stack<'a>) -> bool {
        let is_possible = |[callee, caller]: &[Frame<'a>; 2]| {
            let Some(method) = callee.method() else { return true };
            // Each call of a Java method has a `PcDesc`.
            if matches!(caller.kind, Kind::Compiled { .. }) && !caller.is_exact {
                return false;
            }
            // A compiled method's stubs lead only to the interpreter.
            if matches!(callee.kind, Kind::Compiled { .. })
                && self.call_target(caller).is_some_and(|target| is_in_stubs(caller, target))
            {
                return false;
            }
            self.named_callee(caller)
                .is_none_or(|named| named.name == method.name && named.descriptor == method.descriptor)
        };
        stack.frames.array_windows().take(CHECKED_CALLS).all(is_possible)
    }

    fn call_target(&self, caller: &Frame<'a>) -> Option<Addr> {
        let Kind::Compiled { .. } = caller.kind else { return None };
        (self.port.instructions.as_ref()?.call_target)(self.java.vm().memory(), caller.at.pc)
    }

    /// The method that a frame is calling, if its bytecode says.
    fn named_callee(&self, caller: &Frame<'a>) -> Option<NameAndType> {
        let mut calls = Vec::new();
        self.activations(caller, &mut calls).guess()?;
        let call = calls.first().filter(|call| caller.is_exact && !call.method.is_native)?;
        // A `LambdaForm` calls through `linkToStatic` and the like, which make no frame.
        if call.method.is_in_lambda_form_class() {
            return None;
        }
        call.method.named_callee(self.java.vm(), call.bytecode_index?).guess()?
    }

    /// The frame keeps its bytecode pointer only across calls.
    fn with_live_bytecode(&self, mut frame: Frame<'a>, registers: &Registers) -> Frame<'a> {
        if let Kind::Interpreted(own) = &mut frame.kind
            && let Some(live) = registers.get(self.port.bytecode_register)
            && own.method.bytecodes.contains(&live)
        {
            own.bytecode_index = (live - own.method.bytecodes.start) as u32;
        }
        frame
    }

    /// Whether compiled code is still making its frame, or has taken it down.
    fn is_between_frames(&self, frame: &Frame<'a>) -> bool {
        let vm = self.java.vm();
        let (Kind::Compiled { blob, .. } | Kind::Stub(blob)) = frame.kind else { return false };
        if let Some(instructions) = &self.port.instructions
            && (instructions.is_in_epilogue)(vm.memory(), frame.at.pc)
        {
            return true;
        }
        let Some(field) = vm.structs.field("CodeBlob::_frame_complete_offset").guess() else { return false };
        let offset = (frame.at.pc - blob.code.start) as i64;
        field
            .signed(vm.memory(), blob.address)
            .guess()
            .is_some_and(|complete| complete == FRAME_NEVER_SAFE || offset < complete)
    }

    /// The frame at `at`, if it could be waiting for a call to return there.
    fn resumed(&self, at: Cursor) -> Option<Frame<'a>> {
        let frame = self.nearest_frame(at).guess()?;
        let is_waiting = match (&frame.kind, &self.port.instructions) {
            (Kind::Interpreted(own), _) if self.port.last_sp_is_machine_sp => {
                own.last_sp.is_null() || own.last_sp == at.sp
            }
            // A call of a stub has no `PcDesc`, but still follows a call instruction.
            (Kind::Compiled { .. }, Some(instructions)) if !frame.is_exact => {
                (instructions.follows_call)(self.java.vm().memory(), at.pc)
            }
            _ => true,
        };
        is_waiting.then_some(frame)
    }

    /// Where the caller may be while the newest frame is half made or half gone, likeliest first.
    fn likely_callers(&self, registers: &Registers) -> Vec<Cursor> {
        let Cursor { pc, sp, fp } = registers.frame();
        let load = |base, words| self.load(base, words).guess().unwrap_or_default();
        let named = |name| registers.get(name).unwrap_or_default();
        let linked = |link: Addr, sp| Cursor { pc: load(link, 1), sp, fp: load(link, 0) };
        let blob = self.code.blob_at(pc).guess().flatten().filter(|_| !self.code.is_interpreter(pc));
        let mut callers = Vec::new();
        if blob.is_none_or(|blob| blob.name.as_str().contains("adapters")) {
            // The interpreter has begun a frame; or it, or an adapter, is moving arguments.
            let [sender_sp, other_sender_sp] = self.port.sender_sp_registers.map(named);
            let [return_pc, other_return_pc] = self.port.return_pc_registers.map(named);
            if fp - sp <= FIXED_WORDS * self.word {
                callers.push(linked(fp, load(fp, self.slots.sender_sp)));
                callers.push(linked(fp, sender_sp));
            }
            let pcs = [load(sp, 0), return_pc, other_return_pc];
            for sp in [sender_sp, other_sender_sp, sp] {
                callers.extend(pcs.map(|pc| Cursor { pc, sp, fp }));
            }
        }
        if blob.is_some_and(|blob| blob.name.as_str().to_ascii_lowercase().contains("exception")) {
            callers.push(Cursor { pc: named(self.port.exception_pc_register), sp, fp });
        }
        if let Some(pc) = self.link_register(registers) {
            callers.push(Cursor { pc, sp, fp });
        }
        callers.push(Cursor { pc: load(sp, 0), sp: self.at(sp, 1), fp });
        callers.push(linked(sp, self.at(sp, 2)));
        if let Some(blob) = blob {
            let end = sp + blob.frame_size;
            callers.push(linked(self.at(end, -2), end));
        }
        // Compiled code may leave an interpreted caller's frame pointer in place, and that frame must not be
        // skipped.
        let is_interpreted = self.interpreted(fp).guess().is_some_and(|frame| frame.monitors.start >= sp);
        if fp - sp < LARGEST_FRAME && !is_interpreted {
            callers.push(linked(fp, self.at(fp, 2)));
        }
        // Called from the interpreter, code may have moved the arguments and aligned the stack.
        let last_sp = self.stack_address(fp, self.slots.last_sp).guess().unwrap_or_default();
        for at in callers.clone() {
            if last_sp - at.sp < LARGEST_ADJUSTMENT {
                callers.push(Cursor { sp: last_sp, ..at });
            }
        }
        callers.retain(|at| at.sp >= sp);
        callers
    }

    /// Each return address in so many words above `sp`, with the frame pointer as it may have been saved and
    /// as it is now.
    fn searched_callers(
        &self,
        thread: &JavaThread,
        Cursor { sp, fp, .. }: Cursor,
        words: u64,
    ) -> impl Iterator<Item = Cursor> {
        let slots = (0..words.min(SEARCHED))
            .map(move |index| sp + index * self.word)
            .take_while(|slot| thread.stack.contains(slot));
        let callers_at = move |slot: Addr| {
            let pc = self.load(slot, 0).guess().filter(|&pc| self.code.contains(pc))?;
            let saved_fp = self.load(slot, -1).guess().unwrap_or_default();
            Some([saved_fp, fp].map(|fp| self.returning_to(slot, pc, fp)))
        };
        slots.filter_map(callers_at).flatten()
    }

    /// The frame that the return address `pc` in `slot` leads to.
    fn returning_to(&self, slot: Addr, pc: Addr, fp: Addr) -> Cursor {
        if self.code.is_interpreter(pc)
            && let Some(last_sp) = self.stack_address(fp, self.slots.last_sp).guess()
            && last_sp - slot < LARGEST_ADJUSTMENT
        {
            return Cursor { pc, sp: last_sp, fp };
        }
        Cursor { pc, sp: self.at(slot, 1), fp }
    }
}

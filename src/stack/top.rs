//! The newest frame of a thread.
//!
//! A thread that left Java code has recorded where. One that was stopped in it may be at any instruction, with its
//! frame half made or half gone. Then each way that its registers could be read is tried, likeliest first, and the
//! first from which the whole stack unwinds is taken.

use super::{Cursor, Frame, Kind, Registers, Stack, Stacks};
use crate::error::failure;
use crate::target::Arch;
use crate::vm::{JavaThread, ThreadState};
use crate::{Addr, Result};

/// How many words of a stack are searched for a return address when all else fails.
const SEARCHED: i64 = 4096;

/// The registers in which the interpreter keeps the caller's stack pointer, a return address, and the bytecode.
struct Conventions {
    sender_sp: [&'static str; 2],
    return_pc: [&'static str; 2],
    bytecode: &'static str,
}

fn conventions(arch: Arch) -> Conventions {
    match arch {
        Arch::X86_64 => Conventions { sender_sp: ["r13", "rbx"], return_pc: ["rax", "r13"], bytecode: "r13" },
        Arch::X86 => Conventions { sender_sp: ["esi", "ebx"], return_pc: ["eax", "esi"], bytecode: "esi" },
        Arch::Aarch64 => {
            Conventions { sender_sp: ["x13", "x19"], return_pc: ["x30", "x30"], bytecode: "x22" }
        }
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
                frame.colour = colours.of_frame(frame.saved_fp.map_or(frame.at.sp, |link| self.at(link, 2)));
            }
            Ok(stack)
        };
        read().unwrap_or_else(|error| Stack { frames: Vec::new(), broken: Some(error) })
    }

    fn read_stack(&self, thread: &JavaThread, given: Option<Registers>) -> Result<Stack<'a>> {
        let vm = self.java.vm();
        let anchored = self.anchored(vm.member(thread.address, "JavaThread::_anchor")?)?.map(|at| {
            self.frame(at, true).or_else(|_| self.frame(at, false)).map(|top| self.unwind(thread, top))
        });
        let is_sound = matches!(anchored, Some(Ok(Stack { broken: None, .. })));
        if is_sound || thread.state(vm)? != ThreadState::Java {
            return anchored.unwrap_or_else(|| Ok(Stack::default()));
        }
        let registers = thread.os_thread(vm).and_then(|os| Registers::of(vm.target.arch, os)).or(given);
        let registers =
            registers.ok_or_else(|| failure!("it was running Java code, and its registers are not known"))?;
        let [pc, ..] = registers.frame();
        self.running(thread, registers)
            .map(Ok)
            .or(anchored)
            .unwrap_or_else(|| Err(failure!("it was stopped at {pc}, from where no frame can be found")))
    }

    fn running(&self, thread: &JavaThread, registers: Registers) -> Option<Stack<'a>> {
        // It may be in a signal handler, or in native code that it calls without leaving Java's state.
        let (native, in_java) = self.native_frames(registers.clone());
        let in_java = in_java.ok().flatten().or_else(|| Some(self.signal_of(&registers)?.registers));
        let registers = in_java.unwrap_or(registers);
        let has_called = native.last().is_some_and(|frame| frame.signal.is_none());
        let [pc, sp, fp] = registers.frame();
        let complete = |top: Frame<'a>| Some(self.unwind(thread, top)).filter(|stack| stack.broken.is_none());

        let own = self
            .frame(Cursor { pc, sp, fp }, false)
            .ok()
            .map(|frame| self.with_live_bytecode(frame, &registers));
        let is_whole = |frame: &Frame<'a>| match &frame.kind {
            // A frame that has made a call is the top only if that call has no frame yet, or none any more.
            Kind::Interpreted(own) => own.last_sp.is_null() || sp >= self.at(own.last_sp, -2),
            Kind::Compiled { .. } | Kind::Stub(_) => has_called || !self.is_between_frames(frame),
            Kind::Entry { .. } => true,
        };
        if let Some(stack) = own.clone().filter(is_whole).and_then(complete) {
            return Some(stack);
        }
        // The top method is known from the pc, even where its frame is not there.
        let partial = own.filter(|frame| matches!(frame.kind, Kind::Compiled { .. }));
        let mut callers =
            self.likely_callers(&registers).into_iter().chain(self.searched_callers(thread, sp, fp));
        let mut stack = callers.find_map(|at| self.resumed(at).and_then(complete))?;
        stack.frames.splice(..0, partial);
        Some(stack)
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
            && vm.memory().array::<32>(pc - 16).is_ok_and(|code| {
                let pop = code[..=16].iter().rposition(|&byte| byte == 0x5d);
                pop.is_some_and(|pop| code[16.max(pop + 1)..(pop + 16).max(17)].contains(&0xc3))
            });
        is_leaving || complete.is_ok_and(|offset| ((pc - blob.code.start) as i64) < offset)
    }

    /// The frame at `at`, if it could be waiting for a call to return there.
    fn resumed(&self, at: Cursor) -> Option<Frame<'a>> {
        let frame = self.frame(at, true).or_else(|_| self.frame(at, false)).ok()?;
        let is_aarch64 = self.java.vm().target.arch == Arch::Aarch64;
        let is_waiting = match &frame.kind {
            Kind::Interpreted(own) => own.last_sp.is_null() || own.last_sp == at.sp || is_aarch64,
            // A call of a stub has no record, but still follows a call instruction.
            Kind::Compiled { .. } if !frame.is_exact && !is_aarch64 => {
                matches!(
                    self.java.vm().memory().array::<5>(at.pc - 5),
                    Ok([0xe8, ..] | [_, _, 0x41, 0xff, _])
                )
            }
            _ => true,
        };
        is_waiting.then_some(frame)
    }

    fn likely_callers(&self, registers: &Registers) -> Vec<Cursor> {
        let ([pc, sp, fp], names) = (registers.frame(), conventions(registers.arch));
        let load = |base, words| self.load(base, words).unwrap_or_default();
        let named = |name| registers.get(name).unwrap_or_default();
        let (senders, returns) = (names.sender_sp.map(named), names.return_pc.map(named));
        let mut callers = Vec::new();
        let linked = |link: Addr, sp| Cursor { pc: load(link, 1), sp, fp: load(link, 0) };
        let blob = self.code.blob_at(pc).ok().flatten().filter(|_| !self.code.is_interpreter(pc));
        if blob.is_none_or(|blob| blob.name.as_str().contains("adapters")) {
            // The interpreter has begun a frame; or it, or an adapter, is moving arguments.
            if fp - sp <= 12 * self.word {
                callers.extend([load(fp, self.slots.sender_sp), senders[0]].map(|sp| linked(fp, sp)));
            }
            let pcs = [load(sp, 0), returns[0], returns[1]];
            callers
                .extend(senders.into_iter().chain([sp]).flat_map(|sp| pcs.map(|pc| Cursor { pc, sp, fp })));
        }
        callers.extend(registers.get("x30").map(|pc| Cursor { pc, sp, fp }));
        callers.extend([Cursor { pc: load(sp, 0), sp: self.at(sp, 1), fp }, linked(sp, self.at(sp, 2))]);
        callers.extend(blob.map(|blob| sp + blob.frame_size).map(|sp| linked(self.at(sp, -2), sp)));
        callers.extend(Some(linked(fp, self.at(fp, 2))).filter(|_| fp - sp < 1024));
        // Called from the interpreter, code may have moved the arguments and aligned the stack.
        let last_sp = self.stack_address(fp, self.slots.last_sp).unwrap_or_default();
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
        let returns = slots
            .filter_map(|slot| Some((slot, self.load(slot, 0).ok().filter(|&pc| self.code.contains(pc))?)));
        returns.flat_map(move |(slot, pc)| {
            [self.load(slot, -1).unwrap_or_default(), fp].map(|fp| {
                let last_sp =
                    self.stack_address(fp, self.slots.last_sp).ok().filter(|_| self.code.is_interpreter(pc));
                Cursor { pc, sp: last_sp.filter(|&last| last - slot < 256).unwrap_or(self.at(slot, 1)), fp }
            })
        })
    }
}

//! Unwinding x86-64 code that has no unwind table, as musl has none, by following its instructions.

use super::NativeCaller;
use crate::error::failure;
use crate::stack::signals::is_signal_return;
use crate::stack::{Cursor, Registers};
use crate::target::Target;
use crate::{Addr, Harmless};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

/// No function of a C library has nearly as many.
const MOST_INSTRUCTIONS: usize = 20_000;
const LONGEST_INSTRUCTION: u64 = 15;
const LONGEST_CALL: u64 = 8;
/// The frame of the function that a thread starts in is smaller.
const FIRST_FRAME_WORDS: u64 = 32;
const WORD: u64 = 8;
const CALL_ALIGNMENT: u64 = 16;

/// What a function must give back as it found it.
const PRESERVED: [(Register, &str); 7] = [
    (Register::RSP, "rsp"),
    (Register::RBP, "rbp"),
    (Register::RBX, "rbx"),
    (Register::R12, "r12"),
    (Register::R13, "r13"),
    (Register::R14, "r14"),
    (Register::R15, "r15"),
];

fn preserved(register: Register) -> Option<&'static str> {
    PRESERVED.iter().find(|(known, _)| *known == register.full_register()).map(|&(_, name)| name)
}

/// One way through a function, and what it has done to the stack.
#[derive(Clone)]
struct Path {
    pc: Addr,
    registers: Registers,
    pushes: Vec<Push>,
    /// The stack pointer at the latest call, which may be one that never returns.
    called_at: Option<Addr>,
}

#[derive(Clone)]
struct Push {
    slot: Addr,
    register: Option<&'static str>,
    value: Option<Addr>,
}

pub fn follow(target: &Target, registers: &Registers, is_return: bool) -> Option<NativeCaller> {
    let code = Code { target };
    if let Some(caller) = code.caller(registers, is_return) {
        return Some(NativeCaller::Frame(caller));
    }
    if code.is_outermost(registers.frame().pc) {
        return Some(NativeCaller::ThreadStart);
    }
    code.outermost_caller(registers).map(NativeCaller::Frame)
}

struct Code<'a> {
    target: &'a Target,
}

impl Code<'_> {
    /// The caller's registers. With `is_return`, the frame is in a call.
    fn caller(&self, registers: &Registers, is_return: bool) -> Option<Registers> {
        self.by_epilogue(registers, is_return).or_else(|| self.by_prologue(registers, is_return))
    }

    /// Whether `pc` is in the code that starts a process or a thread, which clears rbp just before its one
    /// call.
    fn is_outermost(&self, pc: Addr) -> bool {
        const CLONE: &[u8] = b"\x31\xed\x5f\x41\xff\xd1"; // xor ebp, ebp; pop rdi; call r9
        self.target
            .memory
            .bytes(pc - CLONE.len() as u64, CLONE.len() as u64)
            .guess()
            .is_some_and(|code| code == CLONE)
            || self.target.library_at(pc).is_some_and(|library| library.module.is_near_entry(pc))
    }

    /// The caller of the function that a thread starts in, which has no name and never returns.
    fn outermost_caller(&self, registers: &Registers) -> Option<Registers> {
        let sp = registers.frame().sp;
        (0..FIRST_FRAME_WORDS).map(|index| sp + WORD * index).find_map(|slot| {
            let pc = self.return_address(slot).filter(|&pc| self.is_outermost(pc))?;
            Some(registers.clone().with_frame(Cursor { pc, sp: slot + WORD, fp: Addr::NULL }))
        })
    }

    /// Runs on to a `ret`, which undoes the frame.
    fn by_epilogue(&self, registers: &Registers, is_return: bool) -> Option<Registers> {
        let Cursor { pc, sp, .. } = registers.frame();
        let called_at = is_return.then_some(sp);
        let start = Path { pc, registers: registers.clone(), pushes: Vec::new(), called_at };
        self.search(start, |path, instruction| {
            if instruction.flow_control() != FlowControl::Return {
                return None;
            }
            let slot = path.registers.get("rsp")?;
            // Then the call never returns, and the path has run on through the next function.
            if path.called_at == Some(slot) && slot.0.is_multiple_of(CALL_ALIGNMENT) {
                return None;
            }
            let mut caller = path.registers.clone();
            caller.set("rip", Some(self.return_address(slot)?));
            caller.set("rsp", Some(slot + WORD));
            Some(caller)
        })
    }

    /// For a function that never returns, such as `abort`: runs from its start, which makes the frame.
    fn by_prologue(&self, registers: &Registers, is_return: bool) -> Option<Registers> {
        let Cursor { pc, sp, .. } = registers.frame();
        let within = pc - u64::from(is_return);
        let (_, function) = self.target.library_at(within)?.symbol_at(self.target, within)?;
        // Only distances matter, so the run may start with today's stack pointer.
        let start = Path { pc: function, registers: registers.clone(), pushes: Vec::new(), called_at: None };
        self.search(start, |path, _| {
            if path.pc != pc {
                return None;
            }
            let frame_size = sp - path.registers.get("rsp")?;
            let mut caller = registers.clone();
            for push in path.pushes.iter().rev() {
                if let Some(name) = push.register {
                    caller.set(name, self.target.memory.pointer(push.slot + frame_size).guess());
                }
            }
            caller.set("rip", Some(self.return_address(sp + frame_size)?));
            caller.set("rsp", Some(sp + frame_size + WORD));
            Some(caller)
        })
    }

    /// Takes both ways at each branch, until `arrive` gives an answer before some instruction.
    fn search(
        &self,
        start: Path,
        arrive: impl Fn(&Path, &Instruction) -> Option<Registers>,
    ) -> Option<Registers> {
        let mut seen = FxHashSet::default();
        let mut paths = vec![start];
        while let Some(mut path) = paths.pop() {
            let is_new = seen.len() < MOST_INSTRUCTIONS && seen.insert((path.pc, path.registers.get("rsp")));
            let Some(instruction) = self.decode(path.pc).filter(|_| is_new) else { continue };
            if let Some(found) = arrive(&path, &instruction) {
                return Some(found);
            }
            path.pc = Addr(instruction.next_ip());
            match instruction.flow_control() {
                // It traps.
                _ if instruction.mnemonic() == Mnemonic::Hlt => continue,
                FlowControl::Next => self.execute(&instruction, &mut path),
                FlowControl::Call | FlowControl::IndirectCall => {
                    if instruction.mnemonic() == Mnemonic::Call {
                        path.called_at = path.registers.get("rsp");
                    }
                }
                FlowControl::UnconditionalBranch => path.pc = Addr(instruction.near_branch_target()),
                FlowControl::ConditionalBranch => {
                    paths.push(Path { pc: Addr(instruction.near_branch_target()), ..path.clone() });
                }
                _ => continue,
            }
            paths.push(path);
        }
        None
    }

    /// Applies what an instruction does to the preserved registers. Any other result is unknown.
    fn execute(&self, instruction: &Instruction, path: &mut Path) {
        let first = preserved(instruction.op0_register());
        let value =
            |register: Register| path.registers.get(preserved(register).filter(|_| register.is_gpr64())?);
        let constant = instruction.try_immediate(1).map_err(|cause| failure!("{cause}")).guess();
        let result = match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt => return,
            Mnemonic::Push => {
                let value = value(instruction.op0_register());
                let slot = path.registers.get("rsp").map(|sp| sp - WORD);
                path.registers.set("rsp", slot);
                if let Some(slot) = slot {
                    path.pushes.push(Push { slot, register: first, value });
                }
                return;
            }
            Mnemonic::Leave => {
                path.registers.set("rsp", path.registers.get("rbp"));
                let saved = self.pop(path);
                return path.registers.set("rbp", saved);
            }
            Mnemonic::Pop => self.pop(path),
            Mnemonic::Add => value(instruction.op0_register()).zip(constant).map(|(old, more)| old + more),
            Mnemonic::Sub => value(instruction.op0_register()).zip(constant).map(|(old, less)| old - less),
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => value(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                value(instruction.memory_base()).map(|base| base + instruction.memory_displacement64())
            }
            _ => None,
        };
        if let Some(name) = first {
            path.registers.set(name, result);
        }
    }

    fn pop(&self, path: &mut Path) -> Option<Addr> {
        let slot = path.registers.get("rsp")?;
        path.registers.set("rsp", Some(slot + WORD));
        match path.pushes.iter().rposition(|push| push.slot == slot) {
            Some(index) => path.pushes.remove(index).value,
            None => self.target.memory.pointer(slot).guess(),
        }
    }

    /// The word in `slot`, if a call or the kernel can have put it there.
    fn return_address(&self, slot: Addr) -> Option<Addr> {
        let pc = self.target.memory.pointer(slot).guess()?;
        let is_call = |length| {
            self.decode(pc - length)
                .is_some_and(|call| call.mnemonic() == Mnemonic::Call && call.next_ip() == pc.0)
        };
        ((2..=LONGEST_CALL).any(is_call) || is_signal_return(self.target, pc)).then_some(pc)
    }

    fn decode(&self, pc: Addr) -> Option<Instruction> {
        let code = self.target.memory.bytes(pc, LONGEST_INSTRUCTION).guess()?;
        Some(Decoder::with_ip(64, &code, pc.0, DecoderOptions::NONE).decode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::{Locator, Process};
    use std::io::Read;
    use std::process::{Command, Stdio};

    /// The named functions on a stack, innermost first. It must lead to the thread's start.
    fn functions(target: &Target, mut registers: Registers) -> Vec<String> {
        let mut names = Vec::new();
        for depth in 0..100 {
            let pc = registers.frame().pc;
            if let Some((name, _)) = target.library_at(pc).unwrap().symbol_at(target, pc - 1) {
                names.push(name.to_string());
            }
            match follow(target, &registers, depth > 0) {
                Some(NativeCaller::Frame(caller)) => registers = caller,
                Some(NativeCaller::ThreadStart) => return names,
                None => panic!("{pc}: {names:?}"),
            }
        }
        panic!("no end: {names:?}");
    }

    #[test]
    #[ignore = "it needs musl-gcc; scripts/test runs it"]
    fn the_threads_of_a_musl_program_unwind_to_their_start() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("waits");
        let mut compiler = Command::new("musl-gcc");
        compiler.args(["-O1", "corpora/programs/waits.c", "-o"]).arg(&program);
        assert!(compiler.status().expect("scripts/setup installs musl-gcc").success());
        let mut child = Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        let (pause, target) = Process::open(child.id(), &Locator::default()).unwrap().pause().unwrap();
        let stacks =
            target.threads.iter().map(|it| functions(&target, Registers::of(target.arch, it).unwrap()));
        let stacks: Vec<_> = stacks.map(|names| names.join(" ")).collect();
        drop(pause);
        drop(child.stdin.take());
        child.wait().unwrap();
        let expected = [
            // In `read`, or still in the `write` before it.
            " main",
            "pthread_cond_timedwait on_condition run",
            "pthread_mutex_timedlock on_mutex run",
            "sem_timedwait on_semaphore run",
            "nanosleep sleep asleep run",
            "poll polling run",
            "qsort_r sorting run",
            "pause stay exit exiting run",
        ];
        assert_eq!(stacks.len(), expected.len());
        for (stack, expected) in stacks.iter().zip(expected) {
            assert!(stack.contains(expected), "{expected} is not in {stacks:#?}");
        }
    }
}

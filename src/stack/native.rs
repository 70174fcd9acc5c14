//! Unwinding C and C++ frames by `.eh_frame`, which is read from the target's memory.

use super::signals::is_signal_return;
use super::untabled::Code;
use super::{Registers, Signal, Stacks};
use crate::error::{bail, failure};
use crate::target::{Arch, Library};
use crate::{Addr, Harmless, Result};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

/// A stack overflow in native code makes fewer.
const MOST_FRAMES: usize = 1 << 20;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone)]
pub struct NativeFrame {
    pub pc: Addr,
    pub sp: Addr,
    /// `pc` is where a call returns to, so the call itself is just before it.
    pub is_return: bool,
    /// It is the kernel's frame for this signal.
    pub signal: Option<Signal>,
}

/// A library's unwind tables.
pub(super) struct Tables {
    bases: BaseAddresses,
    index: Vec<u8>,
    entries: Vec<u8>,
}

impl From<gimli::Error> for crate::Error {
    fn from(cause: gimli::Error) -> Self {
        failure!("an unwind table is damaged: {cause}")
    }
}

impl Stacks<'_> {
    /// The native frames from `registers` down, and then the registers on reaching generated code, or `None` at
    /// the thread's start.
    pub(super) fn native_frames(
        &self,
        mut registers: Registers,
    ) -> (Vec<NativeFrame>, Result<Option<Registers>>) {
        let (mut frames, mut is_return) = (Vec::new(), false);
        let mut context = Box::new(UnwindContext::new());
        while frames.len() < MOST_FRAMES {
            let [pc, sp, _] = registers.frame();
            if self.code.contains(pc) {
                return (frames, Ok(Some(registers)));
            }
            let signal = is_signal_return(&self.java.vm().target, pc).then(|| self.signal_at(sp)).flatten();
            let caller = match &signal {
                Some(signal) => Ok(Some(signal.registers.clone())),
                None => self.native_caller(&registers, is_return, &mut context),
            };
            let is_interrupted = signal.is_some();
            frames.push(NativeFrame { pc, sp, is_return: is_return && !is_interrupted, signal });
            match caller {
                Ok(Some(caller)) if caller.frame()[1] > sp || !is_return => {
                    (registers, is_return) = (caller, !is_interrupted)
                }
                Ok(Some(_)) => {
                    return (frames, Err(failure!("the frame at {sp} does not lead up the stack")));
                }
                end => return (frames, end),
            }
        }
        (frames, Err(failure!("it has more than {MOST_FRAMES} native frames")))
    }

    fn tables(&self, library: &Library) -> Option<&Tables> {
        let (module, memory) = (&library.module, self.java.vm().memory());
        let read = || {
            let place = module.unwind_index()?;
            let index = memory.bytes(place.start, place.end - place.start).guess()?.into_owned();
            let bases = BaseAddresses::default().set_eh_frame_hdr(place.start.0);
            let header = EhFrameHdr::new(&index, LittleEndian).parse(&bases, self.word as u8).guess()?;
            let start = Addr(header.eh_frame_ptr().direct().guess()?);
            let entries = memory.bytes(start, module.segment_at(start)?.end - start).guess()?.into_owned();
            Some(Tables { bases: bases.set_eh_frame(start.0), index, entries })
        };
        let known = self.unwind_tables.get(&module.bias);
        known.unwrap_or_else(|| self.unwind_tables.insert(module.bias, Box::new(read()))).as_ref()
    }

    fn native_caller(
        &self,
        registers: &Registers,
        is_return: bool,
        context: &mut UnwindContext<usize>,
    ) -> Result<Option<Registers>> {
        let (target, [pc, sp, fp]) = (&self.java.vm().target, registers.frame());
        let library = target.library_at(pc);
        let by_table = library.and_then(|library| {
            self.by_table(self.tables(library)?, registers, pc - u64::from(is_return), context)
        });
        match (by_table, library) {
            (Some(caller), _) => Ok(caller),
            // A call through a bad pointer has made no frame yet.
            (None, None) if !is_return => Ok(Some(match registers.get("x30") {
                Some(link) => registers.clone().with_frame([link, sp, fp]),
                None => registers.clone().with_frame([self.load(sp, 0)?, self.at(sp, 1), fp]),
            })),
            (None, None) => bail!("{pc} is not in any library"),
            (None, Some(library)) => self.without_table(library, registers, is_return),
        }
    }

    fn without_table(
        &self,
        library: &Library,
        registers: &Registers,
        is_return: bool,
    ) -> Result<Option<Registers>> {
        let target = &self.java.vm().target;
        let [pc, sp, fp] = registers.frame();
        if let Err(fault) = target.memory.u8(pc) {
            bail!("the unwind table of {} is missing: {}", library.name(), fault.why);
        }
        // A program's entry point clears the frame pointer.
        if fp.is_null() && library.module.is_near_entry(pc) {
            return Ok(None);
        }
        if registers.arch == Arch::X86_64 {
            let code = Code(target);
            if let Some(caller) = code.caller(registers, is_return) {
                return Ok(Some(caller));
            }
            if code.is_outermost(pc) {
                return Ok(None);
            }
            if let Some(caller) = code.outermost_caller(registers) {
                return Ok(Some(caller));
            }
        }
        if fp >= sp && fp - sp < 1 << 16 {
            let frame = [self.load(fp, 1)?, self.at(fp, 2), self.load(fp, 0)?];
            return Ok(Some(registers.clone().with_frame(frame)));
        }
        // A table is of no use either if the stack is lost.
        self.load(sp, 0)?;
        bail!("{} has no unwind table for {pc}", library.name())
    }

    /// `Some(None)` at the outermost frame.
    fn by_table(
        &self,
        tables: &Tables,
        registers: &Registers,
        pc: Addr,
        context: &mut UnwindContext<usize>,
    ) -> Option<Option<Registers>> {
        let mut section = EhFrame::new(&tables.entries, LittleEndian);
        section.set_address_size(self.word as u8);
        section.set_vendor(if registers.arch == Arch::Aarch64 {
            gimli::Vendor::AArch64
        } else {
            gimli::Vendor::Default
        });
        let index =
            EhFrameHdr::new(&tables.index, LittleEndian).parse(&tables.bases, self.word as u8).guess()?;
        let entry = index
            .table()?
            .fde_for_address(&section, &tables.bases, pc.0, EhFrame::cie_from_offset)
            .guess()?;
        let row = entry.unwind_info_for_address(&section, &tables.bases, context, pc.0).guess()?;

        let names = registers.dwarf_names();
        let value = |register: Register| registers.get(names.get(usize::from(register.0))?);
        let evaluate = |expression: &UnwindExpression<usize>, start: Option<Addr>| {
            let mut evaluation = expression.get(&section).guess()?.evaluation(entry.cie().encoding());
            evaluation.set_max_iterations(1000);
            start.inspect(|start| evaluation.set_initial_value(start.0));
            self.finish(evaluation, &value)
        };
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => value(*register)? + *offset as u64,
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = registers.clone();
        for (register, rule) in row.registers().filter(|(register, _)| usize::from(register.0) < names.len())
        {
            let saved = match rule {
                RegisterRule::SameValue => value(*register),
                RegisterRule::Offset(offset) => self.load(frame + *offset as u64, 0).guess(),
                RegisterRule::ValOffset(offset) => Some(frame + *offset as u64),
                RegisterRule::Register(other) => value(*other),
                RegisterRule::Expression(expression) => {
                    evaluate(expression, Some(frame)).and_then(|at| self.load(at, 0).guess())
                }
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame)),
                _ => None,
            };
            caller.set(names[usize::from(register.0)], saved);
        }
        let link = entry.cie().return_address_register();
        let is_outermost = match row.register(link) {
            Some(rule) => rule == RegisterRule::Undefined,
            None => registers.arch != Arch::Aarch64,
        };
        if is_outermost {
            return Some(None);
        }
        // aarch64 may sign a return address in its top bits.
        let return_pc = Addr(caller.get(names.get(usize::from(link.0))?)?.0 & ((1 << 48) - 1));
        let fp = caller.frame()[2];
        Some(return_pc.non_null().map(|pc| caller.with_frame([pc, frame, fp])))
    }

    fn finish(
        &self,
        mut evaluation: gimli::Evaluation<Bytes<'_>>,
        value: &dyn Fn(Register) -> Option<Addr>,
    ) -> Option<Addr> {
        let mut state = evaluation.evaluate().guess()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(value(register)?.0))
                }
                EvaluationResult::RequiresMemory { address, .. } => evaluation
                    .resume_with_memory(gimli::Value::Generic(self.load(Addr(address), 0).guess()?.0)),
                _ => return None,
            }
            .guess()?;
        }
        if let gimli::Location::Address { address } = evaluation.result().first()?.location {
            Some(Addr(address))
        } else {
            None
        }
    }
}

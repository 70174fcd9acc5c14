//! Unwinding C and C++ frames by `.eh_frame`, which is read from the target's memory.

use super::arch::NativeCaller;
use super::signals::is_signal_return;
use super::{ADDRESS_BITS, Cursor, Registers, Signal, Stacks};
use crate::error::{bail, failure};
use crate::target::Library;
use crate::{Addr, Harmless, Result};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

/// A stack overflow in native code makes fewer.
const MOST_FRAMES: usize = 1 << 20;
/// A frame pointer that is further than this above the stack pointer is not believed.
const LARGEST_FRAME: u64 = 1 << 16;
const MOST_EXPRESSION_STEPS: u32 = 1000;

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
    /// The native frames from `registers` down, and then the registers on reaching generated code, or `None`
    /// at the thread's start.
    pub fn native_frames(&self, mut registers: Registers) -> (Vec<NativeFrame>, Result<Option<Registers>>) {
        let mut frames = Vec::new();
        let mut is_return = false;
        let mut context = Box::new(UnwindContext::new());
        while frames.len() < MOST_FRAMES {
            let Cursor { pc, sp, .. } = registers.frame();
            if self.code.contains(pc) {
                return (frames, Ok(Some(registers)));
            }
            let signal = if is_signal_return(&self.java.vm().target, pc) { self.signal_at(sp) } else { None };
            let caller = match &signal {
                Some(signal) => Ok(Some(signal.registers.clone())),
                None => self.native_caller(&registers, is_return, &mut context),
            };
            let is_interrupted = signal.is_some();
            frames.push(NativeFrame { pc, sp, is_return: is_return && !is_interrupted, signal });
            match caller {
                Ok(Some(caller)) if caller.frame().sp > sp || !is_return => {
                    registers = caller;
                    is_return = !is_interrupted;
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
        let module = &library.module;
        let memory = self.java.vm().memory();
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
        let Cursor { pc, sp, fp } = registers.frame();
        let Some(library) = self.java.vm().target.library_at(pc) else {
            if is_return {
                bail!("{pc} is not in any library");
            }
            // A call through a bad pointer has made no frame yet.
            let caller = match self.link_register(registers) {
                Some(link) => Cursor { pc: link, sp, fp },
                None => Cursor { pc: self.load(sp, 0)?, sp: self.at(sp, 1), fp },
            };
            return Ok(Some(registers.clone().with_frame(caller)));
        };
        let within = pc - u64::from(is_return);
        let by_table =
            self.tables(library).and_then(|tables| self.by_table(tables, registers, within, context));
        let caller = match by_table {
            Some(caller) => caller,
            None => self.without_table(library, registers, is_return)?,
        };
        Ok(match caller {
            NativeCaller::Frame(caller) => Some(caller),
            NativeCaller::ThreadStart => None,
        })
    }

    /// The return address, on a processor whose calls leave it in a register.
    pub(super) fn link_register(&self, registers: &Registers) -> Option<Addr> {
        registers.get(self.port.link_register?)
    }

    fn without_table(
        &self,
        library: &Library,
        registers: &Registers,
        is_return: bool,
    ) -> Result<NativeCaller> {
        let target = &self.java.vm().target;
        let Cursor { pc, sp, fp } = registers.frame();
        if let Err(fault) = target.memory.u8(pc) {
            bail!("the unwind table of {} is missing: {}", library.name(), fault.why);
        }
        // A program's entry point clears the frame pointer.
        if fp.is_null() && library.module.is_near_entry(pc) {
            return Ok(NativeCaller::ThreadStart);
        }
        if let Some(follow) = self.port.follow_untabled
            && let Some(caller) = follow(target, registers, is_return)
        {
            return Ok(caller);
        }
        if fp >= sp && fp - sp < LARGEST_FRAME {
            let caller = Cursor { pc: self.load(fp, 1)?, sp: self.at(fp, 2), fp: self.load(fp, 0)? };
            return Ok(NativeCaller::Frame(registers.clone().with_frame(caller)));
        }
        // A table is of no use either if the stack is lost.
        self.load(sp, 0)?;
        bail!("{} has no unwind table for {pc}", library.name())
    }

    /// `None` if the tables do not cover `pc`.
    fn by_table(
        &self,
        tables: &Tables,
        registers: &Registers,
        pc: Addr,
        context: &mut UnwindContext<usize>,
    ) -> Option<NativeCaller> {
        let mut section = EhFrame::new(&tables.entries, LittleEndian);
        section.set_address_size(self.word as u8);
        section.set_vendor(self.port.dwarf_vendor);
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
            evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
            if let Some(start) = start {
                evaluation.set_initial_value(start.0);
            }
            self.evaluate(evaluation, &value)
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
            // A function that calls nothing leaves its return address in the link register.
            None => self.port.link_register.is_none(),
        };
        if is_outermost {
            return Some(NativeCaller::ThreadStart);
        }
        let pc = Addr(caller.get(names.get(usize::from(link.0))?)?.0 & ADDRESS_BITS);
        if pc.is_null() {
            return Some(NativeCaller::ThreadStart);
        }
        let fp = caller.frame().fp;
        Some(NativeCaller::Frame(caller.with_frame(Cursor { pc, sp: frame, fp })))
    }

    fn evaluate(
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

//! One frame of generated code, and the calls of Java methods that it stands for.

use super::Stacks;
use super::scopes::{Position, Scope};
use crate::Addr;
use crate::Result;
use crate::error::{Fault, bail, failure};
use crate::oops::Chunk;
use crate::vm::{Blob, Colour, Method};
use std::ops::Range;

/// A slot that counts words from the frame pointer holds a small number, and an address does not.
const LARGEST_RELATIVE: u64 = 1 << 18;

/// Where a frame is.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub pc: Addr,
    /// `unextended_sp`, as the frame left it at its call: a callee may have moved the real one.
    pub sp: Addr,
    pub fp: Addr,
}

#[derive(Clone)]
pub struct Frame<'a> {
    pub at: Cursor,
    pub kind: Kind<'a>,
    /// False if it was stopped between the places that have a `PcDesc`.
    pub is_exact: bool,
    /// The chunk that it lies in, if it is not on a thread's stack.
    pub chunk: Option<Chunk<'a>>,
    /// How stale ZGC has left its references, if it is on a thread's stack.
    pub(super) colour: Colour,
    /// Where its callee saved the frame pointer, which compiled code uses as any other register.
    pub(super) saved_fp: Option<Addr>,
    /// The method that it called. That one owns the arguments, and the collector no longer updates them here.
    pub(super) callee: Option<&'a Method>,
    /// The stub that it called, which may have saved other registers.
    pub(super) stub: Option<(&'a Blob, Cursor)>,
}

#[derive(Clone)]
pub enum Kind<'a> {
    Interpreted(Interpreted<'a>),
    Compiled {
        blob: &'a Blob,
        method: &'a Method,
        position: Option<Position>,
        is_deoptimized: bool,
    },
    Stub(&'a Blob),
    /// A call from native code. The Java frames below it, if any, are recorded at `anchor`.
    Entry {
        anchor: Addr,
        wrapper: Option<Addr>,
    },
}

#[derive(Clone)]
pub struct Interpreted<'a> {
    pub method: &'a Method,
    pub bytecode_index: u32,
    /// The address of local 0. The others lie below it.
    pub locals: Addr,
    /// Newest first. The operand stack lies below them.
    pub monitors: Range<Addr>,
    /// The stack pointer at its call; null while it is the one that runs.
    pub last_sp: Addr,
}

/// A call of a Java method. A compiled frame holds one for each method that was inlined.
#[derive(Clone, Copy)]
pub struct Activation<'f, 'a> {
    pub frame: &'f Frame<'a>,
    pub method: &'a Method,
    pub bytecode_index: Option<u32>,
    pub is_inlined: bool,
    pub(super) scope: Option<Scope>,
}

impl<'a> Stacks<'a> {
    /// Reads the frame at `at`. With `exact`, its pc must be one that a call returns to.
    pub(super) fn frame(&self, mut at: Cursor, exact: bool) -> Result<Frame<'a>> {
        let vm = self.java.vm();
        let mut is_exact = true;
        let kind = if self.code.is_entry(at.pc) {
            let wrapper = self.load(at.fp, self.port.call_wrapper_slot)?;
            Kind::Entry { anchor: vm.member(wrapper, "JavaCallWrapper::_anchor")?, wrapper: Some(wrapper) }
        } else if self.code.is_interpreter(at.pc) {
            Kind::Interpreted(self.interpreted(at.fp)?)
        } else {
            let blob =
                self.code.blob_at(at.pc)?.ok_or_else(|| failure!("{} is not in generated code", at.pc))?;
            match &blob.compiled {
                Some(compiled) => {
                    let is_deoptimized = compiled.deopt_handlers.contains(&at.pc);
                    if is_deoptimized {
                        at.pc = self.load(at.sp + compiled.original_pc_offset, 0)?;
                    }
                    let method = vm.method(compiled.method)?;
                    let position =
                        if method.is_native { None } else { self.position(blob, compiled, at.pc, exact)? };
                    is_exact = method.is_native || position.is_some_and(|position| position.is_exact);
                    if exact && !is_exact {
                        bail!(
                            "{} is not a place where {}.{} makes a call",
                            at.pc,
                            method.class_name,
                            method.name
                        );
                    }
                    Kind::Compiled { blob, method, position, is_deoptimized }
                }
                None if blob.name.as_str().to_ascii_lowercase().starts_with("upcall") => Kind::Entry {
                    anchor: at.sp + crate::vm::quirks::upcall_frame_data(vm, blob.address)?,
                    wrapper: None,
                },
                None => Kind::Stub(blob),
            }
        };
        Ok(Frame { at, kind, is_exact, chunk: None, colour: None, saved_fp: None, callee: None, stub: None })
    }

    /// The frame at `at`, by the `PcDesc` of a call there or else by the nearest.
    pub(super) fn nearest_frame(&self, at: Cursor) -> Result<Frame<'a>> {
        self.frame(at, true).or_else(|_| self.frame(at, false))
    }

    /// A slot that holds an address in the stack. Newer JDKs, and all frames in chunks, count words from
    /// `fp`.
    pub(super) fn stack_address(&self, fp: Addr, slot: i64) -> Result<Addr> {
        let value = self.java.vm().memory().int(self.at(fp, slot), self.word)?;
        Ok(if value != 0 && value.unsigned_abs() < LARGEST_RELATIVE {
            self.at(fp, value)
        } else {
            self.load(fp, slot)?
        })
    }

    pub(super) fn interpreted(&self, fp: Addr) -> Result<Interpreted<'a>> {
        let method = self.java.vm().method(self.load(fp, self.slots.method)?)?;
        let bytecode_index = match self.load(fp, self.slots.bytecode_pointer)? {
            _ if method.is_native => 0,
            pointer if method.bytecodes.contains(&pointer) => pointer - method.bytecodes.start,
            // While JDK 7 collects, it keeps the index instead.
            Addr(index) if index < method.bytecodes.end - method.bytecodes.start => index,
            _ => bail!("the frame at {fp} is not in the bytecodes of its method"),
        } as u32;
        let monitors = self.stack_address(fp, self.slots.monitor_top)?..self.at(fp, self.slots.monitor_top);
        let locals = self.stack_address(fp, self.slots.locals)?;
        let last_sp = self.stack_address(fp, self.slots.last_sp)?;
        if monitors.end - monitors.start > LARGEST_RELATIVE || locals - fp > LARGEST_RELATIVE * self.word {
            bail!("the interpreter's frame at {fp} is not complete");
        }
        Ok(Interpreted { method, bytecode_index, locals, monitors, last_sp })
    }

    /// The memory that a frame takes.
    pub fn extent(&self, frame: &Frame<'a>) -> Range<Addr> {
        frame.at.sp..match &frame.kind {
            Kind::Interpreted(own) => self.at(own.locals, 1),
            Kind::Compiled { blob, .. } | Kind::Stub(blob) => frame.at.sp + blob.frame_size,
            Kind::Entry { wrapper: Some(_), .. } => self.at(frame.at.fp, 2),
            Kind::Entry { .. } => frame.at.sp,
        }
    }

    /// The slots that every frame of its kind has.
    pub fn fixed_slots(&self, frame: &Frame<'a>) -> Vec<(Addr, &'static str)> {
        let slots = &self.slots;
        let mut named = vec![(1, "return address"), (0, "saved frame pointer")];
        let Kind::Interpreted(own) = &frame.kind else {
            let link = self.at(self.extent(frame).end, -2);
            return named.into_iter().map(|(slot, role)| (self.at(link, slot), role)).collect();
        };
        named.extend([
            (slots.sender_sp, "caller's stack pointer"),
            (slots.last_sp, "stack pointer at its call"),
            (slots.method, "method"),
            (slots.locals, "address of the locals"),
            (slots.bytecode_pointer, "bytecode pointer"),
            (slots.monitor_top, "address of the monitors"),
        ]);
        let monitors = (own.monitors.start.0..own.monitors.end.0).step_by(self.word as usize).map(Addr);
        let monitors = monitors.zip(["lock record", "locked object"].into_iter().cycle());
        named.into_iter().map(|(slot, role)| (self.at(frame.at.fp, slot), role)).chain(monitors).collect()
    }

    /// The calls in a frame, innermost first.
    pub fn activations<'f>(&self, frame: &'f Frame<'a>, calls: &mut Vec<Activation<'f, 'a>>) -> Result<()> {
        let call = |method, bytecode_index| Activation {
            frame,
            method,
            bytecode_index,
            is_inlined: false,
            scope: None,
        };
        match &frame.kind {
            Kind::Interpreted(own) => calls.push(call(own.method, Some(own.bytecode_index))),
            Kind::Compiled { blob, position: Some(position), .. } => {
                for scope in self.scopes(blob, *position)? {
                    let method = self.java.vm().method(scope.method)?;
                    calls.push(Activation {
                        is_inlined: scope.is_inlined,
                        scope: Some(scope),
                        ..call(method, Some(scope.bytecode_index))
                    });
                }
            }
            // The VM's own methods are in no Java stack trace.
            Kind::Compiled { method, .. } if !method.is_internal() => calls.push(call(method, None)),
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Frame<'a> {
    /// The object in a slot that holds a whole address.
    pub fn reference(&self, java: crate::oops::Java<'a>, slot: Addr) -> Result<Addr, Fault> {
        match &self.chunk {
            Some(chunk) => chunk.reference(slot),
            None => java.vm().references.plain(java.vm().memory(), slot, self.colour),
        }
    }

    pub fn method(&self) -> Option<&'a Method> {
        match self.kind {
            Kind::Interpreted(Interpreted { method, .. }) | Kind::Compiled { method, .. } => Some(method),
            Kind::Stub(_) | Kind::Entry { .. } => None,
        }
    }

    /// Whether it runs this method of `jdk.internal.vm.Continuation`.
    pub fn is_in_continuation(&self, name: &str) -> bool {
        self.method().is_some_and(|method| {
            method.name.as_str() == name && method.class_name.as_str() == "jdk.internal.vm.Continuation"
        })
    }

    /// Whether the frames above it belong to a continuation.
    pub fn is_continuation_entry(&self) -> bool {
        self.is_in_continuation("enterSpecial")
    }
}

impl Activation<'_, '_> {
    pub fn line(&self) -> Option<u32> {
        self.method.line_of(self.bytecode_index.filter(|_| !self.method.is_native)?)
    }
}

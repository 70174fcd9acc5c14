//! What a frame holds: arguments and locals, locked objects, and every reference.

use super::bytecode::{self, SlotKind};
use super::frame::Interpreted;
use super::oop_maps::Entry;
use super::scopes::{Location, Stored, StoredMonitor};
use super::{Activation, Frame, Kind, Stacks};
use crate::layout::BasicType;
use crate::oops::Value;
use crate::vm::{Blob, Method, source_name};
use crate::{Addr, Harmless, Problem, Result, Text};
use std::ops::Range;

/// No frame has more slots, and no compiled method more constants.
const MOST_SLOTS: u64 = 1 << 16;

/// Stands for the descriptor of `this`.
const RECEIVER: &str = "";

type Visit<'v> = &'v mut dyn FnMut(Addr, Evidence);

pub struct Local {
    pub name: Text,
    pub type_name: Option<Text>,
    pub is_argument: bool,
    pub value: LocalValue,
    /// Where it is in the frame.
    pub slot: Option<Addr>,
}

#[derive(Clone, Copy)]
pub enum LocalValue {
    Known(Value),
    /// The compiled code has no more use for it, and does not keep it.
    Dead,
    /// The compiler took the object apart. The mirror of its class, if that is known.
    Eliminated(Option<Addr>),
    Unknown,
}

#[derive(Clone, Copy)]
pub struct LockedObject {
    pub object: LocalValue,
    /// The compiler proved that no other thread can want the lock, and left it out.
    pub is_eliminated: bool,
}

/// Why a word of a frame is taken for a reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// An oop map or the bytecodes say so.
    Map,
    /// It is in the compiled code's table of objects, which has other entries too.
    Constant,
    /// Nothing says what its slot holds.
    Word,
}

impl<'a> Stacks<'a> {
    /// The arguments and locals that are in scope, in the order of their slots.
    pub fn locals(&self, call: &Activation<'_, 'a>) -> Result<Vec<Local>> {
        let method = call.method;
        let index = call.bytecode_index.unwrap_or(0);
        let variables = method.variables(self.java.vm())?;
        let arguments = bytecode::arguments(method);
        let kinds: &[SlotKind] = self.slot_kinds(method, index)?.unwrap_or_default();
        let stored = match (&call.frame.kind, call.scope) {
            (Kind::Compiled { blob, .. }, Some(scope)) if call.frame.is_exact => {
                self.stored_locals(blob, scope)?
            }
            _ => Vec::new(),
        };
        let mut parameters = (!method.is_static).then_some(RECEIVER).into_iter().chain(method.parameters());
        let mut locals = Vec::new();
        for (slot, argument) in arguments.iter().enumerate() {
            let parameter = if argument.is_some() { parameters.next() } else { None };
            let flowing = kinds.get(slot).copied().flatten();
            let variable =
                variables.iter().find(|it| usize::from(it.slot) == slot && it.scope.contains(&index));
            let declared =
                variable.map(|it| it.descriptor.as_str()).or(parameter.filter(|_| flowing == *argument));
            let kind = declared.and_then(BasicType::from_descriptor).or(flowing);
            // Where there is a table, what it lacks is out of scope, or the compiler's own.
            let Some(kind) = kind.filter(|_| variable.is_some() || variables.is_empty()) else { continue };
            let top = slot + bytecode::width(kind) - 1;
            let (value, address) = match &call.frame.kind {
                Kind::Interpreted(frame) => {
                    let address = self.at(frame.locals, -(top as i64));
                    (self.read(call.frame, address, kind, false)?, Some(address))
                }
                _ if self.word == 4 && top > slot => {
                    (self.join(call.frame, stored.get(slot..=top), kind)?, None)
                }
                _ => match stored.get(top) {
                    Some(&stored) => self.resolve(call.frame, stored, kind)?,
                    None => (LocalValue::Unknown, None),
                },
            };
            let name = match variable {
                Some(variable) => variable.name.clone(),
                None if parameter == Some(RECEIVER) => "this".into(),
                None => format!("slot {slot}").into(),
            };
            if let LocalValue::Known(Value::Reference(object)) = value
                && let Err(cause) = self.java.follow(object)
            {
                let what = format!("the local `{name}` of {}", method.place(call.line()));
                self.java.vm().problems().report(Problem::from(cause).of(what));
            }
            let type_name = match declared {
                Some(RECEIVER) => Some(method.class_name.clone()),
                Some(descriptor) => Some(source_name(descriptor)),
                None if kind == BasicType::Reference => None,
                None => Some(kind.name().into()),
            };
            locals.push(Local { name, type_name, is_argument: parameter.is_some(), value, slot: address });
        }
        Ok(locals)
    }

    fn read(&self, frame: &Frame<'a>, address: Addr, kind: BasicType, is_narrow: bool) -> Result<LocalValue> {
        let vm = self.java.vm();
        Ok(LocalValue::Known(match kind {
            BasicType::Reference if is_narrow => Value::Reference(vm.references.field(vm.memory(), address)?),
            BasicType::Reference => Value::Reference(frame.reference(self.java, address)?),
            _ => Value::from_bits(kind, vm.memory().uint(address, kind.size(0).max(4))?),
        }))
    }

    fn resolve(
        &self,
        frame: &Frame<'a>,
        stored: Stored,
        kind: BasicType,
    ) -> Result<(LocalValue, Option<Addr>)> {
        let is = |name: &str, location: Location| -> Result<bool> {
            Ok(self.java.vm().structs.constant(name).if_exported()? == Some(i64::from(location.kind)))
        };
        let is_reference = kind == BasicType::Reference;
        let value = match stored {
            Stored::Dead => LocalValue::Dead,
            // JDK 7 names the class itself, which is an object there.
            Stored::Eliminated(Some(class)) if let Some(class) = self.java.classes.loaded_at(class) => {
                LocalValue::Eliminated(Some(class.mirror()?))
            }
            Stored::Eliminated(mirror) => LocalValue::Eliminated(mirror),
            Stored::Object(address) if is_reference => LocalValue::Known(Value::Reference(address)),
            Stored::Constant(bits) if !is_reference || bits == 0 => {
                LocalValue::Known(Value::from_bits(kind, bits))
            }
            Stored::At(location) => {
                let is_narrow = is("Location::narrowoop", location)?;
                let fits = is_reference == (is_narrow || is("Location::oop", location)?);
                let Some(address) = self.address_of(frame, location)?.filter(|_| fits) else {
                    return Ok((LocalValue::Unknown, None));
                };
                return Ok((self.read(frame, address, kind, is_narrow)?, Some(address)));
            }
            _ => LocalValue::Unknown,
        };
        Ok((value, None))
    }

    /// On a 32-bit processor, compiled code keeps a long or a double as two ints, the high one first.
    fn join(&self, frame: &Frame<'a>, halves: Option<&[Stored]>, kind: BasicType) -> Result<LocalValue> {
        let Some(&[high, low]) = halves else { return Ok(LocalValue::Unknown) };
        let half = |stored| self.resolve(frame, stored, BasicType::Int).map(|(value, _)| value);
        Ok(match (half(high)?, half(low)?) {
            (LocalValue::Known(Value::Integer(high)), LocalValue::Known(Value::Integer(low))) => {
                LocalValue::Known(Value::from_bits(kind, (high as u64) << 32 | u64::from(low as u32)))
            }
            (_, LocalValue::Dead) => LocalValue::Dead,
            _ => LocalValue::Unknown,
        })
    }

    /// The objects that a call has locked, or is about to, newest first.
    pub fn monitors(&self, call: &Activation<'_, 'a>) -> Result<Vec<LockedObject>> {
        let frame = call.frame;
        let mut locked = Vec::new();
        match (&frame.kind, call.scope) {
            (Kind::Interpreted(own), _) => {
                // A `BasicObjectLock` is a word for the lock, and then the object.
                for record in (own.monitors.start.0..own.monitors.end.0).step_by(2 * self.word as usize) {
                    if let Some(object) = frame.reference(self.java, self.at(Addr(record), 1))?.non_null() {
                        let object = LocalValue::Known(Value::Reference(object));
                        locked.push(LockedObject { object, is_eliminated: false });
                    }
                }
            }
            (Kind::Compiled { blob, .. }, _) if call.method.is_native && call.method.is_synchronized => {
                if let Some(object) = self.locked_by_wrapper(frame, blob, call.method)? {
                    let object = LocalValue::Known(Value::Reference(object));
                    locked.push(LockedObject { object, is_eliminated: false });
                }
            }
            (Kind::Compiled { blob, .. }, Some(scope)) if frame.is_exact && scope.monitors != 0 => {
                for StoredMonitor { owner, is_eliminated } in
                    self.stored_monitors(blob, scope)?.into_iter().rev()
                {
                    locked.push(LockedObject {
                        object: self.resolve(frame, owner, BasicType::Reference)?.0,
                        is_eliminated,
                    });
                }
            }
            _ => {}
        }
        Ok(locked)
    }

    /// The lock of a synchronized native method. Its wrapper keeps the receiver in its lowest handle.
    fn locked_by_wrapper(&self, frame: &Frame<'a>, blob: &Blob, method: &Method) -> Result<Option<Addr>> {
        if method.is_static {
            return Ok(Some(self.java.classes.expect(method.holder)?.mirror()?));
        }
        let mut handles = Vec::new();
        for entry in self.oop_map(blob, frame.at.pc)?.unwrap_or_default() {
            if let Entry::Reference(place) = entry {
                handles.extend(self.address_of(frame, place)?);
            }
        }
        Ok(handles.into_iter().min().map(|slot| frame.reference(self.java, slot)).transpose()?)
    }

    /// Gives each reference that a frame holds. Where the JVM keeps no map of some slots, each word in them
    /// is given too, and may be no reference at all.
    pub fn references(&self, frame: &Frame<'a>, mut visit: impl FnMut(Addr)) -> Result<()> {
        self.held(frame, |object, _| visit(object))
    }

    /// The same, with what speaks for each.
    pub fn held(&self, frame: &Frame<'a>, mut visit: impl FnMut(Addr, Evidence)) -> Result<()> {
        match &frame.kind {
            Kind::Interpreted(own) => self.held_by_interpreter(frame, own, &mut visit),
            Kind::Compiled { blob, .. } | Kind::Stub(blob) => self.held_by_code(frame, blob, &mut visit),
            Kind::Entry { .. } => Ok(()),
        }
    }

    fn held_by_interpreter(&self, frame: &Frame<'a>, own: &Interpreted<'a>, visit: Visit<'_>) -> Result<()> {
        let java = self.java;
        let passed = match frame.callee {
            // The newest frame of a chunk has its callee elsewhere.
            None if frame.chunk.as_ref().is_some_and(|chunk| !chunk.is_preempted)
                && !own.last_sp.is_null() =>
            {
                own.method.passed_slots(java.vm(), own.bytecode_index)?
            }
            callee => callee.map_or(0, Method::argument_slots),
        };
        // A compiled callee's frame may end well below the arguments.
        let top = own.last_sp.non_null().unwrap_or(frame.at.sp);
        let operands = self.at(top, passed as i64).min(own.monitors.start)..own.monitors.start;
        // In place of operands, a native method has room for C's arguments, full of stale words. A method
        // handle's adapter has only copies of its locals, and passes more of them than its callee takes.
        if !own.method.is_native && !own.method.is_in_lambda_form_class() {
            self.untyped(frame, operands, visit)?;
        }
        for record in self.slots_in(own.monitors.clone()).step_by(2) {
            visit(frame.reference(java, self.at(record, 1))?, Evidence::Map);
        }
        match self.slot_kinds(own.method, own.bytecode_index)? {
            Some(kinds) => {
                for (slot, _) in (0..).zip(kinds).filter(|(_, kind)| **kind == Some(BasicType::Reference)) {
                    visit(frame.reference(java, self.at(own.locals, -slot))?, Evidence::Map);
                }
            }
            None => {
                let count = bytecode::arguments(own.method).len() as i64;
                self.untyped(frame, self.at(own.locals, 1 - count)..self.at(own.locals, 1), visit)?;
            }
        }
        visit(java.classes.expect(own.method.holder)?.mirror()?, Evidence::Constant);
        Ok(())
    }

    fn held_by_code(&self, frame: &Frame<'a>, blob: &Blob, visit: Visit<'_>) -> Result<()> {
        let vm = self.java.vm();
        let map = if frame.is_exact { self.oop_map(blob, frame.at.pc)? } else { None };
        if map.is_none() && blob.compiled.is_some() {
            let slots = frame.at.sp..frame.at.sp + blob.frame_size;
            self.untyped(frame, slots.clone(), visit)?;
            if vm.references.narrow.is_some() {
                for half in self.slots_in(slots).flat_map(|slot| [slot, slot + 4]) {
                    if let Some(object) = vm.references.field(vm.memory(), half).guess() {
                        visit(object, Evidence::Word);
                    }
                }
            }
        }
        for entry in map.into_iter().flatten() {
            let (Entry::Reference(place) | Entry::NarrowReference(place)) = entry else { continue };
            let Some(slot) = self.address_of(frame, place)? else { continue };
            let object = match entry {
                Entry::NarrowReference(_) => vm.references.field(vm.memory(), slot)?,
                _ => frame.reference(self.java, slot)?,
            };
            visit(object, Evidence::Map);
        }
        // The constants of running code stay alive.
        let Some(compiled) = &blob.compiled else { return Ok(()) };
        for (index, slot) in (0..).zip(self.slots_in(compiled.oops.clone())) {
            vm.memory().word(slot)?;
            if let Some(object) = blob.constant(vm, index).guess() {
                visit(object, Evidence::Constant);
            }
        }
        Ok(())
    }

    fn slots_in(&self, range: Range<Addr>) -> impl Iterator<Item = Addr> {
        (range.start.0..range.end.0).step_by(self.word as usize).take(MOST_SLOTS as usize).map(Addr)
    }

    /// Each slot must be there, but need not lead anywhere.
    fn untyped(&self, frame: &Frame<'a>, range: Range<Addr>, visit: Visit<'_>) -> Result<()> {
        for slot in self.slots_in(range) {
            self.load(slot, 0)?;
            if let Some(object) = frame.reference(self.java, slot).guess() {
                visit(object, Evidence::Word);
            }
        }
        Ok(())
    }
}

//! What a frame holds: arguments and locals, locked objects, and every reference.

use super::bytecode::{self, SlotKind};
use super::oop_maps::Entry;
use super::scopes::{Location, Stored};
use super::{Activation, Frame, Kind, Stacks};
use crate::layout::BasicType;
use crate::oops::Value;
use crate::vm::{Method, source_name};
use crate::{Addr, Result, Text};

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

impl<'a> Stacks<'a> {
    /// The arguments and locals that are in scope, in the order of their slots.
    pub fn locals(&self, call: &Activation<'_, 'a>) -> Result<Vec<Local>> {
        let (method, index) = (call.method, call.bytecode_index.unwrap_or(0));
        let (variables, arguments) = (method.variables(self.java.vm())?, bytecode::arguments(method));
        let kinds: &[SlotKind] = self.slot_kinds(method, index).unwrap_or_default();
        let stored = match (&call.frame.kind, call.scope) {
            (Kind::Compiled { blob, .. }, Some(scope)) if call.frame.is_exact => {
                self.stored_locals(blob, scope)?
            }
            _ => Vec::new(),
        };
        let mut parameters = (!method.is_static).then_some("").into_iter().chain(method.parameters());
        let mut locals = Vec::new();
        for (slot, argument) in arguments.iter().enumerate() {
            let (parameter, flowing) =
                (argument.and_then(|_| parameters.next()), kinds.get(slot).copied().flatten());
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
                _ => stored
                    .get(top)
                    .map_or(Ok((LocalValue::Unknown, None)), |&it| self.resolve(call.frame, it, kind))?,
            };
            let name = variable.map_or_else(
                || if parameter == Some("") { "this".into() } else { format!("slot {slot}").into() },
                |it| it.name.clone(),
            );
            let type_name = match declared {
                Some("") => Some(method.class_name.clone()),
                Some(descriptor) => Some(source_name(descriptor)),
                None => (kind != BasicType::Reference).then(|| kind.name().into()),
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
        let is = |name: &str, location: Location| {
            self.java.vm().structs.constant(name).is_ok_and(|it| it == i64::from(location.kind))
        };
        let is_reference = kind == BasicType::Reference;
        let value = match stored {
            Stored::Dead => LocalValue::Dead,
            Stored::Eliminated(mirror) => LocalValue::Eliminated(mirror),
            Stored::Object(address) if is_reference => LocalValue::Known(Value::Reference(address)),
            Stored::Constant(bits) if !is_reference || bits == 0 => {
                LocalValue::Known(Value::from_bits(kind, bits))
            }
            Stored::At(location) => {
                let is_narrow = is("Location::narrowoop", location);
                let fits = is_reference == (is_narrow || is("Location::oop", location));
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
        let (frame, mut locked) = (call.frame, Vec::new());
        match (&frame.kind, call.scope) {
            (Kind::Interpreted(own), _) => {
                // Each is a word for the lock, and then the object.
                for record in (own.monitors.start.0..own.monitors.end.0).step_by(2 * self.word as usize) {
                    let object = frame.reference(self.java, self.at(Addr(record), 1))?.non_null();
                    locked.extend(object.map(|it| LockedObject {
                        object: LocalValue::Known(Value::Reference(it)),
                        is_eliminated: false,
                    }));
                }
            }
            (Kind::Compiled { blob, .. }, Some(scope)) if frame.is_exact && scope.monitors != 0 => {
                for (stored, is_eliminated) in self.stored_monitors(blob, scope)?.into_iter().rev() {
                    locked.push(LockedObject {
                        object: self.resolve(frame, stored, BasicType::Reference)?.0,
                        is_eliminated,
                    });
                }
            }
            _ => {}
        }
        Ok(locked)
    }

    /// Gives each reference that a frame holds. Where the JVM keeps no map of some slots, each word in them is given
    /// too, and may be no reference at all.
    pub fn references(&self, frame: &Frame<'a>, mut visit: impl FnMut(Addr)) -> Result<()> {
        let (java, vm) = (self.java, self.java.vm());
        let mut unmapped = |range: std::ops::Range<Addr>, may_be_narrow: bool| {
            for slot in (range.start.0..range.end.0).step_by(self.word as usize).take(1 << 16).map(Addr) {
                let narrow =
                    [slot, slot + 4].into_iter().filter(|_| may_be_narrow && vm.references.narrow.is_some());
                let words = narrow
                    .map(|slot| vm.references.field(vm.memory(), slot))
                    .chain([frame.reference(java, slot)]);
                words.flatten().for_each(&mut visit);
            }
        };
        match &frame.kind {
            Kind::Interpreted(own) => {
                let passed = match frame.callee {
                    // The newest frame of a chunk has its callee elsewhere.
                    None if frame.chunk.as_ref().is_some_and(|chunk| !chunk.is_preempted)
                        && !own.last_sp.is_null() =>
                    {
                        own.method.passed_slots(vm, own.bytecode_index)?
                    }
                    callee => callee.map_or(0, Method::argument_slots),
                };
                // A compiled callee's frame may end well below the arguments.
                let top = own.last_sp.non_null().unwrap_or(frame.at.sp);
                let operands = self.at(top, passed as i64).min(own.monitors.start)..own.monitors.start;
                // In place of operands, a native method has room for C's arguments, full of stale words. A method handle's
                // adapter has only copies of its locals, and passes more of them than its callee takes.
                if !own.method.is_native && !own.method.is_adapter() {
                    unmapped(operands, false);
                }
                let locked = (own.monitors.start.0..own.monitors.end.0).step_by(2 * self.word as usize);
                locked.for_each(|record| unmapped(self.at(Addr(record), 1)..self.at(Addr(record), 2), false));
                let count = bytecode::arguments(own.method).len() as i64;
                let Some(kinds) = self.slot_kinds(own.method, own.bytecode_index) else {
                    unmapped(self.at(own.locals, 1 - count)..self.at(own.locals, 1), false);
                    return Ok(());
                };
                for (slot, _) in (0..).zip(kinds).filter(|(_, kind)| **kind == Some(BasicType::Reference)) {
                    visit(frame.reference(java, self.at(own.locals, -slot))?);
                }
                visit(java.classes.expect(own.method.holder)?.mirror()?);
            }
            Kind::Compiled { blob, .. } | Kind::Stub(blob) => {
                match frame.is_exact.then(|| self.oop_map(blob, frame.at.pc)).transpose()?.flatten() {
                    None if blob.compiled.is_some() => {
                        unmapped(frame.at.sp..frame.at.sp + blob.frame_size, true)
                    }
                    entries => {
                        for entry in entries.into_iter().flatten() {
                            let (Entry::Reference(place) | Entry::NarrowReference(place)) = entry else {
                                continue;
                            };
                            let Some(slot) = self.address_of(frame, place)? else { continue };
                            let is_narrow = matches!(entry, Entry::NarrowReference(_));
                            visit(if is_narrow {
                                vm.references.field(vm.memory(), slot)?
                            } else {
                                frame.reference(java, slot)?
                            });
                        }
                    }
                }
                // The constants of running code stay alive.
                let count = blob.compiled.as_ref().map_or(0, |it| (it.oops.end - it.oops.start) / self.word);
                (0..count.min(1 << 16)).filter_map(|index| blob.constant(vm, index).ok()).for_each(visit);
            }
            Kind::Entry { .. } => {}
        }
        Ok(())
    }
}

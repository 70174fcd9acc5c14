//! What each local of an interpreted frame holds. The frame does not say, so this follows the method's stores
//! along every path to the bytecode, as HotSpot's `GenerateOopMap` does.

use super::Stacks;
use crate::layout::BasicType;
use crate::vm::{Handler, Method};
use crate::{Addr, Harmless, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// `None` for a slot that is not set on every path, or holds different types on two.
pub type SlotKind = Option<BasicType>;

/// The lengths of the standard bytecodes, by opcode; 0 where it varies.
const LENGTHS: &[u8; 202] = b"\
    1111111111111111232332222211111111111111111111111111112222211111\
    1111111111111111111111111111111111111111111111111111111111111111\
    1111311111111111111111111333333333333333320011111133333335532311\
    3311043355";
const ILOAD: u8 = 21;
const ALOAD_0: u8 = 42;
const ISTORE: u8 = 54;
const ASTORE: u8 = 58;
const ISTORE_0: u8 = 59;
const ASTORE_3: u8 = 78;
const IINC: u8 = 132;
const IFEQ: u8 = 153;
const GOTO: u8 = 167;
const JSR: u8 = 168;
const RET: u8 = 169;
const TABLESWITCH: u8 = 170;
const LOOKUPSWITCH: u8 = 171;
const IRETURN: u8 = 172;
const RETURN: u8 = 177;
const GETFIELD: u8 = 180;
const ATHROW: u8 = 191;
const WIDE: u8 = 196;
const IFNULL: u8 = 198;
const IFNONNULL: u8 = 199;
const GOTO_W: u8 = 200;
const JSR_W: u8 = 201;
/// The VM's own bytecodes follow `breakpoint`.
const FAST_BYTECODES: Range<usize> = 203..256;
/// The interpreter's code is smaller.
const LARGEST_INTERPRETER: u64 = 1 << 24;
/// The slots that following one method may copy. The largest real methods need a hundredth of this.
const MOST_WORK: usize = 1 << 28;
/// By the order of the typed bytecodes.
const TYPES: [BasicType; 5] =
    [BasicType::Int, BasicType::Long, BasicType::Float, BasicType::Double, BasicType::Reference];

/// For each opcode, a standard one of the same length and flow. The VM rewrites bytecodes into faster ones.
pub struct Opcodes([u8; 256]);

struct Instruction {
    store: Option<Store>,
    successors: Vec<u32>,
}

struct Store {
    slot: usize,
    kind: BasicType,
}

impl Opcodes {
    /// The numbers of the fast bytecodes vary, but the interpreter has a named piece of code for each.
    fn read(stacks: &Stacks<'_>) -> Result<Self> {
        let vm = stacks.java.vm();
        let mut standard = std::array::from_fn(|opcode| opcode as u8);
        let queue = vm.global_pointer("AbstractInterpreter::_code")?;
        let buffer = vm.pointer(queue, "StubQueue::_stub_buffer")?;
        let end = vm.read(queue, "StubQueue::_queue_end")?;
        let mut offset = vm.read(queue, "StubQueue::_queue_begin")?;
        while offset < end.min(LARGEST_INTERPRETER) {
            let codelet = buffer + offset;
            let opcode = vm.memory().u32(vm.member(codelet, "InterpreterCodelet::_bytecode")?)? as usize;
            if FAST_BYTECODES.contains(&opcode) {
                let name = vm.memory().c_string(vm.pointer(codelet, "InterpreterCodelet::_description")?)?;
                // A bytecode that stands for a pair leaves the second in place.
                standard[opcode] = match name.as_str() {
                    name if name.ends_with("switch") => LOOKUPSWITCH,
                    name if name.starts_with("return") => RETURN,
                    name if name.ends_with("_0") => ALOAD_0,
                    name if name.contains("load") || name.ends_with("ldc") => ILOAD,
                    _ => GETFIELD,
                };
            }
            offset += vm.read(codelet, "InterpreterCodelet::_size")?.max(1);
        }
        Ok(Self(standard))
    }

    /// `None` for what cannot be followed: subroutines, breakpoints, damage.
    fn decode(&self, code: &[u8], index: u32) -> Option<Instruction> {
        let at = index as usize;
        let short = |at: usize| Some(i16::from_be_bytes(*code.get(at..)?.first_chunk()?));
        let int = |at: usize| Some(i32::from_be_bytes(*code.get(at..)?.first_chunk()?));
        let opcode = self.0[usize::from(*code.get(at)?)];
        let mut length = u32::from(LENGTHS.get(usize::from(opcode))? - b'0');
        let mut store = None;
        let mut jumps = Vec::new();
        match opcode {
            ISTORE..=ASTORE => {
                let slot = usize::from(*code.get(at + 1)?);
                store = Some(Store { slot, kind: TYPES[usize::from(opcode - ISTORE)] });
            }
            // Each type has one for each of the first four slots.
            ISTORE_0..=ASTORE_3 => {
                let number = usize::from(opcode - ISTORE_0);
                store = Some(Store { slot: number % 4, kind: TYPES[number / 4] });
            }
            WIDE => {
                let inner = *code.get(at + 1)?;
                if let ISTORE..=ASTORE = inner
                    && let Some(slot) = short(at + 2)
                {
                    store = Some(Store {
                        slot: usize::from(slot as u16),
                        kind: TYPES[usize::from(inner - ISTORE)],
                    });
                }
                length = if inner == IINC { 6 } else { 4 };
            }
            IFEQ..=GOTO | IFNULL | IFNONNULL => jumps.push(short(at + 1)?.into()),
            GOTO_W => jumps.push(int(at + 1)?),
            TABLESWITCH | LOOKUPSWITCH => {
                // The default comes first. In both kinds, the target of the first case is the fourth int.
                let table = (at + 1).next_multiple_of(4);
                let stride = if opcode == LOOKUPSWITCH { 8 } else { 4 };
                let count = match opcode {
                    LOOKUPSWITCH => int(table + 4)?,
                    _ => int(table + 8)?.checked_sub(int(table + 4)?)?.checked_add(1)?,
                };
                for case in 0..count as usize {
                    jumps.push(int(table + 12 + case * stride)?);
                }
                jumps.push(int(table)?);
            }
            JSR | RET | JSR_W => return None,
            _ => {}
        }
        let mut successors: Vec<_> =
            jumps.into_iter().map(|distance| index.wrapping_add_signed(distance)).collect();
        if !matches!(opcode, GOTO | GOTO_W | TABLESWITCH | LOOKUPSWITCH | IRETURN..=RETURN | ATHROW) {
            successors.push(index + length);
        }
        Some(Instruction { store, successors })
    }
}

/// The slots that a value takes.
pub fn width(kind: BasicType) -> usize {
    1 + usize::from(matches!(kind, BasicType::Long | BasicType::Double))
}

/// The kinds of the slots that a caller fills.
pub fn parameters(method: &Method) -> Vec<SlotKind> {
    let mut slots = Vec::new();
    if !method.is_static {
        slots.push(Some(BasicType::Reference));
    }
    for kind in method.parameters().filter_map(BasicType::from_descriptor) {
        slots.push(Some(kind));
        if width(kind) == 2 {
            slots.push(None);
        }
    }
    slots
}

/// The kinds of all slots on entry to a method.
pub fn arguments(method: &Method) -> Vec<SlotKind> {
    let mut slots = parameters(method);
    slots.resize(slots.len().max(method.max_locals.into()), None);
    slots
}

/// What a slot holds where two paths join.
fn meet(a: SlotKind, b: SlotKind) -> SlotKind {
    let is_int = |kind| !TYPES[1..].contains(&kind);
    match (a?, b?) {
        (a, b) if a == b => Some(a),
        (a, b) if is_int(a) && is_int(b) => Some(BasicType::Int),
        _ => None,
    }
}

/// What a method does around one of its calls.
pub struct Outline {
    /// Whether the method can come back to the call without an exception.
    pub is_in_loop: bool,
    /// The names of the methods that it calls after that one.
    pub later_calls: Vec<Text>,
}

impl Stacks<'_> {
    /// `None` if the method cannot be followed.
    pub fn outline(&self, method: &Method, index: u32) -> Result<Option<Outline>> {
        let vm = self.java.vm();
        let opcodes = self.opcodes.get_or_init(|| Opcodes::read(self)).as_ref().map_err(Clone::clone)?;
        let code =
            vm.memory().bytes(method.bytecodes.start, method.bytecodes.end - method.bytecodes.start)?;
        let mut reached = FxHashSet::default();
        let mut pending = vec![index];
        while let Some(next) = pending.pop() {
            let Some(instruction) = opcodes.decode(&code, next) else { return Ok(None) };
            pending.extend(instruction.successors.into_iter().filter(|&successor| reached.insert(successor)));
        }
        let mut later_calls = Vec::new();
        for &later in reached.iter().filter(|&&later| later != index) {
            later_calls
                .extend(method.named_callee(vm, later).if_exported()?.flatten().map(|callee| callee.name));
        }
        Ok(Some(Outline { is_in_loop: reached.contains(&index), later_calls }))
    }
    /// The kind of each local before the bytecode at `index` runs; `None` if the method cannot be followed.
    pub(super) fn slot_kinds(&self, method: &Method, index: u32) -> Result<Option<&[SlotKind]>> {
        let key: (Addr, u32) = (method.address, index);
        if let Some(known) = self.slot_kinds.get(&key) {
            return Ok(known.as_deref());
        }
        let kinds = if method.is_native {
            Some(arguments(method))
        } else {
            let vm = self.java.vm();
            let opcodes = self.opcodes.get_or_init(|| Opcodes::read(self)).as_ref().map_err(Clone::clone)?;
            let code =
                vm.memory().bytes(method.bytecodes.start, method.bytecodes.end - method.bytecodes.start)?;
            opcodes.follow(method, &code, &method.handlers(vm)?, index)
        };
        Ok(self.slot_kinds.insert(key, Box::new(kinds)).as_deref())
    }
}

impl Opcodes {
    fn follow(
        &self,
        method: &Method,
        code: &[u8],
        handlers: &[Handler],
        wanted: u32,
    ) -> Option<Vec<SlotKind>> {
        let mut before = FxHashMap::from_iter([(0, arguments(method))]);
        let mut pending = vec![0];
        let mut budget = MOST_WORK;
        while let Some(index) = pending.pop() {
            let instruction = self.decode(code, index)?;
            let entry = before[&index].clone();
            budget = budget
                .checked_sub((entry.len() + 1) * (instruction.successors.len() + 1) + handlers.len())?;
            let mut exit = entry.clone();
            if let Some(Store { slot, kind }) = instruction.store {
                exit.get_mut(slot..slot + width(kind))?.fill(None);
                exit[slot] = Some(kind);
                if slot > 0 && exit[slot - 1].is_some_and(|lower| width(lower) == 2) {
                    exit[slot - 1] = None;
                }
            }
            let caught = handlers
                .iter()
                .filter(|handler| handler.guarded.contains(&index))
                .map(|handler| (handler.target, &entry));
            for (target, kinds) in instruction.successors.iter().map(|&target| (target, &exit)).chain(caught)
            {
                let known = before.get(&target);
                let merged = match known {
                    Some(known) => known.iter().zip(kinds).map(|(&a, &b)| meet(a, b)).collect(),
                    None => kinds.clone(),
                };
                if known != Some(&merged) {
                    before.insert(target, merged);
                    pending.push(target);
                }
            }
        }
        before.remove(&wanted)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lengths_are_those_of_the_specification() {
        let of_length = |length: u8| {
            (0..202).filter(|&opcode| super::LENGTHS[opcode] == b'0' + length).collect::<Vec<_>>()
        };
        assert_eq!(of_length(0), [170, 171, 196]);
        assert_eq!(of_length(2), [16, 18, 21, 22, 23, 24, 25, 54, 55, 56, 57, 58, 169, 188]);
        let three = [17, 19, 20, 132]
            .into_iter()
            .chain(153..=168)
            .chain(178..=184)
            .chain([187, 189, 192, 193, 198, 199]);
        assert_eq!(of_length(3), three.collect::<Vec<_>>());
        assert_eq!((of_length(4), of_length(5)), (vec![197], vec![185, 186, 200, 201]));
    }
}

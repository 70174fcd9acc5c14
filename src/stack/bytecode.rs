//! What each local of an interpreted frame holds. The frame does not say, so this follows the method's stores along
//! every path to the bytecode, as the collector does.

use super::Stacks;
use crate::layout::BasicType;
use crate::vm::Method;
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// `None` for a slot that is not set on every path, or holds different types on two.
pub type SlotKind = Option<BasicType>;

/// The lengths of the standard bytecodes, by opcode; 0 where it varies.
const LENGTHS: &[u8; 202] = b"\
    1111111111111111232332222211111111111111111111111111112222211111\
    1111111111111111111111111111111111111111111111111111111111111111\
    1111311111111111111111111333333333333333320011111133333335532311\
    3311043355";
const GOTO: u8 = 167;
const LOOKUP_SWITCH: u8 = 171;
const WIDE: u8 = 196;
/// By the order of the typed bytecodes.
const TYPES: [BasicType; 5] =
    [BasicType::Int, BasicType::Long, BasicType::Float, BasicType::Double, BasicType::Reference];

/// For each opcode, a standard one of the same length and flow. The VM rewrites bytecodes into faster ones.
pub struct Opcodes([u8; 256]);

struct Instruction {
    store: Option<(usize, BasicType)>,
    successors: Vec<u32>,
}

impl Opcodes {
    /// The numbers of the fast bytecodes vary, but the interpreter has a named piece of code for each.
    fn read(stacks: &Stacks<'_>) -> Result<Self> {
        let (vm, mut standard) = (stacks.java.vm(), std::array::from_fn(|opcode| opcode as u8));
        let queue = vm.global_pointer("AbstractInterpreter::_code")?;
        let (buffer, end) =
            (vm.pointer(queue, "StubQueue::_stub_buffer")?, vm.read(queue, "StubQueue::_queue_end")?);
        let mut offset = vm.read(queue, "StubQueue::_queue_begin")?;
        while offset < end.min(1 << 24) {
            let opcode =
                vm.memory().u32(vm.member(buffer + offset, "InterpreterCodelet::_bytecode")?)? as usize;
            if (203..256).contains(&opcode) {
                let name =
                    vm.memory().c_string(vm.pointer(buffer + offset, "InterpreterCodelet::_description")?)?;
                // A bytecode that stands for a pair leaves the second in place.
                standard[opcode] = match name.as_str() {
                    name if name.ends_with("switch") => LOOKUP_SWITCH,
                    name if name.starts_with("return") => 177,
                    name if name.ends_with("_0") => 42,
                    name if name.contains("load") || name.ends_with("ldc") => 21,
                    _ => 180,
                };
            }
            offset += vm.read(buffer + offset, "InterpreterCodelet::_size")?.max(1);
        }
        Ok(Self(standard))
    }

    /// `None` for what cannot be followed: subroutines, breakpoints, damage.
    fn decode(&self, code: &[u8], index: u32) -> Option<Instruction> {
        let at = index as usize;
        let short = |at: usize| Some(i16::from_be_bytes(*code.get(at..)?.first_chunk()?));
        let int = |at: usize| Some(i32::from_be_bytes(*code.get(at..)?.first_chunk()?));
        let opcode = self.0[usize::from(*code.get(at)?)];
        let (mut length, mut store, mut jumps) =
            (u32::from(LENGTHS.get(usize::from(opcode))? - b'0'), None, Vec::new());
        match opcode {
            54..=58 => store = Some((usize::from(*code.get(at + 1)?), TYPES[usize::from(opcode - 54)])),
            59..=78 => store = Some((usize::from(opcode - 59) % 4, TYPES[usize::from(opcode - 59) / 4])),
            WIDE => {
                let inner = *code.get(at + 1)?;
                store = TYPES
                    .get(usize::from(inner.wrapping_sub(54)))
                    .and_then(|&kind| Some((short(at + 2)? as u16 as usize, kind)));
                length = if inner == 132 { 6 } else { 4 };
            }
            153..=GOTO | 198 | 199 => jumps.push(short(at + 1)?.into()),
            200 => jumps.push(int(at + 1)?),
            170 | LOOKUP_SWITCH => {
                let table = (at + 1).next_multiple_of(4);
                let (count, stride) = match opcode {
                    LOOKUP_SWITCH => (int(table + 4)?, 8),
                    _ => (int(table + 8)?.checked_sub(int(table + 4)?)?.checked_add(1)?, 4),
                };
                let targets = (0..count as usize).map(|case| table + 12 + case * stride);
                jumps = targets.chain([table]).map(int).collect::<Option<_>>()?;
            }
            168 | 169 | 201 => return None,
            _ => {}
        }
        let falls_through = !matches!(opcode, GOTO | 170..=177 | 191 | 200);
        let jumps = jumps.into_iter().map(|distance| index.wrapping_add_signed(distance));
        Some(Instruction {
            store,
            successors: jumps.chain(falls_through.then_some(index + length)).collect(),
        })
    }
}

pub fn width(kind: BasicType) -> usize {
    1 + usize::from(matches!(kind, BasicType::Long | BasicType::Double))
}

/// The kinds of the slots on entry to a method.
pub fn arguments(method: &Method) -> Vec<SlotKind> {
    let receiver = (!method.is_static).then_some(BasicType::Reference);
    let kinds = receiver.into_iter().chain(method.parameters().filter_map(BasicType::from_descriptor));
    let mut slots: Vec<_> = kinds.flat_map(|kind| [Some(kind), None].into_iter().take(width(kind))).collect();
    slots.resize(slots.len().max(method.max_locals.into()), None);
    slots
}

fn meet(a: SlotKind, b: SlotKind) -> SlotKind {
    let is_int = |kind| !TYPES[1..].contains(&kind);
    a.zip(b)
        .and_then(|(a, b)| if a == b { Some(a) } else { (is_int(a) && is_int(b)).then_some(BasicType::Int) })
}

impl Stacks<'_> {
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
        handlers: &[(Range<u32>, u32)],
        wanted: u32,
    ) -> Option<Vec<SlotKind>> {
        let (mut before, mut pending) = (FxHashMap::from_iter([(0, arguments(method))]), vec![0]);
        // The largest real methods need a hundredth of this.
        let mut budget = 1usize << 28;
        while let Some(index) = pending.pop() {
            let (instruction, entry) = (self.decode(code, index)?, before[&index].clone());
            budget = budget
                .checked_sub((entry.len() + 1) * (instruction.successors.len() + 1) + handlers.len())?;
            let mut exit = entry.clone();
            if let Some((slot, kind)) = instruction.store {
                exit.get_mut(slot..slot + width(kind))?.fill(None);
                exit[slot] = Some(kind);
                if slot > 0 && exit[slot - 1].is_some_and(|lower| width(lower) == 2) {
                    exit[slot - 1] = None;
                }
            }
            let caught = handlers
                .iter()
                .filter(|(guarded, _)| guarded.contains(&index))
                .map(|&(_, target)| (target, &entry));
            for (target, kinds) in instruction.successors.iter().map(|&target| (target, &exit)).chain(caught)
            {
                let known = before.get(&target);
                let merged = known.map_or(kinds.clone(), |known| {
                    known.iter().zip(kinds).map(|(&a, &b)| meet(a, b)).collect()
                });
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

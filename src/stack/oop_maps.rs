//! The maps that say which slots of a compiled frame hold references, and where a stub saved registers.

use super::scopes::Location;
use super::{Frame, Stacks};
use crate::vm::Blob;
use crate::{Addr, Result};

const MOST_ENTRIES: u32 = 1 << 16;
/// No processor has as many `VMReg`s, and no address is as low.
const MOST_REGISTERS: u64 = 4096;
/// `VMRegImpl::stack_slot_size`.
const STACK_SLOT: u64 = 4;

/// An `OopMapValue`.
pub(super) enum Entry {
    Reference(Location),
    NarrowReference(Location),
    /// This slot holds the caller's register of this number.
    Saved(Location, u64),
}

impl<'a> Stacks<'a> {
    /// The stream of the map for `pc`, and the number of its entries.
    fn find_map(&self, blob: &Blob, pc: Addr) -> Result<Option<(Addr, u32)>> {
        let vm = self.java.vm();
        let memory = vm.memory();
        let set = blob.oop_maps;
        let offset = (pc - blob.code.start) as u32;
        if set.is_null() {
            return Ok(None);
        }
        if let Ok(header) = vm.structs.size("ImmutableOopMapSet") {
            let pairs = memory.bytes(set + header, 8 * vm.read(set, "ImmutableOopMapSet::_count")?)?;
            let maps = set + header + pairs.len() as u64;
            // An `ImmutableOopMapPair` is two ints: the pc's offset and the map's.
            let pairs = pairs.as_chunks::<8>().0;
            let Ok(index) = pairs.binary_search_by_key(&offset, |&pair| u64::from_le_bytes(pair) as u32)
            else {
                return Ok(None);
            };
            let map = maps + (u64::from_le_bytes(pairs[index]) >> 32);
            return Ok(Some((map + vm.structs.size("ImmutableOopMap")?, memory.u32(map)?)));
        }
        let maps = memory
            .pointers(vm.pointer(set, "OopMapSet::_om_data")?, vm.read(set, "OopMapSet::_om_count")?)?;
        let mut found = None;
        for map in maps {
            if vm.read(map, "OopMap::_pc_offset")? == u64::from(offset) {
                found = Some(map);
                break;
            }
        }
        let Some(map) = found else { return Ok(None) };
        // A stub's map may still be in the stream that wrote it.
        let data = match vm.pointer(map, "OopMap::_omv_data")?.non_null() {
            Some(data) => data,
            None => vm.pointer(vm.pointer(map, "OopMap::_write_stream")?, "CompressedStream::_buffer")?,
        };
        Ok(Some((data, vm.read(map, "OopMap::_omv_count")? as u32)))
    }

    pub(super) fn oop_map(&self, blob: &Blob, pc: Addr) -> Result<Option<Vec<Entry>>> {
        let vm = self.java.vm();
        let Some((data, count)) = self.find_map(blob, pc)? else { return Ok(None) };
        let constant = |name: &str| vm.structs.constant(name).map(|value| value as u32);
        let kind_mask = constant("OopMapValue::type_mask_in_place")?;
        let shift = constant("OopMapValue::register_shift")? % u32::BITS;
        let wide = constant("OopMapValue::oop_value")?;
        let narrow = constant("OopMapValue::narrowoop_value")?;
        let saved = constant("OopMapValue::callee_saved_value")?;
        let derived = constant("OopMapValue::derived_oop_value")?;
        let first_slot = self.first_stack_slot()?;
        let mut stream = vm.stream(data);
        let mut entries = Vec::new();
        for _ in 0..count.min(MOST_ENTRIES) {
            let bits = stream.unsigned()?;
            let kind = bits & kind_mask;
            let number = u64::from(bits >> shift);
            let place = Location {
                is_register: number < first_slot,
                number: number.checked_sub(first_slot).unwrap_or(number),
                kind: 0,
            };
            if kind == saved {
                entries.push(Entry::Saved(place, stream.unsigned()?.into()));
            } else if kind == derived {
                let _base = stream.unsigned()?;
            } else if kind == wide {
                entries.push(Entry::Reference(place));
            } else if kind == narrow {
                entries.push(Entry::NarrowReference(place));
            }
        }
        Ok(Some(entries))
    }

    /// Registers and stack slots share one range of numbers. From JDK 20 the exported limit is the address of
    /// an element of an array of them, and then the limit follows from the count of registers.
    fn first_stack_slot(&self) -> Result<u64> {
        let vm = self.java.vm();
        match vm.global("VMRegImpl::stack0")? {
            number @ 0..MOST_REGISTERS => Ok(number),
            _ => Ok((vm.structs.constant("ConcreteRegisterImpl::number_of_registers")? as u64)
                .next_multiple_of(8)),
        }
    }

    /// Where a compiled frame's value is; `None` for a register that no callee saved.
    pub(super) fn address_of(&self, frame: &Frame<'a>, location: Location) -> Result<Option<Addr>> {
        if !location.is_register {
            return Ok(Some(frame.at.sp + STACK_SLOT * location.number));
        }
        if let Some((stub, at)) = frame.stub {
            for entry in self.oop_map(stub, at.pc)?.unwrap_or_default() {
                if let Entry::Saved(slot, register) = entry
                    && register == location.number
                {
                    return Ok(Some(at.sp + STACK_SLOT * slot.number));
                }
            }
        }
        Ok(frame.saved_fp.filter(|_| location.number == self.port.frame_pointer_number))
    }
}

//! The maps that say which slots of a compiled frame hold references, and where a stub saved registers.

use super::scopes::Location;
use super::{Frame, Stacks};
use crate::vm::Blob;
use crate::{Addr, Result};

const MOST_ENTRIES: u32 = 1 << 16;

pub(super) enum Entry {
    Reference(Location),
    NarrowReference(Location),
    /// This slot holds the caller's register of this number.
    Saved(Location, u64),
}

impl<'a> Stacks<'a> {
    /// The stream of the map for `pc`, and the number of its entries.
    fn find_map(&self, blob: &Blob, pc: Addr) -> Result<Option<(Addr, u32)>> {
        let (vm, memory, set) = (self.java.vm(), self.java.vm().memory(), blob.oop_maps);
        let offset = (pc - blob.code.start) as u32;
        if set.is_null() {
            return Ok(None);
        }
        if let Ok(header) = vm.structs.size("ImmutableOopMapSet") {
            let pairs = memory.bytes(set + header, 8 * vm.read(set, "ImmutableOopMapSet::_count")?)?;
            let (maps, pairs) = (set + header + pairs.len() as u64, pairs.as_chunks::<8>().0);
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
        let written = || vm.pointer(vm.pointer(map, "OopMap::_write_stream")?, "CompressedStream::_buffer");
        let data = vm.pointer(map, "OopMap::_omv_data")?.non_null().map_or_else(written, Ok)?;
        Ok(Some((data, vm.read(map, "OopMap::_omv_count")? as u32)))
    }

    pub(super) fn oop_map(&self, blob: &Blob, pc: Addr) -> Result<Option<Vec<Entry>>> {
        let vm = self.java.vm();
        let Some((data, count)) = self.find_map(blob, pc)? else { return Ok(None) };
        let constant = |name: &str| vm.structs.constant(name).map(|value| value as u32);
        let (kind_mask, shift) =
            (constant("OopMapValue::type_mask_in_place")?, constant("OopMapValue::register_shift")? & 31);
        let (wide, narrow) = (constant("OopMapValue::oop_value")?, constant("OopMapValue::narrowoop_value")?);
        let (saved, derived) =
            (constant("OopMapValue::callee_saved_value")?, constant("OopMapValue::derived_oop_value")?);
        let first_slot = self.first_stack_slot()?;
        let (mut stream, mut entries) = (vm.stream(data), Vec::new());
        for _ in 0..count.min(MOST_ENTRIES) {
            let bits = stream.unsigned()?;
            let (kind, number) = (bits & kind_mask, u64::from(bits >> shift));
            let place = Location {
                is_register: number < first_slot,
                number: number.checked_sub(first_slot).unwrap_or(number),
                kind: 0,
            };
            let other = (kind == saved || kind == derived).then(|| stream.unsigned()).transpose()?;
            entries.extend(match other {
                Some(register) if kind == saved => Some(Entry::Saved(place, register.into())),
                _ if kind == wide => Some(Entry::Reference(place)),
                _ => (kind == narrow).then_some(Entry::NarrowReference(place)),
            });
        }
        Ok(Some(entries))
    }

    /// Registers and stack slots share one range of numbers. From JDK 20 the exported limit is the address of an
    /// element of an array of them, and then the limit follows from the count of registers.
    fn first_stack_slot(&self) -> Result<u64> {
        let vm = self.java.vm();
        match vm.global("VMRegImpl::stack0")? {
            number @ 0..4096 => Ok(number),
            _ => Ok((vm.structs.constant("ConcreteRegisterImpl::number_of_registers")? as u64)
                .next_multiple_of(8)),
        }
    }

    /// Where a compiled frame's value is; `None` for a register that no callee saved.
    pub(super) fn address_of(&self, frame: &Frame<'a>, location: Location) -> Result<Option<Addr>> {
        if !location.is_register {
            return Ok(Some(frame.at.sp + 4 * location.number));
        }
        if let Some((stub, at)) = frame.stub {
            let saved = self.oop_map(stub, at.pc)?.into_iter().flatten().find_map(|entry| match entry {
                Entry::Saved(slot, register) if register == location.number => Some(at.sp + 4 * slot.number),
                _ => None,
            });
            if saved.is_some() {
                return Ok(saved);
            }
        }
        Ok(frame.saved_fp.filter(|_| location.number == self.port.frame_pointer_number))
    }
}

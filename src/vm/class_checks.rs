//! Holding a class's metadata against what HotSpot itself has derived from it. One stray write would
//! otherwise change an answer in silence.

use super::{Class, Classes, JavaField, follow_list, quirks};
use crate::error::bail;
use crate::layout::{BasicType, Shape};
use crate::{Addr, Result};

/// `@Contended` pads an object's end by at most twice the largest `ContendedPaddingWidth`.
const MOST_PADDING: u64 = 17 << 10;
/// An `OopMapBlock` is {32-bit offset, 32-bit count}.
const OOP_MAP_BLOCK_SIZE: usize = 8;
/// A class file has room for no more fields.
const MOST_REFERENCES: u64 = 1 << 16;
const LARGEST_OOP_MAP: u64 = 1 << 16;

impl Classes<'_> {
    /// Each class is on its superclass's list of subclasses, and each class on those lists is loaded.
    pub(super) fn check_hierarchy(self) -> Result<()> {
        let vm = self.vm();
        let memory = vm.memory();
        let parent = vm.structs.field("Klass::_super")?;
        let child = vm.structs.field("Klass::_subklass")?;
        let sibling = vm.structs.field("Klass::_next_sibling")?;
        if self.well_known("Object")?.index().is_none() {
            bail!("the JVM's list of class loaders is damaged: it lacks the bootstrap loader");
        }
        for class in self.iter().filter(|class| !class.is_array()) {
            follow_list(child.pointer(memory, class.address())?, "subclasses", |address| {
                // On JDK 7 the VM's own kinds of object are in the hierarchy too.
                let subclass = if quirks::class_bias(&vm.structs) == 0 {
                    Some(self.expect(address)?)
                } else {
                    self.at(address)
                };
                if let Some(subclass) = subclass.filter(|subclass| !subclass.is_array()) {
                    if parent.pointer(memory, address)? != class.address() {
                        bail!(
                            "the class {} is damaged: its superclass is not {}",
                            subclass.name()?,
                            class.name()?
                        );
                    }
                    // An unloaded class stays here a little longer, and a new one is here a little early.
                    if subclass.index().is_none()
                        && self.has_live_loader(address)?
                        && vm.threads_in_vm()? == 0
                    {
                        bail!("the JVM's list of classes is damaged: it lacks {}", subclass.name()?);
                    }
                }
                Ok(sibling.pointer(memory, address)?)
            })?;
        }
        if vm.structs.has("Klass::_next_link") { Ok(()) } else { self.check_dictionary() }
    }

    /// Before JDK 9 the classes are found by the hierarchy, so the `SystemDictionary` is the second fact.
    fn check_dictionary(self) -> Result<()> {
        let vm = self.vm();
        let dictionary =
            super::tables::Table::chained(vm, vm.global_pointer("SystemDictionary::_dictionary")?)?;
        let entries = dictionary.entries(vm.memory(), 0..dictionary.buckets());
        for entry in entries.found {
            let address = vm.memory().pointer(entry.value)?;
            if self.loaded_at(address).is_none() && !vm.is_collecting()? {
                bail!("the JVM's hierarchy of classes is damaged: it lacks the class at {address}");
            }
        }
        match entries.lost.into_iter().next() {
            Some(cause) => Err(cause),
            None => Ok(()),
        }
    }
}

impl Class<'_> {
    /// Its instance fields, in order, must fit the object, and their references must be those of its oop map.
    pub(super) fn check_layout(self, fields: &[(Self, &JavaField)]) -> Result<()> {
        let vm = self.vm();
        let Shape::Instance { size } = self.shape() else { return Ok(()) };
        let mut end = vm.format.size();
        for (_, field) in fields {
            if field.offset < end {
                bail!("the class {} is damaged: its field {} overlaps another", self.name()?, field.name);
            }
            end = field.offset + field.kind.size(vm.references.size);
        }
        // The collector keeps some of a `Reference`'s own fields out of the map; which ones varies.
        let (special, plain): (Vec<_>, Vec<_>) = fields
            .iter()
            .filter(|(_, field)| field.kind == BasicType::Reference)
            .partition(|(owner, _)| owner.is("java/lang/ref/Reference"));
        let mut mapped = self.oop_map()?;
        mapped.retain(|&offset| special.iter().all(|(_, field)| field.offset != offset));
        if !(end..end + MOST_PADDING).contains(&size.into())
            || !plain.iter().map(|(_, field)| field.offset).eq(mapped)
        {
            bail!(
                "the class {} is damaged: its fields do not agree with its size and its oop map",
                self.name()?
            );
        }
        Ok(())
    }

    /// The offsets of the references that the collector visits. The `OopMapBlock`s follow the vtable and the
    /// itable (instanceKlass.hpp, all releases).
    fn oop_map(self) -> Result<Vec<u64>> {
        let vm = self.vm();
        let bytes =
            |name| -> Result<u64> { Ok(u64::from(vm.read(self.address(), name)? as u32) * vm.word_size()) };
        let aligned = |bytes| quirks::class_table_size(vm, bytes);
        let header = aligned(quirks::class_bias(&vm.structs) + vm.structs.size("InstanceKlass")?);
        let tables =
            aligned(bytes("InstanceKlass::_vtable_len")?) + aligned(bytes("InstanceKlass::_itable_len")?);
        let start: Addr = self.address() + header + tables;
        let mut offsets = Vec::new();
        let size = bytes("InstanceKlass::_nonstatic_oop_map_size")?.min(LARGEST_OOP_MAP);
        for block in (0..size).step_by(OOP_MAP_BLOCK_SIZE) {
            let first = u64::from(vm.memory().u32(start + block)?);
            let count = u64::from(vm.memory().u32(start + block + 4)?).min(MOST_REFERENCES);
            offsets.extend((0..count).map(|index| first + index * vm.references.size));
            if offsets.len() as u64 > MOST_REFERENCES {
                break;
            }
        }
        offsets.sort_unstable();
        Ok(offsets)
    }
}

//! A dump's classes and objects as the model's.

use super::HeapDump;
use super::classes::DumpedClass;
use crate::error::{bail, failure};
use crate::hprof::{Part, Reader};
use crate::layout::{BasicType, Packing};
use crate::model::{ClassId, ClassKind, Field, Object, Objects, StringData, Value};
use crate::{Addr, Problems, Result, Text};
use std::borrow::Cow;

impl HeapDump {
    fn dumped(&self, class: ClassId) -> &DumpedClass {
        &self.classes.all[class.index.unwrap_or(0) as usize]
    }

    #[inline(always)]
    pub(super) fn class_of_part(&self, part: Part<'_>) -> Option<u32> {
        match part {
            Part::Instance { class, .. } => self.classes.index_of((class, BasicType::Reference)),
            Part::Array { class, element, .. } => self.classes.index_of((class, element)),
            Part::Class { .. } => Some(self.classes.mirror),
            Part::Root { .. } => None,
        }
    }

    /// An object's address, class and size.
    #[inline(always)]
    pub(super) fn measure(&self, part: Part<'_>) -> Option<(Addr, u32, u64)> {
        let index = self.class_of_part(part)?;
        let class = &self.classes.all[index as usize];
        let packing = self.classes.packing;
        Some(match part {
            Part::Instance { id, .. } if class.kind == ClassKind::StackChunk => {
                (id, index, self.size_of_chunk(class, id))
            }
            Part::Instance { id, .. } => (id, index, class.instance_size),
            Part::Array { id, element, length, .. } => {
                (id, index, packing.array_size(packing.array(element), length))
            }
            Part::Class { id } | Part::Root { id, .. } => (
                id,
                index,
                self.classes.by_id.get(&id).map_or(0, |&own| self.classes.all[own as usize].mirror_size),
            ),
        })
    }

    #[cold]
    fn size_of_chunk(&self, class: &DumpedClass, chunk: Addr) -> u64 {
        let words = Field::named(&class.fields, "size", false)
            .and_then(|field| self.problems.tolerate(self.read(chunk, field))?.integer());
        let packing = self.classes.packing;
        let stack = crate::layout::chunk_stack_size(
            words.unwrap_or(0) as u32,
            self.outline.id_size as u64,
            packing.reference,
        );
        (class.instance_size + stack).next_multiple_of(packing.alignment)
    }

    /// The JVM leaves some objects out, such as archived mirrors, and a truncated dump lacks many. A reference
    /// to one reads as null.
    #[inline]
    fn value(&self, bytes: &[u8], at: usize, kind: BasicType) -> Option<Value> {
        let bits = Reader { bytes, ..self.reader() }.bits(at, kind)?;
        Some(Value::from_bits(
            kind,
            if kind == BasicType::Reference && !self.index().has(Addr(bits)) { 0 } else { bits },
        ))
    }

    fn array(&self, address: Addr) -> Result<(BasicType, u32, &[u8])> {
        match self.part(address)? {
            Part::Array { element, length, elements, .. } => Ok((element, length, elements)),
            _ => bail!("{address} is no array"),
        }
    }
}

impl Objects for HeapDump {
    fn problems(&self) -> &Problems {
        &self.problems
    }

    fn class_count(&self) -> u32 {
        self.classes.all.len() as u32
    }

    fn class_id(&self, index: u32) -> ClassId {
        ClassId { address: self.classes.all[index as usize].id, index: Some(index) }
    }

    fn find_jdk_class(&self, name: &str) -> Option<ClassId> {
        let index = self
            .classes
            .all
            .iter()
            .position(|class| class.name.as_str() == name && class.held[0].is_null())?;
        Some(self.class_id(index as u32))
    }

    fn class_name(&self, class: ClassId) -> Result<&Text> {
        Ok(&self.dumped(class).name)
    }

    fn class_is(&self, class: ClassId, internal_name: &str) -> bool {
        self.dumped(class).internal_name == internal_name
    }

    fn class_kind(&self, class: ClassId) -> ClassKind {
        self.dumped(class).kind
    }

    fn superclass(&self, class: ClassId) -> Option<ClassId> {
        self.dumped(class).superclass.map(|index| self.class_id(index))
    }

    fn loader(&self, class: ClassId) -> Result<Addr> {
        let [loader, ..] = self.dumped(class).held;
        Ok(if self.defects.is_empty() || self.index().has(loader) { loader } else { Addr::NULL })
    }

    fn mirror(&self, class: ClassId) -> Result<Addr> {
        Ok(class.address)
    }

    fn declared_fields(&self, class: ClassId) -> Result<&[Field]> {
        Ok(&self.dumped(class).fields)
    }

    fn check_fields(&self, _: ClassId) -> Result<()> {
        Ok(())
    }

    fn class_of(&self, object: Addr) -> Result<ClassId> {
        self.class_of_part(self.part(object)?)
            .map(|index| self.class_id(index))
            .ok_or_else(|| super::no_object(object))
    }

    fn size(&self, object: Object<'_>) -> Result<u64> {
        self.measure(self.part(object.address)?)
            .map(|(.., size)| size)
            .ok_or_else(|| super::no_object(object.address))
    }

    fn length(&self, object: Object<'_>) -> Result<Option<u32>> {
        Ok(if let Part::Array { length, .. } = self.part(object.address)? { Some(length) } else { None })
    }

    fn read(&self, object: Addr, field: &Field) -> Result<Value> {
        let offset = field.offset as usize;
        let value = match self.part(object)? {
            _ if field.is_static => self.value(&self.image, offset, field.kind),
            Part::Class { id } => {
                let held = self
                    .classes
                    .by_id
                    .get(&id)
                    .and_then(|&class| self.classes.all[class as usize].held.get(offset));
                held.map(|&held| Value::Reference(if self.index().has(held) { held } else { Addr::NULL }))
            }
            // `int.class` has no loader, signers or protection domain.
            Part::Instance { class, .. } if class == self.classes.all[self.classes.mirror as usize].id => {
                Some(Value::Reference(Addr::NULL))
            }
            Part::Instance { fields, .. } => {
                fields.len().checked_sub(offset).and_then(|at| self.value(fields, at, field.kind))
            }
            _ => None,
        };
        value.ok_or_else(|| failure!("the record of {object} is damaged: it lacks the field {}", field.name))
    }

    fn element(&self, array: Object<'_>, index: u32) -> Result<Value> {
        let (kind, _, bytes) = self.array(array.address)?;
        self.value(bytes, index as usize * self.reader().size_of(kind), kind)
            .ok_or_else(|| failure!("{} has no element {index}", array.address))
    }

    fn elements(&self, array: Object<'_>, count: u32) -> Result<Cow<'_, [u8]>> {
        let (kind, length, bytes) = self.array(array.address)?;
        Ok(little_endian(
            &bytes[..count.min(length) as usize * self.reader().size_of(kind)],
            self.reader().size_of(kind),
        ))
    }

    fn packing(&self) -> Packing {
        self.classes.packing
    }

    fn knows_offsets(&self) -> bool {
        false
    }

    fn mirrored(&self, mirror: Object<'_>) -> Result<Option<ClassId>> {
        Ok(self.classes.by_id.get(&mirror.address).map(|&index| self.class_id(index)))
    }

    fn string(&self, string: Addr, limit: u32) -> Result<Option<StringData<'_>>> {
        let class = self.dumped(self.class_of(string)?);
        let get =
            |name| Field::named(&class.fields, name, false).map(|field| self.read(string, field)).transpose();
        let Some(array) = get("value")?.and_then(Value::reference) else { return Ok(None) };
        let (kind, elements, bytes) = self.array(array)?;
        // From JDK 9 it is a byte[], whose UTF-16 is in the processor's own order.
        let is_utf16 = kind == BasicType::Char || get("coder")?.and_then(Value::integer) == Some(1);
        let length = (bytes.len() >> u32::from(is_utf16)) as u32;
        let bytes = little_endian(
            &bytes[..(limit.min(length) as usize) << u32::from(is_utf16)],
            self.reader().size_of(kind),
        );
        let packing = self.classes.packing;
        let array_size = packing.array_size(packing.array(kind), elements);
        Ok(Some(StringData { array, is_utf16, bytes, length, own_size: class.instance_size, array_size }))
    }
}

fn little_endian(bytes: &[u8], element_size: usize) -> Cow<'_, [u8]> {
    if element_size == 1 {
        return bytes.into();
    }
    let mut swapped = bytes.to_vec();
    swapped.chunks_mut(element_size).for_each(<[u8]>::reverse);
    swapped.into()
}

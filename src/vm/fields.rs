//! The fields that a class declares.

use super::{Class, Vm, quirks};
use crate::error::{bail, failure};
use crate::layout::BasicType;
use crate::{Addr, Result, Text};

const STATIC: u16 = 0x8;
/// The first slots of a `FieldInfo` (fieldInfo.hpp), up to JDK 20.
const ACCESS_SLOT: u64 = 0;
const NAME_SLOT: u64 = 1;
const SIGNATURE_SLOT: u64 = 2;
const INITIAL_VALUE_SLOT: u64 = 3;
/// `FIELDINFO_TAG_SIZE`.
const OFFSET_TAG_BITS: u32 = 2;
const MOST_SLOTS_PER_FIELD: u64 = 8;
/// A class file has room for no more, and the VM adds only a few.
const MOST_FIELDS: u32 = 70_000;

/// A field that a class declares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JavaField {
    /// As in Java source.
    pub name: Text,
    /// Its type as a class file spells it: `I`, `Ljava/lang/String;`.
    pub descriptor: Text,
    /// What it holds.
    pub kind: BasicType,
    /// In the object; for a static field, in the class's mirror.
    pub offset: u64,
    /// Whether it belongs to the class.
    pub is_static: bool,
    /// The class file gives its value, which for a String is interned.
    pub is_constant: bool,
    /// Added by the VM, and invisible to Java.
    pub is_injected: bool,
}

impl JavaField {
    pub(crate) fn named<'f>(fields: &'f [Self], name: &str, is_static: bool) -> Option<&'f Self> {
        fields.iter().find(|field| field.name.as_str() == name && field.is_static == is_static)
    }
}

/// A field as stored: its name and descriptor are indexes.
struct Record {
    name: u32,
    descriptor: u32,
    offset: u32,
    access: u16,
    is_constant: bool,
    is_injected: bool,
}

/// The elements of one of the VM's arrays.
pub(super) struct MetadataArray {
    pub first: Addr,
    pub length: u64,
}

impl Vm {
    /// On JDK 7 these are Java arrays.
    pub(super) fn metadata_array(&self, array: Addr, element_size: u64) -> Result<MetadataArray> {
        let is_java_array = !self.structs.has("Array<int>::_length");
        let length_offset = if is_java_array { self.format.size() } else { 0 };
        let alignment = if is_java_array { self.word_size() } else { element_size };
        let first = array + (length_offset + 4).next_multiple_of(alignment);
        let length = if array.is_null() { 0 } else { self.memory().u32(array + length_offset)?.into() };
        Ok(MetadataArray { first, length })
    }
}

impl<'a> Class<'a> {
    /// The fields that this class itself declares, static ones included.
    pub fn declared_fields(self) -> Result<&'a [JavaField]> {
        self.entry.fields.get_or_init(|| self.read_fields()).as_deref().map_err(Clone::clone)
    }

    /// The fields of an instance, inherited ones included, each with the class that declares it.
    pub fn instance_fields(self) -> Result<Vec<(Self, &'a JavaField)>> {
        let mut fields = Vec::new();
        for class in self.ancestry() {
            fields.extend(
                class.declared_fields()?.iter().filter(|field| !field.is_static).map(|field| (class, field)),
            );
        }
        fields.sort_by_key(|(_, field)| field.offset);
        self.check_layout(&fields)?;
        Ok(fields)
    }

    /// The field that `name` means in this class: its own, or the nearest inherited one.
    pub fn find_field(self, name: &str, is_static: bool) -> Result<Option<(Self, &'a JavaField)>> {
        for class in self.ancestry() {
            if let Some(field) = JavaField::named(class.declared_fields()?, name, is_static) {
                return Ok(Some((class, field)));
            }
        }
        Ok(None)
    }

    /// The offset of an instance field that only some releases have.
    pub fn offset_of(self, name: &str) -> Result<Option<u64>> {
        Ok(self.find_field(name, false)?.map(|(_, field)| field.offset))
    }

    pub fn field(self, name: &str) -> Result<&'a JavaField> {
        match self.find_field(name, false)? {
            Some((_, field)) => Ok(field),
            None => bail!("{} has no field {}", self.source_name()?, Text::from(name)),
        }
    }

    fn read_fields(self) -> Result<Vec<JavaField>> {
        if self.is_array() {
            return Ok(Vec::new());
        }
        let vm = self.vm();
        let records = match vm.pointer(self.address(), "InstanceKlass::_fieldinfo_stream") {
            Ok(stream) => streamed(vm, stream)?,
            Err(_) => slotted(vm, self.address())?,
        };
        let pool = vm.pointer(self.address(), "InstanceKlass::_constants")?;
        let vm_symbols = vm.member(Addr::NULL, "Symbol::_vm_symbols[0]")?;
        let resolve = |record: Record| {
            let text = |index: u32| {
                if record.is_injected {
                    Ok(vm.symbol(vm.memory().pointer_in(vm_symbols, index.into())?)?)
                } else {
                    vm.pool_symbol(pool, index.into())
                }
            };
            let name = text(record.name)?;
            let descriptor = text(record.descriptor)?;
            let kind =
                BasicType::from_descriptor(descriptor.as_str()).ok_or_else(|| damaged(self.address()))?;
            Ok(JavaField {
                name,
                descriptor,
                kind,
                offset: record.offset.into(),
                is_static: record.access & STATIC != 0,
                is_constant: record.is_constant,
                is_injected: record.is_injected,
            })
        };
        records.into_iter().map(resolve).collect()
    }
}

fn damaged(at: Addr) -> crate::Error {
    failure!("the JVM's data is damaged: the list of fields at {at} makes no sense")
}

/// From JDK 21: a stream of numbers.
fn streamed(vm: &Vm, array: Addr) -> Result<Vec<Record>> {
    let bit = |name| {
        vm.structs.constant(&format!("FieldInfo::FieldFlags::_ff_{name}")).map(|bit| 1u32 << (bit & 31))
    };
    let injected = bit("injected")?;
    let initialized = bit("initialized")?;
    let optional = initialized | bit("generic")? | bit("contended")?;
    let mut stream = vm.stream(vm.metadata_array(array, 1)?.first);
    let count = stream.unsigned()?.saturating_add(stream.unsigned()?);
    if count > MOST_FIELDS {
        return Err(damaged(array));
    }
    let mut records = Vec::new();
    for _ in 0..count {
        let name = stream.unsigned()?;
        let descriptor = stream.unsigned()?;
        let offset = stream.unsigned()?;
        let access = stream.unsigned()? as u16;
        let flags = stream.unsigned()?;
        for _ in 0..(flags & optional).count_ones() {
            stream.unsigned()?;
        }
        let is_constant = flags & initialized != 0;
        records.push(Record {
            name,
            descriptor,
            offset,
            access,
            is_constant,
            is_injected: flags & injected != 0,
        });
    }
    Ok(records)
}

/// Up to JDK 20: a fixed number of 16-bit slots each, then one slot for each generic signature.
fn slotted(vm: &Vm, class: Addr) -> Result<Vec<Record>> {
    let slot = |name| vm.structs.constant(name).map(|index| index as u64);
    let (low, tag_bits) = match slot("FieldInfo::low_packed_offset") {
        Ok(low) => (low, OFFSET_TAG_BITS),
        Err(_) => (slot("FieldInfo::low_offset")?, 0),
    };
    let stride = slot("FieldInfo::field_slots")?.max(1);
    let declared = vm.read(class, "InstanceKlass::_java_fields_count")? as usize;
    let MetadataArray { first: data, length: mut end } =
        vm.metadata_array(vm.pointer(class, "InstanceKlass::_fields")?, 2)?;
    if end > u64::from(MOST_FIELDS) * MOST_SLOTS_PER_FIELD {
        return Err(damaged(data));
    }
    let mut records = Vec::new();
    while (records.len() as u64 + 1).saturating_mul(stride) <= end {
        let record = data + 2 * stride * records.len() as u64;
        let read = |slot: u64| vm.memory().u16(record + slot.wrapping_mul(2)).map(u32::from);
        let access = read(ACCESS_SLOT)? as u16;
        end -= u64::from(access & quirks::FIELD_HAS_GENERIC_SIGNATURE != 0);
        let offset = (read(low)? | read(low.wrapping_add(1))? << 16) >> tag_bits;
        let is_injected = records.len() >= declared;
        let is_constant = read(INITIAL_VALUE_SLOT)? != 0;
        records.push(Record {
            name: read(NAME_SLOT)?,
            descriptor: read(SIGNATURE_SLOT)?,
            offset,
            access,
            is_constant,
            is_injected,
        });
    }
    if records.len() < declared || end != records.len() as u64 * stride {
        return Err(damaged(data));
    }
    Ok(records)
}

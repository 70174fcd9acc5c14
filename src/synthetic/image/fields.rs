//! The fields of a class, and the two forms in which HotSpot lists them.

use super::memory::WORD;
use super::{Jvm, Release};

const ACC_STATIC: u64 = 0x8;
const ACC_FIELD_INTERNAL: u64 = 0x400;
const ACC_FIELD_HAS_GENERIC_SIGNATURE: u64 = 0x800;
const OFFSET_TAG: u64 = 1;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub descriptor: String,
    pub offset: u64,
    pub is_static: bool,
    is_constant: bool,
    is_generic: bool,
    is_injected: bool,
}

impl Field {
    /// Takes `[static] [constant] [generic] [injected] NAME DESCRIPTOR`. Injected fields come last.
    pub fn parse(declaration: &str) -> Self {
        let words: Vec<_> = declaration.split(' ').collect();
        let [modifiers @ .., name, descriptor] = &words[..] else { panic!("no field: {declaration}") };
        Self {
            name: name.to_string(),
            descriptor: descriptor.to_string(),
            offset: 0,
            is_static: modifiers.contains(&"static"),
            is_constant: modifiers.contains(&"constant"),
            is_generic: modifiers.contains(&"generic"),
            is_injected: modifiers.contains(&"injected"),
        }
    }

    fn access_flags(&self) -> u64 {
        u64::from(self.is_static) * ACC_STATIC
    }
}

pub fn is_reference(descriptor: &str) -> bool {
    descriptor.starts_with(['L', '['])
}

impl Jvm {
    /// A number in a compressed stream (unsigned5.hpp).
    pub(super) fn unsigned5(&self, mut value: u64) -> Vec<u8> {
        let excluded = u64::from(self.release == Release::Jdk25);
        let low_codes = 192 - excluded;
        let mut bytes = Vec::new();
        while value >= low_codes && bytes.len() < 4 {
            value -= low_codes;
            bytes.push((192 + value % 64) as u8);
            value /= 64;
        }
        bytes.push((excluded + value) as u8);
        bytes
    }

    pub(super) fn write_fields(&mut self, class: &str) {
        let klass = self.classes[class].klass;
        let fields = self.classes[class].fields.clone();
        let injected = fields.iter().filter(|field| field.is_injected).count() as u64;
        let declared = fields.len() as u64 - injected;
        match self.release {
            Release::Jdk25 => {
                let mut numbers = vec![declared, injected];
                numbers.extend(fields.iter().flat_map(|field| self.streamed(class, field)));
                let bytes: Vec<_> =
                    numbers.iter().flat_map(|&it| self.unsigned5(it)).map(u64::from).collect();
                let stream = self.metadata_array(1, &bytes);
                self.put(klass, "InstanceKlass::_fieldinfo_stream", stream);
            }
            Release::Jdk14 => {
                let mut slots: Vec<_> = fields.iter().flat_map(|field| self.slotted(class, field)).collect();
                for field in fields.iter().filter(|field| field.is_generic) {
                    slots.push(self.constant(class, &field.descriptor));
                }
                let array = self.metadata_array(2, &slots);
                self.put_all(klass, "InstanceKlass", &[("_fields", array), ("_java_fields_count", declared)]);
            }
        }
    }

    fn streamed(&mut self, class: &str, field: &Field) -> Vec<u64> {
        let [name, descriptor] = self.name_indexes(class, field);
        let flag = |name, is_set| {
            u64::from(is_set) << self.structs.constant(&format!("FieldInfo::FieldFlags::_ff_{name}"))
        };
        let optional = flag("initialized", field.is_constant) | flag("generic", field.is_generic);
        let flags = optional | flag("injected", field.is_injected);
        let mut numbers = vec![name, descriptor, field.offset, field.access_flags(), flags];
        // Each of those flags adds an index into the constant pool.
        numbers.extend((0..optional.count_ones()).map(|_| descriptor));
        numbers
    }

    fn slotted(&mut self, class: &str, field: &Field) -> [u64; 6] {
        let [name, descriptor] = self.name_indexes(class, field);
        let access = field.access_flags()
            | (u64::from(field.is_injected) * ACC_FIELD_INTERNAL)
            | (u64::from(field.is_generic) * ACC_FIELD_HAS_GENERIC_SIGNATURE);
        let packed = field.offset << 2 | OFFSET_TAG;
        [access, name, descriptor, field.is_constant.into(), packed & 0xffff, packed >> 16]
    }

    /// Its name and descriptor, as indexes into the constant pool or, if injected, the VM's symbols.
    fn name_indexes(&mut self, class: &str, field: &Field) -> [u64; 2] {
        [&field.name, &field.descriptor].map(|text| {
            if !field.is_injected {
                return self.constant(class, text);
            }
            let symbol = self.symbol(text);
            self.vm_symbols += 1;
            self.put(self.vm_symbols * WORD, "Symbol::_vm_symbols[0]", symbol);
            self.vm_symbols
        })
    }
}

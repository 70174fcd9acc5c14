//! The rest of the header: the class pointer, the array length, and the sizes that follow from them.

use super::MarkFormat;
use crate::Addr;
use std::hash::Hash;

/// How a 32-bit pointer expands to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Narrow {
    pub base: Addr,
    pub shift: u32,
}

impl Narrow {
    #[inline]
    pub fn expand(self, narrow: u32) -> Addr {
        if narrow == 0 { Addr::NULL } else { self.base + (u64::from(narrow) << self.shift) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassPointer {
    /// A whole word, after the mark.
    Plain,
    /// 32 bits, after the mark.
    Compressed(Narrow),
    /// The top bits of the mark.
    Compact(Narrow),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeaderFormat {
    pub mark: MarkFormat,
    pub class: ClassPointer,
    /// Objects start at multiples of this.
    pub alignment: u64,
}

impl HeaderFormat {
    #[inline]
    pub fn word_size(&self) -> u64 {
        u64::from(self.mark.word_bits / 8)
    }

    /// Where an instance's fields may start, and where an array keeps its length.
    #[inline]
    pub fn size(&self) -> u64 {
        match self.class {
            ClassPointer::Plain => 2 * self.word_size(),
            ClassPointer::Compressed(_) => self.word_size() + 4,
            ClassPointer::Compact(_) => self.word_size(),
        }
    }

    /// The class pointer as stored is the header's last eight bytes, shifted right by this much.
    #[inline]
    pub fn class_bits_shift(&self) -> u32 {
        match self.class {
            ClassPointer::Plain => 64 - self.mark.word_bits,
            ClassPointer::Compressed(_) => 32,
            ClassPointer::Compact(_) => self.mark.class_shift.unwrap_or(0),
        }
    }

    /// The class that a stored class pointer names.
    #[inline]
    pub fn class_address(&self, stored: u64) -> Addr {
        match self.class {
            ClassPointer::Plain => Addr(stored),
            ClassPointer::Compressed(narrow) | ClassPointer::Compact(narrow) => narrow.expand(stored as u32),
        }
    }

    /// How objects of a class store their class pointer.
    pub fn stored_class(&self, class: Addr) -> u64 {
        match self.class {
            ClassPointer::Plain => class.0,
            ClassPointer::Compressed(narrow) | ClassPointer::Compact(narrow) => {
                (class - narrow.base) >> narrow.shift
            }
        }
    }

    #[inline]
    pub fn align(&self, bytes: u64) -> u64 {
        bytes.wrapping_add(self.alignment - 1) & !(self.alignment - 1)
    }

    pub fn array_size(&self, array: ArrayShape, length: u32) -> u64 {
        self.align(array.offset_of(length))
    }
}

/// The type of a field or of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BasicType {
    /// `boolean`
    Boolean,
    /// `char`
    Char,
    /// `float`
    Float,
    /// `double`
    Double,
    /// `byte`
    Byte,
    /// `short`
    Short,
    /// `int`
    Int,
    /// `long`
    Long,
    /// An object or an array.
    Reference,
}

/// How a type is spelled, and the size of a primitive.
struct Spelling {
    kind: BasicType,
    letter: u8,
    name: &'static str,
    size: u64,
}

impl BasicType {
    /// `T_BOOLEAN`, the first of the JVM's own numbers.
    const FIRST_NUMBER: u8 = 4;
    /// In the order of those numbers.
    const ALL: [Spelling; 9] = [
        Self::Boolean.spelled(b'Z', "boolean", 1),
        Self::Char.spelled(b'C', "char", 2),
        Self::Float.spelled(b'F', "float", 4),
        Self::Double.spelled(b'D', "double", 8),
        Self::Byte.spelled(b'B', "byte", 1),
        Self::Short.spelled(b'S', "short", 2),
        Self::Int.spelled(b'I', "int", 4),
        Self::Long.spelled(b'J', "long", 8),
        Self::Reference.spelled(b'L', "reference", 0),
    ];

    const fn spelled(self, letter: u8, name: &'static str, size: u64) -> Spelling {
        Spelling { kind: self, letter, name, size }
    }

    fn from_number(number: u8) -> Option<Self> {
        Some(Self::ALL.get(usize::from(number.checked_sub(Self::FIRST_NUMBER)?))?.kind)
    }

    /// The type that a descriptor such as `I` or `[Ljava/lang/String;` starts with.
    pub(crate) fn from_descriptor(descriptor: &str) -> Option<Self> {
        match descriptor.bytes().next()? {
            b'[' => Some(Self::Reference),
            letter => Some(Self::ALL.iter().find(|row| row.letter == letter)?.kind),
        }
    }

    /// The descriptor of the primitive type that Java source calls `name`.
    pub(crate) fn descriptor_of(name: &str) -> Option<char> {
        Some(Self::ALL.iter().find(|row| row.name == name && row.kind != Self::Reference)?.letter.into())
    }

    /// Its descriptor. That of a reference names no class in particular.
    pub(crate) fn descriptor(self) -> String {
        if self == Self::Reference {
            "Ljava/lang/Object;".into()
        } else {
            char::from(Self::ALL[self as usize].letter).into()
        }
    }

    /// As Java source spells a primitive type.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].name
    }

    #[inline]
    pub(crate) fn size(self, reference_size: u64) -> u64 {
        if self == Self::Reference { reference_size } else { Self::ALL[self as usize].size }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    pub element: BasicType,
    /// The offset of element 0.
    pub base: u8,
    pub log2_element_size: u8,
}

impl ArrayShape {
    #[inline]
    pub fn offset_of(self, index: u32) -> u64 {
        u64::from(self.base) + (u64::from(index) << self.log2_element_size)
    }
}

/// What a class says of the size of its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Instance { size: u32 },
    Array(ArrayShape),
}

/// In `Klass::_layout_helper`: an instance's flag for slow allocation, and the top byte of an array's.
const SLOW_PATH_BIT: u32 = 1;
const OBJECT_ARRAY_TAG: u8 = 0x80;
const TYPE_ARRAY_TAG: u8 = 0xc0;

impl Shape {
    /// Decodes a class's layout helper; `None` if no class of Java objects has this value.
    pub fn from_layout_helper(helper: i32) -> Option<Self> {
        if helper >= 8 {
            let size = helper as u32 & !SLOW_PATH_BIT;
            return size.is_multiple_of(8).then_some(Self::Instance { size });
        }
        let [log2_element_size, element, base, tag] = helper.to_le_bytes();
        let element = BasicType::from_number(element)?;
        let expected_tag = if element == BasicType::Reference { OBJECT_ARRAY_TAG } else { TYPE_ARRAY_TAG };
        if tag != expected_tag || log2_element_size > 3 || !(12..=24).contains(&base) {
            return None;
        }
        Some(Self::Array(ArrayShape { element, base, log2_element_size }))
    }
}

//! The rest of the header: the class pointer, the array length, and the sizes that follow from them.

use super::MarkFormat;
use crate::Addr;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl BasicType {
    /// In the order of the JVM's own numbers, which start at 4: descriptor, name, size.
    const ALL: [(Self, u8, &str, u64); 9] = [
        (Self::Boolean, b'Z', "boolean", 1),
        (Self::Char, b'C', "char", 2),
        (Self::Float, b'F', "float", 4),
        (Self::Double, b'D', "double", 8),
        (Self::Byte, b'B', "byte", 1),
        (Self::Short, b'S', "short", 2),
        (Self::Int, b'I', "int", 4),
        (Self::Long, b'J', "long", 8),
        (Self::Reference, b'L', "reference", 0),
    ];

    fn from_number(number: u8) -> Option<Self> {
        Some(Self::ALL.get(usize::from(number.checked_sub(4)?))?.0)
    }

    /// The type that a descriptor such as `I` or `[Ljava/lang/String;` starts with.
    pub(crate) fn from_descriptor(descriptor: &str) -> Option<Self> {
        let letter = descriptor.bytes().next().map(|first| if first == b'[' { b'L' } else { first })?;
        Self::ALL.iter().find(|row| row.1 == letter).map(|row| row.0)
    }

    /// The descriptor of the primitive type that Java source calls `name`.
    pub(crate) fn descriptor_of(name: &str) -> Option<char> {
        Self::ALL[..8].iter().find(|row| row.2 == name).map(|row| row.1.into())
    }

    /// As Java source spells a primitive type.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub(crate) fn size(self, reference_size: u64) -> u64 {
        if self == Self::Reference { reference_size } else { Self::ALL[self as usize].3 }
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

impl Shape {
    /// Decodes a class's layout helper; `None` if no class of Java objects has this value.
    pub fn from_layout_helper(helper: i32) -> Option<Self> {
        if helper >= 8 {
            // Bit 0 only says that allocation takes the slow path.
            let size = helper as u32 & !1;
            return size.is_multiple_of(8).then_some(Self::Instance { size });
        }
        let [log2_element_size, element, base, tag] = helper.to_le_bytes();
        let element = BasicType::from_number(element)?;
        let expected_tag = if element == BasicType::Reference { 0x80 } else { 0xc0 };
        (tag == expected_tag && log2_element_size <= 3 && (12..=24).contains(&base))
            .then_some(Self::Array(ArrayShape { element, base, log2_element_size }))
    }
}

//! `java.lang.String`.

use super::Java;
use crate::error::{bail, failure};
use crate::layout::{ArrayShape, Shape};
use crate::vm::{Class, Classes};
use crate::{Addr, Result, Text};
use std::borrow::Cow;

/// A value of `String.coder`.
const LATIN1: u8 = 0;

pub(super) struct Layout {
    class: Addr,
    size: u64,
    value: u64,
    /// From JDK 9: 0 for Latin-1 and 1 for UTF-16, in a `byte[]`. Before, a `char[]`.
    coder: Option<u64>,
    slice: Option<Slice>,
    array_class: Addr,
    array: ArrayShape,
}

/// Before 7u6, Strings shared arrays. These are the offsets of the fields that say which part is a String's.
#[derive(Clone, Copy)]
struct Slice {
    offset: u64,
    count: u64,
}

impl Layout {
    pub(super) fn resolve(classes: Classes<'_>) -> Result<Self> {
        let class = classes.well_known("String")?;

        let value = class.field("value")?;
        let array_class = classes.named(value.descriptor.as_str()).next();
        let Some((array_class, Shape::Array(array))) = array_class.map(|it| (it.address(), it.shape()))
        else {
            bail!("the JVM's data is damaged: the class of String's array is not loaded");
        };
        let slice = match (class.offset_of("offset")?, class.offset_of("count")?) {
            (Some(offset), Some(count)) => Some(Slice { offset, count }),
            _ => None,
        };
        let size = match class.shape() {
            Shape::Instance { size } => classes.vm().format.align(size.into()),
            Shape::Array(_) => 0,
        };
        Ok(Self {
            class: class.address(),
            size,
            value: value.offset,
            coder: class.offset_of("coder")?,
            slice,
            array_class,
            array,
        })
    }
}

/// Where a String's characters are.
#[derive(Clone, Copy)]
pub struct Characters {
    pub array: Addr,
    pub start: Addr,
    pub length: u32,
    pub is_utf16: bool,
}

impl Characters {
    pub fn byte_length(self) -> u64 {
        u64::from(self.length) << u8::from(self.is_utf16)
    }
}

impl<'a> Java<'a> {
    #[inline]
    pub fn is_string(self, class: Class<'_>) -> bool {
        class.address() == self.known.strings.class
    }

    pub fn is_string_at(self, address: Addr) -> bool {
        self.class_address(address) == Ok(self.known.strings.class)
    }

    /// The offset of a String's reference to its array.
    #[inline]
    pub fn string_value_offset(self) -> u64 {
        self.known.strings.value
    }

    /// The array of the String at `string`.
    #[inline(always)]
    pub fn string_array(self, string: Addr) -> Result<Addr> {
        if self.class_address(string)? != self.known.strings.class {
            return Err(failure!("the object at {string} should be a String, but its header says otherwise"));
        }
        Ok(self.vm().references.field(self.vm().memory(), string + self.known.strings.value)?)
    }

    /// The characters of `string`, whose array is `array`.
    #[inline(always)]
    pub fn characters(self, string: Addr, array: Addr) -> Result<Characters> {
        let layout = &self.known.strings;
        let memory = self.vm().memory();
        if array.is_null() || self.class_address(array)? != layout.array_class {
            return Err(failure!(
                "the String at {string} has no valid array: it is being made, or is damaged"
            ));
        }
        let elements = memory.u32(array + self.vm().format.size())?;
        let whole =
            Characters { array, start: array + layout.array.offset_of(0), length: elements, is_utf16: true };
        Ok(match (layout.coder, layout.slice) {
            (Some(coder), _) if memory.u8(string + coder)? == LATIN1 => {
                Characters { is_utf16: false, ..whole }
            }
            (Some(_), _) => Characters { length: elements / 2, ..whole },
            (None, Some(Slice { offset, count })) => Characters {
                start: array + layout.array.offset_of(memory.u32(string + offset)?),
                length: memory.u32(string + count)?,
                ..whole
            },
            (None, None) => whole,
        })
    }

    #[inline]
    pub fn bytes_of(self, characters: Characters) -> Result<Cow<'a, [u8]>> {
        Ok(self.vm().memory().bytes(characters.start, characters.byte_length())?)
    }

    #[inline(always)]
    pub fn text_of(self, characters: Characters) -> Result<Text> {
        let bytes = self.bytes_of(characters)?;
        Ok(if characters.is_utf16 { Text::from_utf16le(&bytes) } else { Text::from_latin1(&bytes) })
    }

    /// The bytes that a String takes, and those that its array takes.
    pub fn string_sizes(self, characters: Characters) -> (u64, u64) {
        let layout = &self.known.strings;
        (layout.size, self.vm().format.align(layout.array.offset_of(0) + characters.byte_length()))
    }

    pub fn string(self, string: Addr) -> Result<Text> {
        self.string_prefix(string, u32::MAX)
    }

    /// Up to `limit` characters of a String.
    pub fn string_prefix(self, string: Addr, limit: u32) -> Result<Text> {
        let all = self.characters(string, self.string_array(string)?)?;
        self.text_of(Characters { length: all.length.min(limit), ..all })
    }
}

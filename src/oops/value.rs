//! What a field, an element or a local holds.

use super::Java;
use crate::error::Fault;
use crate::layout::BasicType;
use crate::{Addr, Text};
use serde::{Serialize, Serializer};
use std::fmt;

/// What a field, an element or a local holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A `boolean`.
    Boolean(bool),
    /// A `char`: one UTF-16 code unit.
    Char(u16),
    /// A `byte`, `short`, `int` or `long`.
    Integer(i64),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// The address of an object, or null.
    Reference(Addr),
}

impl Value {
    /// The value of type `kind` in the low end of `bits`. A reference must be a plain address.
    pub(crate) fn from_bits(kind: BasicType, bits: u64) -> Self {
        match kind {
            BasicType::Boolean => Self::Boolean(bits as u8 != 0),
            BasicType::Char => Self::Char(bits as u16),
            BasicType::Byte => Self::Integer((bits as i8).into()),
            BasicType::Short => Self::Integer((bits as i16).into()),
            BasicType::Int => Self::Integer((bits as i32).into()),
            BasicType::Long => Self::Integer(bits as i64),
            BasicType::Float => Self::Float(f32::from_bits(bits as u32)),
            BasicType::Double => Self::Double(f64::from_bits(bits)),
            BasicType::Reference => Self::Reference(Addr(bits)),
        }
    }

    /// Its number, if it is an integer or a `boolean`.
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Boolean(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The object that it refers to, if it is a reference and not null.
    pub fn reference(self) -> Option<Addr> {
        if let Self::Reference(address) = self { address.non_null() } else { None }
    }
}

impl Java<'_> {
    /// The value in a field or an element.
    #[inline]
    pub fn value(self, slot: Addr, kind: BasicType) -> Result<Value, Fault> {
        let references = &self.vm().references;
        let memory = self.vm().memory();
        Ok(match kind {
            BasicType::Reference => Value::Reference(references.field(memory, slot)?),
            _ => Value::from_bits(kind, memory.uint(slot, kind.size(0))?),
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean(value) => value.fmt(f),
            Self::Char(unit) => write!(f, "'{}'", Text::from_utf16(&[unit])),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Reference(Addr::NULL) => f.write_str("null"),
            Self::Reference(address) => address.fmt(f),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // JSON has no number for these, and null would mean "unknown".
        let special = |value: f64| match value {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        };
        match *self {
            Self::Boolean(value) => value.serialize(serializer),
            Self::Char(unit) => Text::from_utf16(&[unit]).serialize(serializer),
            Self::Integer(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            Self::Double(value) if value.is_finite() => value.serialize(serializer),
            Self::Float(value) => special(value.into()).serialize(serializer),
            Self::Double(value) => special(value).serialize(serializer),
            Self::Reference(address) => address.non_null().serialize(serializer),
        }
    }
}

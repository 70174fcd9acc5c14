//! A value in a table.

use crate::model::{Objects, Scalar, Value};
use crate::{Addr, Harmless, Result, Text};
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

/// In the order in which SQLite sorts. An object is the text of its address.
#[derive(Clone, Debug)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(Arc<str>),
    Object(Addr),
}

impl Cell {
    /// Strings, boxes, enums, dates and the like read as their values.
    pub fn of(objects: &dyn Objects, value: Value) -> Result<Self> {
        Ok(match value {
            Value::Reference(Addr::NULL) => Self::Null,
            Value::Reference(address) => match objects.object(address)?.scalar()? {
                Some(Scalar::Primitive(value)) => Self::of(objects, value)?,
                Some(Scalar::Text(text)) => text.as_str().into(),
                Some(Scalar::Spelled(text)) => text.as_str().into(),
                None => Self::Object(address),
            },
            Value::Boolean(value) => value.into(),
            Value::Char(unit) => Text::from_utf16(&[unit]).as_str().into(),
            Value::Integer(number) => Self::Integer(number),
            Value::Float(number) if number.is_nan() => Self::Null,
            Value::Double(number) if number.is_nan() => Self::Null,
            // By way of its digits, 0.1f stays 0.1.
            Value::Float(number) => Self::Real(number.to_string().parse().guess().unwrap_or(number.into())),
            Value::Double(number) => Self::Real(number),
        })
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Object(address) => Some(address.to_string().into()),
            _ => None,
        }
    }

    /// The address that it spells.
    pub fn address(&self) -> Option<Addr> {
        u64::from_str_radix(self.text()?.strip_prefix("0x")?, 16).guess().map(Addr)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) if Arc::ptr_eq(a, b) => Ordering::Equal,
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Object(a), Self::Object(b)) if a.0.leading_zeros() / 4 == b.0.leading_zeros() / 4 => {
                a.cmp(b)
            }
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Real(a), Self::Real(b)) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
            (Self::Integer(a), Self::Real(_)) => Self::Real(*a as f64).compare(other),
            (Self::Real(_), Self::Integer(_)) => other.compare(self).reverse(),
            (Self::Null, _) | (_, Self::Null) => matches!(other, Self::Null).cmp(&matches!(self, Self::Null)),
            _ => self.text().cmp(&other.text()),
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&Text> for Cell {
    fn from(text: &Text) -> Self {
        text.as_str().into()
    }
}

impl From<bool> for Cell {
    fn from(value: bool) -> Self {
        Self::Integer(value.into())
    }
}

impl From<u64> for Cell {
    fn from(value: u64) -> Self {
        Self::Integer(value as i64)
    }
}

impl From<Addr> for Cell {
    fn from(address: Addr) -> Self {
        if address.is_null() { Self::Null } else { Self::Object(address) }
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Integer(number) => number.serialize(serializer),
            Self::Real(number) => Value::Double(*number).serialize(serializer),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Object(address) => address.serialize(serializer),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Integer(number) => number.fmt(f),
            Self::Real(number) => write!(f, "{number:?}"),
            Self::Text(text) => crate::Text::from(&**text).fmt(f),
            Self::Object(address) => address.fmt(f),
        }
    }
}

//! The JDK's classes whose objects are one value to a reader: dates, numbers, identifiers.

use super::{ClassKind, Object, Value};
use crate::{Addr, Harmless, Result, Text};
use num_bigint::{BigInt, Sign};
use std::fmt;

/// A larger scale is written as an exponent, and a larger number is not worked out.
const MOST_PLAIN_SCALE: i64 = 1000;
const MOST_MAGNITUDE_WORDS: u32 = 1 << 14;
/// The classes that keep their whole text in a field.
const TEXT_FIELDS: [(&str, &str); 5] = [
    ("java.io.File", "path"),
    ("java.net.URI", "string"),
    ("java.time.ZoneOffset", "id"),
    ("java.time.ZoneRegion", "id"),
    ("java.util.regex.Pattern", "pattern"),
];

/// What an object reads as.
pub enum Scalar {
    Primitive(Value),
    Text(Text),
    /// As `toString()` spells it, more or less.
    Spelled(String),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Primitive(value) => value.fmt(f),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Spelled(spelling) => Text::from(spelling.as_str()).fmt(f),
        }
    }
}

impl<'a> Object<'a> {
    /// `None` for an object that is more than one value.
    pub(crate) fn scalar(self) -> Result<Option<Scalar>> {
        if self.class.kind() == ClassKind::String {
            return Ok(Some(Scalar::Text(self.text()?)));
        }
        if self.class.extends("java/lang/Enum") {
            return Ok(Some(Scalar::Spelled(self.name()?.as_str().into())));
        }
        let name = self.class.name()?.as_str();
        if !name.starts_with("java.") {
            return Ok(None);
        }
        if let Some(value) = self.unboxed()? {
            return Ok(Some(Scalar::Primitive(value)));
        }
        if let Some(text) = self.builder_text()? {
            return Ok(Some(Scalar::Text(text)));
        }
        Ok(match name.strip_prefix("java.util.concurrent.atomic.") {
            Some("AtomicInteger" | "AtomicLong") => Some(Scalar::Primitive(self.get("value")?)),
            Some("AtomicBoolean") => Some(Scalar::Primitive(Value::Boolean(self.integer("value")? != 0))),
            Some("LongAdder") => {
                let cells = self.child("cells")?.map(Self::element_objects).transpose()?.unwrap_or_default();
                let parts =
                    cells.into_iter().map(|cell| cell.integer("value")).collect::<Result<Vec<_>>>()?;
                Some(Scalar::Primitive(Value::Integer(
                    parts.into_iter().fold(self.integer("base")?, i64::wrapping_add),
                )))
            }
            _ => self.spelled()?.map(Scalar::Spelled),
        })
    }

    /// What an `Optional`, an `AtomicReference` or a weak reference holds.
    pub(crate) fn wrapped(self) -> Result<Option<Value>> {
        Ok(match self.class.name()?.as_str() {
            "java.util.OptionalInt" | "java.util.OptionalLong" | "java.util.OptionalDouble"
                if self.integer("isPresent")? == 0 =>
            {
                Some(Value::Reference(Addr::NULL))
            }
            name if name.starts_with("java.util.Optional") => Some(self.get("value")?),
            "java.util.concurrent.atomic.AtomicReference" => Some(self.get("value")?),
            "java.lang.ref.WeakReference" | "java.lang.ref.SoftReference" => Some(self.get("referent")?),
            name if name.starts_with("java.util.concurrent.atomic.Atomic") && name.ends_with("Array") => {
                Some(self.get("array")?)
            }
            _ => None,
        })
    }

    fn spelled(self) -> Result<Option<String>> {
        let name = self.class.name()?.as_str();
        if let Some((_, field)) = TEXT_FIELDS.iter().find(|(class, _)| *class == name) {
            return Ok(self.text_at(&[field])?.map(|text| text.as_str().into()));
        }
        let number = |field| self.integer(field);
        // The parts are of other classes, unless the heap is damaged.
        let part = |field| -> Result<String> {
            let part = self.child(field)?.filter(|part| part.class != self.class);
            Ok(part.map(Self::spelled).transpose()?.flatten().unwrap_or_default())
        };
        let instant = |seconds, nanos: i64| {
            jiff::Timestamp::new(seconds, nanos as i32).guess().map(|time| time.to_string())
        };
        Ok(match name {
            "java.time.Instant" => instant(number("seconds")?, number("nanos")?),
            "java.util.Date" | "java.sql.Date" | "java.sql.Time" | "java.sql.Timestamp" => {
                let millis = number("fastTime")?;
                let nanos =
                    if self.has("nanos") { number("nanos")? } else { millis.rem_euclid(1000) * 1_000_000 };
                instant(millis.div_euclid(1000), nanos)
            }
            "java.time.LocalDate" => {
                Some(format!("{:04}-{:02}-{:02}", number("year")?, number("month")?, number("day")?))
            }
            "java.time.LocalTime" => {
                let [hour, minute, second] =
                    [number("hour")? as i8, number("minute")? as i8, number("second")? as i8];
                jiff::civil::Time::new(hour, minute, second, number("nano")? as i32)
                    .guess()
                    .map(|time| time.to_string())
            }
            "java.time.LocalDateTime" => Some(format!("{}T{}", part("date")?, part("time")?)),
            "java.time.OffsetDateTime" => Some(part("dateTime")? + &part("offset")?),
            "java.time.OffsetTime" => Some(part("time")? + &part("offset")?),
            "java.time.ZonedDateTime" if part("zone")? == part("offset")? => {
                Some(part("dateTime")? + &part("offset")?)
            }
            "java.time.ZonedDateTime" => {
                Some(format!("{}{}[{}]", part("dateTime")?, part("offset")?, part("zone")?))
            }
            "java.time.Duration" => Some(
                jiff::SignedDuration::new(number("seconds")?, (number("nanos")? % 1_000_000_000) as i32)
                    .to_string(),
            ),
            "java.time.Period" => {
                Some(format!("P{}Y{}M{}D", number("years")?, number("months")?, number("days")?))
            }
            "java.util.UUID" => {
                let hex = format!("{:016x}{:016x}", number("mostSigBits")?, number("leastSigBits")?);
                Some([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
            }
            "java.math.BigInteger" => self.big_integer()?,
            "java.math.BigDecimal" => {
                let digits = if number("intCompact")? == i64::MIN {
                    part("intVal")?
                } else {
                    number("intCompact")?.to_string()
                };
                Some(with_scale(&digits, number("scale")?)).filter(|_| !digits.is_empty())
            }
            _ => None,
        })
    }

    fn big_integer(self) -> Result<Option<String>> {
        let Some(magnitude) = self.child("mag")? else { return Ok(None) };
        let Some(length @ ..MOST_MAGNITUDE_WORDS) = magnitude.length()? else { return Ok(None) };
        let bytes = self.objects().elements(magnitude, length)?;
        let words = bytes.as_chunks().0.iter().rev().map(|&word| u32::from_le_bytes(word)).collect();
        Ok(Some(
            BigInt::new(if self.integer("signum")? < 0 { Sign::Minus } else { Sign::Plus }, words)
                .to_string(),
        ))
    }
}

fn with_scale(unscaled: &str, scale: i64) -> String {
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    match scale {
        0 => unscaled.into(),
        1..=MOST_PLAIN_SCALE => {
            let padded = format!("{digits:0>width$}", width = scale as usize + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{unscaled}E{:+}", -scale),
    }
}

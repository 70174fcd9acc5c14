//! Text that came from the target: whole in JSON, harmless on a terminal.

use serde::{Serialize, Serializer};
use std::fmt::{self, Write};
use std::path::Path;

/// The first of the three bytes of a surrogate in modified UTF-8.
const SURROGATE_LEAD: u8 = 0xed;

/// A Java string. `Display` escapes control characters, so printing one is always safe.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text {
    lossy: String,
    /// The exact units, kept only when a lone surrogate makes `lossy` inexact.
    units: Option<Box<[u16]>>,
}

impl Text {
    /// Each byte is a character, as in a compact String.
    #[inline]
    pub fn from_latin1(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(ascii) if ascii.is_ascii() => ascii.into(),
            _ => bytes.iter().copied().map(char::from).collect::<String>().into(),
        }
    }

    /// Lone surrogates are kept.
    pub fn from_utf16(units: &[u16]) -> Self {
        match String::from_utf16(units) {
            Ok(exact) => exact.into(),
            Err(_) => Self { lossy: String::from_utf16_lossy(units), units: Some(units.into()) },
        }
    }

    /// The same, from the little-endian bytes of the units.
    pub fn from_utf16le(bytes: &[u8]) -> Self {
        let (pairs, _) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
        Self::from_utf16(&units)
    }

    /// Decodes the JVM's modified UTF-8.
    pub fn from_modified_utf8(bytes: &[u8]) -> Self {
        if let Ok(exact) = simd_cesu8::mutf8::decode(bytes) {
            return exact.into_owned().into();
        }
        // A class file may hold lone surrogates, which no UTF-8 decoder accepts.
        let mut units = Vec::new();
        let mut rest = bytes;
        while !rest.is_empty() {
            if let [SURROGATE_LEAD, high @ 0xa0..=0xbf, low, tail @ ..] = rest {
                units.push(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f));
                rest = tail;
            } else {
                let end = memchr::memchr(SURROGATE_LEAD, &rest[1..]).map_or(rest.len(), |next| next + 1);
                units.extend(simd_cesu8::mutf8::decode_lossy(&rest[..end]).encode_utf16());
                rest = &rest[end..];
            }
        }
        Self::from_utf16(&units)
    }

    /// The text with U+FFFD for each lone surrogate, and nothing escaped: for matching, not for printing.
    pub fn as_str(&self) -> &str {
        &self.lossy
    }

    /// A class's name without its package.
    pub(crate) fn simple_name(&self) -> Self {
        self.as_str().rsplit('.').next().unwrap_or_default().into()
    }

    /// Its exact UTF-16 code units.
    pub fn units(&self) -> Vec<u16> {
        match &self.units {
            Some(exact) => exact.to_vec(),
            None => self.lossy.encode_utf16().collect(),
        }
    }

    /// What `String.hashCode` gives.
    pub fn java_hash(&self) -> u32 {
        self.units().iter().fold(0, |hash: u32, &unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
    }

    /// In quotes, and cut to `limit` characters with a note of how many there are.
    pub fn quoted(&self, limit: usize) -> String {
        match self.lossy.char_indices().nth(limit) {
            None => format!("\"{self}\""),
            Some((cut, _)) => {
                format!("\"{}\"… ({} characters)", Self::from(&self.lossy[..cut]), self.lossy.chars().count())
            }
        }
    }

    fn escape(&self, out: &mut impl Write) -> fmt::Result {
        for decoded in char::decode_utf16(self.units()) {
            match decoded {
                Ok(c @ ('\n' | '\r' | '\t' | '\\')) => write!(out, "{}", c.escape_default())?,
                Ok(c) if steers_terminal(c) => write!(out, "\\u{:04x}", u32::from(c))?,
                Ok(c) => out.write_char(c)?,
                Err(lone) => write!(out, "\\u{:04x}", lone.unpaired_surrogate())?,
            }
        }
        Ok(())
    }
}

/// Controls, line separators, and the marks that reorder what a reader sees.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl From<String> for Text {
    fn from(lossy: String) -> Self {
        Self { lossy, units: None }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&Path> for Text {
    fn from(path: &Path) -> Self {
        path.to_string_lossy().into_owned().into()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Unlike `all`, this has no early exit, so it is vectorised.
        let is_plain = |bytes: &[u8]| {
            bytes.iter().fold(true, |plain, &b| plain & matches!(b, b' '..=b'~') & (b != b'\\'))
        };
        // Names are short, so the rest is tested as one more whole chunk.
        let bytes = self.lossy.as_bytes();
        let whole =
            |last: &[u8; 16]| is_plain(last) && bytes.as_chunks::<16>().0.iter().all(|chunk| is_plain(chunk));
        if bytes.last_chunk().map_or_else(|| is_plain(bytes), whole) {
            return f.pad(&self.lossy);
        }
        let mut escaped = String::new();
        self.escape(&mut escaped)?;
        f.pad(&escaped)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.units {
            None => serializer.serialize_str(&self.lossy),
            Some(units) => crate::json::approximating(units, || serializer.serialize_str(&self.lossy)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_escaped_for_display() {
        let text = Text::from("a\n\x1b[2J\0\\é\u{202e}\u{9b}😀");
        assert_eq!(text.to_string(), "a\\n\\u001b[2J\\u0000\\\\é\\u202e\\u009b😀");
    }

    #[test]
    fn lone_surrogates_survive() {
        let text = Text::from_modified_utf8(b"a\xed\xa0\x80\xc0\x80\xed\xa0\xbd\xed\xb8\x80");
        assert_eq!(text.units(), [0x61, 0xd800, 0, 0xd83d, 0xde00]);
        assert_eq!(text.to_string(), "a\\ud800\\u0000😀");
        assert_eq!(serde_json::json!(text), "a\u{fffd}\0😀");
    }
}

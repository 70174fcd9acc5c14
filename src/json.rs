//! JSON that every reader accepts, and that loses nothing.
//!
//! JSON's readers refuse a lone surrogate, so a [`Text`](crate::Text) has U+FFFD in its place. Its exact code
//! units then follow under the same key with `_utf16` added. For a list of texts, that key has a list with
//! `null` for each exact one.

use crate::Harmless;
use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use serde_json::value::RawValue;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};

const SUFFIX: &str = "_utf16";

thread_local! {
    /// The units of the inexact text that is being written. serde has no way to pass them to the formatter.
    static UNITS: Cell<Option<String>> = const { Cell::new(None) };
    static MET_INEXACT: Cell<bool> = const { Cell::new(false) };
}

/// Runs `serialize`, which writes a string that only approximates `units`.
#[cold]
pub fn approximating<T>(units: &[u16], serialize: impl FnOnce() -> T) -> T {
    MET_INEXACT.set(true);
    UNITS.set(serde_json::to_string(units).guess());
    let outcome = serialize();
    UNITS.take();
    outcome
}

pub fn write(sink: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(sink, WithUnits::default()))?)
}

/// The same as [`write`], but faster: nearly always there is no need to keep track of the keys.
#[inline]
pub fn append(buffer: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    let start = buffer.len();
    serde_json::to_writer(&mut *buffer, value)?;
    if MET_INEXACT.get() {
        buffer.truncate(start);
        write(buffer, value)?;
        MET_INEXACT.set(false);
    }
    Ok(())
}

#[derive(Default)]
struct WithUnits {
    /// The keys that lead to the value that is being written, one after another, and where each starts.
    keys: Vec<u8>,
    key_starts: Vec<usize>,
    is_in_key: bool,
    lists: Vec<List>,
    /// The units, as JSON, of the value that has just been written.
    units: Option<String>,
}

#[derive(Default)]
struct List {
    length: usize,
    /// The units of its elements, up to the last one that is inexact.
    units: Vec<String>,
}

impl Formatter for WithUnits {
    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.key_starts.push(self.keys.len());
        self.is_in_key = true;
        CompactFormatter.begin_object_key(writer, first)
    }

    fn end_object_key<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.is_in_key = false;
        self.units = None;
        Ok(())
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if self.is_in_key {
            self.keys.extend_from_slice(fragment.as_bytes());
        }
        writer.write_all(fragment.as_bytes())
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()> {
        if !self.is_in_key {
            return CompactFormatter.write_char_escape(writer, escape);
        }
        let start = self.keys.len();
        CompactFormatter.write_char_escape(&mut self.keys, escape)?;
        writer.write_all(&self.keys[start..])
    }

    fn end_string<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.units = UNITS.take();
        CompactFormatter.end_string(writer)
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        let start = self.key_starts.pop().unwrap_or_default();
        if let Some(units) = self.units.take() {
            write!(writer, ",\"{}{SUFFIX}\":{units}", String::from_utf8_lossy(&self.keys[start..]))?;
        }
        self.keys.truncate(start);
        Ok(())
    }

    fn begin_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.lists.push(List::default());
        CompactFormatter.begin_array(writer)
    }

    fn end_array_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        if let Some(list) = self.lists.last_mut() {
            if let Some(units) = self.units.take() {
                list.units.resize(list.length, "null".into());
                list.units.push(units);
            }
            list.length += 1;
        }
        Ok(())
    }

    fn end_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        if let Some(mut list) = self.lists.pop().filter(|list| !list.units.is_empty()) {
            list.units.resize(list.length, "null".into());
            self.units = Some(format!("[{}]", list.units.join(",")));
        }
        CompactFormatter.end_array(writer)
    }
}

/// Passes JSON Lines on. DuckDB takes its columns from the first 20,480 rows and refuses a key that comes
/// later, so one early row of a long listing has the units of all its texts.
pub struct Listing<'a> {
    sink: &'a mut dyn Write,
    /// The output so far, until it is known to be long.
    held: Option<Vec<u8>>,
    rows: usize,
}

impl<'a> Listing<'a> {
    const LONG_ROWS: usize = 20_000;
    const LONG_BYTES: usize = 32 << 20;

    pub fn new(sink: &'a mut dyn Write) -> Self {
        Self { sink, held: Some(Vec::new()), rows: 0 }
    }

    pub fn finish(self) -> io::Result<()> {
        self.sink.write_all(&self.held.unwrap_or_default())
    }

    fn release(&mut self, output: &[u8]) -> io::Result<()> {
        // An empty list would not tell DuckDB the type.
        let has_no_empty_text = |row: &&[u8]| memchr::memmem::find(row, b":\"\"").is_none();
        let mut rows = output.split(|&byte| byte == b'\n');
        let early = rows.clone().find(has_no_empty_text).filter(|row| !row.is_empty()).or(rows.next());
        let mut declarations = BTreeMap::new();
        if let Ok(row) = serde_json::from_slice(early.unwrap_or_default()) {
            declare(row, &mut declarations);
        }
        let mut done = 0;
        for (address, declaration) in declarations {
            let offset = address - output.as_ptr().addr();
            self.sink.write_all(&output[done..offset])?;
            self.sink.write_all(declaration.as_bytes())?;
            done = offset;
        }
        self.sink.write_all(&output[done..])
    }
}

/// Notes what to insert after each text in `value`, by the address of the text's end.
fn declare(value: &RawValue, declarations: &mut BTreeMap<usize, String>) {
    if let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
        for element in elements {
            declare(element, declarations);
        }
        return;
    }
    let Ok(members) = serde_json::from_str::<BTreeMap<&str, &RawValue>>(value.get()) else { return };
    for (key, member) in &members {
        let json = member.get();
        let Ok(text) = serde_json::from_str::<String>(json) else {
            declare(member, declarations);
            continue;
        };
        let is_address = text.starts_with("0x") && *key != "value";
        if !is_address && !members.contains_key(format!("{key}{SUFFIX}").as_str()) {
            let units = serde_json::Value::from_iter(text.encode_utf16());
            declarations.insert(json.as_ptr().addr() + json.len(), format!(",\"{key}{SUFFIX}\":{units}"));
        }
    }
}

impl Write for Listing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes)?;
        Ok(bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(held) = &mut self.held else { return self.sink.write_all(bytes) };
        held.extend_from_slice(bytes);
        self.rows += memchr::memchr_iter(b'\n', bytes).count();
        if self.rows < Self::LONG_ROWS && held.len() < Self::LONG_BYTES {
            return Ok(());
        }
        let output = std::mem::take(held);
        self.held = None;
        self.release(&output)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Text;

    #[test]
    fn exact_units_follow_their_text_at_any_depth() {
        let odd = Text::from_utf16(&[0x61, 0xd800]);
        let plain = Text::from("b");
        let value =
            (BTreeMap::from([("x\"", &odd), ("y", &plain)]), BTreeMap::from([("z", [&plain, &odd, &plain])]));
        let mut json = Vec::new();
        append(&mut json, &value).unwrap();
        assert_eq!(
            String::from_utf8(json).unwrap(),
            concat!(
                r#"[{"x\"":"a�","x\"_utf16":[97,55296],"y":"b"},"#,
                r#"{"z":["b","a�","b"],"z_utf16":[null,[97,55296],null]}]"#
            )
        );
    }
}

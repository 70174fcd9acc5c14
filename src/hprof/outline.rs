//! The records outside the heap segments: names, classes' names and stacks.

use super::{Reader, tag};
use crate::error::{bail, failure};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// "JAVA PROFILE 1.0.2", a zero, the size of an id, and the time.
const FILE_HEADER: usize = 31;
const RECORD_HEADER: usize = 9;

pub struct Frame {
    pub method: u64,
    pub file: u64,
    /// The serial number of its class.
    pub class: u32,
    pub line: i32,
}

#[derive(Default)]
pub struct Outline {
    pub id_size: usize,
    /// When it was written, in milliseconds from 1970.
    pub time: u64,
    pub names: FxHashMap<u64, Range<usize>>,
    /// By the id of a class, that of its name. By its serial number, its id.
    pub class_names: FxHashMap<Addr, u64>,
    pub class_ids: FxHashMap<u32, Addr>,
    pub frames: FxHashMap<u64, Frame>,
    /// By serial number, where the ids of a stack's frames are.
    pub traces: FxHashMap<u32, Range<usize>>,
    pub segments: Vec<Range<usize>>,
    pub is_truncated: bool,
}

impl Outline {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let Some(header) = bytes.get(..FILE_HEADER) else {
            bail!("it ends within its HPROF header; copy it again")
        };
        let mut file = Reader { bytes, id_size: 8 };
        match &header[..19] {
            b"JAVA PROFILE 1.0.1\0" | b"JAVA PROFILE 1.0.2\0" => {}
            b"JAVA PROFILE 1.0.3\0" => bail!(
                "it is a heap dump of Android, and hsinspect reads only HotSpot's; open it in Android Studio"
            ),
            _ => bail!("it is an HPROF file of an unknown version"),
        }
        let time = file.id(23).unwrap_or_default().0;
        file.id_size = file
            .u32(19)
            .filter(|size| [4, 8].contains(size))
            .ok_or_else(|| failure!("its HPROF header is damaged"))? as usize;
        let mut outline = Self { id_size: file.id_size, time, is_truncated: true, ..Self::default() };
        let mut at = FILE_HEADER;
        while let Some(length) = file.u32(at + 5) {
            let tag = bytes[at];
            let start = at + RECORD_HEADER;
            let mut end = start + length as usize;
            // Old releases fill in a segment's length only after they have written it.
            if [tag::HEAP, tag::SEGMENT].contains(&tag)
                && length == 0
                && !matches!(bytes.get(end), Some(&(tag::SEGMENT | tag::END)))
            {
                end = usize::MAX;
            }
            outline.add(tag, Reader { bytes: &bytes[..end.min(bytes.len())], ..file }, start);
            if end > bytes.len() {
                return Ok(outline);
            }
            outline.is_truncated &= ![tag::HEAP, tag::END].contains(&tag);
            at = end;
        }
        Ok(outline)
    }

    /// `record` ends where this one does. One that is too short is left out, and missed when it is needed.
    fn add(&mut self, tag: u8, record: Reader<'_>, at: usize) -> Option<()> {
        let size = record.id_size;
        let end = record.bytes.len();
        match tag {
            tag::NAME => _ = self.names.insert(record.id(at)?.0, at + size..end),
            tag::LOAD_CLASS => {
                let id = record.id(at + 4)?;
                self.class_names.insert(id, record.id(at + 8 + size)?.0);
                self.class_ids.insert(record.u32(at)?, id);
            }
            tag::FRAME => {
                let frame = Frame {
                    method: record.id(at + size)?.0,
                    file: record.id(at + 3 * size)?.0,
                    class: record.u32(at + 4 * size)?,
                    line: record.u32(at + 4 * size + 4)? as i32,
                };
                self.frames.insert(record.id(at)?.0, frame);
            }
            tag::TRACE => _ = self.traces.insert(record.u32(at)?, end.min(at + 12)..end),
            tag::HEAP | tag::SEGMENT => self.segments.push(at..end),
            _ => {}
        }
        Some(())
    }
}

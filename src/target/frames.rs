//! zstd's seekable format: independent frames, and then a table of their sizes in a frame that others skip.
//! Only the frames that are read need be unpacked.

use super::{files, scratch};
use crate::{Result, Text};
use memmap2::Mmap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

/// The unpacked size of each frame but the last.
pub const FRAME: u64 = 128 << 10;
const LEVEL: i32 = 1;
const TABLE_MAGIC: u32 = 0x184d_2a5e;
const SEEKABLE_MAGIC: u32 = 0x8f92_eab1;
/// The table's magic number and length.
const TABLE_HEADER: usize = 8;
/// The count of frames, a byte of flags and the magic number.
const FOOTER: usize = 9;

pub fn compressor() -> io::Result<zstd::bulk::Compressor<'static>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    Ok(compressor)
}

/// `sizes` has each frame's, packed and unpacked.
pub fn write_table(sizes: &[[u32; 2]], sink: &mut dyn Write) -> io::Result<()> {
    let head = [TABLE_MAGIC, (size_of_val(sizes) + FOOTER) as u32];
    let words = head.into_iter().chain(sizes.iter().flatten().copied()).chain([sizes.len() as u32]);
    let table: Vec<_> =
        words.flat_map(u32::to_le_bytes).chain([0]).chain(SEEKABLE_MAGIC.to_le_bytes()).collect();
    sink.write_all(&table)
}

pub struct Frames {
    packed: Mmap,
    /// Where each frame starts, and where the last one ends.
    starts: Vec<usize>,
    length: u64,
    /// Has a hole for each frame that has not been asked for.
    pub unpacked: File,
    /// For each frame, whether it could be unpacked.
    outcomes: Vec<OnceLock<bool>>,
    failure: OnceLock<String>,
}

impl Frames {
    /// `None` unless the file is a core in frames of our size. Any other is unpacked as a stream.
    pub fn open(file: &File) -> Result<Option<Self>> {
        let packed = files::map_file(file)?;
        let Some((starts, length)) = read_table(&packed) else { return Ok(None) };
        let unpacked = scratch::on_disk()?;
        if scratch::is_in_memory(&unpacked)? {
            return Ok(None);
        }
        unpacked.set_len(length)?;
        let outcomes = starts[1..].iter().map(|_| OnceLock::new()).collect();
        let frames = Self { packed, starts, length, unpacked, outcomes, failure: OnceLock::new() };
        let mut magic = [0; 4];
        let is_core = frames.unpack(0)
            && frames.unpacked.read_exact_at(&mut magic, 0).is_ok()
            && &magic == goblin::elf::header::ELFMAG;
        Ok(is_core.then_some(frames))
    }

    /// Unpacks the frame at the start of `range`, and gives the part of the range that is in it.
    #[inline]
    pub fn ready(&self, range: Range<u64>) -> Option<Range<u64>> {
        let frame = range.start / FRAME;
        self.unpack(frame as usize).then(|| range.start..range.end.min((frame + 1) * FRAME))
    }

    /// Unpacks a range, and gives where its readable part ends.
    pub fn unpack_all(&self, range: Range<u64>) -> u64 {
        let mut frames = range.start / FRAME..range.end.min(self.length).div_ceil(FRAME);
        frames
            .find(|&frame| !self.unpack(frame as usize))
            .map_or(range.end, |frame| range.start.max(frame * FRAME))
    }

    /// Why a frame that was needed could not be unpacked.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    #[inline]
    fn unpack(&self, frame: usize) -> bool {
        let unpack = || self.write(frame).map_err(|cause| self.failure.get_or_init(|| cause)).is_ok();
        self.outcomes.get(frame).is_some_and(|outcome| *outcome.get_or_init(unpack))
    }

    fn write(&self, frame: usize) -> Result<(), String> {
        let offset = frame as u64 * FRAME;
        let length = FRAME.min(self.length - offset) as usize;
        let bytes =
            match zstd::bulk::decompress(&self.packed[self.starts[frame]..self.starts[frame + 1]], length) {
                Ok(bytes) if bytes.len() == length => bytes,
                _ => {
                    return Err(format!(
                        "the compressed core is damaged at byte {}; copy it again",
                        self.starts[frame]
                    ));
                }
            };
        self.unpacked.write_all_at(&bytes, offset).map_err(|cause| {
            format!(
                "cannot unpack the core into {}: {cause}; set TMPDIR to a folder with more room",
                Text::from(scratch::folder().as_path())
            )
        })
    }
}

/// Where the frames start, and their unpacked length.
fn read_table(packed: &[u8]) -> Option<(Vec<usize>, u64)> {
    let (rest, footer) = packed.split_last_chunk::<FOOTER>()?;
    if footer[4] != 0 || footer[5..] != SEEKABLE_MAGIC.to_le_bytes() {
        return None;
    }
    let count = u32::from_le_bytes(*footer.first_chunk()?) as usize;
    let table = rest.len().checked_sub(8 * count)?;
    let mut starts = vec![0];
    let mut length = 0;
    for (index, &[packed, unpacked]) in rest[table..].as_chunks().0.as_chunks().0.iter().enumerate() {
        let unpacked = u64::from(u32::from_le_bytes(unpacked));
        if length != index as u64 * FRAME || !(1..=FRAME).contains(&unpacked) {
            return None;
        }
        starts.push(starts[index] + u32::from_le_bytes(packed) as usize);
        length += unpacked;
    }
    (count > 0 && starts[count] + TABLE_HEADER == table).then_some((starts, length))
}

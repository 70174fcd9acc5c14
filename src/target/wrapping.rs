//! What a core may come wrapped in, in any nesting: a compressor's format, a tar archive, or a report of
//! apport.

use crate::{Harmless, Text};
use base64::Engine;
use goblin::elf::{Elf, header};
use std::io::{self, BufRead, BufReader, Read};

/// Enough of the start of a stream to tell its format.
pub const HEAD: u64 = 1024;
const BUFFER: usize = 1 << 20;
/// An archive can be made to hold itself.
const DEEPEST: usize = 8;

#[derive(Clone, Copy)]
pub enum Wrapping {
    Gzip,
    Zstd,
    Xz,
    Lz4,
    /// A frame of zstd or lz4 with no contents, with which a parallel compressor starts.
    SkippableFrame {
        length: u64,
    },
    Tar,
    /// Ubuntu's `/var/crash/*.crash`.
    Apport,
}

impl Wrapping {
    pub fn of(head: &[u8]) -> Option<Self> {
        Some(match *head {
            [0x7f, b'E', b'L', b'F', ..] => return None,
            _ if head.starts_with(super::imposters::HPROF) => return None,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Self::Lz4,
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] => {
                Self::SkippableFrame { length: 8 + u64::from(u32::from_le_bytes([a, b, c, d])) }
            }
            _ if head.get(257..262) == Some(b"ustar") => Self::Tar,
            _ if head.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"ProblemType: ")) => {
                Self::Apport
            }
            _ => return None,
        })
    }
}

/// What is inside all the wrappings.
pub enum Contents<'a> {
    /// With its name, if it is in an archive.
    Core {
        bytes: &'a mut dyn Read,
        member: Option<&'a Text>,
    },
    /// The first bytes of something else.
    Other(&'a [u8]),
    ArchiveWithoutCore,
    ReportWithoutCore,
}

pub type Visit<'v> = &'v mut dyn FnMut(Contents<'_>) -> io::Result<()>;

/// Calls `visit` with each core in `source`, or else with what is there instead.
pub fn unwrap(source: &mut dyn Read, visit: Visit<'_>) -> io::Result<()> {
    unwrap_layer(source, None, 0, visit)
}

fn unwrap_layer(
    source: &mut dyn Read,
    member: Option<&Text>,
    depth: usize,
    visit: Visit<'_>,
) -> io::Result<()> {
    let mut head = Vec::new();
    source.take(HEAD).read_to_end(&mut head)?;
    let mut whole = head.as_slice().chain(source);
    let Some(wrapping) = Wrapping::of(&head).filter(|_| depth < DEEPEST) else {
        let is_core = Elf::parse_header(&head).guess().is_some_and(|header| header.e_type == header::ET_CORE);
        return visit(if is_core || head.starts_with(super::imposters::HPROF) {
            Contents::Core { bytes: &mut whole, member }
        } else {
            Contents::Other(&head)
        });
    };
    let mut packed = BufReader::with_capacity(BUFFER, whole);
    let mut inner: Box<dyn Read> = match wrapping {
        Wrapping::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Wrapping::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(packed)?;
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        Wrapping::Xz => Box::new(lzma_rust2::XzReader::new(packed, true)),
        Wrapping::Lz4 => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(packed))),
        Wrapping::SkippableFrame { length } => {
            io::copy(&mut packed.by_ref().take(length), &mut io::sink())?;
            Box::new(packed)
        }
        Wrapping::Tar => return unwrap_members(packed, depth, visit),
        Wrapping::Apport => match ApportCore::find(packed)? {
            Some(core) => Box::new(core),
            None => return visit(Contents::ReportWithoutCore),
        },
    };
    unwrap_layer(&mut inner, member, depth + 1, visit)
}

fn unwrap_members(packed: impl Read, depth: usize, visit: Visit<'_>) -> io::Result<()> {
    let mut archive = tar::Archive::new(packed);
    let mut has_core = false;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = Text::from(&*entry.path()?);
        let mut is_core = false;
        let outcome = unwrap_layer(&mut entry, Some(&name), depth + 1, &mut |contents| {
            if let Contents::Core { .. } = contents {
                is_core = true;
                visit(contents)?;
            }
            Ok(())
        });
        // A damaged log beside the core is no loss. Damage to the archive itself stops the next entry too.
        if is_core {
            has_core = true;
            outcome?;
        }
    }
    // A compressor's checksum comes after the archive's end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    if has_core { Ok(()) } else { visit(Contents::ArchiveWithoutCore) }
}

/// The decoder reports the end of each frame as the end of the input.
struct Lz4Frames<R: Read>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
        }
    }
}

/// The value of a report's `CoreDump` key: indented lines, each encoded in base64 by itself.
struct ApportCore<R> {
    report: R,
    is_within_line: bool,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> ApportCore<R> {
    fn find(mut report: R) -> io::Result<Option<Self>> {
        loop {
            let line = part_of_line(&mut report)?;
            if line.is_empty() {
                return Ok(None);
            }
            if line.trim_ascii_end() == b"CoreDump: base64" {
                return Ok(Some(Self { report, is_within_line: false, decoded: io::Cursor::default() }));
            }
        }
    }
}

/// The rest of a line or, if that is long, a whole number of base64's groups.
fn part_of_line(report: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    report.take(BUFFER as u64).read_until(b'\n', &mut part)?;
    Ok(part)
}

impl<R: BufRead> Read for ApportCore<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            if !self.is_within_line {
                if !self.report.fill_buf()?.starts_with(b" ") {
                    return Ok(0);
                }
                self.report.consume(1);
            }
            let part = part_of_line(&mut self.report)?;
            self.is_within_line = part.len() == BUFFER && !part.ends_with(b"\n");
            let bytes = base64::prelude::BASE64_STANDARD.decode(part.trim_ascii_end());
            self.decoded = io::Cursor::new(bytes.map_err(io::Error::other)?);
        }
        self.decoded.read(buffer)
    }
}

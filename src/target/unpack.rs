//! Compressed cores. Reading a core jumps about, so it is first unpacked, without its zeros.

use super::scratch;
use crate::error::{bail, failure};
use crate::{Progress, Result, Text};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc;

const BLOCK: usize = 1 << 20;
const PAGE: usize = 4096;

/// A reader of the contents, if `packed` is in a format that we know.
pub fn decoder<'a>(head: &[u8], packed: impl BufRead + 'a) -> Option<io::Result<Box<dyn Read + 'a>>> {
    Some(Ok(match head {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        // A parallel compressor may start with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let decoder =
                zstd::Decoder::with_buffer(packed).and_then(|mut it| it.window_log_max(31).map(|()| it));
            return Some(decoder.map(|decoder| Box::new(decoder) as _));
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(packed, true)),
        [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
            Box::new(lz4_flex::frame::FrameDecoder::new(packed))
        }
        _ => return None,
    }))
}

/// The contents of `file` if it is compressed, and why they end early if they do.
pub fn unpack(file: &File, name: &Text, progress: &dyn Progress) -> Result<Option<(File, Option<String>)>> {
    let mut packed = io::BufReader::with_capacity(BLOCK, file);
    let head = packed.fill_buf()?.iter().take(8).copied().collect::<Vec<_>>();
    let Some(decoder) = decoder(&head, packed) else { return Ok(None) };
    let (mut decoder, unpacked) = (decoder?, scratch::on_disk()?);
    progress.begin("Unpacking", file.metadata()?.len());
    let (blocks, to_write) = mpsc::sync_channel::<Vec<u8>>(4);
    let (written, problem) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_sparsely(&unpacked, to_write));
        let (mut problem, mut reported, mut is_first) = (None, 0, true);
        while problem.is_none() {
            let mut block = Vec::with_capacity(BLOCK);
            problem = decoder.by_ref().take(BLOCK as u64).read_to_end(&mut block).err();
            // What is no ELF file is not worth the disk.
            let is_last =
                block.is_empty() || (std::mem::take(&mut is_first) && !block.starts_with(b"\x7fELF"));
            if blocks.send(block).is_err() || is_last {
                break;
            }
            let position = io::Seek::stream_position(&mut &*file).unwrap_or(reported);
            progress.advance(position - std::mem::replace(&mut reported, position));
        }
        drop(blocks);
        (writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), problem)
    });
    let folder = Text::from(scratch::folder().as_path());
    let length = written.map_err(|cause| {
        failure!("cannot unpack {name} into {folder}: {cause}; set TMPDIR to a folder with more room")
    })?;
    match problem {
        Some(cause) if length == 0 => bail!("cannot unpack {name}: {cause}; copy it again"),
        problem => Ok(Some((
            unpacked,
            problem.map(|cause| format!("{name} is damaged or truncated, and unpacks only in part: {cause}")),
        ))),
    }
}

fn write_sparsely(file: &File, blocks: mpsc::Receiver<Vec<u8>>) -> io::Result<u64> {
    let mut offset = 0;
    for block in blocks {
        let is_blank: Vec<_> =
            block.chunks(PAGE).map(|page| page.iter().fold(0, |any, byte| any | byte) == 0).collect();
        let mut rest = &block[..];
        for run in is_blank.chunk_by(|a, b| a == b) {
            let bytes;
            (bytes, rest) = rest.split_at(rest.len().min(run.len() * PAGE));
            if !run[0] {
                file.write_all_at(bytes, offset)?;
            }
            offset += bytes.len() as u64;
        }
    }
    file.set_len(offset).map(|()| offset)
}

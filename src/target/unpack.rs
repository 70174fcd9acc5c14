//! Cores that are wrapped, or on a pipe. Reading a core jumps about, so it is first unpacked, without its
//! zeros.

use super::imposters::what_it_is;
use super::wrapping::{self, Contents, Wrapping};
use super::{budget, files, scratch};
use crate::error::{bail, failure};
use crate::target::frames::Frames;
use crate::{Error, Progress, Result, Text};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::mpsc;

const BLOCK: usize = 1 << 20;
const PAGE: usize = 4096;

/// A file that can be mapped.
pub struct Unpacked {
    pub file: File,
    /// Why it ends early, if it does.
    pub problem: Option<String>,
    /// If there are any, `file` is filled only as they are asked for.
    pub frames: Option<Frames>,
}

pub fn is_standard_input(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0"].iter().any(|name| path.as_os_str() == *name)
}

pub fn open(path: &Path, name: &Text, progress: &dyn Progress) -> Result<Unpacked> {
    let file = open_source(path).map_err(|cause| {
        failure!("cannot open {name}: {cause}; give the path of a core file or the pid of a running JVM")
    })?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return unpack(&mut &file, name);
    }
    let mut head = Vec::new();
    (&file).take(wrapping::HEAD).read_to_end(&mut head)?;
    if Wrapping::of(&head).is_none() {
        return Ok(Unpacked { file, problem: None, frames: None });
    }
    if let Some(frames) = Frames::open(&file)? {
        return Ok(Unpacked { file: frames.unpacked.try_clone()?, problem: None, frames: Some(frames) });
    }
    progress.begin("Unpacking", metadata.len());
    unpack(&mut head.as_slice().chain(Counted { file, progress }), name)
}

fn open_source(path: &Path) -> io::Result<File> {
    if is_standard_input(path) {
        if io::stdin().is_terminal() {
            return Err(io::Error::other("it is a terminal"));
        }
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    if fs::metadata(path)?.file_type().is_fifo() { File::open(path) } else { files::open(path) }
}

struct Counted<'a> {
    file: File,
    progress: &'a dyn Progress,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&count| self.progress.advance(count as u64))
    }
}

fn unpack(source: &mut dyn Read, name: &Text) -> Result<Unpacked> {
    let file = scratch::on_disk()?;
    let mut first_core: Option<Text> = None;
    let mut refusal: Option<Error> = None;
    let damage = wrapping::unwrap(source, &mut |contents| {
        refusal = Some(match contents {
            Contents::Core { bytes, member } => {
                let member = member.unwrap_or(name);
                match first_core.replace(member.clone()) {
                    Some(first) => failure!(
                        "{name} holds several cores, such as {first} and {member}; \
                         give one, as in `tar -xOf ARCHIVE MEMBER | hsinspect -`"
                    ),
                    None => match copy_sparsely(bytes, &file, name) {
                        Ok(read) => return read,
                        Err(error) => error,
                    },
                }
            }
            Contents::Other([]) => failure!("nothing came from {name}; check the command that wrote it"),
            Contents::Other(head) => failure!("{name} is not a core file: {}", what_it_is(head)),
            Contents::ArchiveWithoutCore => {
                failure!("found no core in the archive {name}; if `tar -tf` lists one, extract it first")
            }
            Contents::ReportWithoutCore => {
                failure!("{name} is a report of apport with no CoreDump; look in /var/lib/apport/coredump")
            }
        });
        Err(io::Error::other("refused"))
    });
    if let Some(refusal) = refusal {
        return Err(refusal);
    }
    let problem = match damage {
        Ok(()) => None,
        Err(cause) if first_core.is_none() => {
            bail!(
                "cannot unpack {name}, which is damaged or truncated: {}; copy it again",
                Text::from(cause.to_string())
            )
        }
        Err(cause) => Some(format!(
            "{name} is damaged or truncated, and unpacks only in part: {}",
            Text::from(cause.to_string())
        )),
    };
    Ok(Unpacked { file, problem, frames: None })
}

/// Fails if `file` cannot be written. Otherwise tells how the reading ended.
fn copy_sparsely(core: &mut dyn Read, file: &File, name: &Text) -> Result<io::Result<()>> {
    let (blocks, to_write) = mpsc::sync_channel::<Vec<u8>>(4);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_sparsely(file, to_write));
        let read = loop {
            let mut block = Vec::with_capacity(BLOCK);
            let read = core.take(BLOCK as u64).read_to_end(&mut block);
            if blocks.send(block).is_err() || !matches!(read, Ok(BLOCK)) {
                break read.map(drop);
            }
        };
        drop(blocks);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|cause| {
            let folder = Text::from(scratch::folder().as_path());
            failure!("cannot unpack {name} into {folder}: {cause}; set TMPDIR to a folder with more room")
        })?;
        Ok(read)
    })
}

fn write_sparsely(file: &File, blocks: mpsc::Receiver<Vec<u8>>) -> io::Result<()> {
    let mut room = if scratch::is_in_memory(file)? { budget::limit() } else { u64::MAX };
    let mut offset = 0;
    for block in blocks {
        let is_blank: Vec<_> =
            block.chunks(PAGE).map(|page| page.iter().fold(0, |any, byte| any | byte) == 0).collect();
        let mut rest = &block[..];
        for run in is_blank.chunk_by(|a, b| a == b) {
            let bytes;
            (bytes, rest) = rest.split_at(rest.len().min(run.len() * PAGE));
            if !run[0] {
                room = room.checked_sub(bytes.len() as u64).ok_or_else(|| {
                    io::Error::other("that folder is in memory, of which there is too little")
                })?;
                file.write_all_at(bytes, offset)?;
            }
            offset += bytes.len() as u64;
        }
    }
    file.set_len(offset)
}

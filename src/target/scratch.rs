//! Private temporary storage. Its files have no name, so they are gone however this program ends.

use super::budget;
use crate::error::failure;
use crate::{Error, HumanBytes, Result, Text};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::PathBuf;

/// `/tmp` is often memory, so large files go elsewhere unless the user says otherwise.
pub fn folder() -> PathBuf {
    std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map_or("/var/tmp".into(), PathBuf::from)
}

pub fn on_disk() -> Result<File> {
    let folder = folder();
    tempfile::tempfile_in(&folder).map_err(|cause| {
        failure!(
            "cannot make a temporary file in {}: {cause}; set TMPDIR to another folder",
            Text::from(folder.as_path())
        )
    })
}

/// A file with room for `length` bytes that do not fit in memory.
pub fn in_place_of_memory(length: u64) -> Result<File> {
    let file = tempfile::tempfile_in(folder())
        .map_err(|cause| no_room(length, format_args!("cannot make a temporary file: {cause}")))?;
    if is_in_memory(&file)? {
        return Err(no_room(length, "that folder is in memory too"));
    }
    reserve(&file, length).map_err(|cause| no_room(length, cause))?;
    Ok(file)
}

/// Whether the file's pages count as memory for as long as it lasts.
pub fn is_in_memory(file: &File) -> io::Result<bool> {
    Ok(fstatfs(file)?.filesystem_type() == TMPFS_MAGIC)
}

/// Taking the room first makes a full disk fail early, and the writes faster.
pub fn reserve(file: &File, length: u64) -> io::Result<()> {
    match fallocate(file, FallocateFlags::empty(), 0, length as i64) {
        Err(Errno::EOPNOTSUPP) => file.set_len(length),
        outcome => Ok(outcome?),
    }
}

pub fn no_room(length: u64, cause: impl Display) -> Error {
    failure!(
        "{} more fit neither in the {} of memory that hsinspect may take nor in {}: {cause}; \
         set TMPDIR to a folder on a disk with room, or take a `snapshot` and open it on a larger machine",
        HumanBytes(length),
        HumanBytes(budget::limit()),
        Text::from(folder().as_path())
    )
}

pub fn cannot_map(cause: io::Error) -> Error {
    failure!(
        "out of address space: {cause}; raise `ulimit -v`, \
         or take a `snapshot` and open it on a larger machine"
    )
}

//! The libraries of a core that does not list its files: one that lost its notes, or one that qemu wrote. The
//! dynamic loader's own list is still in memory.

use super::core::architecture;
use super::files::{self, Files};
use super::{Mapping, Memory};
use crate::{Addr, Harmless};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use goblin::elf::{Elf, ProgramHeader};
use memchr::memmem;
use std::path::Path;

const MOST_LIBRARIES: usize = 4096;

/// An entry of the loader's list: {load address, name, dynamic section, next, previous}.
fn entry(memory: &Memory, at: Addr) -> Option<[Addr; 5]> {
    let entry: [Addr; 5] = memory.pointers(at, 5).guess()?.try_into().guess()?;
    (entry[0].0.is_multiple_of(4096) && entry[2] - entry[0] < 1 << 32).then_some(entry)
}

/// The entry of the library whose path ends in `name`. The loader allocates the path just before the entry.
fn find(memory: &Memory, name: &str) -> Option<Addr> {
    let (mut segments, word) = (memory.core()?.held().collect::<Vec<_>>(), memory.word_size());
    segments.sort_by_key(|(_, bytes)| bytes.len());
    let name = format!("/{name}\0");
    let ends = segments
        .iter()
        .flat_map(|&(start, bytes)| memmem::find_iter(bytes, &name).map(move |offset| start + offset as u64));
    ends.take(MOST_LIBRARIES).find_map(|end| {
        let mut near = (0..8192 / word).map(|index| Addr(end.0 / word * word) + index * word);
        near.find(|&at| {
            let is_linked = |previous| entry(memory, previous).is_some_and(|previous| previous[3] == at);
            entry(memory, at)
                .is_some_and(|[_, path, _, _, previous]| end - path < 4096 && is_linked(previous))
        })
    })
}

/// The mappings of every library in the list that has `name` in it.
pub fn mappings(memory: &Memory, files: &Files, name: &str) -> Vec<Mapping> {
    let follow = |start, link: usize| {
        std::iter::successors(start, move |&at| entry(memory, at)?[link].non_null()).take(MOST_LIBRARIES)
    };
    let first = follow(find(memory, name), 4).last();
    let libraries = follow(first, 3).filter_map(|at| {
        let [bias, path, dynamic, ..] = entry(memory, at)?;
        let path = memory.c_string(path).guess().filter(|path| path.as_str().starts_with('/'))?;
        let in_memory = memory.lend(bias).and_then(|image| loads(image, dynamic - bias));
        let in_file = || {
            files
                .candidates(Path::new(path.as_str()))
                .iter()
                .find_map(|it| loads(&files::map(it).guess()?, dynamic - bias))
        };
        let mapping =
            |(start, end, offset)| Mapping::new(bias + start..bias + end, offset, path.as_str().as_bytes());
        // Where neither is there, one page still says which file is missing.
        Some(
            in_memory
                .or_else(in_file)
                .unwrap_or(vec![(0, 4096, 0)])
                .into_iter()
                .map(mapping)
                .collect::<Vec<_>>(),
        )
    });
    libraries.flatten().collect()
}

/// The start, end and file offset of each part of an image, if its dynamic section is at `dynamic`.
fn loads(image: &[u8], dynamic: u64) -> Option<Vec<(u64, u64, u64)>> {
    let header = Elf::parse_header(image).guess()?;
    let headers = ProgramHeader::parse(
        image,
        header.e_phoff as usize,
        header.e_phnum.into(),
        architecture(&header).guess()?.1,
    )
    .guess()?;
    headers.iter().find(|it| it.p_type == PT_DYNAMIC && it.p_vaddr == dynamic)?;
    let part = |it: &ProgramHeader| {
        Some((
            it.p_vaddr & !4095,
            it.p_vaddr.checked_add(it.p_filesz)?.checked_next_multiple_of(4096)?,
            it.p_offset & !4095,
        ))
    };
    headers.iter().filter(|it| it.p_type == PT_LOAD).map(part).collect()
}

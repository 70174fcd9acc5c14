//! The libraries of a core that does not list its files: one that lost its notes, or one that qemu wrote. The
//! dynamic loader's own list is still in memory.

use super::core::architecture;
use super::files::{self, Files};
use super::pages::PAGE;
use super::{Mapping, Memory};
use crate::{Addr, Harmless};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use goblin::elf::{Elf, ProgramHeader};
use memchr::memmem;
use std::path::Path;

const MOST_LIBRARIES: usize = 4096;
/// The loader allocates a library's path at most this far before its `link_map`.
const PATH_TO_ENTRY: u64 = 8192;
const PATH_MAX: u64 = 4096;
const LARGEST_LIBRARY: u64 = 1 << 32;

/// The public start of a `struct link_map`.
struct LinkMap {
    bias: Addr,
    path: Addr,
    dynamic: Addr,
    next: Addr,
    previous: Addr,
}

/// Whole pages of a file, at addresses before the bias is added.
struct Load {
    start: u64,
    end: u64,
    offset: u64,
}

impl LinkMap {
    fn read(memory: &Memory, at: Addr) -> Option<Self> {
        let [bias, path, dynamic, next, previous] = memory.pointers(at, 5).guess()?[..] else { return None };
        let is_sound = bias.0.is_multiple_of(PAGE) && dynamic - bias < LARGEST_LIBRARY;
        is_sound.then_some(Self { bias, path, dynamic, next, previous })
    }
}

/// The `link_map` of the library whose path ends in `name`.
fn find(memory: &Memory, name: &str) -> Option<Addr> {
    let mut segments: Vec<_> = memory.core()?.held().collect();
    segments.sort_by_key(|(_, bytes)| bytes.len());
    let name = format!("/{name}\0");
    let places = segments
        .iter()
        .flat_map(|&(start, bytes)| memmem::find_iter(bytes, &name).map(move |offset| start + offset as u64));
    places.take(MOST_LIBRARIES).find_map(|name_at| entry_after(memory, name_at))
}

/// The `link_map` whose path holds the name at `name_at`.
fn entry_after(memory: &Memory, name_at: Addr) -> Option<Addr> {
    let word = memory.word_size();
    let mut near = (0..PATH_TO_ENTRY / word).map(|index| Addr(name_at.0 / word * word) + index * word);
    near.find(|&at| {
        let Some(entry) = LinkMap::read(memory, at) else { return false };
        name_at - entry.path < PATH_MAX
            && LinkMap::read(memory, entry.previous).is_some_and(|previous| previous.next == at)
    })
}

/// The mappings of every library in the list that has `name` in it.
pub fn mappings(memory: &Memory, files: &Files, name: &str) -> Vec<Mapping> {
    let follow = |start, link: fn(LinkMap) -> Addr| {
        let step = move |&at: &Addr| link(LinkMap::read(memory, at)?).non_null();
        std::iter::successors(start, step).take(MOST_LIBRARIES)
    };
    let first = follow(find(memory, name), |entry| entry.previous).last();
    follow(first, |entry| entry.next).filter_map(|at| mappings_of(memory, files, at)).flatten().collect()
}

fn mappings_of(memory: &Memory, files: &Files, entry: Addr) -> Option<Vec<Mapping>> {
    let LinkMap { bias, path, dynamic, .. } = LinkMap::read(memory, entry)?;
    let path = memory.c_string(path).guess().filter(|path| path.as_str().starts_with('/'))?;
    let in_memory = memory.lend(bias).and_then(|image| loads(image, dynamic - bias));
    let in_file = || {
        let candidates = files.candidates(Path::new(path.as_str()));
        candidates.iter().find_map(|it| loads(&files::map(it).guess()?, dynamic - bias))
    };
    // Where neither is there, one page still says which file is missing.
    let loads = in_memory.or_else(in_file).unwrap_or(vec![Load { start: 0, end: PAGE, offset: 0 }]);
    let mapping =
        |load: Load| Mapping::new(bias + load.start..bias + load.end, load.offset, path.as_str().as_bytes());
    Some(loads.into_iter().map(mapping).collect())
}

/// The parts of an image, if its dynamic section is at `dynamic`.
fn loads(image: &[u8], dynamic: u64) -> Option<Vec<Load>> {
    let header = Elf::parse_header(image).guess()?;
    let (_, context) = architecture(&header).guess()?;
    let headers =
        ProgramHeader::parse(image, header.e_phoff as usize, header.e_phnum.into(), context).guess()?;
    if !headers.iter().any(|it| it.p_type == PT_DYNAMIC && it.p_vaddr == dynamic) {
        return None;
    }
    let load = |it: &ProgramHeader| {
        let end = it.p_vaddr.checked_add(it.p_filesz)?.checked_next_multiple_of(PAGE)?;
        Some(Load { start: it.p_vaddr / PAGE * PAGE, end, offset: it.p_offset / PAGE * PAGE })
    };
    headers.iter().filter(|it| it.p_type == PT_LOAD).map(load).collect()
}

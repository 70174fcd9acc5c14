//! The ELF structures of libjvm and of the core, for x86-64.

use super::memory::{Area, Memory, PAGE};

const LIBJVM: &str = "/opt/imaginary-jdk/lib/server/libjvm.so";
pub const PID: u64 = 4242;
/// The offset in libjvm of the code that starts each thread.
pub const ENTRY_POINT: u64 = 0xc00;

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const ET_DYN: u64 = 3;
const ET_CORE: u64 = 4;
const EM_X86_64: u64 = 62;
const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_NOTE: u64 = 4;
const READ_EXECUTE: u64 = 5;
const READ_WRITE: u64 = 6;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_STRSZ: u64 = 10;
const GLOBAL_OBJECT: u64 = 0x11;
const NT_PRSTATUS: u64 = 1;
const NT_PRPSINFO: u64 = 3;
const NT_FILE: u64 = 0x4649_4c45;

/// A symbol in `.dynsym`.
pub struct Export {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

/// What the kernel knows of a thread.
#[derive(Clone)]
pub struct Task {
    pub tid: u64,
    pub rip: u64,
    pub rsp: u64,
    pub rbp: u64,
}

struct Segment {
    kind: u64,
    flags: u64,
    offset: u64,
    address: u64,
    size: u64,
}

/// Little-endian numbers, each after its size in bytes.
fn pack(numbers: &[(usize, u64)]) -> Vec<u8> {
    numbers.iter().flat_map(|&(size, value)| value.to_le_bytes().into_iter().take(size)).collect()
}

/// The ELF header and the program headers.
fn headers(file_type: u64, segments: &[Segment]) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    bytes.extend(pack(&[
        (2, file_type),
        (2, EM_X86_64),
        (4, 1),
        (8, ENTRY_POINT),
        (8, HEADER_SIZE),
        (8, 0),
        (4, 0),
    ]));
    bytes.extend(pack(&[(2, HEADER_SIZE), (2, SEGMENT_SIZE), (2, segments.len() as u64), (6, 0)]));
    for &Segment { kind, flags, offset, address, size } in segments {
        bytes.extend(pack(&[(4, kind), (4, flags), (8, offset), (8, address), (8, 0)]));
        bytes.extend(pack(&[(8, size), (8, size), (8, 4)]));
    }
    bytes
}

/// Writes libjvm's dynamic symbols, and its headers into the room at its start.
pub fn link_library(memory: &mut Memory, exports: &[Export]) {
    let base = Area::LibraryText.start();
    let mut names = vec![0];
    let mut symbols = vec![0; 24];
    for export in exports {
        symbols.extend(pack(&[(4, names.len() as u64), (2, GLOBAL_OBJECT), (2, 1)]));
        symbols.extend(pack(&[(8, export.address - base), (8, export.size)]));
        names.extend(export.name.bytes().chain([0]));
    }
    let hash_table = pack(&[(4, 0), (4, exports.len() as u64 + 1)]);
    let entries = [
        [DT_HASH, memory.add_bytes(Area::LibraryText, &hash_table)],
        [DT_SYMTAB, memory.add_bytes(Area::LibraryText, &symbols)],
        [DT_STRTAB, memory.add_bytes(Area::LibraryText, &names)],
        [DT_STRSZ, names.len() as u64],
        [0, 0],
    ];
    let dynamic = memory.add_words(Area::LibraryData, entries.as_flattened());
    let segment =
        |kind, flags, start, size| Segment { kind, flags, offset: start - base, address: start - base, size };
    let segments = [
        segment(PT_LOAD, READ_EXECUTE, base, memory.mapped_size(Area::LibraryText)),
        segment(PT_LOAD, READ_WRITE, Area::LibraryData.start(), memory.mapped_size(Area::LibraryData)),
        segment(PT_DYNAMIC, READ_WRITE, dynamic, size_of_val(&entries) as u64),
    ];
    memory.write_bytes(base, &headers(ET_DYN, &segments));
}

fn note(kind: u64, body: &[u8]) -> Vec<u8> {
    let mut bytes =
        [&pack(&[(4, 5), (4, body.len() as u64), (4, kind)]), &b"CORE\0\0\0\0"[..], body].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// A C struct of `size` bytes, with words at some offsets.
fn sparse_struct(size: usize, words: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(offset, value) in words {
        bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
    }
    bytes
}

fn notes(memory: &Memory, tasks: &[Task]) -> Vec<u8> {
    let mut notes = note(NT_PRPSINFO, &sparse_struct(136, &[(24, PID)]));
    for task in tasks {
        // The offsets in `struct elf_prstatus`.
        let status = sparse_struct(336, &[(32, task.tid), (144, task.rbp), (240, task.rip), (264, task.rsp)]);
        notes.extend(note(NT_PRSTATUS, &status));
    }
    let mut files = pack(&[(8, 2), (8, PAGE)]);
    for area in [Area::LibraryText, Area::LibraryData] {
        let page = (area.start() - Area::LibraryText.start()) / PAGE;
        files.extend(pack(&[(8, area.start()), (8, area.start() + memory.mapped_size(area)), (8, page)]));
    }
    files.extend(format!("{LIBJVM}\0{LIBJVM}\0").bytes());
    notes.extend(note(NT_FILE, &files));
    notes
}

/// A core as the kernel writes it: headers, notes, memory.
pub fn core(memory: &Memory, tasks: &[Task]) -> Vec<u8> {
    let mut bytes = vec![0; (HEADER_SIZE + SEGMENT_SIZE * (Area::ALL.len() as u64 + 1)) as usize];
    let notes = notes(memory, tasks);
    let size = notes.len() as u64;
    let mut segments =
        vec![Segment { kind: PT_NOTE, flags: 0, offset: bytes.len() as u64, address: 0, size }];
    bytes.extend(notes);
    for area in Area::ALL {
        let offset = (bytes.len() as u64).next_multiple_of(PAGE);
        let size = memory.mapped_size(area);
        segments.push(Segment { kind: PT_LOAD, flags: READ_WRITE, offset, address: area.start(), size });
        bytes.resize(offset as usize, 0);
        bytes.extend(memory.used(area));
        bytes.resize((offset + size) as usize, 0);
    }
    let headers = headers(ET_CORE, &segments);
    bytes[..headers.len()].copy_from_slice(&headers);
    bytes
}

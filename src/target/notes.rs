//! A core's notes: the process, its threads and its mapped files.

use super::{Arch, Mapping, OsThread, SignalInfo, Target};
use crate::{Addr, Harmless, Text};
use goblin::elf::note::{NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{LittleEndian, U32};
use std::os::unix::ffi::OsStrExt;

const NT_AUXV: u32 = 6;
const AT_SYSINFO_EHDR: u64 = 33;
const OWN_NAME: &[u8] = b"HSINSPECT";
const NT_SNAPSHOT: u32 = 0x4853_4e50;
pub const SNAPSHOT_VERSION: u32 = 1;

#[derive(Default)]
pub struct Notes {
    pub pid: Option<u32>,
    pub threads: Vec<OsThread>,
    pub mappings: Vec<Mapping>,
    pub signal: Option<SignalInfo>,
    /// What the kernel told the program at its start.
    pub auxv: Vec<u8>,
    /// A snapshot's format version, and the problems of its source.
    pub snapshot: Option<(u32, Vec<String>)>,
}

impl Notes {
    /// Takes what it can from a note segment, up to the first damaged note.
    pub fn read(&mut self, segment: &[u8], arch: Arch) {
        // Notes have the same form on 32 bits.
        let Ok(mut notes) = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, segment) else {
            return;
        };
        while let Ok(Some(note)) = notes.next() {
            let body = note.desc();
            match (note.name(), note.n_type(LittleEndian).0) {
                (b"CORE", NT_PRPSINFO) => self.pid = u32_at(body, places(arch).process_id),
                (b"CORE", NT_PRSTATUS) => {
                    // Without a fuller note, the first thread's status still has the number of the signal.
                    let number = u32_at(body, 12).map(|number| i32::from(number as u16));
                    self.signal = self.signal.or(number.map(|number| SignalInfo {
                        number,
                        code: 0,
                        detail: Addr::NULL,
                    }));
                    self.threads.extend(thread(body, arch));
                }
                (b"CORE", NT_SIGINFO) if self.threads.len() <= 1 => {
                    self.signal = SignalInfo::parse(body, arch)
                }
                (b"CORE", NT_AUXV) => self.auxv = body.into(),
                (OWN_NAME, NT_SNAPSHOT) => {
                    let problems = String::from_utf8_lossy(body.get(4..).unwrap_or_default())
                        .lines()
                        .map(|it| Text::from(it).to_string())
                        .collect();
                    self.snapshot = u32_at(body, 0).map(|version| (version, problems));
                }
                (b"CORE", NT_FILE) => self.mappings = mappings(body, arch).unwrap_or_default(),
                _ => {}
            }
        }
    }
}

/// Where the kernel's own library is.
pub fn vdso(auxv: &[u8], arch: Arch) -> Option<Addr> {
    let words: Vec<_> = arch.words(auxv).collect();
    words.as_chunks().0.iter().find(|[key, _]| *key == AT_SYSINFO_EHDR).map(|&[_, at]| Addr(at))
}

/// Offsets in a thread's status and in the process's, and the latter's size.
struct Places {
    tid: usize,
    registers: usize,
    process_id: usize,
    process_size: usize,
}

fn places(arch: Arch) -> Places {
    match arch.word_size() {
        8 => Places { tid: 32, registers: 112, process_id: 24, process_size: 136 },
        _ => Places { tid: 24, registers: 72, process_id: 12, process_size: 124 },
    }
}

/// The notes of a snapshot.
pub fn of(target: &Target) -> Vec<u8> {
    let (arch, places, mut notes) = (target.arch, places(target.arch), Vec::new());
    let words = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(arch.word_size() as usize))
            .collect::<Vec<_>>()
    };
    let filled = |size: usize, parts: &[(usize, &[u8])]| {
        let mut body = vec![0; size];
        parts.iter().for_each(|&(offset, part)| body[offset..][..part.len()].copy_from_slice(part));
        body
    };
    let mut add = |name: &[u8], kind: u32, body: &[u8]| {
        notes.extend([name.len() as u32 + 1, body.len() as u32, kind].map(u32::to_le_bytes).concat());
        for part in [&[name, b"\0"].concat(), body] {
            notes.extend(part);
            notes.resize(notes.len().next_multiple_of(4), 0);
        }
    };
    add(
        OWN_NAME,
        NT_SNAPSHOT,
        &[&SNAPSHOT_VERSION.to_le_bytes(), target.problems.join("\n").as_bytes()].concat(),
    );
    add(
        b"CORE",
        NT_PRPSINFO,
        &filled(places.process_size, &[(places.process_id, &target.pid.unwrap_or(0).to_le_bytes())]),
    );
    let SignalInfo { number, code, detail } =
        target.signal.unwrap_or(SignalInfo { number: 0, code: 0, detail: Addr::NULL });
    for (index, thread) in
        target.threads.iter().filter(|it| it.registers.len() == arch.register_names().len()).enumerate()
    {
        let (registers, signal) = (words(&thread.registers), (number as u16).to_le_bytes());
        let parts =
            [(12, &signal[..]), (places.tid, &thread.tid.to_le_bytes()), (places.registers, &registers)];
        add(
            b"CORE",
            NT_PRSTATUS,
            &filled(places.registers + registers.len() + arch.word_size() as usize, &parts),
        );
        if index == 0 {
            let parts = [
                (0, &number.to_le_bytes()[..]),
                (8, &code.to_le_bytes()),
                (SignalInfo::detail_offset(arch), &words(&[detail.0])),
            ];
            add(b"CORE", NT_SIGINFO, &filled(128, &parts));
        }
    }
    add(b"CORE", NT_AUXV, &target.auxv);
    let files: Vec<_> = target
        .mappings
        .iter()
        .filter(|mapping| mapping.path.as_os_str().as_bytes() != Mapping::VDSO)
        .collect();
    let places = files.iter().flat_map(|it| [it.range.start.0, it.range.end.0, it.offset / 4096]);
    let mut body = words(&[files.len() as u64, 4096].into_iter().chain(places).collect::<Vec<_>>());
    body.extend(files.iter().flat_map(|it| it.path.as_os_str().as_bytes().iter().chain(b"\0")));
    add(b"CORE", NT_FILE, &body);
    notes
}

fn u32_at(body: &[u8], offset: usize) -> Option<u32> {
    Some(object::from_bytes::<U32<LittleEndian>>(body.get(offset..)?).guess()?.0.get(LittleEndian))
}

fn thread(status: &[u8], arch: Arch) -> Option<OsThread> {
    let Places { tid, registers, .. } = places(arch);
    let count = arch.register_names().len();
    let registers: Vec<u64> = arch.words(status.get(registers..)?).take(count).collect();
    (registers.len() == count).then_some(OsThread { tid: u32_at(status, tid)?, registers })
}

fn mappings(body: &[u8], arch: Arch) -> Option<Vec<Mapping>> {
    let mut words = arch.words(body);
    // The unit of the offsets is a page from the kernel, and a byte from gcore.
    let (count, unit) = (words.next()?, words.next()?);
    let names = body.get(count.checked_mul(3)?.checked_add(2)?.checked_mul(arch.word_size())? as usize..)?;
    let mut mappings = Vec::new();
    for name in names.split(|&byte| byte == 0).take(count as usize) {
        let range = Addr(words.next()?)..Addr(words.next()?);
        mappings.push(Mapping::new(range, words.next()?.checked_mul(unit)?, name));
    }
    Some(mappings)
}

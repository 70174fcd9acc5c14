//! A core's notes: the process, its threads and its mapped files.

use super::pages::PAGE;
use super::{Arch, Mapping, OsThread, SignalInfo, Target};
use crate::target::Ranges;
use crate::{Addr, Harmless, Text};
use goblin::elf::note::{NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{LittleEndian, U32};
use std::os::unix::ffi::OsStrExt;

const NT_PRFPREG: u32 = 2;
const NT_AUXV: u32 = 6;
const AT_SYSINFO_EHDR: u64 = 33;
const OWN_NAME: &[u8] = b"HSINSPECT";
const NT_SNAPSHOT: u32 = 0x4853_4e50;
const NT_RESIDENCY: u32 = 0x4853_5253;
pub const SNAPSHOT_VERSION: u32 = 1;
/// The offset of `pr_cursig` in `elf_prstatus`.
const CURRENT_SIGNAL: usize = 12;
const SIGINFO_SIZE: usize = 128;

#[derive(Default)]
pub struct Notes {
    pub pid: Option<u32>,
    pub threads: Vec<OsThread>,
    pub mappings: Vec<Mapping>,
    pub signal: Option<SignalInfo>,
    /// What the kernel told the program at its start.
    pub auxv: Vec<u8>,
    pub snapshot: Option<SnapshotNote>,
    pub residency: Option<Ranges>,
}

#[derive(Default)]
pub struct SnapshotNote {
    pub version: u32,
    /// Those of its source.
    pub problems: Vec<String>,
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
                    if self.signal.is_none()
                        && let Some(number) = u32_at(body, CURRENT_SIGNAL)
                    {
                        self.signal = Some(SignalInfo {
                            number: i32::from(number as u16),
                            code: 0,
                            detail: Addr::NULL,
                        });
                    }
                    if let Some(thread) = thread(body, arch) {
                        self.threads.push(thread);
                    }
                }
                (b"CORE", NT_SIGINFO) if self.threads.len() <= 1 => {
                    self.signal = SignalInfo::parse(body, arch)
                }
                (b"CORE", NT_PRFPREG) => {
                    if let Some(thread) = self.threads.last_mut() {
                        thread.vector_state = body.into();
                    }
                }
                (b"CORE", NT_AUXV) => self.auxv = body.into(),
                (OWN_NAME, NT_SNAPSHOT) => {
                    let problems = String::from_utf8_lossy(body.get(4..).unwrap_or_default())
                        .lines()
                        .map(|it| Text::from(it).to_string())
                        .collect();
                    self.snapshot = u32_at(body, 0).map(|version| SnapshotNote { version, problems });
                }
                (OWN_NAME, NT_RESIDENCY) => {
                    let bounds: Vec<_> = arch.words(body).map(Addr).collect();
                    self.residency =
                        Some(bounds.as_chunks().0.iter().map(|&[start, end]| start..end).collect());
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

/// Offsets in `elf_prstatus` and in `elf_prpsinfo`, and the latter's size.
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
pub fn of(target: &Target, residency: Option<&Ranges>) -> Vec<u8> {
    let arch = target.arch;
    let places = places(arch);
    let mut notes = Vec::new();
    let own = [&SNAPSHOT_VERSION.to_le_bytes(), target.problems.join("\n").as_bytes()].concat();
    append(&mut notes, OWN_NAME, NT_SNAPSHOT, &own);
    let mut process = vec![0; places.process_size];
    put(&mut process, places.process_id, &target.pid.unwrap_or(0).to_le_bytes());
    append(&mut notes, b"CORE", NT_PRPSINFO, &process);

    let signal = target.signal.unwrap_or(SignalInfo { number: 0, code: 0, detail: Addr::NULL });
    let stopped = target.threads.iter().filter(|it| it.registers.len() == arch.register_names().len());
    for (index, thread) in stopped.enumerate() {
        append(&mut notes, b"CORE", NT_PRSTATUS, &status_note(thread, signal, arch));
        if index == 0 {
            append(&mut notes, b"CORE", NT_SIGINFO, &signal_note(signal, arch));
        }
        if !thread.vector_state.is_empty() {
            append(&mut notes, b"CORE", NT_PRFPREG, &thread.vector_state);
        }
    }
    if let Some(pages) = residency {
        let bounds: Vec<_> = pages.iter().flat_map(|run| [run.start.0, run.end.0]).collect();
        append(&mut notes, OWN_NAME, NT_RESIDENCY, &bytes_of(&bounds, arch));
    }
    append(&mut notes, b"CORE", NT_AUXV, &target.auxv);
    append(&mut notes, b"CORE", NT_FILE, &files_note(&target.mappings, arch));
    notes
}

fn append(notes: &mut Vec<u8>, name: &[u8], kind: u32, body: &[u8]) {
    notes.extend([name.len() as u32 + 1, body.len() as u32, kind].map(u32::to_le_bytes).concat());
    for part in [&[name, b"\0"].concat(), body] {
        notes.extend(part);
        notes.resize(notes.len().next_multiple_of(4), 0);
    }
}

fn status_note(thread: &OsThread, signal: SignalInfo, arch: Arch) -> Vec<u8> {
    let places = places(arch);
    let registers = bytes_of(&thread.registers, arch);
    // `pr_fpvalid` comes last.
    let mut body = vec![0; places.registers + registers.len() + arch.word_size() as usize];
    put(&mut body, CURRENT_SIGNAL, &(signal.number as u16).to_le_bytes());
    put(&mut body, places.tid, &thread.tid.to_le_bytes());
    put(&mut body, places.registers, &registers);
    body
}

fn signal_note(signal: SignalInfo, arch: Arch) -> Vec<u8> {
    let mut body = vec![0; SIGINFO_SIZE];
    put(&mut body, SignalInfo::NUMBER, &signal.number.to_le_bytes());
    put(&mut body, SignalInfo::CODE, &signal.code.to_le_bytes());
    put(&mut body, SignalInfo::detail_offset(arch), &bytes_of(&[signal.detail.0], arch));
    body
}

fn files_note(mappings: &[Mapping], arch: Arch) -> Vec<u8> {
    let files: Vec<_> =
        mappings.iter().filter(|it| it.path.as_os_str().as_bytes() != Mapping::VDSO).collect();
    let mut body = bytes_of(&[files.len() as u64, PAGE], arch);
    for file in &files {
        body.extend(bytes_of(&[file.range.start.0, file.range.end.0, file.offset / PAGE], arch));
    }
    for file in &files {
        body.extend(file.path.as_os_str().as_bytes());
        body.push(0);
    }
    body
}

fn bytes_of(words: &[u64], arch: Arch) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(arch.word_size() as usize)).collect()
}

fn put(body: &mut [u8], offset: usize, part: &[u8]) {
    body[offset..][..part.len()].copy_from_slice(part);
}

fn u32_at(body: &[u8], offset: usize) -> Option<u32> {
    Some(object::from_bytes::<U32<LittleEndian>>(body.get(offset..)?).guess()?.0.get(LittleEndian))
}

fn thread(status: &[u8], arch: Arch) -> Option<OsThread> {
    let Places { tid, registers, .. } = places(arch);
    let count = arch.register_names().len();
    let registers: Vec<u64> = arch.words(status.get(registers..)?).take(count).collect();
    (registers.len() == count).then_some(OsThread {
        tid: u32_at(status, tid)?,
        registers,
        vector_state: Vec::new(),
    })
}

fn mappings(body: &[u8], arch: Arch) -> Option<Vec<Mapping>> {
    let mut words = arch.words(body);
    let count = words.next()?;
    // The unit of the offsets is a page from the kernel, and a byte from gcore.
    let unit = words.next()?;
    let names = body.get(count.checked_mul(3)?.checked_add(2)?.checked_mul(arch.word_size())? as usize..)?;
    let mut mappings = Vec::new();
    for name in names.split(|&byte| byte == 0).take(count as usize) {
        let range = Addr(words.next()?)..Addr(words.next()?);
        mappings.push(Mapping::new(range, words.next()?.checked_mul(unit)?, name));
    }
    Some(mappings)
}

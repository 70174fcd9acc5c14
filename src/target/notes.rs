//! A core's notes: the process, its threads and its mapped files.

use super::{Arch, Mapping, OsThread, SignalInfo};
use crate::Addr;
use goblin::elf::note::{NT_FILE, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{LittleEndian, U32};

const NT_AUXV: u32 = 6;
const AT_SYSINFO_EHDR: u64 = 33;

#[derive(Default)]
pub struct Notes {
    pub pid: Option<u32>,
    pub threads: Vec<OsThread>,
    pub mappings: Vec<Mapping>,
    pub signal: Option<SignalInfo>,
    /// Where the kernel's own library is.
    pub vdso: Option<Addr>,
}

impl Notes {
    /// Takes what it can from a note segment, up to the first damaged note.
    pub fn read(&mut self, segment: &[u8], arch: Arch) {
        // Notes have the same form on 32 bits.
        let Ok(mut notes) = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, segment) else {
            return;
        };
        let wide = arch.word_size() == 8;
        while let Ok(Some(note)) = notes.next() {
            let body = note.desc();
            match (note.name(), note.n_type(LittleEndian).0) {
                (b"CORE", NT_PRPSINFO) => self.pid = u32_at(body, if wide { 24 } else { 12 }),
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
                (b"CORE", NT_AUXV) => {
                    let words: Vec<_> = arch.words(body).collect();
                    self.vdso = words
                        .as_chunks()
                        .0
                        .iter()
                        .find(|[key, _]| *key == AT_SYSINFO_EHDR)
                        .map(|&[_, at]| Addr(at));
                }
                (b"CORE", NT_FILE) => self.mappings = mappings(body, arch).unwrap_or_default(),
                _ => {}
            }
        }
    }
}

fn u32_at(body: &[u8], offset: usize) -> Option<u32> {
    Some(object::from_bytes::<U32<LittleEndian>>(body.get(offset..)?).ok()?.0.get(LittleEndian))
}

fn thread(status: &[u8], arch: Arch) -> Option<OsThread> {
    let (tid, registers) = if arch.word_size() == 8 { (32, 112) } else { (24, 72) };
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

//! Bytes at addresses: a core file, a live process, or memory that a debugger serves. Knows nothing of Java.

mod allocator;
mod arch;
pub mod budget;
mod core;
mod files;
mod frames;
mod hints;
mod imposters;
mod job_control;
mod loader;
mod malloc;
mod memory;
mod module;
mod notes;
mod occupancy;
mod pages;
mod patches;
mod pause;
mod process;
mod ranges;
mod residency;
mod room;
mod scratch;
mod snapshot;
mod status;
mod symbols;
mod unpack;
mod wrapping;

pub use allocator::Allocator;
pub use arch::{Arch, OsThread, SignalInfo};
pub use files::Locator;
pub use hints::{on_huge_pages, prefetch};
pub use malloc::{ARENA_HEAP, Kind as MallocKind};
pub use memory::Memory;
pub use module::Module;
pub use pages::Fetch;
pub use patches::Patches;
pub use pause::{Pause, exited};
pub use process::{Process, parse_maps};
pub use ranges::Ranges;
pub use residency::Residency;
pub use snapshot::{Extent, Selection, Snapshot};
pub use symbols::Library;
pub use unpack::is_standard_input;

use crate::error::bail;
use crate::{Addr, Progress, Result, Text};
use files::Files;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// One process at one moment.
pub struct Target {
    pub memory: Memory,
    pub arch: Arch,
    pub pid: Option<u32>,
    /// The file that was opened, if the target is a core.
    pub core_path: Option<PathBuf>,
    /// The mappings of files, in address order.
    pub mappings: Vec<Mapping>,
    /// All memory that can be read, in address order.
    pub regions: Vec<Range<Addr>>,
    /// In a core, the thread that caused the dump is first.
    pub threads: Vec<OsThread>,
    /// The signal that made the core.
    pub signal: Option<SignalInfo>,
    /// Why answers from this target may be incomplete.
    pub problems: Vec<String>,
    auxv: Vec<u8>,
    /// In a snapshot of a live process, the pages that were in RAM.
    recorded_residency: Option<Ranges>,
    /// `pid` is a process that runs on this machine.
    is_local: bool,
    /// The source of its memory, if it is a process that we have paused.
    relay: Option<Arc<process::Relay>>,
    /// Its share of the budget, if it is a copy in memory.
    _lease: Option<budget::Lease>,
    files: Arc<Files>,
    /// By the address of their ELF header.
    libraries: elsa::sync::FrozenMap<Addr, Box<Library>>,
    /// Each thread's stack pointer and index, sorted.
    by_stack: OnceLock<Vec<(Addr, usize)>>,
}

/// A process, apart from the contents of its memory.
pub struct Description {
    pub arch: Arch,
    pub pid: Option<u32>,
    pub mappings: Vec<Mapping>,
    pub regions: Vec<Range<Addr>>,
    pub threads: Vec<OsThread>,
    /// What the kernel told the program at its start. A debugger needs it to open a snapshot.
    pub auxv: Vec<u8>,
}

/// Part of a file in the target's memory.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub range: Range<Addr>,
    pub offset: u64,
    /// As the target saw it, without the kernel's ` (deleted)`.
    pub path: PathBuf,
}

impl Mapping {
    /// The kernel's own library, which has no file.
    pub const VDSO: &[u8] = b"[vdso]";

    pub fn new(range: Range<Addr>, offset: u64, path: &[u8]) -> Self {
        use std::os::unix::ffi::OsStrExt;
        let path = std::ffi::OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path));
        Self { range, offset, path: path.into() }
    }

    /// Whether no file is behind the name: the kernel makes one up for large pages and for shared memory.
    pub fn is_anonymous(&self) -> bool {
        let path = self.path.as_os_str().as_encoded_bytes();
        matches!(path, b"/anon_hugepage" | b"/dev/zero")
            || path.starts_with(b"/SYSV")
            || path.starts_with(b"/memfd:")
    }

    fn at(sorted: &[Self], at: Addr) -> Option<&Self> {
        let after = sorted.partition_point(|mapping| mapping.range.end <= at);
        sorted.get(after).filter(|mapping| mapping.range.contains(&at))
    }
}

/// What a file has turned out to be, once it is unpacked.
pub enum Opened {
    Core(Box<Target>),
    /// An HPROF file, and why it unpacks only in part, if it does.
    HeapDump {
        image: memmap2::Mmap,
        name: Text,
        problem: Option<String>,
    },
}

pub fn open_file(path: &Path, locator: &Locator, progress: &dyn Progress) -> Result<Opened> {
    core::open(path, locator, progress)
}

impl Target {
    pub fn open_core(path: &Path, locator: &Locator, progress: &dyn Progress) -> Result<Self> {
        match open_file(path, locator, progress)? {
            Opened::Core(target) => Ok(*target),
            Opened::HeapDump { name, .. } => {
                bail!("{name} is an HPROF heap dump, which only the command line opens; give a core")
            }
        }
    }

    /// The same core once more, with nothing unpacked again.
    pub fn reopen(&self) -> Result<Self> {
        core::reopen(self)
    }

    /// A process whose memory comes through `fetch`. What was read is kept, so make a new target after it
    /// runs.
    pub fn served(fetch: Arc<dyn Fetch>, description: Description, locator: &Locator) -> Self {
        let files = Arc::new(Files::new(&description.mappings, locator));
        Self::new(Memory::paged(fetch, description.arch), description, files)
    }

    fn new(memory: Memory, description: Description, files: Arc<Files>) -> Self {
        let Description { arch, pid, mappings, regions, threads, auxv } = description;
        Self {
            memory,
            arch,
            pid,
            core_path: None,
            mappings,
            regions,
            threads,
            auxv,
            signal: None,
            problems: Vec::new(),
            recorded_residency: None,
            is_local: false,
            relay: None,
            _lease: None,
            files,
            libraries: elsa::sync::FrozenMap::new(),
            by_stack: OnceLock::new(),
        }
    }

    /// Its own problems, which every answer from it has.
    pub fn defects(&self) -> impl Iterator<Item = crate::Problem> {
        self.problems.iter().map(|defect| crate::Problem::new(crate::ProblemKind::Absent, defect))
    }

    /// Why a part of a compressed core could not be unpacked when it was needed.
    pub fn unpacking_failure(&self) -> Option<crate::Problem> {
        Some(crate::Problem::new(crate::ProblemKind::Absent, self.memory.core()?.frames.as_ref()?.failure()?))
    }

    pub fn locator(&self) -> &Locator {
        self.files.locator()
    }

    /// Whether its memory is in a file, where any part is as cheap to read as any other.
    pub fn is_file(&self) -> bool {
        self.memory.core().is_some()
    }

    /// Everything that a core file itself holds, a segment at a time.
    pub fn held(&self) -> impl Iterator<Item = (Addr, &[u8])> {
        self.memory.core().into_iter().flat_map(core::Core::held)
    }

    /// Whether it is a copy that lacks some of the program's native memory.
    pub fn lacks_native_memory(&self) -> bool {
        self.memory.core().is_some_and(|core| !core.not_copied.is_empty())
    }

    pub fn mapping_at(&self, at: Addr) -> Option<&Mapping> {
        Mapping::at(&self.mappings, at)
    }

    /// The thread that runs on `stack`, or else has this id. A core of a container made from outside it has
    /// other ids than the process knew.
    pub fn thread(&self, tid: u32, stack: &Range<Addr>) -> Option<&OsThread> {
        let pointer = |thread: &OsThread| thread.stack_pointer(self.arch).unwrap_or_default();
        let by_stack = self.by_stack.get_or_init(|| {
            let mut order: Vec<_> = self.threads.iter().map(pointer).zip(0..).collect();
            order.sort_unstable();
            order
        });
        let next = by_stack.get(by_stack.partition_point(|&(pointer, _)| pointer < stack.start));
        let on_stack =
            next.filter(|(pointer, _)| stack.contains(pointer)).map(|&(_, index)| &self.threads[index]);
        on_stack.or_else(|| self.threads.iter().find(|thread| thread.tid == tid))
    }

    /// The whole file behind a mapping, if one on this machine is the same build.
    pub fn file(&self, path: &Path) -> Result<&[u8]> {
        self.files.open(path, &self.memory)
    }
}

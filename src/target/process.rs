//! A running process. It is only ever read.

use super::core::architecture;
use super::status::Status;
use super::{Arch, Description, Fetch, Locator, Mapping, OsThread, Pause, Target};
use crate::error::{Absence, Error, Fault, bail, failure};
use crate::{Addr, Harmless, Result};
use goblin::elf::Elf;
use goblin::elf64::header::SIZEOF_EHDR;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use procfs::ProcError;
use std::io::{IoSliceMut, Read};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

pub struct Process {
    entry: procfs::process::Process,
    arch: Arch,
    locator: Locator,
}

impl Process {
    pub fn open(pid: u32, locator: &Locator) -> Result<Self> {
        let explain = |cause| explain(pid, cause);
        // People also paste the id of one thread, from `top -H`.
        let group = Status::read(pid).map_err(|cause| explain(cause.into()))?.process().unwrap_or(pid);
        let entry = procfs::process::Process::new(group as i32).map_err(explain)?;
        let mut header = [0; SIZEOF_EHDR];
        match entry.open_relative("exe") {
            Ok(mut program) => program.read_exact(&mut header)?,
            Err(ProcError::NotFound(_)) => {
                bail!(
                    "process {pid} has exited or is a kernel thread; `pgrep -a java` lists the running JVMs"
                )
            }
            Err(cause) => return Err(explain(cause)),
        }
        let header =
            Elf::parse_header(&header).map_err(|_| failure!("process {pid} is not an ELF program"))?;
        let (arch, _) = architecture(&header).map_err(|cause| failure!("process {pid}: {cause}"))?;
        let mut locator = locator.clone();
        // In a container, its paths mean something only under its own root.
        locator.roots.push(format!("/proc/{group}/root").into());
        Ok(Self { entry, arch, locator })
    }

    pub fn pid(&self) -> u32 {
        self.entry.pid as u32
    }

    /// The process as it runs. Only what never changes may be read from this.
    pub fn running(&self) -> Result<Target> {
        self.held_by_another(Vec::new())
    }

    /// The process with these threads, while a debugger holds it still.
    pub fn held_by_another(&self, threads: Vec<OsThread>) -> Result<Target> {
        let target = self.target(threads)?;
        // Listing the mappings takes less permission than reading them.
        let probe =
            target.mappings.first().map(|mapping| Reader(self.id()).read(mapping.range.start, &mut [0]));
        if probe == Some(Err(Errno::EPERM)) { Err(not_permitted(self.pid())) } else { Ok(target) }
    }

    /// Stops every thread, until the `Pause` ends or this program dies.
    pub fn pause(&self) -> Result<(Pause, Target)> {
        let (pause, threads) = Pause::begin(self.pid(), self.arch)?;
        Ok((pause, self.target(threads)?))
    }

    /// Whether a signal has stopped it, so that waiting will change nothing.
    pub fn is_stopped(&self) -> bool {
        matches!(Status::read(self.pid()), Ok(status) if status.is_stopped())
    }

    /// True as soon as its memory is gone, which may be well before it is reaped.
    pub fn has_exited(&self) -> bool {
        !matches!(self.entry.statm(), Ok(memory) if memory.size > 0)
    }

    fn id(&self) -> Pid {
        Pid::from_raw(self.entry.pid)
    }

    fn target(&self, threads: Vec<OsThread>) -> Result<Target> {
        let mut maps = Vec::new();
        let mut auxv = Vec::new();
        for (name, contents) in [("maps", &mut maps), ("auxv", &mut auxv)] {
            self.entry
                .open_relative(name)
                .map_err(|cause| explain(self.pid(), cause))?
                .read_to_end(contents)?;
        }
        let (mappings, regions) = parse_maps(&maps);
        let description =
            Description { arch: self.arch, pid: Some(self.pid()), mappings, regions, threads, auxv };
        let relay = Arc::new(Relay { process: Reader(self.id()), copy: RwLock::new(None) });
        Ok(Target {
            is_local: true,
            relay: Some(relay.clone()),
            ..Target::served(relay, description, &self.locator)
        })
    }
}

/// The mapped files and the readable memory in a `/proc/PID/maps`. It is read as bytes, as its paths may be
/// any.
pub fn parse_maps(maps: &[u8]) -> (Vec<Mapping>, Vec<Range<Addr>>) {
    let mut mappings = Vec::new();
    let mut regions = Vec::new();
    let hex = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).guess()?, 16).guess();
    for line in maps.split(|&byte| byte == b'\n') {
        let fields: Vec<_> = line.splitn(6, |&byte| byte == b' ').collect();
        let [range, permissions, offset, _, _, ref rest @ ..] = fields[..] else { continue };
        let mut bounds = range.split(|&byte| byte == b'-').filter_map(hex).map(Addr);
        let (Some(start), Some(end), Some(offset)) = (bounds.next(), bounds.next(), hex(offset)) else {
            continue;
        };
        let path = rest.first().map_or(&[][..], |path| path.trim_ascii_start());
        if path.starts_with(b"/") || path == Mapping::VDSO {
            mappings.push(Mapping::new(start..end, offset, path));
        }
        if permissions.starts_with(b"r") && !path.starts_with(b"[vvar") && path != b"[vsyscall]" {
            regions.push(start..end);
        }
    }
    (mappings, regions)
}

fn explain(pid: u32, cause: ProcError) -> Error {
    match cause {
        ProcError::NotFound(_) => {
            failure!("there is no process {pid}; `pgrep -a java` lists the running JVMs")
        }
        ProcError::PermissionDenied(_) => not_permitted(pid),
        cause => failure!("cannot read process {pid}: {cause}"),
    }
}

pub(super) fn not_permitted(pid: u32) -> Error {
    failure!(
        "not permitted to trace process {pid}; run as root or with CAP_SYS_PTRACE \
         (the JVM's own user is enough where kernel.yama.ptrace_scope is 0)"
    )
}

/// Reads a paused process until there is a copy of it, and then the copy.
pub(super) struct Relay {
    process: Reader,
    copy: RwLock<Option<Target>>,
}

impl Fetch for Relay {
    fn fetch(&self, at: Addr, buffer: &mut [u8]) -> Result<(), Fault> {
        match &*self.copy.read().unwrap_or_else(PoisonError::into_inner) {
            Some(copy) => copy.memory.copy(at, buffer),
            None => self.process.fetch(at, buffer),
        }
    }
}

impl Target {
    /// Goes on reading from the copy that `make` gives, if it gives one, so that the process may run. Reads
    /// wait meanwhile, so `make` must use another target of the same pause.
    pub fn switch_to_copy(&self, make: impl FnOnce() -> Result<Option<Self>>) -> Result<bool> {
        let Some(relay) = &self.relay else { return Ok(false) };
        let mut copy = relay.copy.write().unwrap_or_else(PoisonError::into_inner);
        *copy = make()?;
        Ok(copy.is_some())
    }

    pub fn has_switched(&self) -> bool {
        self.relay.as_ref().is_some_and(|it| it.copy.read().unwrap_or_else(PoisonError::into_inner).is_some())
    }
}

struct Reader(Pid);

impl Reader {
    fn read(&self, at: Addr, buffer: &mut [u8]) -> nix::Result<usize> {
        let remote = RemoteIoVec { base: at.0 as usize, len: buffer.len() };
        process_vm_readv(self.0, &mut [IoSliceMut::new(buffer)], &[remote])
    }
}

impl Fetch for Reader {
    fn fetch(&self, at: Addr, buffer: &mut [u8]) -> Result<(), Fault> {
        match self.read(at, buffer) {
            Ok(count) if count == buffer.len() => Ok(()),
            Ok(count) => Err(Fault { at: at + count as u64, why: Absence::Unmapped }),
            Err(Errno::ESRCH) => Err(Fault { at, why: Absence::Exited }),
            Err(_) => Err(Fault { at, why: Absence::Unmapped }),
        }
    }
}

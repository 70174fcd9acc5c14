//! Holding a process still. Threads are stopped with ptrace, never with a signal, so the kernel lets them go
//! however this program ends.
#![allow(unsafe_code)]

use super::process::not_permitted;
use super::status::Status;
use super::{Arch, OsThread};
use crate::Result;
use crate::error::{Error, failure};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A thread stuck in the kernel, as on a dead file server, cannot stop. It cannot run the JVM's code either.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Pause {
    began: Instant,
    release: mpsc::Sender<()>,
    /// The tracer is a thread of its own: when it ends, even a thread that never stopped is let go.
    tracer: Option<JoinHandle<()>>,
    suspend_handler: Option<SigHandler>,
}

impl Pause {
    pub(super) fn begin(pid: u32, arch: Arch) -> Result<(Self, Vec<OsThread>)> {
        // Ctrl-Z would suspend us with the process still held.
        // SAFETY: ignoring a signal runs no code.
        let suspend_handler = unsafe { signal(Signal::SIGTSTP, SigHandler::SigIgn) }.ok();
        let (report, stopped) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let began = Instant::now();
        let tracer = thread::Builder::new().spawn(move || {
            let mut held = Vec::new();
            if report.send(stop_all(pid, arch, &mut held)).is_ok() {
                released.recv().ok();
            }
            held.into_iter().for_each(Held::detach);
        })?;
        let pause = Self { began, release, tracer: Some(tracer), suspend_handler };
        Ok((pause, stopped.recv().map_err(|_| failure!("cannot pause process {pid}"))??))
    }

    /// Lets the process go, and tells how long it was held.
    pub fn end(self) -> Duration {
        let began = self.began;
        drop(self);
        began.elapsed()
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.release.send(()).ok();
        self.tracer.take().map(JoinHandle::join);
        if let Some(handler) = self.suspend_handler {
            // SAFETY: this is the handler that was there before.
            unsafe { signal(Signal::SIGTSTP, handler) }.ok();
        }
    }
}

struct Held {
    tid: Pid,
    /// The signal that the thread was about to take, or 0. It must still get it.
    signal: i32,
}

impl Held {
    fn detach(self) {
        // SAFETY: no pointer is passed. nix cannot name the real-time signals, which the JDK uses.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.tid.as_raw(), 0usize, self.signal as usize) };
    }

    /// Waits for the thread to stop. False if it ended instead.
    fn wait(&mut self, deadline: Instant) -> bool {
        // WNOWAIT leaves a pending signal with the kernel, which delivers it even if we are killed.
        let options = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        loop {
            // SAFETY: zeros are a valid siginfo_t, and waitid fills in the two fields that are read.
            let (failed, pid, code, status) = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let failed =
                    libc::waitid(libc::P_PID, self.tid.as_raw() as libc::id_t, &mut info, options) != 0;
                (failed, info.si_pid(), info.si_code, info.si_status())
            };
            if pid != 0 && code == libc::CLD_TRAPPED {
                self.signal = if status >> 8 == 0 { status } else { 0 };
                return true;
            }
            if failed || pid != 0 || Instant::now() > deadline {
                return !failed && pid == 0;
            }
            thread::sleep(Duration::from_micros(20));
        }
    }

    fn registers(&self, arch: Arch) -> Vec<u64> {
        let mut bytes = [0u8; 512];
        let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let set = libc::NT_PRSTATUS as usize;
        // SAFETY: the kernel writes at most `iov_len` bytes, and then the length that it wrote.
        let done =
            unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.tid.as_raw(), set, &raw mut vector) } == 0;
        arch.words(&bytes[..if done { vector.iov_len } else { 0 }]).collect()
    }
}

/// Stops threads until a listing shows no new one.
fn stop_all(pid: u32, arch: Arch, held: &mut Vec<Held>) -> Result<Vec<OsThread>> {
    let in_namespace = Status::read(pid).is_ok_and(|status| status.is_in_pid_namespace());
    let mut seen = FxHashSet::default();
    let mut threads = Vec::new();
    loop {
        let (already, listed) = (held.len(), seen.len());
        for task in std::fs::read_dir(format!("/proc/{pid}/task")).map_err(|_| exited(pid))?.flatten() {
            let Some(tid) = task.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            if !seen.insert(tid) {
                continue;
            }
            match ptrace::seize(Pid::from_raw(tid), ptrace::Options::empty()) {
                Ok(()) => held.push(Held { tid: Pid::from_raw(tid), signal: 0 }),
                Err(Errno::ESRCH) => {}
                Err(_) => refusal(pid, tid as u32)?,
            }
        }
        if seen.len() == listed {
            return if threads.is_empty() { Err(exited(pid)) } else { Ok(threads) };
        }
        for thread in &held[already..] {
            ptrace::interrupt(thread.tid).ok();
        }
        let deadline = Instant::now() + PATIENCE;
        for thread in &mut held[already..] {
            if thread.wait(deadline) {
                let outer = thread.tid.as_raw() as u32;
                let inner = || Status::read(outer).ok()?.innermost_id();
                let tid = if in_namespace { inner().unwrap_or(outer) } else { outer };
                threads.push(OsThread { tid, registers: thread.registers(arch) });
            }
        }
    }
}

/// Why a thread may not be traced. One that is ending is no obstacle.
fn refusal(pid: u32, tid: u32) -> Result<()> {
    let Ok(status) = Status::read(tid) else { return Ok(()) };
    match status.tracer() {
        Some(tracer) => Err(failure!(
            "process {pid} is already traced by process {tracer}; detach that debugger, or use the hs- commands in it"
        )),
        None if status.has_ended() => Ok(()),
        None => Err(not_permitted(pid)),
    }
}

pub fn exited(pid: u32) -> Error {
    failure!("process {pid} exited while it was being read; look for its core or hs_err file")
}

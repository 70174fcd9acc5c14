//! Holding a process still. Threads are stopped with ptrace, never with a signal, so the kernel lets them go
//! however this program ends.
#![allow(unsafe_code)]

use super::job_control::KeptRunning;
use super::process::not_permitted;
use super::status::Status;
use super::{Arch, OsThread};
use crate::error::{Error, failure};
use crate::{Harmless, Result, parallel};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A thread stuck in the kernel, as on a dead file server, cannot stop. It cannot run the JVM's code either.
const PATIENCE: Duration = Duration::from_secs(1);

/// The name of the tracer's thread, by which another hsinspect knows to wait.
const TRACER: &str = "hsinspect-pause";
const TURN_INTERVAL: Duration = Duration::from_millis(10);

pub struct Pause {
    began: Instant,
    /// Dropping it lets the process go.
    release: Option<mpsc::Sender<()>>,
    /// The tracer is a thread of its own: when it ends, even a thread that never stopped is let go.
    /// It gives the time when it let go.
    tracer: Option<JoinHandle<Instant>>,
}

/// Why a process could not be stopped, and for how long it is worth trying again.
struct Obstacle {
    error: Error,
    patience: Duration,
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self { error, patience: Duration::ZERO }
    }
}

impl Pause {
    pub(super) fn begin(pid: u32, arch: Arch) -> Result<(Self, Vec<OsThread>)> {
        let mut patient_until = None;
        let first_try = Instant::now();
        loop {
            let Obstacle { error, patience } = match Self::try_begin(pid, arch) {
                Ok(paused) => return Ok(paused),
                Err(obstacle) => obstacle,
            };
            // An obstacle may look different as it goes away.
            patient_until = patient_until.max(Some(first_try + patience));
            if patience.is_zero() || Some(Instant::now()) > patient_until {
                return Err(error);
            }
            thread::sleep(TURN_INTERVAL);
            parallel::check_interrupt()?;
        }
    }

    fn try_begin(pid: u32, arch: Arch) -> Result<(Self, Vec<OsThread>), Obstacle> {
        let cannot = |cause: &dyn std::fmt::Display| failure!("cannot pause process {pid}: {cause}");
        let (report, stopped) = mpsc::channel();
        let (release, released) = mpsc::channel();
        let began = Instant::now();
        let trace = move || {
            let _running = KeptRunning::begin();
            let mut held = Vec::new();
            if report.send(stop_all(pid, arch, &mut held)).is_ok() {
                // Nothing is ever sent: the sender hangs up.
                _ = released.recv();
            }
            // Whoever waits starts with the first thread, and then finds them all free.
            for thread in held.into_iter().rev() {
                thread.detach();
            }
            Instant::now()
        };
        let tracer =
            thread::Builder::new().name(TRACER.into()).spawn(trace).map_err(|cause| cannot(&cause))?;
        let pause = Self { began, release: Some(release), tracer: Some(tracer) };
        Ok((pause, stopped.recv().map_err(|cause| cannot(&cause))??))
    }

    /// Lets the process go, and tells how long it was held.
    pub fn end(mut self) -> Duration {
        self.release = None;
        match self.tracer.take().map(JoinHandle::join) {
            Some(Ok(ended)) => ended - self.began,
            _ => self.began.elapsed(),
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.release = None;
        if let Some(tracer) = self.tracer.take() {
            // A panic there has been shown, and has let the process go.
            _ = tracer.join();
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

    /// Empty if the thread has not stopped.
    fn register_set(&self, set: i32) -> Vec<u8> {
        let mut bytes = [0u8; 1024];
        let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let set = set as usize;
        // SAFETY: the kernel writes at most `iov_len` bytes, and then the length that it wrote.
        let done =
            unsafe { libc::ptrace(libc::PTRACE_GETREGSET, self.tid.as_raw(), set, &raw mut vector) } == 0;
        bytes[..if done { vector.iov_len } else { 0 }].into()
    }
}

/// Stops threads until a listing shows no new one.
fn stop_all(pid: u32, arch: Arch, held: &mut Vec<Held>) -> Result<Vec<OsThread>, Obstacle> {
    let in_namespace = Status::read(pid).map_err(|_| exited(pid))?.is_in_pid_namespace();
    let mut seen = FxHashSet::default();
    let mut threads = Vec::new();
    loop {
        let already = held.len();
        let listed = seen.len();
        for task in std::fs::read_dir(format!("/proc/{pid}/task")).map_err(|_| exited(pid))?.flatten() {
            let Some(tid) = task.file_name().to_str().and_then(|name| name.parse().guess()) else { continue };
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
            return if threads.is_empty() { Err(exited(pid).into()) } else { Ok(threads) };
        }
        for thread in &held[already..] {
            // It fails only for a thread that has ended, which `wait` tells.
            _ = ptrace::interrupt(thread.tid);
        }
        let deadline = Instant::now() + PATIENCE;
        for thread in &mut held[already..] {
            if thread.wait(deadline) {
                let outer = thread.tid.as_raw() as u32;
                let inner = || Status::read(outer).guess()?.innermost_id();
                let tid = if in_namespace { inner().unwrap_or(outer) } else { outer };
                let registers = arch.words(&thread.register_set(libc::NT_PRSTATUS)).collect();
                threads.push(OsThread {
                    tid,
                    registers,
                    vector_state: thread.register_set(libc::NT_PRFPREG),
                });
            }
        }
    }
}

/// Why a thread may not be traced. One that is ending is no obstacle.
fn refusal(pid: u32, tid: u32) -> Result<(), Obstacle> {
    /// For another hsinspect, which may be writing a large snapshot to a slow disk.
    const TURN: Duration = Duration::from_secs(600);
    /// For a tracer that cannot be seen from this pid namespace, and so may be a debugger.
    const UNSEEN: Duration = Duration::from_secs(30);
    /// For one that may have let go just now.
    const GRACE: Duration = Duration::from_millis(100);

    let Ok(status) = Status::read(tid) else { return Ok(()) };
    let traced = |by: &str| {
        failure!("process {pid} is already traced {by}; detach that debugger, or use the hs- commands in it")
    };
    Err(match status.tracer() {
        Some(tracer) => match Status::read(tracer) {
            Ok(other) if other.is_named(TRACER) => {
                let other = other.process().unwrap_or(tracer);
                let error = failure!("another hsinspect, process {other}, still holds process {pid}; end it");
                Obstacle { error, patience: TURN }
            }
            _ => Obstacle { error: traced(&format!("by process {tracer}")), patience: GRACE },
        },
        None if status.has_ended() => return Ok(()),
        None if status.is_held() => {
            Obstacle { error: traced("from outside this container"), patience: UNSEEN }
        }
        None => Obstacle { error: not_permitted(pid), patience: GRACE },
    })
}

pub fn exited(pid: u32) -> Error {
    failure!("process {pid} exited while it was being read; look for its core or hs_err file")
}

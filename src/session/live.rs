//! A running JVM, and how it is paused for a piece of work.

use super::{Demands, Needs, Reuse, StoppedJvm, Urgency, Work};
use crate::analysis::hotspot::{snapshot, stalls};
use crate::error::failure;
use crate::target::{Extent, Locator, Pause, Process, budget, exited};
use crate::vm::{Build, Vm};
use crate::{Error, Harmless, Result};
use nix::time::ClockId;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// How long it runs on between tries to catch it outside a collection. About five seconds in all.
const RETRY_MILLISECONDS: [u64; 16] =
    [2, 5, 10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 600, 800, 1000, 1300];
/// A thread leaves an awkward moment as soon as it runs, so for threads the long waits would gain nothing.
const LONGEST_WAIT_FOR_THREADS: u64 = 200;
/// Work reads in place for about a third of the time that a copy takes: this long for the VM's structures,
/// and a microsecond for so many bytes of heap on each processor.
const PATIENCE: Duration = Duration::from_millis(8);
const BYTES_IN_MICROSECOND: u64 = 10_000;
const SMALL_HEAP: u64 = 256 << 20;
/// More processors than this are not expected to make a copy faster.
const MOST_COPYING_PROCESSORS: usize = 8;

pub struct LiveJvm {
    process: Process,
    build: Arc<Build>,
}

/// A JVM as it was at one moment. The process itself runs on.
pub struct Copied {
    pub jvm: StoppedJvm,
    /// How long the process was held for it.
    pub paused: Duration,
}

struct Held {
    pause: Pause,
    /// How long it was held by the tries that came to nothing.
    before: Duration,
}

impl LiveJvm {
    pub fn open(pid: u32, locator: &Locator) -> Result<Self> {
        let process = Process::open(pid, locator)?;
        let build = Arc::new(Build::find(&process.running()?)?);
        Ok(Self { process, build })
    }

    /// Pauses it, copies all that an analysis needs, and lets it go.
    pub fn copy(&self) -> Result<Copied> {
        Needs::Copy.check_memory()?;
        let (held, jvm) = self.hold(&Needs::Copy).map_err(|error| self.unless_exited(error))?;
        let plan = snapshot::plan(&jvm.hotspot.jvm, Extent::Runtime);
        let copy = plan.map_err(|error| self.unless_exited(error))?.into_target();
        let paused = self.release(held)?;
        Ok(Copied { jvm: StoppedJvm::of_build(copy?, self.build.clone(), Reuse::Repeatedly)?, paused })
    }

    pub(super) fn perform(&self, work: &mut dyn Work) -> Result<()> {
        work.check(None)?;
        let (held, jvm) = self.hold(work).map_err(|error| self.unless_exited(error))?;
        let needs = jvm.needs(work)?;
        let reads_in_place = match needs {
            Needs::Structures | Needs::Objects => !(work.is_slow() && is_small(&jvm)),
            Needs::Counts => !jvm.needs_copy(work)?,
            Needs::Heap | Needs::Threads | Needs::Bytes | Needs::Copy => false,
        };
        if reads_in_place {
            return self.perform_in_place(held, &jvm, work);
        }
        let plan = snapshot::plan(&jvm.hotspot.jvm, work.extent());
        let plan = plan.map_err(|error| self.unless_exited(error))?;
        // Writing a plain snapshot takes no longer than writing a copy to a scratch file.
        if needs == Needs::Bytes && !work.compresses() && !plan.fits_in_memory() {
            return self.perform_in_place(held, &jvm, work);
        }
        let copy = plan.into_target();
        let paused = self.release(held)?;
        self.note_pause(paused, work);
        drop(jvm);
        StoppedJvm::of_build(copy?, self.build.clone(), Reuse::Once)?.perform(work, Urgency::Relaxed)
    }

    /// Pauses it at a moment when the collector is not in the work's way, if one comes.
    fn hold(&self, demands: &dyn Demands) -> Result<(Held, StoppedJvm)> {
        // A process that someone else has stopped would be no different at the next try.
        let waits: &[u64] = if self.process.is_stopped() { &[] } else { &RETRY_MILLISECONDS };
        let mut waits = waits.iter();
        let mut before = Duration::ZERO;
        loop {
            let (pause, target) = self.process.pause()?;
            let jvm = StoppedJvm::of_build(target, self.build.clone(), Reuse::Once)?;
            let wait = match waits.next() {
                Some(&wait) if is_worth_waiting(&jvm, demands, wait) => wait,
                _ => return Ok((Held { pause, before }, jvm)),
            };
            before += pause.end();
            std::thread::sleep(Duration::from_millis(wait));
        }
    }

    /// Runs `work` on the paused JVM itself. If it turns out to be slow, as a listing of a million strings
    /// is, the JVM is copied and let go while the work goes on.
    fn perform_in_place(&self, held: Held, jvm: &StoppedJvm, work: &mut dyn Work) -> Result<()> {
        let vm: &Vm = &jvm.hotspot.jvm;
        let extent = work.extent();
        let may_be_slow = !matches!(work.needs(), Needs::Counts | Needs::Bytes);
        let (outcome, paused) = std::thread::scope(|scope| -> Result<_> {
            let (running, ended) = mpsc::channel::<()>();
            let keeper = std::thread::Builder::new().spawn_scoped(scope, move || {
                // Without a copy the answer is the same, and the pause lasts until the work ends.
                let is_copied = may_be_slow && self.copy_if_slow(vm, extent, &ended).guess() == Some(true);
                if !is_copied {
                    _ = ended.recv();
                }
                self.release(held)
            })?;
            let outcome = jvm.perform(work, Urgency::JvmIsWaiting);
            drop(running);
            let paused = keeper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((outcome, paused))
        })?;
        work.on_release()?;
        self.note_pause(paused, work);
        outcome
    }

    /// Whether `vm` now reads from a copy. `ended` hangs up when the work does.
    fn copy_if_slow(&self, vm: &Vm, extent: Extent, ended: &Receiver<()>) -> Result<bool> {
        if !outlasts(ended, PATIENCE)? {
            return Ok(false);
        }
        let processors = std::thread::available_parallelism()?.get().min(MOST_COPYING_PROCESSORS);
        let speed = BYTES_IN_MICROSECOND * processors as u64;
        if !outlasts(ended, Duration::from_micros(snapshot::used_heap(vm)? / speed))? {
            return Ok(false);
        }
        // The work's own threads wait for the copy, perhaps while they fill one of the caches of `vm`.
        vm.target.switch_to_copy(|| {
            let target = self.process.held_by_another(vm.target.threads.clone())?;
            let second = Vm::new(target, self.build.clone())?;
            let workers = rayon::ThreadPoolBuilder::new().build().map_err(|cause| failure!("{cause}"))?;
            workers.install(|| {
                let plan = snapshot::plan(&second, extent)?;
                if plan.fits_in_memory() { plan.into_target().map(Some) } else { Ok(None) }
            })
        })
    }

    /// Lets it go, and gives how long it was held in all.
    fn release(&self, held: Held) -> Result<Duration> {
        if self.process.has_exited() {
            return Err(exited(self.process.pid()));
        }
        Ok(held.before + held.pause.end())
    }

    fn note_pause(&self, paused: Duration, work: &mut dyn Work) {
        let milliseconds = paused.as_secs_f64() * 1e3;
        work.note(format!("process {} was paused for {milliseconds:.1} ms", self.process.pid()));
    }

    /// If the process has gone, that is the true cause of `error`.
    fn unless_exited(&self, error: Error) -> Error {
        if self.process.has_exited() { exited(self.process.pid()) } else { error }
    }
}

/// Whether its heap adds little to the time of a copy. Work that fails in place will tell why that is unknown.
fn is_small(jvm: &StoppedJvm) -> bool {
    matches!(snapshot::used_heap(&jvm.hotspot.jvm), Ok(used) if used < SMALL_HEAP && budget::has_room_for(used + SMALL_HEAP))
}

/// Whether the answer may be better once the JVM has run for so many more milliseconds.
fn is_worth_waiting(jvm: &StoppedJvm, demands: &dyn Demands, wait: u64) -> bool {
    if let Ok(Some(phase)) = jvm.disturbance(demands)
        && !phase.is_thrashing(&jvm.hotspot.jvm)
    {
        return true;
    }
    let is_nearing_safepoint = || matches!(stalls::is_nearing_safepoint(&jvm.hotspot.jvm), Ok(true));
    wait <= LONGEST_WAIT_FOR_THREADS
        && (jvm.has_awkward_thread(demands) || demands.judges_safepoints() && is_nearing_safepoint())
}

/// Whether the work is still running after so much more processor time. The clock alone would not do: on a
/// busy machine work is slow only by waiting for a processor, and a copy would wait as well.
fn outlasts(ended: &Receiver<()>, time: Duration) -> io::Result<bool> {
    let worked = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let enough = worked()? + time;
    let mut wait = time;
    while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let done = worked()?;
        if done >= enough {
            return Ok(true);
        }
        wait = (enough - done).max(Duration::from_millis(1));
    }
    Ok(false)
}

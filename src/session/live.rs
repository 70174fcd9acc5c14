//! A running JVM, and how it is paused for a command.

use super::context::Still;
use crate::analysis::hotspot::snapshot;
use crate::command::render::output::Out;
use crate::command::{Needs, Run};
use crate::error::failure;
use crate::target::{Extent, Locator, Pause, Process, Target, exited};
use crate::vm::{Build, Vm};
use crate::{Harmless, Result};
use nix::time::ClockId;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// How long it runs on between tries to catch it outside a collection. About five seconds in all.
const RETRY_MILLISECONDS: [u64; 16] =
    [2, 5, 10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 600, 800, 1000, 1300];
/// A thread leaves an awkward moment as soon as it runs, so for threads the long waits would gain nothing.
const LONGEST_WAIT_FOR_THREADS: u64 = 200;
/// A command reads in place for about a third of the time that a copy takes: this long for the VM's structures, and
/// a microsecond for so many bytes of heap on each processor.
const PATIENCE: Duration = Duration::from_millis(8);
const BYTES_IN_MICROSECOND: u64 = 10_000;

pub struct Live {
    process: Process,
    build: Arc<Build>,
}

struct Held {
    pause: Pause,
    /// How long it was held by the tries that came to nothing.
    before: Duration,
}

impl Live {
    pub fn open(pid: u32, locator: &Locator) -> Result<Self> {
        let process = Process::open(pid, locator)?;
        Ok(Self { build: Arc::new(Build::find(&process.running()?)?), process })
    }

    pub fn run(&self, command: &dyn Run, out: &mut Out<'_>) -> Result<()> {
        if let Some(destination) = command.destination() {
            destination.check(None)?;
        }
        let (held, still) = self.hold(command).or_else(|error| self.check_alive().and(Err(error)))?;
        let needs = still.needs(command)?;
        let reads_in_place = match needs {
            Needs::Structures | Needs::Objects => true,
            Needs::Counts => !still.needs_copy(command)?,
            Needs::Heap | Needs::Threads | Needs::Bytes | Needs::Copy => false,
        };
        if reads_in_place {
            return self.run_in_place(held, &still, command, out);
        }
        let plan = snapshot::plan(&still.hotspot.jvm, command.extent());
        let plan = plan.or_else(|error| self.check_alive().and(Err(error)))?;
        // Writing a plain snapshot takes no longer than writing a copy to a scratch file.
        let is_compressed = command.destination().is_some_and(|file| file.has_extension("zst"));
        if needs == Needs::Bytes && !is_compressed && !plan.fits_in_memory() {
            return self.run_in_place(held, &still, command, out);
        }
        let copy = plan.into_target();
        self.tell(self.release(held)?, out);
        drop(still);
        Still::new(copy?, self.build.clone(), false)?.run(command, None, out)
    }

    /// Pauses it at a moment when the collector is not in the command's way, if one comes.
    fn hold(&self, command: &dyn Run) -> Result<(Held, Still)> {
        let tries = if self.process.is_stopped() { 0 } else { usize::MAX };
        let (mut before, mut waits) = (Duration::ZERO, RETRY_MILLISECONDS.into_iter().take(tries));
        loop {
            let (pause, target) = self.process.pause()?;
            let still = Still::new(target, self.build.clone(), false)?;
            let is_disturbed = |&wait: &u64| {
                matches!(still.disturbance(command), Ok(Some(phase)) if !phase.is_thrashing(&still.hotspot.jvm))
                    || (wait <= LONGEST_WAIT_FOR_THREADS && still.has_awkward_thread(command))
            };
            let Some(wait) = waits.next().filter(is_disturbed) else {
                return Ok((Held { pause, before }, still));
            };
            before += pause.end();
            std::thread::sleep(Duration::from_millis(wait));
        }
    }

    /// Runs a command on the paused JVM itself. If it turns out to be slow, as a listing of a million strings is, the
    /// JVM is copied and let go while the command goes on.
    fn run_in_place(&self, held: Held, still: &Still, command: &dyn Run, out: &mut Out<'_>) -> Result<()> {
        let vm: &Vm = &still.hotspot.jvm;
        let extent = command.extent();
        let may_be_slow = !matches!(command.needs(), Needs::Counts | Needs::Bytes);
        let mut sink = HeldBack { sink: out.sink, pending: Vec::new(), target: &vm.target };
        let (outcome, paused) = std::thread::scope(|scope| -> Result<_> {
            let (running, ended) = mpsc::channel::<()>();
            let keeper = std::thread::Builder::new().spawn_scoped(scope, move || {
                // Without a copy the answer is the same, and the pause lasts until the command ends.
                if !may_be_slow || self.copy_if_slow(vm, extent, &ended).guess() != Some(true) {
                    _ = ended.recv();
                }
                self.release(held)
            })?;
            let mut quiet =
                Out { json: out.json, remarks: out.remarks, sink: &mut sink, shows_progress: false };
            let outcome = still.read_for(command, None, &mut quiet);
            drop(running);
            Ok((outcome, keeper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        })?;
        sink.write_pending()?;
        self.tell(paused, out);
        outcome?;
        command.publish(out)
    }

    /// Whether `vm` now reads from a copy. `ended` hangs up when the command does.
    fn copy_if_slow(&self, vm: &Vm, extent: Extent, ended: &Receiver<()>) -> Result<bool> {
        if !outlasts(ended, PATIENCE)? {
            return Ok(false);
        }
        let speed = BYTES_IN_MICROSECOND * std::thread::available_parallelism()?.get().min(8) as u64;
        if !outlasts(ended, Duration::from_micros(snapshot::used_heap(vm)? / speed))? {
            return Ok(false);
        }
        // The command's own threads wait for the copy, perhaps while they fill one of the caches of `vm`.
        vm.target.switch_to_copy(|| {
            let second =
                Vm::new(self.process.held_by_another(vm.target.threads.clone())?, self.build.clone())?;
            let workers = rayon::ThreadPoolBuilder::new().build().map_err(|cause| failure!("{cause}"))?;
            workers.install(|| {
                let plan = snapshot::plan(&second, extent)?;
                if plan.fits_in_memory() { plan.into_target().map(Some) } else { Ok(None) }
            })
        })
    }

    /// Lets it go, and gives how long it was held in all.
    fn release(&self, held: Held) -> Result<Duration> {
        self.check_alive()?;
        Ok(held.before + held.pause.end())
    }

    fn tell(&self, paused: Duration, out: &mut Out<'_>) {
        let milliseconds = paused.as_secs_f64() * 1e3;
        out.remarks.note(format_args!("process {} was paused for {milliseconds:.1} ms", self.process.pid()));
    }

    fn check_alive(&self) -> Result<()> {
        if self.process.has_exited() { Err(exited(self.process.pid())) } else { Ok(()) }
    }
}

/// Whether the command is still running after so much more work. The clock alone would not do: on a busy machine a
/// command is slow only by waiting for a processor, and a copy would wait as well.
fn outlasts(ended: &Receiver<()>, work: Duration) -> io::Result<bool> {
    let worked = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let enough = worked()? + work;
    let mut wait = work;
    while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let done = worked()?;
        if done >= enough {
            return Ok(true);
        }
        wait = (enough - done).max(Duration::from_millis(1));
    }
    Ok(false)
}

/// Keeps what a command prints for as long as it reads the JVM itself, so that a blocked pipe cannot hold that.
struct HeldBack<'a> {
    sink: &'a mut dyn Write,
    pending: Vec<u8>,
    target: &'a Target,
}

impl HeldBack<'_> {
    fn write_pending(&mut self) -> io::Result<()> {
        self.sink.write_all(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

impl Write for HeldBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const BUFFER: usize = 64 << 10;
        self.pending.extend_from_slice(bytes);
        if self.pending.len() > BUFFER && self.target.has_switched() {
            self.write_pending()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

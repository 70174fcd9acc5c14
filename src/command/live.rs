//! A running JVM, and how it is paused for a command.

use super::Run;
use super::context::Still;
use super::output::Out;
use crate::Result;
use crate::target::{Locator, Pause, Process, exited, scratch_folder};
use crate::vm::Build;
use std::io::{self, Seek};
use std::sync::Arc;
use std::time::Duration;

/// How long it runs on between tries to catch it outside a collection. About five seconds in all.
const RETRY_MILLISECONDS: [u64; 16] =
    [2, 5, 10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 600, 800, 1000, 1300];
/// What a command prints during the pause stays in memory up to this size, then goes to a temporary file.
const SPOOLED_IN_MEMORY: usize = 16 << 20;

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
        command.destination().map_or(Ok(()), |file| file.check(None))?;
        let (held, still) = self.hold(command).or_else(|error| self.check_alive().and(Err(error)))?;
        if still.needs_copy(command) {
            let copy = still.copy();
            self.release(held, out)?;
            return copy?.run(command, None, out);
        }
        // Nothing is printed until the JVM runs again, so a blocked pipe cannot hold it.
        let mut spool =
            io::BufWriter::new(tempfile::spooled_tempfile_in(SPOOLED_IN_MEMORY, scratch_folder()));
        let outcome = still.read_for(
            command,
            None,
            &mut Out { remarks: out.remarks, sink: &mut spool, shows_progress: false, ..*out },
        );
        self.release(held, out)?;
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        spool.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(1 << 16, spool), out.sink)?;
        outcome?;
        command.publish(out)
    }

    /// Pauses it at a moment when the collector is not in the command's way, if one comes.
    fn hold(&self, command: &dyn Run) -> Result<(Held, Still)> {
        let tries = if self.process.is_stopped() { 0 } else { usize::MAX };
        let (mut before, mut waits) = (Duration::ZERO, RETRY_MILLISECONDS.into_iter().take(tries));
        loop {
            let (pause, target) = self.process.pause()?;
            let still = Still::new(target, self.build.clone(), false)?;
            let (Ok(Some(_)), Some(wait)) = (still.disturbance(command), waits.next()) else {
                return Ok((Held { pause, before }, still));
            };
            before += pause.end();
            std::thread::sleep(Duration::from_millis(wait));
        }
    }

    fn release(&self, held: Held, out: &mut Out<'_>) -> Result<()> {
        self.check_alive()?;
        let milliseconds = (held.before + held.pause.end()).as_secs_f64() * 1e3;
        out.remarks.note(format_args!("process {} was paused for {milliseconds:.1} ms", self.process.pid()));
        Ok(())
    }

    fn check_alive(&self) -> Result<()> {
        if self.process.has_exited() { Err(exited(self.process.pid())) } else { Ok(()) }
    }
}

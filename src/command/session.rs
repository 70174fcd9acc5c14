//! A target that commands run on, and how a live one is paused for them.

use super::Run;
use super::context::Still;
use super::output::{Out, Progress, Remarks};
use crate::Result;
use crate::error::{Error, failure};
use crate::target::{Locator, Process, Target};
use crate::vm::Build;
use std::ffi::OsStr;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How long a live JVM runs on between tries to catch it outside a collection. About five seconds in all.
const RETRY_MILLISECONDS: [u64; 16] =
    [2, 5, 10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 600, 800, 1000, 1300];
/// What a command prints while a JVM is paused stays in memory up to this size, then goes to a temporary file.
const SPOOLED_IN_MEMORY: usize = 16 << 20;

pub enum Session {
    Core(Box<Still>),
    /// A truncated core, and why its JVM cannot be read.
    Remains(Box<Target>, Error),
    Live {
        process: Box<Process>,
        build: Arc<Build>,
    },
}

impl Session {
    /// Opens a core file or a pid. With `lasts`, more commands will follow.
    pub fn open(target: &OsStr, locator: &Locator, lasts: bool) -> Result<Self> {
        let path = Path::new(target);
        let pid = target.to_str().and_then(|text| text.trim().parse::<u32>().ok());
        match pid {
            Some(pid) if path.is_file() && Path::new(&format!("/proc/{pid}")).exists() => {
                Err(Error::Usage(format!(
                    "{pid} is both a file and a process; write ./{pid} for the file, or run from another folder"
                )))
            }
            Some(pid) if !path.is_file() => {
                let process = Box::new(Process::open(pid, locator)?);
                let build = Arc::new(Build::find(&process.running()?)?);
                Ok(Self::Live { process, build })
            }
            _ => {
                let target = Target::open_core(path, locator, &Progress::new(true))?;
                match Build::find(&target) {
                    Ok(build) => Ok(Self::Core(Box::new(Still::new(target, Arc::new(build), lasts)?))),
                    Err(error) if !target.problems.is_empty() => Ok(Self::Remains(Box::new(target), error)),
                    Err(error) => Err(error),
                }
            }
        }
    }

    pub fn run(
        &self,
        command: &dyn Run,
        json: bool,
        sink: &mut dyn Write,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let mut out = Out { json, remarks, sink, shows_progress: true };
        let (process, build) = match self {
            Self::Core(still) => {
                return match still.run(command, None, &mut out) {
                    Err(error @ Error::Unreadable(_)) if !still.jvm.target.problems.is_empty() => {
                        command.salvage(&still.jvm.target, error, &mut out)
                    }
                    outcome => outcome,
                };
            }
            Self::Remains(target, error) => {
                out.lost(&target.problems);
                return command.salvage(target, error.clone(), &mut out);
            }
            Self::Live { process, build } => (process, build),
        };
        command.destination().map_or(Ok(()), |file| file.check(None))?;
        let check_alive = || match process.has_exited() {
            true => Err(failure!(
                "process {} exited while it was being read; look for its core or hs_err file",
                process.pid()
            )),
            false => Ok(()),
        };
        let hold = || {
            let (pause, target) = process.pause()?;
            Ok((pause, Still::new(target, build.clone(), false)?))
        };
        let (mut paused, mut waits) = (Duration::ZERO, RETRY_MILLISECONDS.into_iter());
        let (pause, still) = loop {
            let (pause, still) = hold().or_else(|error| check_alive().and(Err(error)))?;
            let (Ok(Some(_)), Some(wait)) = (still.disturbance(command), waits.next()) else {
                break (pause, still);
            };
            paused += pause.end();
            std::thread::sleep(Duration::from_millis(wait));
        };
        let release = |out: &mut Out<'_>| {
            check_alive()?;
            let milliseconds = (paused + pause.end()).as_secs_f64() * 1e3;
            out.remarks.note(format_args!("process {} was paused for {milliseconds:.1} ms", process.pid()));
            Ok::<_, Error>(())
        };
        if still.needs_copy(command) {
            let copy = still.copy();
            release(&mut out)?;
            return copy?.run(command, None, &mut out);
        }
        // Nothing is printed until the JVM runs again, so a blocked pipe cannot hold it.
        let mut spool = io::BufWriter::new(tempfile::spooled_tempfile_in(
            SPOOLED_IN_MEMORY,
            crate::target::scratch_folder(),
        ));
        let outcome = still.run(
            command,
            None,
            &mut Out { json, remarks: out.remarks, sink: &mut spool, shows_progress: false },
        );
        release(&mut out)?;
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        spool.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(1 << 16, spool), out.sink)?;
        outcome
    }
}

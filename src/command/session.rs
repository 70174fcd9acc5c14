//! A target that commands run on, and how a live one is paused for them.

use super::output::{Out, Remarks};
use super::{Needs, Run};
use crate::error::{Error, bail};
use crate::oops::{Java, Jvm};
use crate::target::{Locator, Process, Target};
use crate::vm::{Build, Vm};
use crate::{Addr, Result, heap};
use std::cell::OnceCell;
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

/// Gives the value of an expression in a debugger's language.
pub type Evaluate<'a> = &'a dyn Fn(&str) -> Result<Addr>;

/// What a command runs on.
pub struct Context<'a> {
    pub jvm: &'a Jvm,
    still: &'a Still,
    pub evaluate: Option<Evaluate<'a>>,
}

impl<'a> Context<'a> {
    pub fn java(&self) -> Result<Java<'a>> {
        self.jvm.java()
    }

    /// Says that the answer is unreliable unless the JVM is this still.
    pub fn require(&self, needs: Needs, out: &mut Out<'_>) {
        if let Some(phase) = out.tolerate(self.still.disturbance(needs)).flatten() {
            out.incomplete(format_args!(
                "the JVM was in {phase}, so objects may be missing, stale or seen twice"
            ));
        }
    }

    pub fn heap(&self) -> Result<heap::Heap<'a>> {
        let map = self.still.map.get_or_init(|| heap::Map::read(self.jvm)).as_ref().map_err(Clone::clone)?;
        Ok(heap::Heap { java: self.java()?, map })
    }
}

/// A JVM that holds still, with what commands have learnt of it.
pub struct Still {
    pub jvm: Jvm,
    map: OnceCell<Result<heap::Map>>,
    moving_phase: OnceCell<Result<Option<&'static str>>>,
}

impl Still {
    pub fn new(target: Target, build: Arc<Build>) -> Result<Self> {
        Ok(Self {
            jvm: Jvm::new(Vm::new(target, build)?),
            map: OnceCell::new(),
            moving_phase: OnceCell::new(),
        })
    }

    pub fn open(target: Target) -> Result<Self> {
        let build = Arc::new(Build::find(&target)?);
        Self::new(target, build)
    }

    /// What the collector is doing that would spoil a command's answer.
    fn disturbance(&self, needs: Needs) -> Result<Option<&'static str>> {
        match needs {
            Needs::Structures => Ok(None),
            Needs::Objects if !self.jvm.is_collecting()? => Ok(None),
            _ => self.moving_phase.get_or_init(|| heap::moving_phase(&self.jvm)).clone(),
        }
    }

    pub fn run(&self, command: &dyn Run, evaluate: Option<Evaluate<'_>>, out: &mut Out<'_>) -> Result<()> {
        self.jvm.target.problems.iter().for_each(|problem| out.incomplete(problem));
        let context = Context { jvm: &self.jvm, still: self, evaluate };
        context.require(command.needs(), out);
        command.run(&context, out)
    }
}

pub enum Session {
    Core(Box<Still>),
    Live { process: Process, build: Arc<Build> },
}

impl Session {
    /// Opens a core file or a pid.
    pub fn open(target: &OsStr, locator: &Locator) -> Result<Self> {
        let path = Path::new(target);
        let pid = target.to_str().and_then(|text| text.trim().parse::<u32>().ok());
        match pid {
            Some(pid) if path.is_file() && Path::new(&format!("/proc/{pid}")).exists() => {
                Err(Error::Usage(format!(
                    "{pid} is both a file and a process; write ./{pid} for the file, or run from another folder"
                )))
            }
            Some(pid) if !path.is_file() => {
                let process = Process::open(pid, locator)?;
                let build = Arc::new(Build::find(&process.running()?)?);
                Ok(Self::Live { process, build })
            }
            _ => Ok(Self::Core(Box::new(Still::open(Target::open_core(path, locator)?)?))),
        }
    }

    pub fn run(
        &self,
        command: &dyn Run,
        json: bool,
        sink: &mut dyn Write,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let (process, build) = match self {
            Self::Core(still) => {
                return still.run(command, None, &mut Out { json, remarks, sink, shows_progress: true });
            }
            Self::Live { process, build } => (process, build),
        };
        // Nothing is printed until the JVM runs again, so a blocked pipe cannot hold it.
        let mut spool = io::BufWriter::new(tempfile::spooled_tempfile(SPOOLED_IN_MEMORY));
        let (mut paused, mut waits) = (Duration::ZERO, RETRY_MILLISECONDS.into_iter());
        let outcome = loop {
            let (pause, target) = process.pause()?;
            let still = Still::new(target, build.clone())?;
            if let (Ok(Some(_)), Some(wait)) = (still.disturbance(command.needs()), waits.next()) {
                paused += pause.end();
                std::thread::sleep(Duration::from_millis(wait));
                continue;
            }
            let outcome =
                still.run(command, None, &mut Out { json, remarks, sink: &mut spool, shows_progress: false });
            if still.jvm.memory().copy(build.libjvm.range().start, &mut [0]).is_err() {
                bail!(
                    "process {} exited while it was being read; look for its core or hs_err file",
                    process.pid()
                );
            }
            paused += pause.end();
            break outcome;
        };
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        spool.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(1 << 16, spool), sink)?;
        outcome?;
        remarks.note(format_args!(
            "process {} was paused for {:.1} ms",
            process.pid(),
            paused.as_secs_f64() * 1e3
        ));
        Ok(())
    }
}

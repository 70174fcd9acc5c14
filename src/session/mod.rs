//! Opening a target, making it hold still for a piece of work, and what is kept for the next piece.

mod dumped;
mod live;
mod stopped;
mod work;

pub use dumped::OpenDump;
pub use live::LiveJvm;
pub use stopped::StoppedJvm;
pub use work::{Demands, Needs, Urgency, Work};

use crate::model::heap_dump::HeapDump;
use crate::target::{Locator, Opened, Target};
use crate::{Error, Harmless, Problem, ProblemKind, Progress, Result};
use std::ffi::OsStr;
use std::path::Path;

/// How much work a target is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Once,
    /// More will follow, so it pays to work out more than one piece needs.
    Repeatedly,
}

pub enum Session {
    Core(Box<StoppedJvm>),
    /// A truncated core, and why its JVM cannot be read.
    DamagedCore(Box<Target>, Error),
    Live(Box<LiveJvm>),
    HeapDump(Box<OpenDump>),
}

impl Session {
    /// Opens a core, a heap dump or a pid.
    pub fn open(target: &OsStr, locator: &Locator, reuse: Reuse, progress: &dyn Progress) -> Result<Self> {
        match pid_in(target)? {
            Some(pid) => Ok(Self::Live(Box::new(LiveJvm::open(pid, locator)?))),
            None => match crate::target::open_file(Path::new(target), locator, progress)? {
                Opened::Core(core) => Self::of_core(*core, reuse),
                Opened::HeapDump { image, name, problem } => {
                    let mut heap = HeapDump::open(image, &name, progress)?;
                    heap.defects.extend(problem.map(|problem| Problem::new(ProblemKind::Absent, problem)));
                    let graph = Default::default();
                    Ok(Self::HeapDump(Box::new(OpenDump {
                        heap,
                        path: target.into(),
                        locator: locator.clone(),
                        reuse,
                        graph,
                    })))
                }
            },
        }
    }

    fn of_core(target: Target, reuse: Reuse) -> Result<Self> {
        let damaged = if target.problems.is_empty() { None } else { Some(target.reopen()?) };
        match (StoppedJvm::open(target, reuse), damaged) {
            (Ok(jvm), _) => Ok(Self::Core(Box::new(jvm))),
            (Err(error), Some(target)) => Ok(Self::DamagedCore(Box::new(target), error)),
            (Err(error), None) => Err(error),
        }
    }

    /// Runs `work` while the JVM holds as still as it needs.
    pub fn perform(&self, work: &mut dyn Work) -> Result<()> {
        work.needs().check_memory()?;
        match self {
            Self::Core(jvm) => match jvm.perform(work, Urgency::Relaxed) {
                Err(error @ Error::Unreadable(_)) if !jvm.target().problems.is_empty() => {
                    work.salvage(jvm.target(), error)
                }
                outcome => outcome,
            },
            Self::DamagedCore(target, error) => {
                work.problems().report_all(target.defects());
                work.salvage(target, error.clone())
            }
            Self::Live(live) => live.perform(work),
            Self::HeapDump(dump) => dump.perform(work),
        }
    }
}

/// The pid that `target` spells, unless it is a file's name.
fn pid_in(target: &OsStr) -> Result<Option<u32>> {
    let Some(pid) = target.to_str().and_then(|text| text.trim().parse::<u32>().guess()) else {
        return Ok(None);
    };
    if !Path::new(target).is_file() {
        return Ok(Some(pid));
    }
    if Path::new(&format!("/proc/{pid}")).exists() {
        return Err(Error::Usage(format!(
            "{pid} is both a file and a process; write ./{pid} for the file, or run from another folder"
        )));
    }
    Ok(None)
}

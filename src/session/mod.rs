//! A target that commands run on.

pub mod context;
pub mod live;

use crate::command::Run;
use crate::command::render::output::{Out, Progress, Remarks};
use crate::json::Listing;
use crate::target::{Locator, Target, is_standard_input};
use crate::vm::Build;
use crate::{Error, Harmless, Result};
use context::Still;
use live::Live;
use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub enum Session {
    Core(Box<Still>),
    /// A truncated core, and why its JVM cannot be read.
    Remains(Box<Target>, Error),
    Live(Box<Live>),
}

impl Session {
    /// Opens a core file or a pid. With `lasts`, more commands will follow.
    pub fn open(target: &OsStr, locator: &Locator, lasts: bool) -> Result<Self> {
        let path = Path::new(target);
        let pid = target.to_str().and_then(|text| text.trim().parse::<u32>().guess());
        match pid {
            Some(pid) if path.is_file() && Path::new(&format!("/proc/{pid}")).exists() => {
                Err(Error::Usage(format!(
                    "{pid} is both a file and a process; write ./{pid} for the file, or run from another folder"
                )))
            }
            Some(pid) if !path.is_file() => Ok(Self::Live(Box::new(Live::open(pid, locator)?))),
            _ if lasts && is_standard_input(path) => Err(Error::Usage(
                "the shell reads its commands from standard input; give the core as a file, or as <(COMMAND)"
                    .into(),
            )),
            _ => Self::of_core(Target::open_core(path, locator, &Progress::new(true))?, lasts),
        }
    }

    fn of_core(target: Target, lasts: bool) -> Result<Self> {
        let damaged = if target.problems.is_empty() { None } else { Some(target.reopen()?) };
        let still = Build::find(&target).and_then(|build| Still::new(target, Arc::new(build), lasts));
        match (still, damaged) {
            (Ok(still), _) => Ok(Self::Core(Box::new(still))),
            (Err(error), Some(target)) => Ok(Self::Remains(Box::new(target), error)),
            (Err(error), None) => Err(error),
        }
    }

    pub fn run(
        &self,
        command: &dyn Run,
        json: bool,
        sink: &mut dyn Write,
        remarks: &mut Remarks,
    ) -> Result<()> {
        if !json {
            return self.answer(command, &mut Out { json, remarks, sink, shows_progress: true });
        }
        let mut listing = Listing::new(sink);
        let outcome =
            self.answer(command, &mut Out { json, remarks, sink: &mut listing, shows_progress: true });
        outcome.and(listing.finish().map_err(Error::from))
    }

    fn answer(&self, command: &dyn Run, out: &mut Out<'_>) -> Result<()> {
        command.needs().check_memory()?;
        match self {
            Self::Core(still) => match still.run(command, None, out) {
                Err(error @ Error::Unreadable(_)) if !still.hotspot.jvm.target.problems.is_empty() => {
                    command.salvage(&still.hotspot.jvm.target, error, out)
                }
                outcome => outcome,
            },
            Self::Remains(target, error) => {
                out.lost(target.defects());
                command.salvage(target, error.clone(), out)
            }
            Self::Live(live) => live.run(command, out),
        }
    }
}

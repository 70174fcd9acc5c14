//! A target that commands run on.

use super::Run;
use super::context::Still;
use super::live::Live;
use super::output::{Out, Progress, Remarks};
use crate::target::{Locator, Target};
use crate::vm::Build;
use crate::{Error, Result};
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
        let pid = target.to_str().and_then(|text| text.trim().parse::<u32>().ok());
        match pid {
            Some(pid) if path.is_file() && Path::new(&format!("/proc/{pid}")).exists() => {
                Err(Error::Usage(format!(
                    "{pid} is both a file and a process; write ./{pid} for the file, or run from another folder"
                )))
            }
            Some(pid) if !path.is_file() => Ok(Self::Live(Box::new(Live::open(pid, locator)?))),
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
        match self {
            Self::Core(still) => match still.run(command, None, &mut out) {
                Err(error @ Error::Unreadable(_)) if !still.jvm.target.problems.is_empty() => {
                    command.salvage(&still.jvm.target, error, &mut out)
                }
                outcome => outcome,
            },
            Self::Remains(target, error) => {
                out.lost(&target.problems);
                command.salvage(target, error.clone(), &mut out)
            }
            Self::Live(live) => live.run(command, &mut out),
        }
    }
}

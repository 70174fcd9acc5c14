//! The one error type.

use crate::{Addr, Problem};
use std::io;
use std::sync::OnceLock;

/// A result whose error is usually an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no answer. Each message is a single line that gives the cause and any remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target lacks memory that the answer needs.
    #[error(transparent)]
    Unreadable(#[from] Fault),
    /// The JVM's tables lack a name that the command needs.
    #[error("this JVM does not export {0}, which the command needs; a newer hsinspect may know this release")]
    Missing(String),
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    /// Any other failure.
    #[error("{0}")]
    Failed(String),
    /// An exact answer was asked for, and these are in its way.
    #[error("the answer is incomplete: {}", first_of(.0))]
    Incomplete(Vec<Problem>),
    /// A thread was stopped where it cannot be read exactly.
    #[error("{0}")]
    Moment(String),
    /// The user has been told, and only this exit status is left to give.
    #[error("exit status {0}")]
    Reported(u8),
    /// Nobody reads the output any more.
    #[error("the output was closed")]
    Closed,
}

fn first_of(problems: &[Problem]) -> String {
    match problems {
        [] => "the cause is unknown".into(),
        [only] => only.to_string(),
        [first, ..] => format!("{first} (the first of {} problems)", problems.len()),
    }
}

/// Memory that could not be read. It is never made up as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {at}: {why}")]
pub struct Fault {
    /// Where the read failed.
    pub at: Addr,
    /// Why it did.
    pub why: Absence,
}

/// Why a target lacks some memory.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Absence {
    /// The process had nothing at the address.
    #[error("nothing is mapped there")]
    Unmapped,
    /// Whoever wrote the core left it out.
    #[error("the core leaves that memory out")]
    NotDumped,
    /// It is part of a mapped file, which was not found.
    #[error("the core leaves that file's pages out; name the same build with --java-home or --sysroot")]
    NeedsFile,
    /// It is the program's native memory, which the copy of a live JVM leaves out.
    #[error("the copy of a live JVM leaves the program's native memory out; take a `snapshot` and open that")]
    NotCopied,
    /// The core file ends too early.
    #[error("the core is truncated before it")]
    Truncated,
    /// The process ended while it was read.
    #[error("the process has exited")]
    Exited,
}

impl Fault {
    /// A dead object's references may lead nowhere, which is no loss. Memory that the target lacks is.
    #[cold]
    pub(crate) fn unless_stale<T>(self) -> Result<Option<T>, Self> {
        if matches!(self.why, Absence::Unmapped | Absence::NotDumped) { Ok(None) } else { Err(self) }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Closed,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// What `make` gives, worked out once. A failure is not kept, since it may be an interruption.
pub(crate) fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(known) = cell.get() {
        return Ok(known);
    }
    let made = make()?;
    Ok(cell.get_or_init(|| made))
}

/// An [`Error::Failed`] from a format string.
macro_rules! failure {
    ($($format:tt)*) => { $crate::error::Error::Failed(format!($($format)*)) };
}

/// Returns an [`Error::Failed`].
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::failure!($($format)*)) };
}

pub(crate) use {bail, failure};

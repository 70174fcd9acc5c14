//! The one error type. Each message is a single line that gives the cause and, where there is one, the remedy.

use crate::Addr;
use std::io;
use std::sync::OnceLock;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] Fault),
    /// The JVM's tables lack a name that the command needs.
    #[error("this JVM does not export {0}, which the command needs; a newer hsinspect may know this release")]
    Missing(String),
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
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

/// Memory that could not be read. It is never made up as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {at}: {why}")]
pub struct Fault {
    pub at: Addr,
    pub why: Absence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Absence {
    #[error("nothing is mapped there")]
    Unmapped,
    #[error("the core leaves that memory out")]
    NotDumped,
    #[error("the core leaves that file's pages out; name the same build with --java-home or --sysroot")]
    NeedsFile,
    #[error("the copy of a live JVM leaves the program's native memory out; take a `snapshot` and open that")]
    NotCopied,
    #[error("the core is truncated before it")]
    Truncated,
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
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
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

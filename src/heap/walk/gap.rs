//! What a walk could not read.

use crate::error::Fault;
use crate::{Addr, Problem, ProblemKind};
use std::fmt;
use std::ops::Range;

/// A stretch that the walk had to skip.
#[derive(Clone, Debug)]
pub struct Gap {
    pub range: Range<Addr>,
    pub cause: GapCause,
}

#[derive(Clone, Debug)]
pub enum GapCause {
    Unreadable(Fault),
    BadClass(u64),
    BadSize(u64),
}

impl Gap {
    pub fn unreadable(fault: Fault) -> Self {
        Self { range: fault.at..fault.at, cause: GapCause::Unreadable(fault) }
    }
}

impl From<&Gap> for Problem {
    fn from(gap: &Gap) -> Self {
        match gap.cause {
            GapCause::Unreadable(fault) => Self::new(Self::from(fault).kind(), gap),
            GapCause::BadClass(_) | GapCause::BadSize(_) => Self::new(ProblemKind::Damage, gap),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.range.end - self.range.start {
            0 => write!(f, "skipped the object at {}: ", self.range.start)?,
            length => write!(f, "skipped {length} bytes at {}: ", self.range.start)?,
        }
        match &self.cause {
            GapCause::Unreadable(fault) => fault.why.fmt(f),
            GapCause::BadClass(stored) => write!(f, "the class pointer {stored:#x} names no class"),
            GapCause::BadSize(size) => write!(f, "an object of {size} bytes does not fit there"),
        }
    }
}

//! Why an answer is incomplete or unreliable.
//!
//! Whoever meets a loss reports it to the JVM's [`Problems`], and the exit status follows from those. No
//! caller has to pass a loss on, so none can forget to. `clippy.toml` forbids the methods that would drop an
//! error instead.

use crate::error::{Absence, Fault};
use crate::{Error, Result};
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// A badly damaged heap has millions of problems. Past this many they are only counted.
const MOST_KEPT: usize = 2000;

/// What is to blame for a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The target lacks memory that the JVM had, as a truncated core does.
    Absent,
    /// The JVM's data makes no sense: it is corrupt, or of an unknown layout.
    Damage,
    /// The JVM was stopped at an awkward moment, and another may be better.
    Moment,
    /// hsinspect, or the format that it writes, cannot hold or read something.
    Unsupported,
}

/// One reason why an answer is incomplete or unreliable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    kind: ProblemKind,
    description: String,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, description: impl Display) -> Self {
        Self { kind, description: description.to_string() }
    }

    /// What is to blame for it.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    /// The same, with what it spoils in front.
    pub(crate) fn of(self, what: impl Display) -> Self {
        Self::new(self.kind, format_args!("{what}: {}", self.description))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.description)
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let kind = if fault.why == Absence::Unmapped { ProblemKind::Damage } else { ProblemKind::Absent };
        Self::new(kind, fault)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Unreadable(fault) => fault.into(),
            Error::Missing(_) => Self::new(ProblemKind::Unsupported, error),
            Error::Moment(_) => Self::new(ProblemKind::Moment, error),
            _ => Self::new(ProblemKind::Damage, error),
        }
    }
}

/// The problems of one answer. Any thread may add to them.
#[derive(Default)]
pub struct Problems(Mutex<Log>);

#[derive(Clone, Default)]
struct Log {
    kept: Vec<Problem>,
    /// How many came after the last that is kept.
    uncounted: usize,
}

impl Log {
    fn push(&mut self, problem: Problem) {
        if self.kept.len() == MOST_KEPT {
            self.uncounted += 1;
        } else if !self.kept.contains(&problem) {
            self.kept.push(problem);
        }
    }

    fn append(&mut self, other: &Self) {
        for problem in &other.kept {
            self.push(problem.clone());
        }
        self.uncounted += other.uncounted;
    }
}

impl Problems {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub fn report(&self, problem: impl Into<Problem>) {
        self.log().push(problem.into());
    }

    pub fn report_all(&self, problems: impl IntoIterator<Item: Into<Problem>>) {
        for problem in problems {
            self.report(problem);
        }
    }

    /// The value, or `None` after reporting why there is none.
    #[inline]
    pub fn tolerate<T>(&self, outcome: Result<T, impl Into<Problem>>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(problem) => {
                self.report(problem);
                None
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.log().kept.is_empty()
    }

    /// How many there are, listed or not.
    pub fn count(&self) -> usize {
        let log = self.log();
        log.kept.len() + log.uncounted
    }

    /// The first ones, in the order of their reports.
    pub fn list(&self) -> Vec<Problem> {
        self.log().kept.clone()
    }

    /// Moves all of `other`'s here.
    pub fn take_from(&self, other: &Self) {
        let theirs = std::mem::take(&mut *other.log());
        self.log().append(&theirs);
    }

    /// Runs `work`, and gives the problems that it reported apart. They are not added here.
    pub fn apart<T>(&self, work: impl FnOnce() -> T) -> (T, Self) {
        let before = std::mem::take(&mut *self.log());
        let result = work();
        let during = std::mem::replace(&mut *self.log(), before);
        (result, Self(during.into()))
    }
}

/// A result that is worked out once, and whose problems are reported again with each use.
pub struct Memo<T>(OnceLock<Remembered<T>>);

struct Remembered<T> {
    value: T,
    log: Log,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Memo<T> {
    pub fn get(&self, problems: &Problems) -> Option<&T> {
        let Remembered { value, log } = self.0.get()?;
        if !log.kept.is_empty() {
            problems.log().append(log);
        }
        Some(value)
    }

    /// For a caller that has had the problems reported already.
    #[inline]
    pub fn peek(&self) -> Option<&T> {
        self.0.get().map(|remembered| &remembered.value)
    }

    /// A failure is not kept, since it may be an interruption.
    pub fn get_or_make(&self, problems: &Problems, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(known) = self.get(problems) {
            return Ok(known);
        }
        let (outcome, during) = problems.apart(make);
        let log = during.log().clone();
        problems.take_from(&during);
        let value = outcome?;
        Ok(&self.0.get_or_init(|| Remembered { value, log }).value)
    }
}

/// The two ways in which a failure is no loss.
pub trait Harmless<T, E> {
    /// For a read that tests a guess, such as that some word is a pointer. A failure only refutes the guess.
    fn guess(self) -> Option<T>;

    /// For what only some releases export. Any other failure stays one.
    fn if_exported(self) -> Result<Option<T>>
    where
        E: Into<Error>;
}

impl<T, E> Harmless<T, E> for Result<T, E> {
    #[inline(always)]
    #[expect(clippy::disallowed_methods)]
    fn guess(self) -> Option<T> {
        self.ok()
    }

    fn if_exported(self) -> Result<Option<T>>
    where
        E: Into<Error>,
    {
        match self.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(Error::Missing(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memo_reports_its_problems_with_each_use() {
        let memo = Memo::default();
        let problem = Problem::new(ProblemKind::Damage, "a bad header");
        for _ in 0..2 {
            let problems = Problems::default();
            // It is kept even if the first command had met it before.
            problems.report(problem.clone());
            let (value, during) = problems.apart(|| {
                memo.get_or_make(&problems, || {
                    problems.report(problem.clone());
                    Ok(7)
                })
            });
            assert_eq!((value.unwrap(), during.list()), (&7, vec![problem.clone()]));
        }
    }

    #[test]
    fn too_many_problems_are_still_counted() {
        let problems = Problems::default();
        problems.report_all((0..3000).map(|number| Problem::new(ProblemKind::Damage, number)));
        assert_eq!((problems.list().len(), problems.count()), (MOST_KEPT, 3000));
    }
}

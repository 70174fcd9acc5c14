//! An answer that cannot be had without facing its problems.

use crate::{Error, Problem, ProblemKind, Problems, Result};

/// A value that was read from a JVM, and all that may make it incomplete or wrong.
///
/// There are two ways to the value: [`exact`](Self::exact) refuses it if there is a problem, and
/// [`despite`](Self::despite) shows each problem first.
#[derive(Debug)]
#[must_use]
pub struct Checked<T> {
    value: T,
    problems: Vec<Problem>,
}

impl<T> Checked<T> {
    pub(super) fn new(value: T, reported: &Problems) -> Self {
        let mut problems = reported.list();
        if let more @ 1.. = reported.count() - problems.len() {
            problems.push(Problem::new(ProblemKind::Damage, format_args!("and {more} more problems")));
        }
        Self { value, problems }
    }

    /// The value if it is complete and right, and otherwise [`Error::Incomplete`].
    pub fn exact(self) -> Result<T> {
        if self.problems.is_empty() { Ok(self.value) } else { Err(Error::Incomplete(self.problems)) }
    }

    /// What could be read, after each problem has been given to `report`.
    pub fn despite(self, report: impl FnMut(Problem)) -> T {
        self.problems.into_iter().for_each(report);
        self.value
    }
}

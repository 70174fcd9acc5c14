//! The parallel walker.
//!
//! The heap is cut into jobs of a fixed size. A job that starts in the middle of a space guesses its first
//! object, and is done again if the job before it ends elsewhere. So the result is that of one walk from the
//! bottom up.

mod gap;
mod jobs;
mod lanes;
mod linear;
mod locate;
mod marked;
mod parser;
mod sites;
mod visitor;
mod window;

pub use gap::{Gap, GapCause};
pub use lanes::{Entry, Rules};
pub use locate::Place;
pub use visitor::{Batch, Found, Other, Visitor};

use super::{Heap, ObjectSet, Space};
use crate::{Addr, Harmless, Result, parallel};
use jobs::Piece;
use lanes::{LANES, Lane};
use parser::{Item, Step};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use window::Window;

/// How far into a job to look for its first object. Further than this is the inside of a large array.
const SEARCH: u64 = 64 << 10;

/// What has come of a job.
struct Done<V> {
    visitor: V,
    gaps: Vec<Gap>,
    /// Where the walk began and where it stopped. `None` if it found no start.
    walked: Option<Range<Addr>>,
}

impl<V: Visitor> Done<V> {
    /// Shows an item to the visitor. Returns where the next starts.
    fn show(&mut self, window: &Window<'_>, at: Addr, space: &Space, step: Step<'_>) -> Addr {
        match step.item {
            Item::Object(class) => {
                let class = class.index().unwrap_or(0);
                let bytes = window.from((at - window.start) as usize);
                self.visitor.object(Found { address: at, size: step.size, class, space, bytes });
            }
            Item::Other(what) => self.visitor.other(what, space, step.size),
            Item::Vacant => {}
        }
        step.next
    }
}

/// A worker's buffers.
struct Scratch<'a> {
    window: Window<'a>,
    lanes: [Lane; LANES],
    spare: Lane,
}

impl Heap<'_> {
    /// Shows every object to a visitor made by `make`, and hands the visitors to `consume` in address order,
    /// each with the bytes that it covered. With `traced`, those are the objects. `within` narrows the walk
    /// to some runs of whole objects, in address order. Reports the gaps that a healthy JVM would not have,
    /// and returns them.
    pub fn walk<V: Visitor>(
        &self,
        traced: Option<&ObjectSet>,
        within: Option<&[Range<Addr>]>,
        make: impl Fn() -> V + Sync,
        mut consume: impl FnMut(V, u64) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        let rules = Rules::new(self.java);
        let pool = Mutex::new(Vec::new());
        let run = |job: &[Piece], known_start: Option<Addr>| {
            let new = || Scratch {
                window: Window::new(self.java.vm().memory()),
                lanes: Default::default(),
                spare: Lane::default(),
            };
            let mut scratch = pool.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_else(new);
            let done = self.run_job(&rules, &mut scratch, job, known_start, traced, make());
            pool.lock().unwrap_or_else(PoisonError::into_inner).push(scratch);
            done
        };

        let jobs = self.jobs(make().job_size(), traced, within);
        let mut gaps = Vec::new();
        let mut reached = Addr::NULL;
        parallel::in_order(
            &jobs,
            |job| (job, run(job, None)),
            |(job, mut done)| {
                let first = job[0];
                if first.from != first.span.start
                    && done.walked.as_ref().map(|walked| walked.start) != Some(reached)
                {
                    done = run(job, Some(reached));
                }
                if let Some(walked) = done.walked {
                    reached = walked.end;
                }
                gaps.extend(done.gaps);
                consume(done.visitor, job.iter().map(|piece| piece.until - piece.from).sum())
            },
        )?;
        gaps.retain(|gap| !self.is_site(gap));
        self.java.vm().problems().report_all(gaps.iter().map(|gap| self.problem_of(gap)));
        Ok(gaps)
    }

    fn run_job<V: Visitor>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        job: &[Piece],
        known_start: Option<Addr>,
        traced: Option<&ObjectSet>,
        visitor: V,
    ) -> Done<V> {
        let mut done = Done { visitor, gaps: Vec::new(), walked: None };
        for &Piece { span, from, until } in job {
            scratch.window.reset();
            if span.is_marked {
                self.run_marked(rules, &mut scratch.window, span, traced, &mut done);
                continue;
            }
            let start = match known_start {
                None if from == span.start => Some(from),
                None => {
                    self.foothold(&mut scratch.window, from, until.min(from + SEARCH), span).guess().flatten()
                }
                known => known,
            };
            done.walked = None;
            if let Some(from) = start {
                let end = self.run_linear(rules, scratch, Piece { span, from, until }, &mut done);
                done.walked = Some(from..end);
            }
        }
        done.visitor.finish();
        done
    }
}

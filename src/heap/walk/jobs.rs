//! Cutting the heap into jobs.

use crate::Addr;
use crate::heap::{Contents, Heap, ObjectSet, Span};
use std::ops::Range;

/// A small heap is still shared between workers, in about this many jobs.
const LEAST_JOBS: u64 = 16;
const SMALLEST_JOB: u64 = 1 << 20;

/// The objects of a span that start in `from..until`.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub span: Span,
    pub from: Addr,
    pub until: Addr,
}

/// Some whole spans, or one piece of a large span.
pub(super) type Job = Vec<Piece>;

impl Heap<'_> {
    pub(super) fn jobs(
        &self,
        size: u64,
        traced: Option<&ObjectSet>,
        within: Option<&[Range<Addr>]>,
    ) -> Vec<Job> {
        let size = size.min((self.used() / LEAST_JOBS).next_power_of_two().max(SMALLEST_JOB));
        let mut spans: Vec<_> = match traced {
            Some(traced) => self.spans.iter().flat_map(|&span| traced.split(span, size)).collect(),
            None => self.finished_spans(),
        };
        if let Some(runs) = within {
            spans = spans.iter().flat_map(|span| span.parts_in(runs)).collect();
        }
        let mut jobs = Vec::<Job>::new();
        // The bytes in the last job.
        let mut filled = size;
        for span in spans {
            let length = span.end - span.start;
            if length > size && span.contents != Contents::Single && !span.is_marked {
                for from in (span.start.0..span.end.0).step_by(size as usize).map(Addr) {
                    jobs.push(vec![Piece { span, from, until: span.end.min(from + size) }]);
                }
                filled = size;
                continue;
            }
            let piece = Piece { span, from: span.start, until: span.end };
            match jobs.last_mut() {
                Some(job) if filled + length <= size => job.push(piece),
                _ => {
                    jobs.push(vec![piece]);
                    filled = 0;
                }
            }
            filled += length;
        }
        jobs
    }
}

//! Walking objects that follow one another: by lanes where they are ordinary, and otherwise one at a time.

use super::jobs::Piece;
use super::lanes::Track;
use super::window::Window;
use super::{Done, Gap, Rules, Scratch, Visitor};
use crate::Addr;
use crate::heap::{Contents, Heap, Span};

impl Heap<'_> {
    /// Returns where the first object past the piece starts.
    pub(super) fn run_linear<V: Visitor>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        piece: Piece,
        done: &mut Done<V>,
    ) -> Addr {
        match piece.span.contents {
            Contents::FreeList => self.run_piece::<V, true>(rules, scratch, piece, done),
            _ => self.run_piece::<V, false>(rules, scratch, piece, done),
        }
    }

    fn run_piece<V: Visitor, const FREE_LIST: bool>(
        &self,
        rules: &Rules,
        scratch: &mut Scratch<'_>,
        piece: Piece,
        done: &mut Done<V>,
    ) -> Addr {
        let Piece { span, from: mut at, until } = piece;
        let Scratch { window, lanes, spare } = scratch;
        let space = &self.spaces[span.space];
        let mut lanes_start = None;
        while at < until {
            let is_fresh = lanes_start != Some(window.start) || !window.holds_head(at);
            if span.contents != Contents::Single && (!is_fresh || window.fill(at, span.end).is_ok()) {
                let limit = (until - window.start).min(window.heads_held() as u64) as usize;
                let fence = (span.end - window.start).min(u32::MAX.into());
                let track = Track::<FREE_LIST> { rules, window, fence, least_step: self.least_step(span) };
                if is_fresh {
                    track.run_all(lanes, limit);
                    lanes_start = Some(window.start);
                }
                let offset = (at - window.start) as usize;
                let lane = match lanes.iter().find(|lane| lane.start >= offset && lane.end > lane.start) {
                    Some(lane) if lane.start == offset => lane,
                    ahead => {
                        track.run(spare, offset, ahead.map_or(limit, |lane| lane.start));
                        &*spare
                    }
                };
                done.visitor.objects(window.batch(lane.entries(), space));
                if !lane.entries().is_empty() {
                    at = window.start + lane.end as u64;
                    continue;
                }
            }
            at = self.careful_step(window, at, span, done);
        }
        at
    }

    /// Takes the one item at `at`, or skips to the next object. Returns where to go on.
    fn careful_step<V: Visitor>(
        &self,
        window: &mut Window<'_>,
        at: Addr,
        span: Span,
        done: &mut Done<V>,
    ) -> Addr {
        match self.step(window, at, span) {
            Ok(step) => done.show(window, at, &self.spaces[span.space], step),
            Err(cause) => {
                let next = self.resume(window, at, span);
                done.gaps.push(Gap { range: at..next, cause });
                next
            }
        }
    }
}

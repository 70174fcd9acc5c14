//! Walking by a bitmap of object starts, where the dead objects between them cannot be trusted.
//!
//! A concurrent collector unloads classes but leaves their dead objects in place. Once another class takes
//! the same address, such an object looks valid and has the wrong size.

use super::window::Window;
use super::{Done, Entry, Gap, Other, Rules, Visitor};
use crate::heap::{Contents, Heap, ObjectSet, Space, Span};
use crate::{Addr, Harmless};
use std::ops::Range;

/// A bitmap is read for this much heap at a time.
const STRETCH: u64 = 1 << 20;

/// The walk of one marked span.
struct MarkedWalk<'w, 'm, V> {
    heap: Heap<'w>,
    rules: &'w Rules,
    /// The bitmap, unless it is the collector's.
    traced: Option<&'w ObjectSet>,
    span: Span,
    space: &'w Space,
    window: &'w mut Window<'m>,
    done: &'w mut Done<V>,
    /// The end of the last object that was shown.
    reached: Addr,
    entries: Vec<Entry>,
}

impl Heap<'_> {
    /// Visits the marked objects of a span.
    pub(super) fn run_marked<V: Visitor>(
        &self,
        rules: &Rules,
        window: &mut Window<'_>,
        span: Span,
        traced: Option<&ObjectSet>,
        done: &mut Done<V>,
    ) {
        let space = &self.spaces[span.space];
        let mut walk = MarkedWalk {
            heap: *self,
            rules,
            traced,
            span,
            space,
            window,
            done,
            reached: span.start,
            entries: Vec::new(),
        };
        let mut starts = Vec::new();
        for from in (span.start.0..=span.last_start().0).step_by(STRETCH as usize).map(Addr) {
            starts.clear();
            walk.find_starts(from..span.end.min(from + STRETCH), &mut starts);
            walk.show_objects(&starts);
        }
        walk.show_dead_until(span.end);
    }
}

impl<V: Visitor> MarkedWalk<'_, '_, V> {
    fn find_starts(&mut self, range: Range<Addr>, starts: &mut Vec<Addr>) {
        let vm = self.heap.java.vm();
        if let Some(traced) = self.traced {
            traced.starts(range, starts);
        } else if let Some(marks) = self.heap.marks
            && let Err(fault) = marks.starts(vm.memory(), vm.format.alignment, range.clone(), starts)
        {
            self.done.gaps.push(Gap { range, ..Gap::unreadable(fault) });
        }
    }

    fn show_objects(&mut self, mut starts: &[Addr]) {
        while let Some(&at) = starts.first() {
            // After an evacuation has failed, G1's bitmap has old marks inside live objects.
            if at < self.reached && self.traced.is_none() {
                starts = &starts[1..];
                continue;
            }
            self.show_dead_until(at);
            self.reached = at;
            // If this fails, so does the careful step, which tells why.
            self.window.head(at, self.span.end).guess();
            let shown = self.show_ordinary(starts);
            if shown == 0 {
                self.show_carefully(at);
            }
            starts = &starts[shown.max(1)..];
        }
    }

    /// Shows, as one batch, the first objects that the window holds and that need no care. Returns their
    /// number.
    #[inline]
    fn show_ordinary(&mut self, starts: &[Addr]) -> usize {
        // Locals, so that the loop keeps them in registers.
        let rules = self.rules;
        let bytes = self.window.padded();
        let held = self.window.heads_held();
        let window_start = self.window.start;
        let span_end = self.span.end;
        let wants_dead = self.done.visitor.wants_dead();
        let mut entries = std::mem::take(&mut self.entries);
        let mut reached = self.reached;
        let mut dead = 0;
        entries.clear();
        for &at in starts {
            let offset = (at - window_start) as usize;
            let is_next = at == reached || (at > reached && !wants_dead);
            if offset >= held || !is_next {
                break;
            }
            let Some((class, size)) = rules.measure::<false>(bytes, offset) else { break };
            if size > (span_end - at).min(u32::MAX.into()) {
                break;
            }
            entries.push(Entry { offset: offset as u32, size: size as u32, class });
            dead += at - reached;
            reached = at + size;
        }
        self.reached = reached;
        self.entries = entries;
        self.done.visitor.objects(self.window.batch(&self.entries, self.space));
        if dead > 0 {
            self.done.visitor.other(Other::Dead, self.space, dead);
        }
        self.entries.len()
    }

    fn show_carefully(&mut self, at: Addr) {
        self.reached = match self.heap.step(self.window, at, self.span) {
            Ok(step) => self.done.show(self.window, at, self.space, step),
            Err(cause) => {
                self.done.gaps.push(Gap { range: at..at, cause });
                at + self.heap.java.vm().format.alignment
            }
        };
    }

    /// Shows what lies between the last object and `end`. Nothing there counts as damage.
    #[inline]
    fn show_dead_until(&mut self, end: Addr) {
        if self.reached >= end || self.span.contents == Contents::Single {
            return;
        }
        if !self.done.visitor.wants_dead() {
            return self.done.visitor.other(Other::Dead, self.space, end - self.reached);
        }
        let dead = Span { start: self.reached, end, ..self.span };
        let mut at = dead.start;
        while at < dead.end {
            // Filling the window up to the end of this stretch only would take a read for each.
            self.window.head(at, self.span.end).guess();
            at = match self.heap.step(self.window, at, dead) {
                Ok(step) => self.done.show(self.window, at, self.space, step),
                Err(_) => self.heap.resume(self.window, at, dead),
            };
        }
        self.window.reopen(self.span.end);
    }
}

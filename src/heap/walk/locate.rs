//! What lies at one address in the heap, without walking all of it.

use super::parser::Item;
use super::window::Window;
use super::{GapCause, Other};
use crate::heap::{Contents, Heap, Span};
use crate::oops::Object;
use crate::vm::JavaThread;
use crate::{Addr, Harmless, Result};

/// A walk that starts this far back has long found the true chain of objects when it arrives.
const RUN_UP: u64 = 16 << 10;
/// Unless it follows words that only look like headers, as many do where headers are compact. Then it starts
/// again.
const LONG_RUN_UP: u64 = 32 << 20;

pub enum Place<'a> {
    /// This object starts at the address or holds it.
    Object(Object<'a>),
    /// The same for what is no object of a loaded class.
    Other(Other, Addr),
    /// The part of this thread's allocation buffer that it has not used yet.
    Tlab(&'a JavaThread),
    Free,
    /// Behind a header that makes no sense, which is at this address.
    Damaged(Addr),
}

impl<'a> Heap<'a> {
    /// `None` if the address is outside the heap.
    pub fn locate(&self, at: Addr) -> Result<Option<Place<'a>>> {
        let vm = self.java.vm();
        let Some(span) = self.span_at(at) else {
            let tlab = self.map.tlabs.iter().find(|tlab| (tlab.top..tlab.end).contains(&at));
            let place = tlab.map_or(Place::Free, |tlab| Place::Tlab(&tlab.thread));
            return Ok(vm.heap_range()?.contains(&at).then_some(place));
        };
        let window = &mut Window::new(vm.memory());
        let looks_like_object = self.looks_like_object(at);
        // Where stale bytes lie between objects, no chain is sure to lead to a real one.
        let start =
            if self.unparsable.is_some() && looks_like_object { at } else { self.run_up(window, at, span)? };
        let place = self.walk_to(window, start, at, span)?;
        let is_doubtful = match &place {
            Place::Object(object) => object.address != at && looks_like_object,
            Place::Damaged(_) => true,
            _ => false,
        };
        if is_doubtful && start != span.start && !span.is_marked {
            let start = self.object_before(window, at, LONG_RUN_UP, span);
            return self.walk_to(window, start, at, span).map(Some);
        }
        Ok(Some(place))
    }

    /// Follows the objects from `start` to the one that holds `at`.
    fn walk_to(&self, window: &mut Window<'_>, mut start: Addr, at: Addr, span: Span) -> Result<Place<'a>> {
        loop {
            let next = match self.step(window, start, span) {
                Ok(step) if at - start < step.size => {
                    return Ok(match step.item {
                        Item::Object(class) => {
                            Place::Object(Object { java: self.java, class, address: start })
                        }
                        // The old copy of a moved object is still worth showing.
                        _ if let Ok(object) = self.java.object(start) => Place::Object(object),
                        Item::Other(what) => Place::Other(what, start),
                        Item::Vacant => Place::Free,
                    });
                }
                Ok(step) if at < step.next => return Ok(Place::Free),
                Ok(step) => step.next,
                Err(GapCause::Unreadable(fault)) if start == at => return Err(fault.into()),
                Err(_) => self.resume(window, start, span),
            };
            if next > at {
                self.java.vm().memory().u8(at)?;
                return Ok(if self.unparsable.is_some() || span.is_marked {
                    Place::Free
                } else {
                    Place::Damaged(start)
                });
            }
            start = next;
        }
    }

    /// A quick test for an address that ought to be an object's, such as a root.
    pub fn looks_like_object(&self, at: Addr) -> bool {
        let java = self.java;
        let vm = java.vm();
        let has_class =
            || java.class_address(at).guess().is_some_and(|class| java.classes.loaded_at(class).is_some());
        let has_mark = || vm.memory().word(at).guess().is_some_and(|mark| self.is_plausible_mark(mark));
        at.0.is_multiple_of(vm.format.alignment) && self.span_at(at).is_some() && has_class() && has_mark()
    }

    /// The start of some object well before `at`.
    pub(super) fn run_up(&self, window: &mut Window<'_>, at: Addr, span: Span) -> Result<Addr> {
        let vm = self.java.vm();
        if span.is_marked
            && let Some(marks) = self.marks
        {
            let mut starts = Vec::new();
            marks.starts(
                vm.memory(),
                vm.format.alignment,
                span.start.max(at - RUN_UP)..at + 1,
                &mut starts,
            )?;
            if let Some(start) = starts.pop() {
                return Ok(start);
            }
        }
        Ok(self.object_before(window, at, RUN_UP, span))
    }

    /// Where an object seems to start, about `distance` before `at`.
    fn object_before(&self, window: &mut Window<'_>, at: Addr, mut distance: u64, span: Span) -> Addr {
        let alignment = self.java.vm().format.alignment;
        let mut limit = at - distance / 2;
        while span.contents != Contents::Single && distance < at - span.start {
            let from = Addr((at - distance).0 / alignment * alignment);
            if let Ok(Some(start)) = self.foothold(window, from, limit, span) {
                return start;
            }
            // This is the inside of a large array, so look further back.
            limit = from;
            distance *= 2;
        }
        span.start
    }
}

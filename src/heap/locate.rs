//! What lies at one address in the heap, without walking all of it.

use super::parser::Item;
use super::walk::GapCause;
use super::window::Window;
use super::{Contents, Heap, Span};
use crate::oops::Object;
use crate::vm::JavaThread;
use crate::{Addr, Result};

/// A walk that starts this far back has long found the true chain of objects when it arrives.
const RUN_UP: u64 = 16 << 10;

pub enum Place<'a> {
    /// This object starts at the address or holds it.
    Object(Object<'a>),
    /// The same for what is no object of a loaded class.
    Other(&'static str, Addr),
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
        let mut window = Window::new(vm.memory());
        // Where stale bytes lie between objects, no chain is sure to lead to a real one.
        let is_believable = self.unparsable.is_some() && self.looks_like_object(at);
        let mut start = if is_believable { at } else { self.run_up(&mut window, at, span)? };
        loop {
            let next = match self.step(&mut window, start, span) {
                Ok(step) if at - start < step.size => {
                    return Ok(Some(match step.item {
                        Item::Object(class) => {
                            Place::Object(Object { java: self.java, class, address: start })
                        }
                        // The old copy of a moved object is still worth showing.
                        _ if let Ok(object) = self.java.object(start) => Place::Object(object),
                        Item::Other(what) => Place::Other(what, start),
                        Item::Vacant => Place::Free,
                    }));
                }
                Ok(step) if at < step.next => return Ok(Some(Place::Free)),
                Ok(step) => step.next,
                Err(GapCause::Unreadable(fault)) if start == at => return Err(fault.into()),
                Err(_) => self.resume(&mut window, start, span),
            };
            if next > at {
                vm.memory().u8(at)?;
                return Ok(Some(if self.unparsable.is_some() || span.is_marked {
                    Place::Free
                } else {
                    Place::Damaged(start)
                }));
            }
            start = next;
        }
    }

    /// A quick test for an address that ought to be an object's, such as a root.
    pub fn looks_like_object(&self, at: Addr) -> bool {
        let (java, vm) = (self.java, self.java.vm());
        let has_class = || java.class_address(at).is_ok_and(|class| java.classes.loaded_at(class).is_some());
        let has_mark = || vm.memory().word(at).is_ok_and(|mark| self.is_plausible_mark(mark));
        at.0.is_multiple_of(vm.format.alignment) && self.span_at(at).is_some() && has_class() && has_mark()
    }

    /// The start of some object well before `at`.
    pub(super) fn run_up(&self, window: &mut Window<'_>, at: Addr, span: Span) -> Result<Addr> {
        let (memory, alignment) = (self.java.vm().memory(), self.java.vm().format.alignment);
        if let Some(marks) = self.marks.filter(|_| span.is_marked) {
            let mut starts = Vec::new();
            marks.starts(memory, alignment, span.start.max(at - RUN_UP)..at + 1, &mut starts)?;
            if let Some(start) = starts.pop() {
                return Ok(start);
            }
        }
        let (mut limit, mut distance) = (at - RUN_UP / 2, RUN_UP);
        while span.contents != Contents::Single && distance < at - span.start {
            let from = Addr((at - distance).0 / alignment * alignment);
            if let Ok(Some(start)) = self.foothold(window, from, limit, span) {
                return Ok(start);
            }
            // This is the inside of a large array, so look further back.
            (limit, distance) = (from, 2 * distance);
        }
        Ok(span.start)
    }
}

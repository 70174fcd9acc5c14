//! The roots in threads: their frames, their handles and, as a last resort, their registers and other words.

use super::roots::{is_wild, occupied};
use super::threads::{self, Thread};
use super::{Origin, Root, Roots};
use crate::error::{bail, failure};
use crate::heap::Heap;
use crate::stack::{Evidence, Kind, Part, Stack, Stacks};
use crate::vm::{JavaThread, ThreadState};
use crate::{Addr, Harmless, Problem, Result};

pub(super) fn add(heap: &Heap<'_>, roots: &mut Roots) -> Result<()> {
    let stacks = Stacks::new(heap.java)?;
    for (index, thread) in (0..).zip(threads::mounted(heap.java)?) {
        let Some(record) = thread.record else { continue };
        let stack = thread.stack(&stacks);
        let mut finder = Finder { heap, stacks: &stacks, index, thread, record, stack: &stack, roots };
        if let Some(object) = thread.object {
            finder.add([object.address], Origin::Thread);
        }
        for step in [Finder::frames, Finder::jni_locals, Finder::vm_state, Finder::last_resort] {
            let outcome = step(&mut finder);
            finder.tolerate(outcome);
        }
    }
    Ok(())
}

struct Finder<'f, 'a> {
    heap: &'f Heap<'a>,
    stacks: &'f Stacks<'a>,
    index: u32,
    thread: Thread<'a>,
    record: &'a JavaThread,
    stack: &'f Stack<'a>,
    roots: &'f mut Roots,
}

impl Finder<'_, '_> {
    fn add(&mut self, objects: impl IntoIterator<Item = Addr>, origin: Origin) {
        self.roots.strong.extend(objects.into_iter().map(|object| Root { object, origin }));
    }

    fn tolerate(&self, outcome: Result<()>) {
        if let Err(cause) = outcome {
            let what = format!("some locals of \"{}\" are missing from the roots", self.thread.name());
            self.heap.java.vm().problems().report(Problem::from(cause).of(what));
        }
    }

    fn is_busy(&self) -> Result<bool> {
        Ok(self.record.state(self.heap.java.vm())?.is_busy())
    }

    fn frames(&mut self) -> Result<()> {
        // Then the frames may be false, and every word of the stack is a root of last resort.
        let is_doubtful = self.stack.is_at_awkward_moment();
        let is_running = self.record.state(self.heap.java.vm())? == ThreadState::Java;
        for (frame, own) in (0..).zip(&self.stack.frames) {
            let is_unsure = is_doubtful || (is_running && frame == 0);
            let mut wild = None;
            let outcome = self.stacks.held(own, |object, evidence| {
                let is_guess = is_unsure || evidence == Evidence::Word;
                if !is_guess && evidence == Evidence::Map && is_wild(self.heap, object) {
                    wild = Some(object);
                }
                self.roots
                    .strong
                    .push(Root { object, origin: Origin::Frame { thread: self.index, frame, is_guess } });
            });
            if !is_doubtful {
                self.tolerate(outcome);
            }
            if let Some(object) = wild {
                self.tolerate(Err(failure!(
                    "the frame at {} refers to {object}, which is no object",
                    own.at.sp
                )));
            }
        }
        match &self.stack.broken {
            Some(cause) if !is_doubtful => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    fn jni_locals(&mut self) -> Result<()> {
        let vm = self.heap.java.vm();
        let mut blocks = Vec::new();
        if self.thread.part != Part::Virtual {
            blocks.push((vm.pointer(self.record.address, "JavaThread::_active_handles")?, None));
        }
        for frame in &self.stack.frames {
            // A call into Java sets its caller's handles aside. ZGC brings those up to date with that frame.
            if let Kind::Entry { wrapper: Some(wrapper), .. } = frame.kind {
                blocks.push((vm.memory().pointer_in(wrapper, 1)?, Some(frame)));
            }
        }
        let mut wild = None;
        for (block, frame) in blocks {
            let slots = vm.handle_blocks(block)?;
            for slot in occupied(vm, &slots)? {
                let object = match frame {
                    Some(frame) => frame.reference(self.heap.java, slot)?,
                    None => self.record.own_reference(vm, slot)?,
                };
                if is_wild(self.heap, object) {
                    wild = Some((slot, object));
                }
                self.add([object], Origin::JniLocal { thread: self.index });
            }
        }
        match wild {
            // The VM takes a slot before it fills it.
            Some((slot, object)) if !self.is_busy()? => {
                bail!("the JNI handle at {slot} refers to {object}, which is no object")
            }
            _ => Ok(()),
        }
    }

    fn vm_state(&mut self) -> Result<()> {
        let vm = self.heap.java.vm();
        let thread = self.index;
        // The newest frame is a carried thread's, if there is one.
        if self.thread.part != Part::Carrier {
            let origin = Origin::Frame { thread, frame: 0, is_guess: false };
            self.add(self.stacks.unpacked_references(self.record)?, origin);
        }
        if self.thread.part == Part::Virtual {
            return Ok(());
        }
        self.add(self.record.held_objects(vm), Origin::ThreadState { thread });
        let slots = self.record.handle_area(vm);
        // An area that is growing or shrinking makes no sense for a few instructions.
        let slots = if self.is_busy()? { slots.guess().unwrap_or_default() } else { slots? };
        for slot in slots {
            self.add([self.record.own_reference(vm, slot)?], Origin::ThreadState { thread });
        }
        Ok(())
    }

    fn last_resort(&mut self) -> Result<()> {
        let origin = Origin::Word { thread: self.index };
        match (self.thread.part, self.thread.object) {
            (Part::Whole, _) => self.add(self.stacks.unmapped_words(self.record, self.stack)?, origin),
            (Part::Virtual, Some(object)) => {
                let mut whole = self.stacks.stack(self.record);
                if self.stack.is_at_awkward_moment() {
                    whole.broken.clone_from(&self.stack.broken);
                    if let Some(continuation) = object.child("cont")?
                        && let Some(chunk) = continuation.child("tail")?
                    {
                        self.add(self.stacks.words_in_chunk(chunk)?, origin);
                        self.roots.changing_chunks.push(chunk.address);
                    }
                }
                self.add(self.stacks.unmapped_words(self.record, &whole)?, origin);
            }
            _ => {}
        }
        Ok(())
    }
}

//! A thread's stack memory: which frame each slot is in, what it is for, and what it points at.

use super::whatis::{self, Explainer, Explanation};
use crate::heap::Heap;
use crate::model::hotspot::threads::Thread;
use crate::oops::Java;
use crate::stack::{Frame, Kind, Stack, Stacks};
use crate::{Addr, Harmless, Result};
use std::collections::BTreeMap;
use std::ops::Range;

/// Frames that are further apart than this are not on one stack.
const LARGEST_STACK: u64 = 1 << 30;

pub struct Slot {
    pub value: Addr,
    /// What the frame uses it for.
    pub role: Option<String>,
    pub explanation: Option<Explanation>,
}

pub struct StackSlots<'a> {
    java: Java<'a>,
    explainer: Explainer<'a>,
    heap_range: Range<Addr>,
    /// The memory that is shown, newest frames first.
    ranges: Vec<Range<Addr>>,
    /// A line on each frame, by its first slot.
    titles: BTreeMap<Addr, String>,
    roles: BTreeMap<Addr, Vec<String>>,
    frames_by_end: BTreeMap<Addr, &'a Frame<'a>>,
}

impl<'a> StackSlots<'a> {
    /// The slots of the Java frames in `stack`.
    pub fn new<'s: 'a>(heap: &'a Heap<'a>, stacks: &Stacks<'s>, stack: &'a Stack<'s>) -> Result<Self> {
        let vm = heap.java.vm();
        let mut slots = Self {
            java: heap.java,
            explainer: Explainer::new(heap),
            heap_range: vm.heap_range()?,
            ranges: Vec::new(),
            titles: BTreeMap::new(),
            roles: BTreeMap::new(),
            frames_by_end: BTreeMap::new(),
        };
        for frame in &stack.frames {
            vm.problems().tolerate(slots.add_roles(stacks, frame));
            slots.add_frame(frame, title(stacks, frame), stacks.extent(frame));
        }
        Ok(slots)
    }

    fn add_roles<'s>(&mut self, stacks: &Stacks<'s>, frame: &Frame<'s>) -> Result<()> {
        let word = self.java.vm().word_size();
        let mut add =
            |at: Addr, role: String| self.roles.entry(Addr(at.0 / word * word)).or_default().push(role);
        for (at, role) in stacks.fixed_slots(frame) {
            add(at, role.into());
        }
        let (calls, _) = stacks.calls(std::slice::from_ref(frame));
        for call in calls {
            for local in stacks.locals(&call)? {
                if let Some(at) = local.slot {
                    add(at, format!("{} of {}", local.name, call.method.name));
                }
            }
        }
        Ok(())
    }

    fn add_frame(&mut self, frame: &'a Frame<'a>, title: String, extent: Range<Addr>) {
        self.frames_by_end.insert(extent.end, frame);
        // Frames on one stack are shown with all that lies between them.
        if let Some(last) = self.ranges.last_mut()
            && last.start <= extent.start
            && (frame.chunk.is_none() || extent.start <= last.end)
            && extent.start - last.start < LARGEST_STACK
        {
            self.titles.insert(extent.start.max(last.end), title);
            last.end = last.end.max(extent.end);
        } else {
            self.titles.insert(extent.start, title);
            self.ranges.push(extent);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Adds all that is in use of the thread's own stack, above and below its Java frames.
    pub fn add_native(&mut self, thread: Thread<'_>, stack: &Stack<'_>) {
        let Some(record) = thread.record else { return };
        let vm = self.java.vm();
        let sp = record.os_thread(vm).and_then(|os| os.stack_pointer(vm.target.arch));
        let top = match (sp, stack.frames.first()) {
            (Some(sp), _) if record.stack.contains(&sp) => sp,
            (_, Some(newest)) => newest.at.sp,
            (_, None) => record.stack.end,
        };
        self.ranges.retain(|range| !record.stack.contains(&range.start));
        self.ranges.insert(0, top..record.stack.end);
    }

    pub fn addresses(&self) -> impl Iterator<Item = Addr> {
        let word = self.java.vm().word_size() as usize;
        self.ranges.iter().flat_map(move |range| (range.start.0..range.end.0).step_by(word)).map(Addr)
    }

    /// A line on the frame that starts at `address`, if one does.
    pub fn title_at(&self, address: Addr) -> Option<&str> {
        self.titles.get(&address).map(String::as_str)
    }

    pub fn read(&self, address: Addr) -> Result<Slot> {
        let value = self.java.vm().memory().pointer(address)?;
        let role = self.roles.get(&address).map(|roles| roles.join(", "));
        let explanation = self.explain_moved(address, value).or_else(|| self.explainer.explain_word(value));
        Ok(Slot { value, role, explanation })
    }

    /// A concurrent collector leaves old addresses in the frames of an idle thread.
    fn explain_moved(&self, address: Addr, value: Addr) -> Option<Explanation> {
        if !self.heap_range.contains(&value) {
            return None;
        }
        let (_, frame) = self.frames_by_end.range(address + 1..).next()?;
        let now = frame.reference(self.java, address).guess()?;
        if now == value {
            return None;
        }
        let explanation = self.explainer.explain(now);
        if explanation.kind != whatis::Kind::Object {
            return None;
        }
        let description = format!("moved to {now}: {}", explanation.description);
        Some(Explanation { description, ..explanation })
    }
}

fn title<'s>(stacks: &Stacks<'s>, frame: &Frame<'s>) -> String {
    let (calls, _) = stacks.calls(std::slice::from_ref(frame));
    match (calls.last(), &frame.kind) {
        (Some(call), Kind::Interpreted(_)) => format!("{}, interpreted", call.method.place(call.line())),
        (Some(call), _) => format!("{}, compiled", call.method.place(call.line())),
        (None, Kind::Stub(blob)) => format!("the stub \"{}\"", blob.name),
        (None, _) => "a call from the VM".into(),
    }
}

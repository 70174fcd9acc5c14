//! From a frame of generated code to its caller, down to the thread's start.

use super::{ADDRESS_BITS, Activation, Cursor, Frame, Kind, Stacks};
use crate::error::{bail, failure};
use crate::oops::{Chunk, Object};
use crate::vm::{JavaThread, quirks};
use crate::{Addr, Error, Harmless, Result};

/// A thread's frames of generated code, newest first.
#[derive(Default)]
pub struct Stack<'a> {
    pub frames: Vec<Frame<'a>>,
    /// Why it ends before the thread's entry point, or why its newest frames are in doubt.
    pub broken: Option<Error>,
}

/// The frames of one Java thread. A carrier's stack holds those of its virtual thread too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    Virtual,
    Carrier,
}

impl<'a> Stack<'a> {
    /// Whether the thread was stopped where its newest frames cannot be told. The stack itself is sound.
    pub fn is_at_awkward_moment(&self) -> bool {
        matches!(self.broken, Some(Error::Moment(_)))
    }

    pub fn into_part(mut self, part: Part) -> Self {
        let is_cut_short = self.broken.is_some() && !self.is_at_awkward_moment();
        match (part, self.frames.iter().rposition(Frame::is_continuation_entry)) {
            (Part::Virtual, Some(entry)) => {
                self.frames.truncate(entry);
                if is_cut_short {
                    self.broken = None;
                }
            }
            (Part::Carrier, Some(entry)) => _ = self.frames.drain(..entry),
            // Then it is just being mounted or unmounted, and all frames are the carrier's.
            (Part::Virtual, None) if !is_cut_short => self.frames.clear(),
            (Part::Carrier, None) if is_cut_short => self.frames.clear(),
            _ => {}
        }
        self
    }
}

impl<'a> Stacks<'a> {
    /// The calls in some frames, innermost first, and why that list is cut short if it is.
    pub fn calls<'f>(&self, frames: &'f [Frame<'a>]) -> (Vec<Activation<'f, 'a>>, Option<Error>) {
        let mut calls = Vec::with_capacity(frames.len());
        let broken = frames.iter().try_for_each(|frame| self.activations(frame, &mut calls)).err();
        (calls, broken)
    }

    /// The newest Java frame as the VM recorded it on leaving Java code; `None` if there is no record.
    pub(super) fn anchored(&self, anchor: Addr) -> Result<Option<Cursor>> {
        let read = |name| self.java.vm().pointer(anchor, name);
        let Some(sp) = read("JavaFrameAnchor::_last_Java_sp")?.non_null() else { return Ok(None) };
        let pc = match read("JavaFrameAnchor::_last_Java_pc")?.non_null() {
            Some(pc) => pc,
            None => self.load(sp, -1)?,
        };
        Ok(Some(Cursor { pc, sp, fp: read("JavaFrameAnchor::_last_Java_fp")? }))
    }

    /// Where the frame that called `frame` is, and where its frame pointer was saved.
    fn caller_of(&self, frame: &Frame<'a>) -> Result<Option<(Cursor, Option<Addr>)>> {
        let link = match &frame.kind {
            Kind::Entry { anchor, .. } => return Ok(self.anchored(*anchor)?.map(|at| (at, None))),
            Kind::Interpreted(_) => frame.at.fp,
            Kind::Compiled { blob, .. } | Kind::Stub(blob) if blob.frame_size > 0 => {
                self.at(frame.at.sp + blob.frame_size, -2)
            }
            Kind::Compiled { blob, .. } | Kind::Stub(blob) => {
                bail!("the code \"{}\" at {} keeps no frame", blob.name, frame.at.pc)
            }
        };
        let sp = if let Kind::Interpreted(_) = frame.kind {
            self.stack_address(link, self.slots.sender_sp)?
        } else {
            self.at(link, 2)
        };
        let pc = Addr(self.load(link, 1)?.0 & ADDRESS_BITS);
        // In a chunk, the link to an interpreted frame counts words from itself.
        let is_relative = frame.chunk.is_some() && self.code.is_interpreter(pc);
        let fp = if is_relative { self.stack_address(link, 0)? } else { self.load(link, 0)? };
        Ok(Some((Cursor { pc, sp, fp }, Some(link))))
    }

    pub(super) fn called_by(
        &self,
        callee: &Frame<'a>,
        at: Cursor,
        saved_fp: Option<Addr>,
    ) -> Result<Frame<'a>> {
        let stub = if let Kind::Stub(blob) = callee.kind { Some((blob, callee.at)) } else { None };
        // A stub may be called from between the places that have a `PcDesc`, to throw or to deoptimise.
        let frame = if stub.is_some() { self.nearest_frame(at)? } else { self.frame(at, true)? };
        Ok(Frame { saved_fp, callee: callee.method(), stub, chunk: callee.chunk.clone(), ..frame })
    }

    /// The stack of `thread` from `top` down.
    pub(super) fn unwind(&self, thread: &JavaThread, top: Frame<'a>) -> Stack<'a> {
        let mut frames = vec![top];
        let broken = self.extend(thread, &mut frames).err();
        Stack { frames, broken }
    }

    fn extend(&self, thread: &JavaThread, frames: &mut Vec<Frame<'a>>) -> Result<()> {
        let height = |frame: &Frame<'_>| {
            if let Kind::Interpreted(_) | Kind::Entry { wrapper: Some(_), .. } = frame.kind {
                frame.at.fp
            } else {
                frame.at.sp
            }
        };
        while let Some(frame) = frames.last() {
            // A `JavaCallWrapper` starts with its thread.
            let is_foreign = match frame.kind {
                Kind::Entry { wrapper: Some(wrapper), .. } => self.load(wrapper, 0)? != thread.address,
                _ => false,
            };
            if is_foreign || !thread.stack.contains(&height(frame)) {
                bail!("the frame at {} is not one of this thread's", frame.at.sp);
            }
            let Some((at, saved_fp)) = self.caller_of(frame)? else { break };
            let caller = self.called_by(frame, at, saved_fp)?;
            let lowest = height(frame);
            let caller = match caller.kind {
                Kind::Stub(blob) if blob.frame_size == 0 && self.java.carried(thread)?.is_some() => {
                    self.past_barrier(thread, at, frames)?
                }
                _ => caller,
            };
            if height(&caller) <= lowest {
                bail!("the frame at {lowest} does not lead up the stack");
            }
            frames.push(caller);
        }
        Ok(())
    }

    /// A virtual thread's frames come back from the heap a few at a time, and the oldest of those returns to
    /// a barrier. Adds the frames that are still in the heap, and gives the frame that entered the
    /// continuation.
    fn past_barrier(
        &self,
        thread: &JavaThread,
        barrier: Cursor,
        frames: &mut Vec<Frame<'a>>,
    ) -> Result<Frame<'a>> {
        let java = self.java;
        let vm = java.vm();
        let colours = thread.colours(vm)?;
        let continuation_in = |entry: Addr| {
            let slot = entry + quirks::CONTINUATION_IN_ENTRY;
            let address = vm.references.plain(vm.memory(), slot, colours.of_frame(entry)).guess()?;
            let object = java.object(address).guess()?;
            object.class.extends("jdk/internal/vm/Continuation").then_some((entry, object))
        };
        let entries = thread.possible_continuation_entries(vm, self.at(barrier.sp, -2))?;
        let found = entries.into_iter().filter_map(continuation_in).min_by_key(|(entry, _)| *entry);
        let (sp, continuation) =
            found.ok_or_else(|| failure!("the code at {} keeps no frame", barrier.pc))?;
        let frozen = self.frozen(continuation);
        frames.extend(frozen.frames);
        if let Some(cause) = frozen.broken {
            return Err(cause);
        }

        let class = continuation
            .class
            .ancestry()
            .find(|class| class.parent().is_some_and(|it| it.parent().is_none()));
        let methods = class.unwrap_or(continuation.class).methods()?;
        let mut code = Addr::NULL;
        for method in methods {
            if vm.method(method)?.name.as_str() == "enterSpecial" {
                code = vm.pointer(method, "Method::_code")?;
            }
        }
        let blob = self
            .code
            .blob_at(code)?
            .ok_or_else(|| failure!("the code that enters continuations is missing"))?;
        self.frame(Cursor { pc: blob.code.start, sp, fp: Addr::NULL }, true)
    }

    /// The frames that a `Continuation` has in the heap.
    pub fn frozen(&self, continuation: Object<'a>) -> Stack<'a> {
        let mut frames = Vec::new();
        let outcome = continuation
            .chunks()
            .and_then(|chunks| chunks.iter().try_for_each(|chunk| self.chunk_frames(chunk, &mut frames)));
        Stack { frames, broken: outcome.err() }
    }

    pub fn chunk_frames(&self, chunk: &Chunk<'a>, frames: &mut Vec<Frame<'a>>) -> Result<()> {
        let sp = chunk.frames.start;
        let end = chunk.frames.end;
        if sp >= end {
            return Ok(());
        }
        let link = self.at(sp, -2);
        let pc = self.load(sp, -1)?;
        let fp =
            if self.code.is_interpreter(pc) { self.stack_address(link, 0)? } else { self.load(link, 0)? };
        let mut frame = Frame {
            saved_fp: Some(link),
            chunk: Some(chunk.clone()),
            ..self.frame(Cursor { pc, sp, fp }, true)?
        };
        loop {
            let bottom = self.extent(&frame).end;
            let caller = if bottom < end { self.caller_of(&frame) } else { Ok(None) };
            let frame_sp = frame.at.sp;
            let callee = frames.push_mut(frame);
            let Some((at, saved_fp)) = caller? else { return Ok(()) };
            frame = self.called_by(callee, at, saved_fp)?;
            if at.sp <= frame_sp {
                bail!("the frame at {frame_sp} does not lead up the stack");
            }
        }
    }
}

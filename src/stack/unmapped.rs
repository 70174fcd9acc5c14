//! The words of a thread that no oop map describes. Between safepoints, any of them may be the only
//! reference.

use super::{Cursor, Kind, Registers, Stack, Stacks};
use crate::error::failure;
use crate::native::may_be_malloced;
use crate::oops::Object;
use crate::vm::{JavaThread, Method, ThreadState};
use crate::{Addr, Harmless, Result};
use std::ops::Range;

/// Native code that makes no call may use this many bytes below the stack pointer.
const RED_ZONE: u64 = 128;

impl<'a> Stacks<'a> {
    /// What the registers of a thread, and the top of its stack, would refer to if they were references. That
    /// takes in the registers that a stub or a signal has saved. `stack` is the whole of the thread's.
    pub fn unmapped_words(&self, thread: &JavaThread, stack: &Stack<'a>) -> Result<Vec<Addr>> {
        let vm = self.java.vm();
        let state = thread.state(vm)?;
        let mut objects = Vec::new();
        let Some(end) = self.end_of_unmapped(thread, stack)? else { return Ok(objects) };
        let mut start = stack.frames.first().map_or(end, |top| top.at.sp);
        if state.is_busy() {
            let os = thread.os_thread(vm);
            let running = stack.frames.first().and_then(|top| match top.kind {
                Kind::Compiled { blob, method, .. } => Some((blob.compiled.as_ref()?, method)),
                _ => None,
            });
            // C2 spills references to vector registers.
            if let Some(os) = os
                && running.is_some()
            {
                for word in vm.target.arch.words(&os.vector_state) {
                    self.read_register(Addr(word), &mut objects);
                }
            }
            match os.and_then(|os| Registers::of(vm.target.arch, os)) {
                Some(registers) => {
                    let Cursor { pc, sp, .. } = registers.frame();
                    for value in registers.values() {
                        self.read_register(value, &mut objects);
                    }
                    if let Some((compiled, method)) = running
                        && compiled.is_osr
                    {
                        self.read_osr_buffer(thread, &registers, method, &mut objects)?;
                    }
                    if thread.stack.contains(&sp) {
                        start = sp;
                    }
                    if !self.code.contains(pc) {
                        // A dump may keep nothing below the stack pointer.
                        self.read_words(sp - RED_ZONE..sp, &mut objects).guess();
                    }
                }
                None if state == ThreadState::Java => {
                    return Err(failure!("it was running Java code, and its registers are not known"));
                }
                None => {}
            }
            let result = thread.vm_result_slot(vm)?;
            self.read_words(result..self.at(result, 1), &mut objects)?;
        }
        self.read_words(start.max(thread.stack.start)..end.min(thread.stack.end), &mut objects)?;
        Ok(objects)
    }

    /// The same for all the room in a chunk, whose bounds are wrong while frames are copied.
    pub fn words_in_chunk(&self, chunk: Object<'a>) -> Result<Vec<Addr>> {
        let mut objects = Vec::new();
        self.read_words(chunk.address..chunk.address + chunk.size()?, &mut objects)?;
        Ok(objects)
    }

    /// On entry to an on-stack replacement, the interpreter's locals are in a buffer in the C heap, to which
    /// only some register points.
    fn read_osr_buffer(
        &self,
        thread: &JavaThread,
        registers: &Registers,
        method: &Method,
        objects: &mut Vec<Addr>,
    ) -> Result<()> {
        let vm = self.java.vm();
        let heap = vm.heap_range()?;
        for buffer in registers.values() {
            if may_be_malloced(vm.memory(), &vm.libjvm, buffer)
                && !heap.contains(&buffer)
                && !thread.stack.contains(&buffer)
                && buffer != thread.address
            {
                self.read_words(buffer..self.at(buffer, method.max_locals.into()), objects).guess();
            }
        }
        Ok(())
    }

    /// From where on the stack is known exactly; `None` if all of it is.
    fn end_of_unmapped(&self, thread: &JavaThread, stack: &Stack<'a>) -> Result<Option<Addr>> {
        let vm = self.java.vm();
        let state = thread.state(vm)?;
        if stack.is_at_awkward_moment() {
            return Ok(Some(thread.stack.end));
        }
        let Some(top) = stack.frames.first() else { return Ok(None) };
        let is_in_stub = matches!(top.kind, Kind::Stub(_));
        if state == ThreadState::Java || !top.is_exact || is_in_stub {
            // A stub's call has arguments or a result that no map lists, unless it only waits for a monitor.
            let is_at_monitor =
                !vm.pointer(thread.address, "JavaThread::_current_pending_monitor")?.is_null();
            if is_at_monitor && !state.is_busy() {
                return Ok(None);
            }
            // Arguments lie in the caller's frame.
            let caller = stack.frames.get(1).filter(|it| it.chunk.is_none()).unwrap_or(top);
            let end = match caller.kind {
                Kind::Interpreted(_) => caller.at.fp,
                _ => self.extent(caller).end,
            };
            return Ok(Some(end.max(self.extent(top).end)));
        }
        Ok(state.is_busy().then_some(top.at.sp))
    }

    fn read_words(&self, range: Range<Addr>, objects: &mut Vec<Addr>) -> Result<()> {
        let vm = self.java.vm();
        let count = range.end.0.saturating_sub(range.start.0) / self.word;
        for word in vm.memory().pointers(range.start, count)? {
            self.read_whole(word, objects);
            self.read_narrow(word.0 as u32, objects);
            self.read_narrow((word.0 >> 32) as u32, objects);
        }
        Ok(())
    }

    fn read_register(&self, value: Addr, objects: &mut Vec<Addr>) {
        self.read_whole(value, objects);
        self.read_narrow(value.0 as u32, objects);
        // Half-way through decoding, it has been shifted and still lacks the heap's base.
        if let Some(narrow) = self.java.vm().references.narrow {
            self.read_narrow((value.0 >> narrow.shift) as u32, objects);
        }
    }

    fn read_whole(&self, word: Addr, objects: &mut Vec<Addr>) {
        let vm = self.java.vm();
        if let Some(object) = vm.references.current(vm.memory(), word).guess() {
            objects.push(object);
        }
        // It may have lost its colour.
        if vm.references.zgc().is_some() {
            objects.push(word);
        }
    }

    fn read_narrow(&self, bits: u32, objects: &mut Vec<Addr>) {
        let vm = self.java.vm();
        if vm.references.narrow.is_some()
            && let Some(object) = vm.references.decode(vm.memory(), bits.into()).guess()
        {
            objects.push(object);
        }
    }
}

//! The interpreter, and its frames on x86-64 (frame_x86.hpp).

use super::elf::{ENTRY_POINT, Export, Task};
use super::memory::{PAGE, WORD};
use super::{Area, Call, Jvm, Thread};

const INTERPRETER: u64 = Area::CodeCache as u64;
const INTERPRETER_SIZE: u64 = 1024;
const RETURN_TO_INTERPRETER: u64 = INTERPRETER + 0x40;
const RETURN_TO_CALL_STUB: u64 = INTERPRETER + INTERPRETER_SIZE + 0x40;
const LOG2_SEGMENT_SIZE: u64 = 7;
const FREE_SEGMENT: u8 = 0xff;

/// The slots of a frame, in bytes below its frame pointer.
const SENDER_SP: u64 = WORD;
const LAST_SP: u64 = 2 * WORD;
const METHOD: u64 = 3 * WORD;
const LOCALS: u64 = 7 * WORD;
const BCP: u64 = 8 * WORD;
const MONITOR_BLOCK_TOP: u64 = 9 * WORD;
const ENTRY_FRAME_CALL_WRAPPER: u64 = 6 * WORD;

/// The function of libjvm in which every thread is stopped.
pub fn blocking_function() -> Export {
    Export {
        name: "_ZN13PlatformEvent4parkEv".into(),
        address: Area::LibraryText.start() + PAGE / 2,
        size: 64,
    }
}

/// The newest frame of a stack.
#[derive(Clone, Copy)]
struct Top {
    pc: u64,
    sp: u64,
    fp: u64,
}

impl Jvm {
    pub(super) fn create_interpreter(&mut self) {
        let start = self.memory.allocate(Area::CodeCache, 2 * INTERPRETER_SIZE);
        let end = self.memory.top(Area::CodeCache);
        let segments = vec![FREE_SEGMENT; ((end - start) >> LOG2_SEGMENT_SIZE) as usize];
        let segment_map = self.memory.add_bytes(Area::CHeap, &segments);
        let heap = self.malloc("CodeHeap", &[("_log2_segment_size", LOG2_SEGMENT_SIZE)]);
        let bounds = [("_low_boundary", start), ("_low", start), ("_high", end), ("_high_boundary", end)];
        self.put_all(heap + self.structs.offset("CodeHeap::_memory"), "VirtualSpace", &bounds);
        self.put(heap + self.structs.offset("CodeHeap::_segmap"), "VirtualSpace::_low", segment_map);
        let data = self.memory.add_words(Area::CHeap, &[heap]);
        let heaps = self.malloc("GrowableArray<int>", &[("_data", data)]);
        self.put(heaps, "GrowableArrayBase::_len", 1);
        self.put_static("CodeCache::_heaps", heaps);

        let queue =
            self.malloc("StubQueue", &[("_stub_buffer", INTERPRETER), ("_buffer_limit", INTERPRETER_SIZE)]);
        self.put_static("AbstractInterpreter::_code", queue);
        self.put_static("StubRoutines::_call_stub_return_address", RETURN_TO_CALL_STUB);
    }

    /// Gives a thread its frames, oldest first.
    pub fn run(&mut self, thread: &Thread, calls: &[Call]) {
        let mut top = self.entry_frame(thread);
        for call in calls {
            top = self.interpreted_frame(thread, top, call);
        }
        let anchor = [("_last_Java_sp", top.sp), ("_last_Java_fp", top.fp), ("_last_Java_pc", top.pc)];
        self.put_all(thread.address + self.structs.offset("JavaThread::_anchor"), "JavaFrameAnchor", &anchor);
        self.enter(top.sp, top);
    }

    fn entry_frame(&mut self, thread: &Thread) -> Top {
        let wrapper = self.get(thread.address, "JavaThread::_stack_base") - 16 * WORD;
        let fp = wrapper - 2 * WORD;
        self.put(wrapper, "JavaCallWrapper::_thread", thread.address);
        self.memory.set_word(fp + WORD, Area::LibraryText.start() + ENTRY_POINT + 16);
        self.memory.set_word(fp - ENTRY_FRAME_CALL_WRAPPER, wrapper);
        Top { pc: RETURN_TO_CALL_STUB, sp: fp - 12 * WORD, fp }
    }

    /// Pushes the caller's return address and frame pointer below `sp`, and gives the new frame pointer.
    fn enter(&mut self, sp: u64, caller: Top) -> u64 {
        self.memory.set_word(sp - WORD, caller.pc);
        self.memory.set_word(sp - 2 * WORD, caller.fp);
        sp - 2 * WORD
    }

    fn interpreted_frame(&mut self, thread: &Thread, caller: Top, call: &Call) -> Top {
        let method = self.method(call);
        let locals = caller.sp - WORD;
        for (index, slot) in (0..).zip(&call.slots) {
            self.memory.set_word(locals - index * WORD, slot.value);
        }
        // The arguments are also the top of the caller's operand stack.
        let sender_sp = caller.sp - call.arguments as u64 * WORD;
        if caller.pc == RETURN_TO_INTERPRETER {
            self.memory.set_word(caller.fp - LAST_SP, sender_sp);
        }
        let fp = self.enter(caller.sp - call.slots.len() as u64 * WORD, caller);
        let mut sp = fp - MONITOR_BLOCK_TOP;
        for &object in &call.locked {
            // A `BasicObjectLock` is {lock, object}.
            sp -= 2 * WORD;
            self.memory.set_word(sp + WORD, object);
            self.lock(thread, object);
        }
        let slots = [
            (SENDER_SP, sender_sp),
            (METHOD, method.address),
            (LOCALS, locals),
            (BCP, method.bcp),
            (MONITOR_BLOCK_TOP, sp),
        ];
        for (slot, value) in slots {
            self.memory.set_word(fp - slot, value);
        }
        Top { pc: RETURN_TO_INTERPRETER, sp, fp }
    }

    pub fn last_java_fp(&self, thread: &Thread) -> u64 {
        self.get(
            thread.address + self.structs.offset("JavaThread::_anchor"),
            "JavaFrameAnchor::_last_Java_fp",
        )
    }

    /// A thread's registers, one native frame above its Java frames.
    pub(super) fn task(&self, thread: &Thread) -> Task {
        let anchor = thread.address + self.structs.offset("JavaThread::_anchor");
        let rbp = match self.get(anchor, "JavaFrameAnchor::_last_Java_sp") {
            0 => self.get(thread.address, "JavaThread::_stack_base") - 2 * WORD,
            sp => sp - 2 * WORD,
        };
        Task { tid: thread.tid, rip: blocking_function().address + 16, rsp: rbp - 4 * WORD, rbp }
    }
}

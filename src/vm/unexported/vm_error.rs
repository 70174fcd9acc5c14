//! The message of a fatal error that is no signal: `VMError`, in utilities/vmError.hpp.
//!
//! From JDK 9 its parts are static variables, of which only `_thread` is exported. Before, they are an object
//! on the reporting thread's stack. The second facts are that `_id` is one of `VMErrorType`'s, and that each
//! text is printable.

use crate::target::OsThread;
use crate::vm::Vm;
use crate::{Addr, Harmless, Result, Text};
use std::ops::RangeInclusive;

const THREAD: &str = "VMError::_thread";
/// `INTERNAL_ERROR`, and then the ways of running out of native memory or heap.
const ERROR_IDS: RangeInclusive<u32> = 0xe000_0000..=0xe000_0005;
const NATIVE_MEMORY_IDS: RangeInclusive<u32> = 0xe000_0001..=0xe000_0003;
/// `_detail_msg`, a buffer of 1024 bytes, may lie between `_id` and `_thread`.
const FURTHEST_ID: u64 = 1200;
/// How far up the stack the first error may be, when the trap in `abort()` has started a second report.
const DEEPEST_REPORT: u64 = 48 << 10;
/// The words of the object: {id, message, detail, thread, pc, siginfo, context, file}.
const MESSAGE_WORD: u64 = 1;
const DETAIL_WORD: u64 = 2;
const FILE_WORD: u64 = 7;

pub struct VmError {
    pub is_out_of_native_memory: bool,
    pub message: Option<Text>,
    pub detail: Option<Text>,
    /// The source file of HotSpot's that raised it.
    pub file: Option<Text>,
}

impl Vm {
    /// JDK 7 and 8 do not say which thread is reporting an error.
    pub fn names_reporting_thread(&self) -> bool {
        self.structs.has(THREAD)
    }

    /// The `Thread` that is reporting a fatal error.
    pub fn reporting_thread(&self) -> Result<Option<Addr>> {
        Ok(self.global_pointer(THREAD).if_exported()?.and_then(Addr::non_null))
    }

    /// The error that `thread` is reporting, unless that is a signal.
    pub fn fatal_error(&self, thread: &OsThread) -> Option<VmError> {
        match self.member(Addr::NULL, THREAD) {
            Ok(variable) => in_variables(self, variable),
            Err(_) => on_stack(self, thread),
        }
    }
}

fn in_variables(vm: &Vm, near: Addr) -> Option<VmError> {
    let word = vm.word_size();
    let around = |reach: u64| (near.0 - reach..near.0 + reach).step_by(4).map(Addr);
    let id = around(FURTHEST_ID).find(|&at| is_error_id(vm, at))?;
    // The bytes of a pointer may happen to be printable.
    let starts_buffer =
        |&at: &Addr| at != near && vm.memory().u8(at - 1) == Ok(0) && pointed_text(vm, at).is_none();
    let between = (id.min(near).0..id.max(near).0).step_by(word as usize).map(Addr);
    Some(VmError {
        is_out_of_native_memory: NATIVE_MEMORY_IDS.contains(&vm.memory().u32(id).guess()?),
        message: pointed_text(vm, id - word).or_else(|| pointed_text(vm, id + word)),
        detail: between.filter(starts_buffer).find_map(|at| printable(vm, at)),
        file: around(8 * word).filter_map(|at| pointed_text(vm, at)).find(is_source_file),
    })
}

fn on_stack(vm: &Vm, thread: &OsThread) -> Option<VmError> {
    let word = vm.word_size();
    let sp = thread.stack_pointer(vm.target.arch)?;
    let places = (sp.0..sp.0 + DEEPEST_REPORT).step_by(word as usize).map(Addr);
    places.filter(|&at| is_error_id(vm, at)).find_map(|at| {
        let text = |index: u64| pointed_text(vm, at + index * word);
        let file = text(FILE_WORD).filter(is_source_file)?;
        let is_out_of_native_memory = NATIVE_MEMORY_IDS.contains(&vm.memory().u32(at).guess()?);
        Some(VmError {
            is_out_of_native_memory,
            message: text(MESSAGE_WORD),
            detail: text(DETAIL_WORD),
            file: Some(file),
        })
    })
}

fn is_error_id(vm: &Vm, at: Addr) -> bool {
    vm.memory().u32(at).guess().is_some_and(|id| ERROR_IDS.contains(&id))
}

fn is_source_file(name: &Text) -> bool {
    name.as_str().ends_with(".cpp") || name.as_str().ends_with(".hpp")
}

fn pointed_text(vm: &Vm, slot: Addr) -> Option<Text> {
    if !slot.0.is_multiple_of(vm.word_size()) {
        return None;
    }
    printable(vm, vm.memory().pointer(slot).guess()?)
}

fn printable(vm: &Vm, at: Addr) -> Option<Text> {
    let text = vm.memory().c_string(at).guess()?;
    let is_printable = text.as_str().chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace());
    if is_printable && text.as_str().len() > 2 { Some(text) } else { None }
}

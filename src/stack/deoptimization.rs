//! A thread that is replacing a compiled frame by interpreted ones.
//!
//! Meanwhile its stack holds the old frame, parts of the new ones, or neither. But its `vframeArray` has the
//! old frame, that frame's caller and all its values, from before the stack changes until it is whole again.

use super::{Cursor, Frame, Stack, Stacks};
use crate::vm::JavaThread;
use crate::{Addr, Result};

/// The `BasicType` of a reference.
const T_OBJECT: u8 = 12;
/// A method has no more locals or operands, and a frame no more inlined methods.
const MOST_VALUES: u64 = 1 << 16;
/// A callee moves the stack pointer by less, to make room for its locals.
const LARGEST_EXTENSION: u64 = 1 << 20;

impl<'a> Stacks<'a> {
    fn vframe_array(&self, thread: &JavaThread) -> Result<Option<Addr>> {
        Ok(self.java.vm().pointer(thread.address, "JavaThread::_vframe_array_head")?.non_null())
    }

    /// The stack as it was before, if the thread is deoptimising.
    pub(super) fn deoptimizing(&self, thread: &JavaThread) -> Result<Option<Stack<'a>>> {
        let vm = self.java.vm();
        let Some(array) = self.vframe_array(thread)? else { return Ok(None) };
        let original = vm.member(array, "vframeArray::_original")?;
        let caller = vm.member(array, "vframeArray::_caller")?;
        let size = caller - original;

        let (at, _) = self.recorded_frame(original, size)?;
        let top = self.nearest_frame(at)?;
        // Its slots are being overwritten.
        let top = Frame { is_exact: false, ..top };
        let (at, saved_fp) = self.recorded_frame(caller, size)?;
        let mut stack = self.unwind(thread, self.called_by(&top, at, Some(saved_fp))?);
        stack.frames.insert(0, top);
        Ok(Some(stack))
    }

    /// Reads one of HotSpot's `frame`s, and gives the address of its `_fp`. It starts with `_sp` and `_pc`,
    /// and ends with `_fp` and `_unextended_sp`, after which aarch64 may have a flag.
    fn recorded_frame(&self, record: Addr, size: u64) -> Result<(Cursor, Addr)> {
        let mut end = record + size;
        if self.load(end, -1)?.0.abs_diff(self.load(record, 0)?.0) > LARGEST_EXTENSION {
            end = self.at(end, -1);
        }
        let at = Cursor { pc: self.load(record, 1)?, sp: self.load(end, -1)?, fp: self.load(end, -2)? };
        Ok((at, self.at(end, -2)))
    }

    /// The objects in the locals and operands of the frame that a thread is deoptimising.
    pub fn unpacked_references(&self, thread: &JavaThread) -> Result<Vec<Addr>> {
        let vm = self.java.vm();
        let mut objects = Vec::new();
        let Some(array) = self.vframe_array(thread)? else { return Ok(objects) };
        // The type ends with the first of its elements.
        let element_size = vm.structs.size("vframeArrayElement")?;
        let elements = array + vm.structs.size("vframeArray")? - element_size;
        for index in 0..vm.read(array, "vframeArray::_frames")?.min(MOST_VALUES) {
            // `_monitors`, `_locals` and `_expressions` follow `_method`.
            let method = vm.member(elements + index * element_size, "vframeArrayElement::_method")?;
            for collection in [self.load(method, 2)?, self.load(method, 3)?] {
                let Some(collection) = collection.non_null() else { continue };
                let list = self.load(collection, 0)?;
                let count = vm.read(list, "GrowableArrayBase::_len|GenericGrowableArray::_len")?;
                let values = vm.pointer(list, "GrowableArray<int>::_data")?;
                // A `StackValue` is a type and then a word.
                for value in vm.memory().pointers(values, count.min(MOST_VALUES))? {
                    if vm.memory().u8(value)? == T_OBJECT {
                        objects.push(thread.own_reference(vm, self.at(value, 1))?);
                    }
                }
            }
        }
        Ok(objects)
    }
}

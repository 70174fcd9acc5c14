//! Single members of a `JavaThread` (javaThread.hpp) and of its TLAB (threadLocalAllocBuffer.hpp).

use crate::vm::{Field, JavaThread, Vm};
use crate::{Addr, Result};

/// The real end of a `ThreadLocalAllocBuffer`. From JDK 11 allocation sampling lowers `_end`, and the real
/// one is `_allocation_end`. It is there if exactly one word lies between `_end` and `_desired_size`.
pub fn tlab_end(vm: &Vm) -> Result<Field> {
    let mut end = vm.structs.field("ThreadLocalAllocBuffer::_end")?;
    if vm.structs.field("ThreadLocalAllocBuffer::_desired_size")?.offset == end.offset + 2 * vm.word_size() {
        end.offset += vm.word_size();
    }
    Ok(end)
}

impl JavaThread {
    /// The slot `_vm_result`, which JDK 25 no longer exports. It is the third member after
    /// `_vframe_array_last`. Believe it only if it holds an object.
    pub fn vm_result_slot(&self, vm: &Vm) -> Result<Addr> {
        Ok(vm.member(self.address, "JavaThread::_vframe_array_last")? + 3 * vm.word_size())
    }

    /// Whether some member holds `value`. From JDK 17, `_class_to_be_initialized` is one.
    pub fn has_member(&self, vm: &Vm, value: Addr) -> Result<bool> {
        Ok(vm.words_of(self.address, "JavaThread")?.contains(&value))
    }

    /// The members that could be `_cont_entry` (from JDK 19), since they point into its stack at or above
    /// `sp`. Believe one only if its `ContinuationEntry` holds a `Continuation`.
    pub fn possible_continuation_entries(&self, vm: &Vm, sp: Addr) -> Result<Vec<Addr>> {
        let mut members = vm.words_of(self.address, "JavaThread")?;
        members.retain(|member| (sp..self.stack.end).contains(member));
        Ok(members)
    }
}

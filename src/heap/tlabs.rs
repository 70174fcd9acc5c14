//! The buffers that threads allocate in. Their unused ends hold stale bytes, not objects.

use crate::vm::unexported::thread_members;
use crate::vm::{JavaThread, Vm, quirks};
use crate::{Addr, Harmless, Result};

pub struct Tlab {
    pub thread: JavaThread,
    pub start: Addr,
    pub top: Addr,
    /// Past the reserve that the thread keeps for prefetching and for a filler.
    pub end: Addr,
}

pub fn active(vm: &Vm) -> Result<Vec<Tlab>> {
    let memory = vm.memory();
    let word = vm.word_size();
    let tlab = vm.structs.field("Thread::_tlab")?;
    let start = vm.structs.field("ThreadLocalAllocBuffer::_start")?;
    let top = vm.structs.field("ThreadLocalAllocBuffer::_top")?;
    let end = thread_members::tlab_end(vm)?;
    let prefetch = vm.global(
        "ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch|\
         Abstract_VM_Version::_reserve_for_allocation_prefetch",
    );
    let reserve = vm
        .format
        .align(prefetch.if_exported()?.unwrap_or(0).wrapping_mul(word).max(quirks::least_tlab_reserve(vm)));

    let mut tlabs = Vec::new();
    for thread in vm.threads()? {
        let start = start.pointer(memory, tlab.at(thread.address))?;
        let top = top.pointer(memory, tlab.at(thread.address))?;
        let end = end.pointer(memory, tlab.at(thread.address))?;
        // A thread may be halfway through taking a new buffer.
        if !start.is_null() && start <= top && top <= end {
            let view = |address: Addr| vm.references.zgc().map_or(address, |zgc| zgc.address(address.0));
            tlabs.push(Tlab {
                thread: thread.clone(),
                start: view(start),
                top: view(top),
                end: view(end) + reserve,
            });
        }
    }
    Ok(tlabs)
}

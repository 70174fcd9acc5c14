//! The VM's list of Java threads.

use super::{Vm, follow_list};
use crate::error::bail;
use crate::target::OsThread;
use crate::{Addr, Harmless, Result};
use std::ops::Range;

/// Linux allows no more.
const MOST_THREADS: u64 = 1 << 22;
/// Lock stacks hold eight objects.
const MOST_LOCK_STACK_ENTRIES: u64 = 64;

/// The VM's record of a platform thread.
#[derive(Clone, Debug)]
pub struct JavaThread {
    pub address: Addr,
    pub stack: Range<Addr>,
}

/// What kind of code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    New,
    Native,
    Vm,
    Java,
    Blocked,
}

impl ThreadState {
    /// Whether it is on its way to a safepoint, and so may have references that the collector would not find.
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Java | Self::Vm)
    }
}

/// The names of the constants. A thread in transition counts as in the state that it is leaving.
const STATES: [(&str, ThreadState); 11] = [
    ("_thread_blocked", ThreadState::Blocked),
    ("_thread_in_native", ThreadState::Native),
    ("_thread_in_Java", ThreadState::Java),
    ("_thread_in_vm", ThreadState::Vm),
    ("_thread_new", ThreadState::New),
    ("_thread_uninitialized", ThreadState::New),
    ("_thread_blocked_trans", ThreadState::Blocked),
    ("_thread_in_native_trans", ThreadState::Native),
    ("_thread_in_Java_trans", ThreadState::Java),
    ("_thread_in_vm_trans", ThreadState::Vm),
    ("_thread_new_trans", ThreadState::New),
];

impl Vm {
    pub fn java_thread_size(&self) -> Result<u64> {
        self.structs.size("JavaThread")
    }

    pub fn threads(&self) -> Result<&[JavaThread]> {
        self.threads.get_or_init(|| self.read_threads()).as_deref().map_err(Clone::clone)
    }

    /// How many threads are running the VM's code, and so may be halfway through changing its structures.
    pub fn threads_in_vm(&self) -> Result<u64> {
        let mut count = 0;
        for thread in self.threads()? {
            count += u64::from(thread.state(self)? == ThreadState::Vm);
        }
        Ok(count)
    }

    /// Oldest first.
    fn read_threads(&self) -> Result<Vec<JavaThread>> {
        let mut addresses = Vec::new();
        if self.structs.has("ThreadsList::_threads") {
            let list = self.global_pointer("ThreadsSMRSupport::_java_thread_list")?;
            let count = self.read(list, "ThreadsList::_length")?;
            if count > MOST_THREADS {
                bail!("the JVM's list of threads is damaged: it claims {count} threads");
            }
            addresses = self.memory().pointers(self.pointer(list, "ThreadsList::_threads")?, count)?;
        } else {
            follow_list(self.global_pointer("Threads::_thread_list")?, "threads", |thread| {
                addresses.push(thread);
                self.pointer(thread, "JavaThread::_next")
            })?;
            addresses.reverse();
        }
        let counted = self.global("Threads::_number_of_threads")?;
        // One thread at a time joins or leaves the list.
        if counted.abs_diff(addresses.len() as u64) > 1 {
            bail!("the JVM's list of threads is damaged: it has {} of {counted}", addresses.len());
        }
        let base = self.structs.field("JavaThread::_stack_base")?;
        let size = self.structs.field("JavaThread::_stack_size")?;
        let read = |address| {
            let base = base.pointer(self.memory(), address)?;
            Ok(JavaThread { address, stack: base - size.read(self.memory(), address)?..base })
        };
        addresses.into_iter().map(read).collect()
    }
}

impl JavaThread {
    /// Its `java.lang.Thread`; null while a native thread attaches.
    pub fn object(&self, vm: &Vm) -> Result<Addr> {
        vm.object_in(self.address, vm.structs.field("JavaThread::_threadObj")?)
    }

    /// The virtual thread that it carries, if any.
    pub fn mounted(&self, vm: &Vm) -> Result<Option<Addr>> {
        let Ok(field) = vm.structs.field("JavaThread::_vthread") else { return Ok(None) };
        let current = vm.object_in(self.address, field)?;
        if current == self.object(vm)? { Ok(None) } else { Ok(current.non_null()) }
    }

    pub fn state(&self, vm: &Vm) -> Result<ThreadState> {
        let number = vm.memory().i32(vm.member(self.address, "JavaThread::_thread_state")?)?;
        let known = STATES.iter().find(|(name, _)| vm.structs.optional_constant(name) == Some(number.into()));
        match known {
            Some(&(_, state)) => Ok(state),
            None => bail!("the thread at {} has the unknown state {number}", self.address),
        }
    }

    /// The kernel's record of it, if the target has one and this is a thread at all.
    pub fn os_thread<'a>(&self, vm: &'a Vm) -> Option<&'a OsThread> {
        vm.target.thread(self.tid(vm).guess()?, &self.stack)
    }

    /// The kernel's id for it.
    pub fn tid(&self, vm: &Vm) -> Result<u32> {
        Ok(vm.read(vm.pointer(self.address, "JavaThread::_osthread")?, "OSThread::_thread_id")? as u32)
    }

    /// The object in a slot that the VM keeps for it outside its frames, such as a local JNI handle.
    pub fn own_reference(&self, vm: &Vm, slot: Addr) -> Result<Addr> {
        Ok(vm.references.plain(vm.memory(), slot, self.colours(vm)?.own())?)
    }

    /// The objects that it has fast-locked, outermost first.
    pub fn lock_stack(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let Ok(stack) = vm.member(self.address, "JavaThread::_lock_stack") else { return Ok(Vec::new()) };
        let base = vm.member(stack, "LockStack::_base[0]")?;
        // The top is an offset from the thread.
        let count = (self.address + vm.read(stack, "LockStack::_top")? - base) / vm.word_size();
        vm.slots(base, count.min(MOST_LOCK_STACK_ENTRIES)).map(|slot| self.own_reference(vm, slot)).collect()
    }
}

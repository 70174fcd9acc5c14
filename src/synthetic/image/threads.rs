//! Threads and their states.

use super::elf::PID;
use super::memory::PAGE;
use super::{Area, Jvm, Storage};

const STACK_SIZE: u64 = PAGE;
/// `JavaThreadStatus`.
const RUNNABLE: u64 = 0x5;
const IN_OBJECT_WAIT: u64 = 0x191;
const PARKED: u64 = 0x291;
const BLOCKED_ON_MONITOR_ENTER: u64 = 0x401;

#[derive(Clone, Copy)]
pub struct Thread {
    /// Its `JavaThread`.
    pub address: u64,
    /// Its `java.lang.Thread`.
    pub object: u64,
    pub(super) id: u64,
    pub(super) tid: u64,
}

impl Jvm {
    /// A thread that runs native code, and has no Java frames yet.
    pub fn thread(&mut self, name: &str) -> Thread {
        // The lowest ids mean something else as the owner of a monitor.
        let id = 3 + self.threads.len() as u64;
        let tid = PID + id;
        let name = self.string(name);
        let fields = [("name", name), ("tid", id), ("priority", 5), ("threadStatus", RUNNABLE)];
        let object = self.object("java/lang/Thread", &fields);
        let members = [
            ("_threadObj", self.handle(Storage::VmGlobal, object)),
            ("_osthread", self.malloc("OSThread", &[("_thread_id", tid)])),
            ("_stack_base", self.memory.allocate(Area::Stacks, STACK_SIZE) + STACK_SIZE),
            ("_stack_size", STACK_SIZE),
            ("_thread_state", self.structs.constant("_thread_in_native")),
            ("_monitor_owner_id", id),
        ];
        let address = self.malloc("JavaThread", &members);
        self.set_vm_handles(address, &[]);
        let seeds = [
            ("_hashStateW", 273_326_509),
            ("_hashStateX", tid),
            ("_hashStateY", 842_502_087),
            ("_hashStateZ", 0x8767),
        ];
        self.put_all(address, "Thread", &seeds);
        let lock_stack = self.structs.offset("JavaThread::_lock_stack");
        self.put(
            address + lock_stack,
            "LockStack::_top",
            lock_stack + self.structs.offset("LockStack::_base[0]"),
        );
        *self.threads.push_mut(Thread { address, object, id, tid })
    }

    /// `state` is the name of a constant, such as `_thread_in_vm`.
    pub fn set_state(&mut self, thread: &Thread, state: &str) {
        self.put(thread.address, "JavaThread::_thread_state", self.structs.constant(state));
    }

    fn suspend(&mut self, thread: &Thread, status: u64) {
        self.set_state(thread, "_thread_blocked");
        self.set(thread.object, "threadStatus", status);
    }

    /// Blocks a thread at the start of `synchronized (object)`.
    pub fn block(&mut self, thread: &Thread, object: u64) {
        let monitor = self.inflate(object);
        self.put(thread.address, "JavaThread::_current_pending_monitor", monitor);
        self.suspend(thread, BLOCKED_ON_MONITOR_ENTER);
    }

    /// Puts the thread that has locked `object` into `object.wait()`.
    pub fn wait(&mut self, thread: &Thread, object: u64) {
        let monitor = self.release_for_wait(thread, object);
        self.put(thread.address, "JavaThread::_current_waiting_monitor", monitor);
        self.suspend(thread, IN_OBJECT_WAIT);
    }

    pub fn park(&mut self, thread: &Thread, blocker: u64) {
        self.set(thread.object, "parkBlocker", blocker);
        self.suspend(thread, PARKED);
    }

    pub(super) fn list_threads(&mut self) {
        let addresses: Vec<_> = self.threads.iter().map(|thread| thread.address).collect();
        let count = addresses.len() as u64;
        let array = self.memory.add_words(Area::CHeap, &addresses);
        let list = self.malloc("ThreadsList", &[("_threads", array), ("_length", count)]);
        self.put_static("ThreadsSMRSupport::_java_thread_list", list);
        self.put_static("Threads::_number_of_threads", count);
    }
}

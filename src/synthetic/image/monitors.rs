//! Lightweight locking, and monitors.

use super::memory::WORD;
use super::{Headers, Jvm, Storage, Thread};

const LOCK_MASK: u64 = 0b11;
const NO_OWNER: u64 = 0;
const ANONYMOUS_OWNER: u64 = 1;

impl Jvm {
    pub(super) fn lock(&mut self, thread: &Thread, object: u64) {
        if let Some(&monitor) = self.monitors.get(&object) {
            self.put(monitor, "ObjectMonitor::_owner", thread.id);
            return;
        }
        let lock_stack = thread.address + self.structs.offset("JavaThread::_lock_stack");
        let top = self.get(lock_stack, "LockStack::_top");
        self.memory.set_word(thread.address + top, object);
        self.put(lock_stack, "LockStack::_top", top + WORD);
        self.memory.set_word(object, self.mark_with_tag(object, "locked"));
    }

    /// Gives up the lock that a thread took last, and gives its monitor.
    pub(super) fn release_for_wait(&mut self, thread: &Thread, object: u64) -> u64 {
        let monitor = self.inflate(object);
        if self.get(monitor, "ObjectMonitor::_owner") == ANONYMOUS_OWNER {
            let lock_stack = thread.address + self.structs.offset("JavaThread::_lock_stack");
            self.put(lock_stack, "LockStack::_top", self.get(lock_stack, "LockStack::_top") - WORD);
        }
        let waiters = self.get(monitor, "ObjectMonitor::_waiters") + 1;
        self.put_all(monitor, "ObjectMonitor", &[("_owner", NO_OWNER), ("_waiters", waiters)]);
        monitor
    }

    /// The object's monitor. If a thread has fast-locked the object, only its lock stack tells which.
    pub(super) fn inflate(&mut self, object: u64) -> u64 {
        if let Some(&monitor) = self.monitors.get(&object) {
            return monitor;
        }
        let unlocked = self.mark_with_tag(object, "unlocked");
        let owner = if self.memory.word(object) == unlocked { NO_OWNER } else { ANONYMOUS_OWNER };
        let handle = self.handle(Storage::VmWeak, object);
        let monitor =
            self.malloc("ObjectMonitor", &[("_metadata", unlocked), ("_owner", owner), ("_object", handle)]);
        let list = self.structs.offset("ObjectSynchronizer::_in_use_list");
        self.push_front(list, "MonitorList::_head", monitor, "ObjectMonitor::_next_om");
        if self.headers != Headers::Compact {
            self.memory.set_word(object, monitor);
        }
        self.memory.set_word(object, self.mark_with_tag(object, "monitor"));
        self.monitors.insert(object, monitor);
        monitor
    }

    fn mark_with_tag(&self, object: u64, tag: &str) -> u64 {
        self.memory.word(object) & !LOCK_MASK | self.structs.constant(&format!("markWord::{tag}_value"))
    }
}

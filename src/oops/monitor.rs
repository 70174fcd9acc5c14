//! Monitors, and each form that the owner of a lock takes.

use super::Java;
use crate::error::failure;
use crate::vm::{Field, JavaThread, follow_list, quirks};
use crate::{Addr, Harmless, Result};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    /// This thread, or the virtual thread that it carries.
    Thread(&'a JavaThread),
    /// A thread that is known only by its id: a virtual thread that is not mounted, or a carrier.
    Id(i64),
    /// A virtual thread that took its lock stack into the heap with it.
    Unmounted,
}

/// An `ObjectMonitor`.
#[derive(Clone, Copy)]
pub struct Monitor<'a> {
    pub java: Java<'a>,
    pub address: Addr,
}

impl<'a> Java<'a> {
    /// The monitor of an inflated object whose header does not point at it. The table that holds these is not
    /// exported, but the list of all monitors is.
    pub(super) fn monitor_in_table(self, object: Addr) -> Result<Monitor<'a>> {
        let read = || {
            let vm = self.vm();
            let mut monitors = FxHashMap::default();
            let list = vm.member(Addr::NULL, "ObjectSynchronizer::_in_use_list")?;
            follow_list(vm.pointer(list, "MonitorList::_head")?, "monitors", |address| {
                // A deflated monitor may linger behind the object's new one.
                monitors.entry(Monitor { java: self, address }.object()?).or_insert(address);
                vm.pointer(address, "ObjectMonitor::_next_om")
            })?;
            Ok(monitors)
        };
        let monitors = self.known.monitors.get_or_init(read).as_ref().map_err(Clone::clone)?;
        let address =
            *monitors.get(&object).ok_or_else(|| failure!("its monitor is not on the JVM's list yet"))?;
        Ok(Monitor { java: self, address })
    }

    /// The thread whose record or stack holds `address`.
    pub(super) fn thread_at(self, address: Addr) -> Result<Option<Owner<'a>>> {
        let mut threads = self.vm().threads()?.iter();
        Ok(threads
            .find(|thread| thread.address == address || thread.stack.contains(&address))
            .map(Owner::Thread))
    }

    /// The thread whose lock stack holds `object`.
    pub(super) fn fast_locker(self, object: Addr) -> Result<Owner<'a>> {
        for thread in self.vm().threads()? {
            if thread.lock_stack(self.vm())?.contains(&object) {
                return Ok(Owner::Thread(thread));
            }
        }
        Ok(Owner::Unmounted)
    }
}

impl<'a> Monitor<'a> {
    pub fn object(self) -> Result<Addr> {
        let vm = self.java.vm();
        // It became a weak handle when the list of monitors got its present form.
        let field = vm.structs.field("ObjectMonitor::_object")?;
        vm.object_in(self.address, Field { is_handle: vm.structs.has("MonitorList::_head"), ..field })
    }

    /// How many times its owner has entered it beyond the first.
    pub fn recursions(self) -> Result<u64> {
        self.java.vm().read(self.address, "ObjectMonitor::_recursions")
    }

    /// How many threads are in `wait()`.
    pub fn waiters(self) -> Result<u64> {
        self.java.vm().read(self.address, "ObjectMonitor::_waiters")
    }

    pub fn owner(self) -> Result<Option<Owner<'a>>> {
        let java = self.java;
        let vm = java.vm();
        let owner = vm.read(self.address, "ObjectMonitor::_owner")?;
        if owner == 0 || quirks::DEFLATING_OWNERS.contains(&owner) {
            return Ok(None);
        }
        if owner == quirks::ANONYMOUS_OWNER {
            let stack_locker = vm.pointer(self.address, "ObjectMonitor::_stack_locker").if_exported()?;
            return match stack_locker.and_then(Addr::non_null) {
                Some(record) => java.thread_at(record),
                None => java.fast_locker(self.object()?).map(Some),
            };
        }
        let Ok(id) = vm.structs.field("JavaThread::_monitor_owner_id") else {
            return java.thread_at(Addr(owner));
        };
        let running = vm.threads()?.iter().find(|thread| id.read(vm.memory(), thread.address) == Ok(owner));
        Ok(Some(running.map_or(Owner::Id(owner as i64), Owner::Thread)))
    }
}

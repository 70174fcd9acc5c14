//! The classes that are being initialised, and the threads that wait for them. Such a thread is `RUNNABLE`.

use super::ThreadList;
use super::threads::Thread;
use crate::model::{Initialization, Status};
use crate::oops::Java;
use crate::stack::Part;
use crate::vm::{Class, ThreadState};
use crate::{Addr, Harmless, Result};

pub(super) fn find<'a>(threads: &ThreadList<'a>) -> Result<Vec<Initialization<'a>>> {
    let java = threads.stacks.java;
    let mut found = Vec::new();
    for class in java.classes.iter() {
        let Some(record) = class.initializer().if_exported()?.flatten() else { continue };
        let runs_on_it = |thread: &Thread<'_>| thread.record.is_some_and(|own| own.address == record);
        // A virtual thread comes after its carrier.
        let Some(thread) = threads.all.iter().rposition(runs_on_it) else { continue };
        let locks = init_locks(java, class)?;
        let mut waiters = Vec::new();
        for (index, other) in threads.all.iter().enumerate() {
            if index != thread && other.part != Part::Carrier && waits_for(java, other, class, &locks)? {
                waiters.push(index);
            }
        }
        found.push(Initialization { class: java.model_of(class), thread, waiters });
    }
    Ok(found)
}

/// What may be the object that waiters wait on. Releases keep it in different fields of the mirror.
fn init_locks(java: Java<'_>, class: Class<'_>) -> Result<Vec<Addr>> {
    let mirror = java.object(class.mirror()?)?;
    let mut locks = vec![class.address()];
    for (_, field) in mirror.class.instance_fields()? {
        if field.is_injected || field.name.as_str() == "componentType" {
            locks.extend(mirror.read(field)?.reference());
        }
    }
    Ok(locks)
}

fn waits_for(java: Java<'_>, thread: &Thread<'_>, class: Class<'_>, locks: &[Addr]) -> Result<bool> {
    let Some(record) = thread.record else {
        // From JDK 26 a virtual thread may wait unmounted. The VM's `ObjectWaiter` then names the monitor.
        return thread.awaited_monitor().map(|object| object.is_some_and(|object| locks.contains(&object)));
    };
    if record.state(java.vm())? != ThreadState::Blocked {
        return Ok(false);
    }
    match super::threads::monitor_object(java, record, "JavaThread::_current_waiting_monitor")? {
        Some(object) => Ok(locks.contains(&object)),
        None => Ok(thread.status == Status::Runnable && record.has_member(java.vm(), class.address())?),
    }
}

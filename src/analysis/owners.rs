//! The name of the thread that owns a lock. One that is not mounted can only be found in the heap.

use super::{ClassSet, instances};
use crate::error::failure;
use crate::heap::Heap;
use crate::oops::{Object, Owner};
use crate::{Result, Text};

pub fn name(heap: &Heap<'_>, locked: Object<'_>, owner: Owner<'_>) -> Result<Text> {
    let java = locked.java;
    let id = match owner {
        Owner::Thread(thread) => return java.running_thread_name(thread),
        Owner::Id(id) => Some(id),
        Owner::Unmounted => None,
    };
    let threads = instances(heap, &ClassSet::new(heap, |class| class.extends("java/lang/Thread")), &())?;
    let is_owner = |thread: &Object<'_>| match id {
        Some(id) => thread.thread_id().is_ok_and(|own| own == id),
        None => thread.unmounted_lock_stack().is_ok_and(|held| held.contains(&locked.address)),
    };
    let thread = threads.into_iter().find(is_owner);
    thread
        .ok_or_else(|| {
            failure!(
                "no thread owns up to the lock of {}: it is just being taken or released",
                locked.address
            )
        })?
        .thread_name()
}

//! The name of the thread that owns a lock. One that is not mounted can only be found in the heap.

use super::HotSpot;
use crate::error::bail;
use crate::model::instances;
use crate::oops::{Object, Owner};
use crate::{Result, Text};

pub fn name(hotspot: &HotSpot, locked: Object<'_>, owner: Owner<'_>) -> Result<Text> {
    let java = locked.java;
    let id = match owner {
        Owner::Thread(thread) => return java.running_thread_name(thread),
        Owner::Id(id) => Some(id),
        Owner::Unmounted => None,
    };
    for thread in instances(hotspot, |class| class.extends("java/lang/Thread"), &())? {
        let is_owner = match id {
            Some(id) => thread.thread_id()? == id,
            None => java.oop(thread).unmounted_lock_stack()?.contains(&locked.address),
        };
        if is_owner {
            return thread.thread_name();
        }
    }
    bail!("no thread owns up to the lock of {}: it is just being taken or released", locked.address)
}

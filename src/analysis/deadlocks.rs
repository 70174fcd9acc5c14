//! Deadlocks as they are told: with the names of their threads and locks.

use super::locks::{Kind, Locks};
use crate::model::{Objects, Threads};
use crate::{Addr, Result, Text};
use serde::Serialize;

#[derive(Serialize)]
pub struct Deadlock {
    pub threads: Vec<Text>,
    /// The lock that each thread wants, which the next one holds.
    pub locks: Vec<WantedLock>,
}

#[derive(Serialize)]
pub struct WantedLock {
    pub address: Addr,
    pub class: Text,
    pub kind: Kind,
    /// Where the thread is.
    pub place: Option<Text>,
}

pub fn find(objects: &dyn Objects, threads: &dyn Threads) -> Result<Vec<Deadlock>> {
    let locks = Locks::read(objects, threads)?;
    let mut deadlocks = Vec::new();
    for links in locks.deadlocks() {
        let mut deadlock = Deadlock { threads: Vec::new(), locks: Vec::new() };
        for link in links {
            let (address, kind) = link.lock;
            let class = objects.object(address)?.class.name()?.clone();
            let place = locks.places.get(&link.thread).cloned();
            deadlock.threads.push(threads.name(link.thread));
            deadlock.locks.push(WantedLock { address, class, kind, place });
        }
        deadlocks.push(deadlock);
    }
    Ok(deadlocks)
}

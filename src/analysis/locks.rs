//! Who holds each lock, who waits for it, and the cycles in that.

use super::{ClassSet, instances};
use crate::heap::Heap;
use crate::model::hotspot::threads::{Relation, Thread};
use crate::oops::{Object, Owner};
use crate::stack::{Part, Stacks};
use crate::{Addr, Problem, Progress, Result, Text, parallel};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const SYNCHRONIZER: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";

/// A monitor, or what threads park on. Threads are indexes into the list that was given.
#[derive(Default)]
pub struct Lock {
    pub owner: Option<usize>,
    /// Those that want the lock itself.
    pub blocked: Vec<usize>,
    /// Those in `wait()`, or parked on a condition, a latch or the like.
    pub waiting: Vec<usize>,
}

/// An object's monitor and its role as a `java.util.concurrent` synchronizer are different locks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Monitor,
    Synchronizer,
}

pub struct Locks {
    pub all: BTreeMap<(Addr, Kind), Lock>,
    /// Where each thread that wants a lock is: the first call outside the JDK's own locking.
    pub places: FxHashMap<usize, Text>,
}

/// One step of a deadlock: `thread` wants `lock`, which the next one holds.
pub struct Link {
    pub thread: usize,
    pub lock: (Addr, Kind),
}

impl Locks {
    pub fn read<'a>(stacks: &Stacks<'a>, threads: &[Thread<'a>]) -> Result<Self> {
        let (java, mut locks) = (stacks.java, Self { all: BTreeMap::new(), places: FxHashMap::default() });
        let read = |(index, thread): (usize, &Thread<'a>)| {
            let stack = thread.stack(stacks);
            let (calls, cut) = stacks.calls(&stack.frames);
            let is_jdk = |name: &str| ["java.", "jdk.", "sun."].iter().any(|prefix| name.starts_with(prefix));
            let place = calls.iter().find(|call| !is_jdk(call.method.class_name.as_str())).or(calls.first());
            let uses = thread.locks(stacks, &calls);
            (index, uses, place.map(|call| (call.method, call.line())), stack.broken.clone().or(cut))
        };
        parallel::in_order(
            threads.iter().enumerate().collect::<Vec<_>>().chunks(256),
            |some| some.iter().copied().map(read).collect::<Vec<_>>(),
            |batch| {
                for (index, uses, place, broken) in batch {
                    let (uses, unread) = match uses {
                        Ok(uses) => (uses, None),
                        Err(cause) => (Vec::new(), Some(cause)),
                    };
                    if let Some(cause) = broken.or(unread) {
                        let what = format!("the locks of \"{}\" are not all known", threads[index].name());
                        java.vm().problems().report(Problem::from(cause).of(what));
                    }
                    // A thread in wait() still lists the lock that it has given up.
                    let mut released = None;
                    for (address, relation) in
                        uses.into_iter().filter_map(|it| Some((it.address()?, it.relation)))
                    {
                        let kind =
                            if relation == Relation::Parked { Kind::Synchronizer } else { Kind::Monitor };
                        let is_lock = kind == Kind::Monitor
                            || java
                                .vm()
                                .problems()
                                .tolerate(java.object(address))
                                .is_some_and(|it| it.class.extends(SYNCHRONIZER));
                        let lock = match relation {
                            Relation::Eliminated => continue,
                            _ => locks.all.entry((address, kind)).or_default(),
                        };
                        match relation {
                            Relation::Locked if released == Some(address) => {}
                            Relation::Locked => lock.owner = Some(index),
                            _ if relation == Relation::Waiting || !is_lock => lock.waiting.push(index),
                            _ => {
                                lock.blocked.push(index);
                                locks
                                    .places
                                    .extend(place.map(|(method, line)| (index, method.place(line).into())));
                            }
                        }
                        released = released
                            .or((relation != Relation::Locked && kind == Kind::Monitor).then_some(address));
                    }
                }
                Ok(())
            },
        )?;
        locks.find_owners(stacks, threads);
        Ok(locks)
    }

    /// Asks the objects themselves, for the owners that no frame tells.
    fn find_owners<'a>(&mut self, stacks: &Stacks<'a>, threads: &[Thread<'a>]) {
        let by_object: FxHashMap<_, _> =
            (0..).zip(threads).filter_map(|(index, it)| Some((it.object?.address, index))).collect();
        let owner_of = |object: Object<'a>, kind| -> Result<Option<usize>> {
            if kind == Kind::Synchronizer {
                let owner = object
                    .class
                    .extends(SYNCHRONIZER)
                    .then(|| object.get("exclusiveOwnerThread"))
                    .transpose()?;
                return Ok(owner.and_then(|owner| by_object.get(&owner.reference()?).copied()));
            }
            Ok(match object.monitor()?.map(|monitor| monitor.owner()).transpose()?.flatten() {
                Some(Owner::Thread(record)) => threads.iter().position(|it| {
                    it.part != Part::Carrier && it.record.is_some_and(|own| own.address == record.address)
                }),
                Some(Owner::Id(id)) => {
                    let id_of =
                        |it: &Thread<'a>| stacks.java.vm().problems().tolerate(it.object?.thread_id());
                    threads.iter().position(|it| id_of(it) == Some(id))
                }
                _ => None,
            })
        };
        for (&(address, kind), lock) in self.all.iter_mut().filter(|(_, lock)| lock.owner.is_none()) {
            match stacks.java.object(address).and_then(|object| owner_of(object, kind)) {
                Ok(owner) => lock.owner = owner,
                Err(problem) => stacks.java.vm().problems().report(problem),
            }
        }
    }

    /// Adds the `java.util.concurrent` locks that are held but that nobody waits for. Only the heap lists those.
    pub fn add_uncontended<'a>(
        &mut self,
        heap: &Heap<'a>,
        stacks: &Stacks<'a>,
        threads: &[Thread<'a>],
        progress: &dyn Progress,
    ) -> Result<()> {
        let result = instances(heap, &ClassSet::new(heap, |class| class.extends(SYNCHRONIZER)), progress)?;
        for lock in result {
            if lock.get("exclusiveOwnerThread")?.reference().is_some() {
                self.all.entry((lock.address, Kind::Synchronizer)).or_default();
            }
        }
        self.find_owners(stacks, threads);
        Ok(())
    }

    /// Each thread wants at most one lock, so following the owners from it either ends or goes round.
    pub fn deadlocks(&self) -> Vec<Vec<Link>> {
        let mut next = BTreeMap::new();
        for (&key, lock) in &self.all {
            next.extend(
                lock.owner
                    .iter()
                    .flat_map(|&owner| lock.blocked.iter().map(move |&thread| (thread, (key, owner)))),
            );
        }
        let mut cycles = Vec::new();
        while let Some(&first) = next.keys().next() {
            let (mut path, mut thread) = (Vec::new(), first);
            while let Some((lock, owner)) = next.remove(&thread) {
                path.push(Link { thread, lock });
                thread = owner;
            }
            // A thread that has just got a monitor may not have said so yet.
            let cycle = path.iter().position(|link| link.thread == thread).map(|start| path.split_off(start));
            cycles.extend(cycle.filter(|cycle| cycle.len() > 1 || cycle[0].lock.1 == Kind::Synchronizer));
        }
        cycles
    }
}

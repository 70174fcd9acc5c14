//! Who holds each lock, who waits for it, and the cycles in that.

use crate::model::{Call, Image, Objects, Relation, Threads, instances};
use crate::{Addr, Problem, Progress, Result, Text, parallel};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const SYNCHRONIZER: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
const THREADS_IN_BATCH: usize = 256;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Monitor,
    Synchronizer,
}

pub struct Locks<'a> {
    objects: &'a dyn Objects,
    threads: &'a dyn Threads,
    pub all: BTreeMap<(Addr, Kind), Lock>,
    /// Where each thread that wants a lock is: the first call outside the JDK's own locking.
    pub places: FxHashMap<usize, Text>,
}

/// One step of a deadlock: `thread` wants `lock`, which the next one holds.
pub struct Link {
    pub thread: usize,
    pub lock: (Addr, Kind),
}

/// What one thread's stack says of locks.
struct Locker<'a> {
    index: usize,
    locks: Vec<(Addr, Relation)>,
    place: Option<Call<'a>>,
    problem: Option<Problem>,
}

impl<'a> Locker<'a> {
    fn read(threads: &'a dyn Threads, index: usize) -> Self {
        let stack = threads.stack(index);
        let is_jdk = |call: &Call<'_>| {
            ["java.", "jdk.", "sun."]
                .iter()
                .any(|prefix| call.method.class_name().as_str().starts_with(prefix))
        };
        let place = stack.calls.iter().find(|call| !is_jdk(call)).or(stack.calls.first()).copied();
        Self { index, locks: stack.locks, place, problem: stack.problem }
    }
}

impl<'a> Locks<'a> {
    pub fn read(objects: &'a dyn Objects, threads: &'a dyn Threads) -> Result<Self> {
        let mut locks = Self { objects, threads, all: BTreeMap::new(), places: FxHashMap::default() };
        let indexes: Vec<_> = (0..threads.count()).collect();
        let read =
            |batch: &[usize]| batch.iter().map(|&index| Locker::read(threads, index)).collect::<Vec<_>>();
        parallel::in_order(indexes.chunks(THREADS_IN_BATCH), read, |lockers| {
            lockers.into_iter().for_each(|locker| locks.add(locker));
            Ok(())
        })?;
        locks.find_owners();
        Ok(locks)
    }

    fn add(&mut self, Locker { index, locks, place, problem }: Locker<'_>) {
        if let Some(problem) = problem {
            let what = format!("the locks of \"{}\" are not all known", self.threads.name(index));
            self.objects.problems().report(problem.of(what));
        }
        // A thread in wait() still lists the lock that it has given up.
        let mut released = None;
        for (address, relation) in locks {
            let (kind, wants_it) = match relation {
                Relation::Eliminated => continue,
                Relation::Locked | Relation::Waiting => (Kind::Monitor, false),
                Relation::Blocked | Relation::Relocking => (Kind::Monitor, true),
                Relation::Parked => (Kind::Synchronizer, self.is_ownable(address)),
            };
            let lock = self.all.entry((address, kind)).or_default();
            if relation == Relation::Locked {
                if released != Some(address) {
                    lock.owner = Some(index);
                }
                continue;
            }
            if wants_it {
                lock.blocked.push(index);
                self.places.extend(place.map(|call| (index, call.place().into())));
            } else {
                lock.waiting.push(index);
            }
            if kind == Kind::Monitor {
                released.get_or_insert(address);
            }
        }
    }

    fn is_ownable(&self, address: Addr) -> bool {
        let object = self.objects.problems().tolerate(self.objects.object(address));
        object.is_some_and(|object| object.class.extends(SYNCHRONIZER))
    }

    /// Asks the objects themselves, for the owners that no frame tells.
    fn find_owners(&mut self) {
        let objects = self.objects;
        let threads = self.threads;
        let by_object: FxHashMap<_, _> = (0..threads.count())
            .filter_map(|index| Some((threads.thread(index).object?.address, index)))
            .collect();
        let synchronizer_owner = |address| {
            let lock = objects.object(address)?;
            if !lock.class.extends(SYNCHRONIZER) {
                return Ok(None);
            }
            Ok(lock.get("exclusiveOwnerThread")?.reference().and_then(|owner| by_object.get(&owner).copied()))
        };
        for (&(address, kind), lock) in self.all.iter_mut().filter(|(_, lock)| lock.owner.is_none()) {
            let owner = match kind {
                Kind::Monitor => threads.monitor_owner(address),
                Kind::Synchronizer => synchronizer_owner(address),
            };
            lock.owner = objects.problems().tolerate(owner).flatten();
        }
    }

    /// Adds the `java.util.concurrent` locks that are held but that nobody waits for. Only the heap lists
    /// those.
    pub fn add_uncontended(&mut self, image: &dyn Image, progress: &dyn Progress) -> Result<()> {
        for lock in instances(image, |class| class.extends(SYNCHRONIZER), progress)? {
            if lock.get("exclusiveOwnerThread")?.reference().is_some() {
                self.all.entry((lock.address, Kind::Synchronizer)).or_default();
            }
        }
        self.find_owners();
        Ok(())
    }

    /// Each thread wants at most one lock, so following the owners from it either ends or goes round.
    pub fn deadlocks(&self) -> Vec<Vec<Link>> {
        let mut wanted = BTreeMap::new();
        for (&key, lock) in &self.all {
            if let Some(owner) = lock.owner {
                wanted.extend(lock.blocked.iter().map(|&thread| (thread, (key, owner))));
            }
        }
        let mut cycles = Vec::new();
        while let Some(mut thread) = wanted.keys().next().copied() {
            let mut path = Vec::new();
            while let Some((lock, owner)) = wanted.remove(&thread) {
                path.push(Link { thread, lock });
                thread = owner;
            }
            let Some(start) = path.iter().position(|link| link.thread == thread) else { continue };
            let cycle = path.split_off(start);
            // A thread that has just got a monitor may not have said so yet.
            if !matches!(cycle[..], [Link { lock: (_, Kind::Monitor), .. }]) {
                cycles.push(cycle);
            }
        }
        cycles
    }
}

//! Who holds each lock, and who waits for it.

use crate::model::{Image, LockRef, Object, Objects, Relation, ThreadStack, Threads, instances};
use crate::{Addr, Progress, Result, parallel};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub const SYNCHRONIZER: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
const THREADS_IN_BATCH: usize = 256;

/// A monitor, or what threads park on. Threads are indexes into the list that was given.
#[derive(Default)]
pub struct Lock {
    pub owner: Option<usize>,
    /// The `Thread` that holds it, if that has ended.
    pub ended_owner: Option<Addr>,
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
    pub objects: &'a dyn Objects,
    pub threads: &'a dyn Threads,
    /// By thread.
    pub stacks: Vec<ThreadStack<'a>>,
    pub all: BTreeMap<(Addr, Kind), Lock>,
    by_object: FxHashMap<Addr, usize>,
}

impl<'a> Locks<'a> {
    pub fn read(objects: &'a dyn Objects, threads: &'a dyn Threads) -> Result<Self> {
        let indexes: Vec<_> = (0..threads.count()).collect();
        let by_object =
            indexes.iter().filter_map(|&index| Some((threads.thread(index).object?.address, index)));
        let mut locks = Self {
            objects,
            threads,
            stacks: Vec::new(),
            all: BTreeMap::new(),
            by_object: by_object.collect(),
        };
        let read = |batch: &[usize]| batch.iter().map(|&index| threads.stack(index)).collect::<Vec<_>>();
        parallel::in_order(indexes.chunks(THREADS_IN_BATCH), read, |stacks| {
            stacks.into_iter().for_each(|stack| locks.add(stack));
            Ok(())
        })?;
        locks.find_owners();
        Ok(locks)
    }

    /// The index of the live thread that has this `Thread` object.
    pub fn thread_of(&self, object: Addr) -> Option<usize> {
        self.by_object.get(&object).copied()
    }

    fn add(&mut self, mut stack: ThreadStack<'a>) {
        let index = self.stacks.len();
        if let Some(problem) = stack.problem.take() {
            let what = format!("the locks of \"{}\" are not all known", self.threads.name(index));
            self.objects.problems().report(problem.of(what));
        }
        // A thread in wait() still lists the lock that it has given up.
        let mut released = None;
        for &LockRef { object, relation, .. } in &stack.locks {
            let (kind, wants_it) = match relation {
                Relation::Eliminated => continue,
                Relation::Locked | Relation::Waiting => (Kind::Monitor, false),
                Relation::Blocked | Relation::Relocking => (Kind::Monitor, true),
                Relation::Parked => (Kind::Synchronizer, self.is_ownable(object)),
            };
            let lock = self.all.entry((object, kind)).or_default();
            if relation == Relation::Locked {
                if released != Some(object) {
                    lock.owner = Some(index);
                }
                continue;
            }
            if wants_it {
                lock.blocked.push(index);
            } else {
                lock.waiting.push(index);
            }
            if kind == Kind::Monitor {
                released.get_or_insert(object);
            }
        }
        self.stacks.push(stack);
    }

    fn is_ownable(&self, address: Addr) -> bool {
        let object = self.objects.problems().tolerate(self.objects.object(address));
        object.is_some_and(|object| object.class.extends(SYNCHRONIZER))
    }

    /// Asks the objects themselves, for the owners that no frame tells.
    fn find_owners(&mut self) {
        let objects = self.objects;
        for (&(address, kind), lock) in self.all.iter_mut().filter(|(_, lock)| lock.owner.is_none()) {
            let mut ask = || -> Result<()> {
                if kind == Kind::Monitor {
                    lock.owner = self.threads.monitor_owner(address)?;
                } else if let Some(owner) = exclusive_owner(objects.object(address)?)? {
                    lock.owner = self.by_object.get(&owner.address).copied();
                    if lock.owner.is_none() && owner.has_ended()? {
                        lock.ended_owner = Some(owner.address);
                    }
                }
                Ok(())
            };
            objects.problems().tolerate(ask());
        }
    }

    /// Adds the `java.util.concurrent` locks that are held but that nobody waits for.
    pub fn add_uncontended(&mut self, image: &dyn Image, progress: &dyn Progress) -> Result<()> {
        for lock in held_synchronizers(image, progress)?.into_values().flatten() {
            self.all.entry((lock.address, Kind::Synchronizer)).or_default();
        }
        self.find_owners();
        Ok(())
    }
}

fn exclusive_owner(lock: Object<'_>) -> Result<Option<Object<'_>>> {
    if lock.class.extends(SYNCHRONIZER) { lock.child("exclusiveOwnerThread") } else { Ok(None) }
}

/// The `java.util.concurrent` locks that each `Thread` object holds. Only the heap lists them.
pub fn held_synchronizers<'a>(
    image: &'a dyn Image,
    progress: &dyn Progress,
) -> Result<FxHashMap<Addr, Vec<Object<'a>>>> {
    let objects = image.objects()?;
    let mut held = FxHashMap::<_, Vec<_>>::default();
    let Some(class) = objects.jdk_class(&SYNCHRONIZER.replace('/', ".")) else { return Ok(held) };
    let Some((_, owner)) = class.find_field("exclusiveOwnerThread", false)? else { return Ok(held) };
    for lock in instances(image, |other| other.ancestry().any(|it| it == class), progress)? {
        if let Some(thread) = lock.read(owner)?.reference() {
            held.entry(thread).or_default().push(lock);
        }
    }
    Ok(held)
}

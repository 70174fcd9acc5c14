//! What each group of objects retains as a set, for all groups at once.
//!
//! A group retains an object if every path to it passes one of the group. So each object has a set of such
//! groups: its own, and those that all its referrers have. Few of these sets differ, so each is kept once.

use super::adjacency::Adjacency;
use super::{Claim, Graph, Locals};
use crate::analysis::histogram::Count;
use crate::model::{Found, map_all};
use crate::target::{on_huge_pages, prefetch};
use crate::{Result, parallel};
use rustc_hash::FxHashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

const UNREACHED: u32 = 0;
const EMPTY: u32 = 1;
const OBJECTS_IN_BATCH: usize = 32;
const REMEMBERED: usize = 1024;

struct Member {
    group: u32,
    /// The groups that retain it, as far as is known. It only shrinks, so workers may meet in any order.
    set: AtomicU32,
}

/// An object of `group`, with the set `before`, has a referrer with the set `from`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Offer {
    from: u32,
    group: u32,
    before: u32,
}

struct Sets {
    all: Vec<Vec<u32>>,
    numbers: FxHashMap<Vec<u32>, u32>,
    outcomes: FxHashMap<Offer, u32>,
}

impl Sets {
    /// The set that the object has afterwards.
    fn after(&mut self, offer: Offer) -> u32 {
        if let Some(&known) = self.outcomes.get(&offer) {
            return known;
        }
        let mut set = self.all[offer.from as usize].clone();
        if let Err(place) = set.binary_search(&offer.group) {
            set.insert(place, offer.group);
        }
        if offer.before != UNREACHED {
            set.retain(|group| self.all[offer.before as usize].binary_search(group).is_ok());
        }
        let number = *self.numbers.entry(set).or_insert_with_key(|set| {
            self.all.push(set.clone());
            self.all.len() as u32 - 1
        });
        self.outcomes.insert(offer, number);
        number
    }
}

struct Worker<'w> {
    members: &'w [Member],
    sets: &'w Mutex<Sets>,
    /// A guess takes nothing from an owner.
    is_guessing: bool,
    /// Some outcomes, which spare it the lock.
    remembered: Vec<(Offer, u32)>,
}

impl Worker<'_> {
    /// Whether the target's set has changed.
    #[inline]
    fn offer(&mut self, from: u32, target: u32) -> bool {
        let Member { group, set } = &self.members[target as usize];
        let change = |before| {
            let offer = Offer { from, group: *group, before };
            let slot = &mut self.remembered[rustc_hash::FxBuildHasher.hash_one(offer) as usize % REMEMBERED];
            if slot.0 != offer {
                *slot = (offer, self.sets.lock().unwrap_or_else(PoisonError::into_inner).after(offer));
            }
            (slot.1 != before && (before == UNREACHED || !self.is_guessing)).then_some(slot.1)
        };
        set.fetch_update(Relaxed, Relaxed, change).is_ok()
    }

    fn step(&mut self, adjacency: &Adjacency, pending: &mut Vec<u32>) {
        let batch = pending.split_off(pending.len().saturating_sub(OBJECTS_IN_BATCH));
        for &target in batch.iter().filter_map(|&source| adjacency.targets_of(source).first()) {
            prefetch(&self.members[target as usize]);
        }
        for source in batch {
            let from = self.members[source as usize].set.load(Relaxed);
            let changed = adjacency.targets_of(source).iter().filter(|&&target| self.offer(from, target));
            pending.extend(changed.filter(|&&target| !adjacency.targets_of(target).is_empty()));
        }
    }
}

impl Graph<'_> {
    /// For each group, how many reachable objects it has and the bytes that they retain. `group_of` gives the
    /// group of each class.
    pub fn retained_by(&self, group_of: &[u32], groups: usize) -> Result<Vec<Count>> {
        let adjacency = Adjacency::read(self)?;
        let mut members = on_huge_pages(Vec::with_capacity(self.index.count as usize));
        let member =
            |object: Found<'_>| Member { group: group_of[object.class as usize], set: UNREACHED.into() };
        map_all(self.image, self.progress, member, |some| {
            members.extend(some);
            Ok(())
        })?;
        let sets = Mutex::new(Sets {
            all: vec![Vec::new(); 2],
            numbers: FxHashMap::default(),
            outcomes: FxHashMap::default(),
        });
        for is_guessing in [false, true] {
            let make = || Worker {
                members: &members,
                sets: &sets,
                is_guessing,
                remembered: vec![Default::default(); REMEMBERED],
            };
            let mut first = make();
            let starts =
                self.starts(Locals::Equal).filter(|start| (start.claim == Claim::Guess) == is_guessing);
            let pending =
                starts.map(|start| start.number).filter(|&number| first.offer(EMPTY, number)).collect();
            parallel::drain(pending, make, |worker, pending| worker.step(&adjacency, pending))?;
        }
        let sets = sets.into_inner().unwrap_or_else(PoisonError::into_inner);
        adjacency.report_losses(self, |number| members[number as usize].set.load(Relaxed) != UNREACHED);
        let mut totals = vec![Count::default(); groups];
        let mut bytes = vec![0; sets.all.len()];
        let mut next = members.iter().map(|member| (member.set.load(Relaxed), member.group));
        map_all(
            self.image,
            self.progress,
            |object| object.size,
            |sizes| {
                for (size, (set, group)) in sizes.into_iter().zip(&mut next) {
                    bytes[set as usize] += size;
                    totals[group as usize].instances += u64::from(set != UNREACHED);
                }
                Ok(())
            },
        )?;
        for (set, bytes) in sets.all.iter().zip(bytes) {
            set.iter().for_each(|&group| totals[group as usize].bytes += bytes);
        }
        Ok(totals)
    }
}

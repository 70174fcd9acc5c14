//! What each group of objects retains as a set, for all groups at once.
//!
//! A group retains an object if every path to it passes one of the group. So each object has a set of such
//! groups: its own, and those that all its referrers have. Few of these sets differ, so each is kept once.

use super::adjacency::Adjacency;
use super::{Claim, Graph, Locals};
use crate::analysis::histogram::Count;
use crate::model::map_all;
use crate::target::on_huge_pages;
use crate::{Result, parallel};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const UNREACHED: u32 = 0;
const EMPTY: u32 = 1;

struct Sets {
    all: Vec<Vec<u32>>,
    numbers: FxHashMap<Vec<u32>, u32>,
    additions: FxHashMap<(u32, u32), u32>,
    intersections: FxHashMap<(u32, u32), u32>,
}

impl Sets {
    fn number(&mut self, set: Vec<u32>) -> u32 {
        *self.numbers.entry(set).or_insert_with_key(|set| {
            self.all.push(set.clone());
            self.all.len() as u32 - 1
        })
    }

    #[inline]
    fn with(&mut self, set: u32, group: u32) -> u32 {
        if let Some(&known) = self.additions.get(&(set, group)) {
            return known;
        }
        let mut larger = self.all[set as usize].clone();
        if let Err(place) = larger.binary_search(&group) {
            larger.insert(place, group);
        }
        let number = self.number(larger);
        self.additions.insert((set, group), number);
        number
    }

    #[inline]
    fn common(&mut self, a: u32, b: u32) -> u32 {
        if a == b {
            return a;
        }
        if let Some(&known) = self.intersections.get(&(a, b)) {
            return known;
        }
        let both = self.all[a as usize]
            .iter()
            .copied()
            .filter(|group| self.all[b as usize].binary_search(group).is_ok())
            .collect();
        let number = self.number(both);
        self.intersections.insert((a, b), number);
        number
    }
}

impl Graph<'_> {
    /// For each group, how many reachable objects it has and the bytes that they retain. `group_of` gives the
    /// group of each class.
    pub fn retained_by(&self, group_of: &[u32], groups: usize) -> Result<Vec<Count>> {
        let adjacency = Adjacency::read(self)?;
        let mut own_groups = Vec::with_capacity(self.index.count as usize);
        map_all(
            self.image,
            self.progress,
            |object| group_of[object.class as usize],
            |some| {
                own_groups.extend(some);
                Ok(())
            },
        )?;
        let mut sets = Sets {
            all: vec![Vec::new(); 2],
            numbers: FxHashMap::default(),
            additions: FxHashMap::default(),
            intersections: FxHashMap::default(),
        };
        let mut set_of = on_huge_pages(vec![UNREACHED; own_groups.len()]);
        let mut queue = VecDeque::new();
        for are_guesses in [false, true] {
            let mut offer = |queue: &mut VecDeque<u32>, set_of: &mut [u32], from: u32, target: u32| {
                let before = set_of[target as usize];
                // A guess takes nothing from an owner.
                if are_guesses && before != UNREACHED {
                    return;
                }
                let offered = sets.with(from, own_groups[target as usize]);
                let now = if before == UNREACHED { offered } else { sets.common(before, offered) };
                if now != before {
                    set_of[target as usize] = now;
                    queue.push_back(target);
                }
            };
            for start in
                self.starts(Locals::Equal).filter(|start| (start.claim == Claim::Guess) == are_guesses)
            {
                offer(&mut queue, &mut set_of, EMPTY, start.number);
            }
            while let Some(source) = queue.pop_front() {
                let from = set_of[source as usize];
                for &target in adjacency.targets_of(source) {
                    offer(&mut queue, &mut set_of, from, target);
                }
            }
            parallel::check_interrupt()?;
        }
        adjacency.report_losses(self, |number| set_of[number as usize] != UNREACHED);
        let mut totals = vec![Count::default(); groups];
        let mut bytes = vec![0; sets.all.len()];
        let mut next = set_of.iter().zip(&own_groups);
        map_all(
            self.image,
            self.progress,
            |object| object.size,
            |sizes| {
                for (size, (&set, &group)) in sizes.into_iter().zip(&mut next) {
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

//! The search for shortest paths. All cores read the references of the objects that are next in the queue, and
//! then one takes them in the queue's order, so that the paths do not depend on the number of cores.

use super::owners::NodeSet;
use super::paths::{FIRST_REFERRER, ROOT, UNREACHED};
use super::{Claim, Graph, Locals};
use crate::model::{ObjectSet, References, Sources, Strength};
use crate::target::{on_huge_pages, prefetch};
use crate::{Addr, Error, Result, parallel};
use rayon::prelude::*;
use std::collections::VecDeque;

const OBJECTS_IN_JOB: usize = 1 << 10;
/// What a wave has read is still in the processor's cache when it is taken.
const OBJECTS_IN_WAVE: usize = 1 << 15;
const RECENT: usize = 256;
const LOOKAHEAD: usize = 16;

/// A reference to an object that had not been reached when it was read.
#[derive(Clone, Copy)]
struct Lead {
    source: u32,
    target: u32,
    address: Addr,
}

struct Search<'s> {
    numbers: &'s ObjectSet,
    references: &'s dyn References,
    /// If there are goals, the nodes that may lead to one.
    on_the_way: Option<NodeSet>,
    referrers: Vec<u32>,
}

impl Graph<'_> {
    /// Gives each object's referrer. With `goals`, it stops once those are reached.
    pub(super) fn search(&self, locals: Locals, goals: Option<&[Addr]>) -> Result<Vec<u32>> {
        let numbers = &self.index.objects;
        let mut open_goals: Vec<_> =
            goals.unwrap_or_default().iter().filter_map(|&goal| numbers.number(goal)).collect();
        // The dominator tree tells which objects lead to no goal, and those are most.
        let tree = self.cache.dominators[locals as usize].get(self.problems()).filter(|_| goals.is_some());
        let referrers = vec![UNREACHED; self.index.count as usize];
        let mut search = Search {
            numbers,
            references: &*self.image.references()?,
            on_the_way: tree.map(|tree| tree.leading_to(open_goals.iter().map(|goal| goal + 1))),
            referrers: if tree.is_some() { referrers } else { on_huge_pages(referrers) },
        };
        let mut queue = VecDeque::new();
        let mut wave = Vec::new();
        self.progress.begin("Following references", self.index.count.into());
        for turn in [Claim::Full, Claim::Fallback, Claim::Guess] {
            for start in self.starts(locals).filter(|start| start.claim == turn) {
                if search.referrers[start.number as usize] == UNREACHED {
                    search.referrers[start.number as usize] = ROOT;
                    queue.push_back(start.address);
                }
            }
            while !queue.is_empty() {
                while open_goals.pop_if(|goal| search.referrers[*goal as usize] != UNREACHED).is_some() {}
                if goals.is_some() && open_goals.is_empty() {
                    return Ok(search.referrers);
                }
                wave.clear();
                wave.extend(queue.drain(..queue.len().min(OBJECTS_IN_WAVE)));
                let unread = search.advance(&wave, &mut queue);
                // A guess may be a dead object, whose stale references are no damage.
                if turn != Claim::Guess {
                    self.problems().report_all(unread);
                }
                parallel::check_interrupt()?;
                self.progress.advance(wave.len() as u64);
            }
        }
        Ok(search.referrers)
    }
}

impl Search<'_> {
    /// Queues what a wave is the first to reach. Returns why some references could not be read.
    fn advance(&mut self, wave: &[Addr], queue: &mut VecDeque<Addr>) -> Vec<Error> {
        // Along a list each wave is one object, which is not worth waking a worker for.
        if wave.len() <= OBJECTS_IN_JOB {
            let (leads, unread) = self.read(wave);
            self.take(&leads, queue);
            return unread;
        }
        let jobs: Vec<_> = wave.par_chunks(OBJECTS_IN_JOB).map(|sources| self.read(sources)).collect();
        jobs.iter().for_each(|(leads, _)| self.take(leads, queue));
        jobs.into_iter().flat_map(|(_, unread)| unread).collect()
    }

    fn read(&self, sources: &[Addr]) -> (Vec<Lead>, Vec<Error>) {
        let mut leads = Vec::with_capacity(2 * sources.len());
        // An array may be filled with a few references.
        let mut recent = [u32::MAX; RECENT];
        let unread = self.references.each(Sources::At(sources), Strength::Strong, &mut |found| {
            found.iter().for_each(|reference| self.numbers.prefetch(reference.target));
            let known = leads.len();
            for reference in found {
                if let Some(target) = self.numbers.number(reference.target)
                    && std::mem::replace(&mut recent[target as usize % RECENT], target) != target
                    && self.on_the_way.as_ref().is_none_or(|nodes| nodes.has(target + 1))
                    && let Some(source) = self.numbers.number(sources[reference.source as usize])
                {
                    prefetch(&self.referrers[target as usize]);
                    leads.push(Lead { source, target, address: reference.target });
                }
            }
            leads
                .extract_if(known.., |lead| self.referrers[lead.target as usize] != UNREACHED)
                .for_each(drop);
        });
        (leads, unread.into_iter().map(|(_, cause)| cause).collect())
    }

    fn take(&mut self, leads: &[Lead], queue: &mut VecDeque<Addr>) {
        for (index, lead) in leads.iter().enumerate() {
            if let Some(later) = leads.get(index + LOOKAHEAD) {
                prefetch(&self.referrers[later.target as usize]);
            }
            let referrer = &mut self.referrers[lead.target as usize];
            if *referrer == UNREACHED {
                *referrer = FIRST_REFERRER + lead.source;
                queue.push_back(lead.address);
            }
        }
    }
}

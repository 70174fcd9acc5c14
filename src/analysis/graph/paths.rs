//! Shortest strong paths from the roots, and the holders on them.

use super::naming::Namer;
use super::{Claim, Graph, Locals};
use crate::model::hotspot::Strength;
use crate::oops::Object;
use crate::target::on_huge_pages;
use crate::{Addr, Result};

use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How far ahead in the queue objects are prefetched.
const LOOKAHEAD: usize = 16;
/// What stands in place of a referrer: otherwise it is the referrer's number plus two.
const UNREACHED: u32 = 0;
const ROOT: u32 = 1;

pub struct Paths<'a> {
    graph: Graph<'a>,
    /// By object number.
    referrers: &'a [u32],
    namer: Namer<'a>,
    /// For each object asked about or passed on the way, the object that its holder holds.
    held: FxHashMap<u32, u32>,
    names: FxHashMap<u32, String>,
}

pub struct Step<'a> {
    pub object: Object<'a>,
    /// The root, or the field of the step before.
    pub via: String,
}

impl<'a> Graph<'a> {
    pub fn paths(&self, locals: Locals) -> Result<Paths<'a>> {
        let referrers = self.cache.paths[locals as usize]
            .get_or_make(self.problems(), || Ok(self.search(locals, &[])))?;
        self.paths_by(referrers)
    }

    /// Paths that need only reach `goals`. The search stops there, so `room` cannot be kept for later.
    pub fn paths_to<'r>(&self, locals: Locals, goals: &[Addr], room: &'r mut Vec<u32>) -> Result<Paths<'r>>
    where
        'a: 'r,
    {
        let graph: Graph<'r> = *self;
        graph.paths_by(self.cache.paths[locals as usize].get(self.problems()).unwrap_or_else(|| {
            *room = self.search(locals, goals);
            room
        }))
    }

    fn paths_by(&self, referrers: &'a [u32]) -> Result<Paths<'a>> {
        let namer = Namer::new(self.heap.java, self.roots())?;
        Ok(Paths { graph: *self, referrers, namer, held: FxHashMap::default(), names: FxHashMap::default() })
    }

    /// Searches breadth first, until all `goals` are reached if there are any.
    fn search(&self, locals: Locals, goals: &[Addr]) -> Vec<u32> {
        let (java, objects, edges) = (self.heap.java, &self.index.objects, self.edges());
        let mut referrers = on_huge_pages(vec![UNREACHED; self.index.count as usize]);
        let mut goals = Some(goals.iter().filter_map(|&goal| objects.number(goal)).collect::<Vec<_>>())
            .filter(|_| !goals.is_empty());
        let claim = |place: usize| locals.claim_of(self.roots().strong[place].origin);
        self.progress.begin("Following references", self.index.count.into());
        let (mut queue, mut done) = (VecDeque::new(), 0u32);
        for turn in [Claim::Full, Claim::Fallback, Claim::Guess] {
            for (place, number) in self.starts().filter(|&(place, _)| claim(place) == turn) {
                if referrers[number as usize] == UNREACHED {
                    referrers[number as usize] = ROOT;
                    queue.push_back(self.roots().strong[place].object);
                }
            }
            while let Some(object) = queue.pop_front() {
                queue.get(LOOKAHEAD).inspect(|&&later| _ = java.vm().memory().prefetch_pair(later));
                let class = self
                    .problems()
                    .tolerate(java.class_address(object))
                    .and_then(|class| java.classes.loaded_at(class)?.index());
                let (Some(class), Some(own)) = (class, objects.number(object)) else { continue };
                let visit = |target| {
                    if let Some(referrer @ &mut UNREACHED) =
                        objects.number(target).map(|number| &mut referrers[number as usize])
                    {
                        *referrer = own + 2;
                        queue.push_back(target);
                    }
                };
                self.problems().tolerate(edges.of(object, class, Strength::Strong, visit));
                done += 1;
                if done.is_multiple_of(1 << 14) {
                    self.progress.advance(1 << 14);
                    goals.iter_mut().for_each(|goals| {
                        while goals.pop_if(|goal| referrers[*goal as usize] != UNREACHED).is_some() {}
                    });
                    if goals.as_ref().is_some_and(Vec::is_empty) {
                        return referrers;
                    }
                }
            }
        }
        referrers
    }
}

impl<'a> Paths<'a> {
    fn reached(&self, object: Addr) -> Option<u32> {
        self.graph.index.objects.number(object).filter(|&number| self.referrers[number as usize] != UNREACHED)
    }

    fn referrer(&self, number: u32) -> Option<u32> {
        self.referrers[number as usize].checked_sub(2)
    }

    /// The object, its referrer, and so on up to a root. Empty for garbage.
    pub fn upward(&self, object: Addr) -> impl Iterator<Item = Result<Object<'a>>> {
        std::iter::successors(self.reached(object), |&number| self.referrer(number))
            .map(|number| self.graph.object(number))
    }

    fn step(&self, number: u32) -> Result<Step<'a>> {
        let object = self.graph.object(number)?;
        let via = match self.referrer(number) {
            Some(referrer) => self.namer.edges(self.graph.object(referrer)?, object.address)?.swap_remove(0),
            None => self.namer.root_of(object.address)?,
        };
        Ok(Step { object, via })
    }

    /// The steps from a root down to the object. Empty for garbage.
    pub fn steps(
        &self,
        object: Addr,
    ) -> impl DoubleEndedIterator<Item = Result<Step<'a>>> + ExactSizeIterator {
        let numbers: Vec<_> =
            std::iter::successors(self.reached(object), |&number| self.referrer(number)).collect();
        numbers.into_iter().rev().map(|number| self.step(number))
    }

    /// The nearest thing on the path that a programmer would know by name: a static field, a local, or else the
    /// root. `None` for garbage.
    pub fn holder(&mut self, object: Addr) -> Result<Option<&str>> {
        let Some(mut number) = self.reached(object) else { return Ok(None) };
        let (java, mut passed) = (self.graph.heap.java, Vec::new());
        let held = loop {
            match (self.held.get(&number), self.referrer(number)) {
                (Some(&held), _) => break held,
                (None, None) => break number,
                (None, Some(referrer)) => {
                    let class = self.graph.object(referrer)?.class;
                    let is_named = java.is_stack_chunk(class)
                        || (java.is_mirror(class) && self.step(number)?.via.starts_with("static "));
                    if is_named {
                        break number;
                    }
                    // Noting every step of a long list would take more room than it saves time.
                    passed.extend((passed.len() < 4 || referrer.is_multiple_of(64)).then_some(referrer));
                    number = referrer;
                }
            }
        };
        self.held.extend(passed.into_iter().map(|number| (number, held)));
        if !self.names.contains_key(&held) {
            let name = self.step(held)?.via;
            self.names.insert(held, name);
        }
        Ok(self.names.get(&held).map(String::as_str))
    }

    /// The holders of some objects, commonest first, each with how many it holds. `None` holds the garbage.
    pub fn holders(&mut self, objects: impl IntoIterator<Item = Addr>) -> Result<Vec<(Option<String>, u64)>> {
        let (mut counts, mut garbage) = (FxHashMap::<String, u64>::default(), 0);
        for object in objects {
            match self.holder(object)? {
                Some(name) if let Some(count) = counts.get_mut(name) => *count += 1,
                Some(name) => _ = counts.insert(name.into(), 1),
                None => garbage += 1,
            }
        }
        let mut counts: Vec<_> = counts
            .into_iter()
            .map(|(name, count)| (Some(name), count))
            .chain((garbage > 0).then_some((None, garbage)))
            .collect();
        counts.sort_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        Ok(counts)
    }
}

//! Who refers to each object. Most objects have one referrer, which is then their dominator. The search for
//! dominators needs only the others, and the objects on the way to them.

use super::adjacency::Adjacency;
use super::bundles::bundle;
use super::dominators::{GARBAGE, Node, TOP};
use super::semi_nca::{self, Search};
use super::{Claim, check_limit};
use crate::Result;
use crate::heap::set_bits;
use crate::target::{on_huge_pages, prefetch};
use rayon::prelude::*;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};

/// What stands in place of an object's only referrer.
const NONE: u32 = 0;
const SEVERAL: u32 = u32::MAX;
/// Nothing but the top dominates a full root, so its referrers do not matter.
const ROOT: u32 = u32::MAX - 1;
const REFERRED_ROOT: u32 = u32::MAX - 2;

const EDGES_IN_JOB: usize = 1 << 20;
const MOST_ROUNDS: usize = 4;

/// A reference, from a node to a node.
pub(super) type Edge = (Node, Node);

/// Atomics that start as zero, on pages that all cores have touched.
pub fn zeros<T: Default + Send>(count: usize) -> Vec<T> {
    let mut all = on_huge_pages(Vec::with_capacity(count));
    (0..count).into_par_iter().with_min_len(1 << 16).map(|_| T::default()).collect_into_vec(&mut all);
    all
}

pub(super) struct NodeSet(Vec<AtomicU64>);

impl NodeSet {
    pub fn new(count: usize) -> Self {
        Self(zeros(count.div_ceil(64)))
    }

    /// Whether it was new.
    pub fn insert(&self, node: Node) -> bool {
        let bit = 1 << (node % 64);
        !self.has(node) && self.0[node as usize / 64].fetch_or(bit, Relaxed) & bit == 0
    }

    #[inline]
    pub fn has(&self, node: Node) -> bool {
        self.0[node as usize / 64].load(Relaxed) >> (node % 64) & 1 != 0
    }

    fn members(&self) -> impl Iterator<Item = Node> {
        (0..)
            .zip(&self.0)
            .flat_map(|(index, word)| set_bits(word.load(Relaxed)).map(move |bit| 64 * index + bit as Node))
    }

    /// Gives each member its place among them.
    fn ranking(&self) -> impl Fn(Node) -> u32 + Sync {
        let mut count = 0;
        let mut advance = |word: &AtomicU64| {
            let before = count;
            count += word.load(Relaxed).count_ones();
            before
        };
        let ranks: Vec<_> = self.0.iter().map(&mut advance).collect();
        move |node| {
            let index = node as usize / 64;
            ranks[index] + (self.0[index].load(Relaxed) & ((1 << (node % 64)) - 1)).count_ones()
        }
    }
}

pub(super) struct Owners {
    /// By node.
    referrers: Vec<AtomicU32>,
    /// All references to the objects that have several referrers, in parts of about `EDGES_IN_JOB`.
    joins: Mutex<Vec<Vec<Edge>>>,
    roots: Vec<(Node, Claim)>,
}

/// What is known of each node once the search is done.
pub(super) struct Solution {
    /// Its immediate dominator. What hangs from garbage still has its only referrer.
    pub dominators: Vec<AtomicU32>,
    /// Enough references to the objects that have several referrers to find a path to each, by target.
    pub joins: Vec<Edge>,
    /// The roots that no object refers to.
    pub lone_roots: NodeSet,
}

impl Owners {
    pub fn new(nodes: usize, roots: Vec<(Node, Claim)>) -> Self {
        let referrers: Vec<AtomicU32> = zeros(nodes);
        for &(node, claim) in roots.iter().rev() {
            referrers[node as usize].store(if claim == Claim::Full { ROOT } else { SEVERAL }, Relaxed);
        }
        Self { referrers, joins: Mutex::default(), roots }
    }

    pub fn count(&self) -> usize {
        self.referrers.len()
    }

    /// Notes some references, on any thread and in any order. To note one twice does no harm.
    #[inline]
    pub fn note(&self, edges: &mut Vec<Edge>) {
        edges.iter().for_each(|&(_, target)| prefetch(&self.referrers[target as usize]));
        let mut displaced = Vec::new();
        edges.retain(|&(source, target)| {
            let slot = &self.referrers[target as usize];
            let mut known = slot.load(Relaxed);
            if known == NONE {
                let Err(other) = slot.compare_exchange(NONE, source, Relaxed, Relaxed) else { return false };
                known = other;
            }
            match known {
                SEVERAL => return true,
                ROOT => slot.store(REFERRED_ROOT, Relaxed),
                REFERRED_ROOT => {}
                only if only == source => {}
                only => {
                    slot.store(SEVERAL, Relaxed);
                    displaced.push((only, target));
                    return true;
                }
            }
            false
        });
        if !edges.is_empty() {
            let mut parts = self.joins.lock().unwrap_or_else(PoisonError::into_inner);
            edges.append(&mut displaced);
            match parts.last_mut() {
                Some(part) if part.len() + edges.len() <= EDGES_IN_JOB => part.append(edges),
                _ => parts.push_mut(Vec::with_capacity(EDGES_IN_JOB)).append(edges),
            }
        }
    }

    fn only_referrer(&self, node: Node) -> Option<Node> {
        Some(self.referrers[node as usize].load(Relaxed))
            .filter(|referrer| (1..REFERRED_ROOT).contains(referrer))
    }

    /// The roots, the objects that have several referrers, and all that leads to those.
    fn skeleton(&self, joins: &[Edge]) -> NodeSet {
        let skeleton = NodeSet::new(self.referrers.len());
        self.roots.iter().for_each(|&(node, _)| _ = skeleton.insert(node));
        joins.par_iter().with_min_len(1 << 12).for_each(|&(source, target)| {
            skeleton.insert(target);
            let mut next = Some(source);
            while let Some(node) = next.filter(|&node| skeleton.insert(node)) {
                next = self.only_referrer(node);
            }
        });
        skeleton
    }

    /// Drops the references that do not matter. An object that is left with one referrer joins that one's
    /// family, which lets the next round drop more.
    fn simplify(&self, mut parts: Vec<Vec<Edge>>, witnesses: &mut Vec<Edge>) -> Vec<Edge> {
        let count = |parts: &[Vec<Edge>]| parts.iter().map(Vec::len).sum::<usize>();
        for _ in 0..MOST_ROUNDS {
            let before = count(&parts);
            witnesses.par_extend(
                parts.par_iter_mut().flat_map_iter(|part| bundle(part, |node| self.only_referrer(node))),
            );
            // Edges from different parts get their turn together.
            parts.dedup_by(|later, first| {
                let fits = first.len() + later.len() <= EDGES_IN_JOB;
                if fits {
                    first.append(later);
                }
                fits
            });
            let [once, twice] = [(); 2].map(|()| NodeSet::new(self.count()));
            self.roots.iter().for_each(|&(node, _)| _ = twice.insert(node));
            parts
                .par_iter()
                .flatten_iter()
                .for_each(|&(_, target)| _ = once.insert(target) || twice.insert(target));
            parts.par_iter_mut().for_each(|part| {
                for (source, target) in part.extract_if(.., |&mut (_, target)| !twice.has(target)) {
                    self.referrers[target as usize].store(source, Relaxed);
                }
                part.shrink_to_fit();
            });
            if count(&parts) >= before - before / 8 {
                break;
            }
        }
        parts.into_iter().flatten().collect()
    }

    pub fn solve(mut self) -> Result<Solution> {
        let joins = std::mem::take(self.joins.get_mut().unwrap_or_else(PoisonError::into_inner));
        let mut witnesses = Vec::new();
        let mut joins = self.simplify(joins, &mut witnesses);
        let skeleton = self.skeleton(&joins);
        let members: Vec<_> = skeleton.members().collect();
        let vertex = skeleton.ranking();
        check_limit((joins.len() + members.len()) as u64, "shared objects and references to them")?;
        let owned = members.par_iter().filter_map(|&node| Some((self.only_referrer(node)?, node)));
        let edges =
            joins.par_iter().copied().chain(owned).map(|(source, target)| (vertex(source), vertex(target)));
        let adjacency = Adjacency::of_edges(members.len(), edges.collect());
        joins.append(&mut witnesses);
        joins.par_sort_unstable_by_key(|&(source, target)| (target, source));
        let search = Search::run(&adjacency, self.roots.iter().map(|&(node, claim)| (vertex(node), claim)));
        drop((adjacency, vertex));
        let (places, dominators) = search.solve();
        let mut nodes = vec![TOP; dominators.len()];
        places.iter().zip(&members).for_each(|(&place, &node)| nodes[place as usize] = node);
        nodes[semi_nca::TOP as usize] = TOP;

        let lone_roots = NodeSet::new(self.referrers.len());
        for &(node, _) in &self.roots {
            if self.referrers[node as usize].load(Relaxed) == ROOT {
                lone_roots.insert(node);
            }
        }
        let unreferred =
            self.referrers.par_iter().with_min_len(1 << 16).filter(|slot| slot.load(Relaxed) == NONE);
        unreferred.for_each(|slot| slot.store(GARBAGE, Relaxed));
        places.par_iter().zip(&members).for_each(|(&place, &node)| {
            let dominator =
                if place == semi_nca::TOP { GARBAGE } else { nodes[dominators[place as usize] as usize] };
            self.referrers[node as usize].store(dominator, Relaxed);
        });
        Ok(Solution { dominators: self.referrers, joins, lone_roots })
    }
}

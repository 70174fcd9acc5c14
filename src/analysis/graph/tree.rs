//! The dominator tree as two numbers for each object, and the passes up and down it.

use super::dominators::{GARBAGE, Node, TOP};
use super::owners::{Edge, NodeSet, Solution, zeros};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

/// Every object's size is a multiple of this.
const UNIT: u64 = 8;
/// In place of a size of 32 GB or more.
pub(super) const HUGE: u32 = u32::MAX;
const UNLABELLED: u8 = 0;

/// Bytes, by node.
pub(super) struct Sizes {
    pub units: Vec<AtomicU32>,
    huge: FxHashMap<Node, u64>,
}

impl Sizes {
    pub fn new(nodes: usize) -> Self {
        Self { units: zeros(nodes), huge: FxHashMap::default() }
    }

    /// No one object is huge.
    #[inline]
    pub fn set_own(&self, node: Node, bytes: u64) {
        self.units[node as usize].store(bytes.div_ceil(UNIT).min(u64::from(HUGE - 1)) as u32, Relaxed);
    }

    #[inline]
    pub fn of(&self, node: Node) -> u64 {
        match self.units[node as usize].load(Relaxed) {
            HUGE => self.huge[&node],
            units => u64::from(units) * UNIT,
        }
    }

    #[inline]
    pub fn add(&mut self, node: Node, bytes: u64) {
        let sum = self.of(node) + bytes;
        let units = (sum / UNIT).min(HUGE.into()) as u32;
        *self.units[node as usize].get_mut() = units;
        if units == HUGE {
            self.huge.insert(node, sum);
        }
    }
}

/// A small number for each node.
pub struct Labels(Vec<AtomicU8>);

impl Labels {
    pub const MOST: u8 = u8::MAX - 1;

    #[inline]
    pub fn of(&self, node: Node) -> u8 {
        self.0[node as usize].load(Relaxed) - 1
    }
}

pub struct Tree {
    dominators: Vec<AtomicU32>,
    pub(super) retained: Sizes,
    joins: Vec<Edge>,
    pub(super) lone_roots: NodeSet,
}

impl Tree {
    pub(super) fn new(solution: Solution, own_sizes: Sizes) -> Self {
        let Solution { dominators, joins, lone_roots } = solution;
        let mut tree = Self { dominators, retained: own_sizes, joins, lone_roots };
        let waiting = super::sums::add_up(&tree.dominators, &mut tree.retained);
        tree.cut_off_garbage(waiting);
        tree
    }

    /// With the top.
    pub fn count(&self) -> Node {
        self.dominators.len() as Node
    }

    #[inline]
    pub fn parent(&self, node: Node) -> Node {
        self.dominators[node as usize].load(Relaxed)
    }

    /// Every node but the top, in blocks for all cores. Within one, a plain loop is much the fastest.
    pub fn blocks(&self) -> impl ParallelIterator<Item = Range<Node>> + use<> {
        const NODES_IN_BLOCK: Node = 1 << 16;
        let count = self.count();
        let firsts = (1..count).into_par_iter().step_by(NODES_IN_BLOCK as usize);
        firsts.map(move |first| first..count.min(first.saturating_add(NODES_IN_BLOCK)))
    }

    /// The nodes that a short path to one of `goals` may need.
    pub(super) fn leading_to(&self, goals: impl Iterator<Item = Node>) -> NodeSet {
        let found = NodeSet::new(self.dominators.len());
        let mut pending: Vec<_> = goals.collect();
        while let Some(node) = pending.pop() {
            if node != GARBAGE && node != TOP && found.insert(node) {
                let later = &self.joins[self.joins.partition_point(|&(_, target)| target < node)..];
                pending.extend(
                    later.iter().take_while(|&&(_, target)| target == node).map(|&(source, _)| source),
                );
                pending.push(self.parent(node));
            }
        }
        found
    }

    /// A node that still waits is in a ring that nothing else refers to.
    fn cut_off_garbage(&self, mut labels: Vec<AtomicU8>) {
        const DEAD: u8 = 1;
        const ALIVE: u8 = 2;

        labels
            .par_iter_mut()
            .with_min_len(1 << 16)
            .for_each(|label| *label = label.load(Relaxed).min(DEAD).into());
        labels[TOP as usize].store(ALIVE, Relaxed);
        self.hand_down(&labels, DEAD);
        self.blocks().for_each(|block| {
            for node in block.filter(|&node| labels[node as usize].load(Relaxed) == DEAD) {
                self.dominators[node as usize].store(GARBAGE, Relaxed);
            }
        });
    }

    /// Each node gets the label of the nearest one above it that has a label, and otherwise 0.
    pub fn labels(&self, given: impl Iterator<Item = (Node, u8)>) -> Labels {
        let labels: Vec<AtomicU8> = zeros(self.dominators.len());
        for (node, label) in given.chain([(TOP, 0)]) {
            labels[node as usize].store(label + 1, Relaxed);
        }
        self.hand_down(&labels, 1);
        Labels(labels)
    }

    fn hand_down(&self, labels: &[AtomicU8], of_garbage: u8) {
        let dominators = &self.dominators[..];
        let parent = move |node: Node| dominators[node as usize].load(Relaxed);
        let label_of =
            move |node: Node| labels.get(node as usize).map_or(of_garbage, |label| label.load(Relaxed));
        self.blocks().for_each(move |block| {
            for first in block.filter(|&node| label_of(node) == UNLABELLED) {
                let mut end = parent(first);
                while label_of(end) == UNLABELLED {
                    end = parent(end);
                }
                let label = label_of(end);
                let mut node = first;
                while node != end {
                    labels[node as usize].store(label, Relaxed);
                    node = parent(node);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::super::Claim;
    use super::super::owners::Owners;
    use super::*;
    use proptest::prelude::*;

    fn tree(count: u32, edges: &[(Node, Node)], roots: &[Node], size: u64) -> Tree {
        let owners = Owners::new(count as usize + 1, roots.iter().map(|&root| (root, Claim::Full)).collect());
        owners.note(&mut edges.iter().copied().filter(|(source, target)| source != target).collect());
        let sizes = Sizes::new(count as usize + 1);
        (1..=count).for_each(|node| sizes.set_own(node, size));
        Tree::new(owners.solve().unwrap(), sizes)
    }

    proptest! {
        #![proptest_config(crate::synthetic::seeded())]

        #[test]
        fn dominators_and_sizes_equal_a_reference(
            count in 1..60u32,
            edges in prop::collection::vec((0..60u32, 0..60u32), 0..120),
            roots in prop::collection::vec(0..60u32, 1..4),
        ) {
            let node = |number| 1 + number % count;
            let edges = edges.into_iter().map(|(source, target)| (node(source), node(target))).collect();
            hold_against_a_reference(count, edges, &roots.into_iter().map(node).collect::<Vec<_>>());
        }
    }

    fn hold_against_a_reference(count: u32, edges: Vec<Edge>, roots: &[Node]) {
        let tree = tree(count, &edges, roots, 8);
        let from_top = roots.iter().map(|&root| (TOP, root)).chain([(count, count)]);
        let all: Vec<_> = edges.into_iter().chain(from_top).collect();
        for goal in (1..=count).filter(|&node| tree.parent(node) != GARBAGE) {
            let near = tree.leading_to([goal].into_iter());
            let part = petgraph::graph::DiGraph::<(), ()>::from_edges(
                all.iter().filter(|&&(_, target)| near.has(target)),
            );
            assert!(petgraph::algo::has_path_connecting(&part, TOP.into(), goal.into(), None));
        }
        let reference = petgraph::graph::DiGraph::<(), ()>::from_edges(all);
        let reference = petgraph::algo::dominators::simple_fast(&reference, TOP.into());
        for node in 1..=count {
            let expected =
                reference.immediate_dominator(node.into()).map_or(GARBAGE, |it| it.index() as Node);
            assert_eq!(tree.parent(node), expected);
            let is_under = |&other: &Node| {
                reference.dominators(other.into()).is_some_and(|mut all| all.any(|it| it == node.into()))
            };
            if expected != GARBAGE {
                assert_eq!(tree.retained.of(node), 8 * (1..=count).filter(is_under).count() as u64);
            }
        }
    }

    #[test]
    fn a_node_may_have_many_children_and_retain_terabytes() {
        let edges: Vec<_> = (2..=1000).map(|child| (1, child)).collect();
        let tree = tree(1000, &edges, &[1], 16 << 30);
        assert_eq!([TOP, 1, 2].map(|node| tree.retained.of(node) >> 30), [16_000, 16_000, 16]);
    }
}

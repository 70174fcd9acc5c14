//! The dominator tree, and so retained sizes.
//!
//! This is the Semi-NCA algorithm, arranged for heaps. Most objects have one referrer, which is then their
//! dominator, so only the edges outside the search tree are kept, and only their targets are solved for. Jump
//! pointers keep the last step fast on long lists.

use super::adjacency::Adjacency;
use super::{Claim, Graph, Locals};
use crate::model::{ObjectSet, map_all};
use crate::target::{on_huge_pages, prefetch};
use crate::{Addr, Result};
use rayon::slice::ParallelSliceMut;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// An object's place in the order of a depth-first search. A dominator comes before all that it dominates.
pub type Node = u32;
/// It stands for all roots together. As an object's node, it means "not reachable".
pub const TOP: Node = 0;
/// How many edges ahead their sources are prefetched.
const LOOKAHEAD: usize = 12;

pub struct Tree {
    /// By object number.
    nodes: Vec<Node>,
    /// By node.
    dominators: Vec<Node>,
    retained: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct Dominators<'a> {
    objects: &'a ObjectSet,
    tree: &'a Tree,
}

/// A depth-first search: each node's parent, and the edges outside the tree as `target << 32 | source`.
struct Search {
    nodes: Vec<Node>,
    parents: Vec<Node>,
    crossings: Vec<u64>,
}

impl Search {
    /// The guesses among `roots` must come last.
    fn run(graph: &Adjacency, roots: impl Iterator<Item = (u32, Claim)>) -> Self {
        let count = graph.ends.len();
        let mut search = Self {
            nodes: on_huge_pages(vec![TOP; count]),
            parents: on_huge_pages(Vec::with_capacity(count + 1)),
            crossings: Vec::new(),
        };
        search.parents.push(TOP);
        let mut stack = Vec::<(Node, Range<u32>)>::new();
        // Once the guesses begin, the nodes before this one have their owners.
        let mut first_guessed = TOP;
        for (root, claim) in roots {
            if claim == Claim::Guess && first_guessed == TOP {
                first_guessed = search.parents.len() as Node;
            }
            if claim != Claim::Full && search.nodes[root as usize] != TOP {
                continue;
            }
            let mut edge = Some((TOP, root));
            while let Some((source, target)) = edge {
                let node = &mut search.nodes[target as usize];
                if *node == TOP {
                    *node = search.parents.len() as Node;
                    search.parents.push(source);
                    let edges = graph.of(target);
                    if !edges.is_empty() {
                        stack.push((*node, edges));
                    }
                } else if *node != source && *node >= first_guessed {
                    search.crossings.push(u64::from(*node) << 32 | u64::from(source));
                }
                edge = stack.last_mut().map(|(node, edges)| {
                    edges.start += 1;
                    if let Some(&sibling) = graph.targets.get(edges.start as usize) {
                        prefetch(&search.nodes[sibling as usize]);
                        prefetch(&graph.ends[sibling as usize]);
                    }
                    (*node, graph.targets[edges.start as usize - 1])
                });
                // Leaving a node before following its last edge keeps the stack flat along a list.
                stack.pop_if(|(_, edges)| edges.start == edges.end);
            }
        }
        search
    }

    /// Turns the parents into immediate dominators.
    fn solve(mut self) -> (Vec<Node>, Vec<Node>) {
        self.crossings.par_sort_unstable_by_key(|edge| edge >> 32);
        // For each node, an ancestor, and the least semidominator on the way up to it.
        let mut forest = on_huge_pages(Vec::with_capacity(self.parents.len()));
        forest.extend(self.parents.iter().map(|&parent| [parent; 2]));
        let mut semis = Vec::new();
        let mut path = Vec::new();
        for edges in self.crossings.chunk_by(|a, b| a >> 32 == b >> 32).rev() {
            let node = (edges[0] >> 32) as Node;
            let mut least = node;
            for (index, &edge) in edges.iter().enumerate() {
                if let Some(&later) = edges.get(index + LOOKAHEAD) {
                    prefetch(&forest[later as Node as usize]);
                }
                least = least.min(Self::least_above(&mut forest, edge as Node, node, &mut path));
            }
            if least < self.parents[node as usize] {
                forest[node as usize][1] = least;
                semis.push((node, least));
            }
        }
        drop(self.crossings);

        // The same room now holds each node's depth in the dominator tree, and a pointer that jumps up it.
        let mut dominators = self.parents;
        let mut ladder = forest;
        for node in 1..dominators.len() {
            let mut above = dominators[node];
            if let Some((_, semi)) = semis.pop_if(|(solved, _)| *solved as usize == node) {
                while above > semi {
                    let jump = ladder[above as usize][1];
                    above = if jump > semi { jump } else { dominators[above as usize] };
                }
                dominators[node] = above;
            }
            let [depth, jump] = ladder[above as usize];
            let [jump_depth, further] = ladder[jump as usize];
            ladder[node] = [
                depth + 1,
                if depth - jump_depth == jump_depth - ladder[further as usize][0] { further } else { above },
            ];
        }
        (self.nodes, dominators)
    }

    /// The least semidominator among `source` and those of its ancestors that come after `node`.
    fn least_above(forest: &mut [[Node; 2]], source: Node, node: Node, path: &mut Vec<Node>) -> Node {
        if source <= node {
            return source;
        }
        let mut top = source;
        while forest[top as usize][0] > node {
            path.push(top);
            top = forest[top as usize][0];
        }
        let [root, mut least] = forest[top as usize];
        while let Some(below) = path.pop() {
            least = least.min(forest[below as usize][1]);
            forest[below as usize] = [root, least];
        }
        least
    }
}

impl<'a> Graph<'a> {
    pub fn dominators(&self, locals: Locals) -> Result<Dominators<'a>> {
        let tree =
            self.cache.dominators[locals as usize].get_or_make(self.problems(), || self.tree(locals))?;
        Ok(Dominators { objects: &self.index.objects, tree })
    }

    fn tree(&self, locals: Locals) -> Result<Tree> {
        let adjacency = Adjacency::read(self)?;
        let search = Search::run(&adjacency, self.starts(locals).map(|start| (start.number, start.claim)));
        adjacency.report_losses(self, |number| search.nodes[number as usize] != TOP);
        drop(adjacency);
        self.progress.begin("Finding dominators", 1);
        let (nodes, dominators) = search.solve();

        let mut retained = on_huge_pages(vec![0; dominators.len()]);
        let mut next = nodes.iter();
        map_all(
            self.image,
            self.progress,
            |object| object.size,
            |sizes| {
                sizes.into_iter().zip(&mut next).for_each(|(size, &node)| retained[node as usize] = size);
                Ok(())
            },
        )?;
        retained[TOP as usize] = 0;
        for node in (1..dominators.len()).rev() {
            retained[dominators[node] as usize] += retained[node];
        }
        Ok(Tree { nodes, dominators, retained })
    }
}

impl Dominators<'_> {
    pub const TOP: Node = TOP;

    /// `None` for garbage.
    #[inline]
    pub fn node(&self, object: Addr) -> Option<Node> {
        Some(self.tree.nodes[self.objects.number(object)? as usize]).filter(|&node| node != TOP)
    }

    /// The nodes of this object and of those that a walk meets after it, with [`Self::TOP`] for garbage.
    #[inline]
    pub fn nodes_from(&self, first: Addr) -> &[Node] {
        self.objects.number(first).map_or(&[], |number| &self.tree.nodes[number as usize..])
    }

    #[inline]
    pub fn parent(&self, node: Node) -> Node {
        self.tree.dominators[node as usize]
    }

    #[inline]
    pub fn retained(&self, node: Node) -> u64 {
        self.tree.retained[node as usize]
    }

    /// A node, its dominator, and so on up to the top, which is left out.
    pub fn upward(self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), move |&node| Some(self.parent(node)))
            .take_while(|&node| node != TOP)
    }

    pub fn dominates(self, above: Node, below: Node) -> bool {
        self.upward(below).take_while(|&node| node >= above).last() == Some(above)
    }

    /// Whether anything outside a node's own part of the tree may refer to it, other than a root.
    pub fn is_shared(self, _node: Node) -> bool {
        true
    }

    pub fn addresses(self, nodes: &FxHashSet<Node>) -> FxHashMap<Node, Addr> {
        let last = nodes.iter().max().copied().unwrap_or(TOP);
        self.select(|node| node <= last && nodes.contains(&node)).take(nodes.len()).collect()
    }

    /// Those of some nodes that none of the others dominates. Together they retain what they do apart.
    pub fn highest(self, nodes: &FxHashSet<Node>) -> Vec<Node> {
        const DEEPEST: usize = 64;
        nodes
            .iter()
            .copied()
            .filter(|&node| !self.upward(node).skip(1).take(DEEPEST).any(|above| nodes.contains(&above)))
            .collect()
    }

    /// Every node but the top, dominators first.
    pub fn nodes(&self) -> Range<Node> {
        1..self.tree.dominators.len() as Node
    }

    /// For each node down to `depth`, its children that retain at least `least`.
    pub fn large(&self, least: u64, depth: usize) -> FxHashMap<Node, Vec<(Node, Addr)>> {
        let mut depths = FxHashMap::from_iter([(TOP, 0)]);
        let mut children = FxHashMap::<_, Vec<_>>::default();
        for node in self.nodes().filter(|&node| self.retained(node) >= least) {
            if let Some(&above) = depths.get(&self.parent(node))
                && above < depth
            {
                depths.insert(node, above + 1);
            }
        }
        for (node, address) in self.select(|node| depths.contains_key(&node)) {
            children.entry(self.parent(node)).or_default().push((node, address));
        }
        children
    }

    /// The objects whose nodes pass a test, in address order.
    pub fn select(&self, test: impl Fn(Node) -> bool) -> impl Iterator<Item = (Node, Addr)> {
        let nodes = (0..).zip(&self.tree.nodes).filter(move |&(_, &node)| node != TOP && test(node));
        nodes.map(|(number, &node)| (node, self.objects.address(number)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn adjacency(count: u32, edges: impl Iterator<Item = (u32, u32)>) -> Adjacency {
        let mut edges: Vec<_> = edges.collect();
        edges.sort_by_key(|edge| edge.0);
        let ends = (0..count).map(|source| edges.partition_point(|edge| edge.0 <= source) as u32).collect();
        Adjacency { ends, targets: edges.into_iter().map(|edge| edge.1).collect(), unread: Vec::new() }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            cases: 3000,
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn dominators_equal_a_reference(
            count in 1..60u32,
            edges in prop::collection::vec((0..60u32, 0..60u32), 0..150),
            roots in prop::collection::vec(0..60u32, 1..4),
        ) {
            let edges = edges.iter().map(|&(source, target)| (source % count, target % count));
            let roots = roots.iter().map(|root| root % count);
            let starts = roots.clone().map(|root| (root, Claim::Full));
            let (nodes, dominators) = Search::run(&adjacency(count, edges.clone()), starts).solve();
            let from_top = roots.map(|root| (count, root));
            let reference = petgraph::graph::DiGraph::<(), ()>::from_edges(edges.chain(from_top));
            let reference = petgraph::algo::dominators::simple_fast(&reference, count.into());
            for (object, &node) in (0..count).zip(&nodes) {
                let expected = reference.immediate_dominator(object.into());
                let expected = expected.map(|it| nodes.get(it.index()).copied().unwrap_or(TOP));
                prop_assert_eq!((node != TOP).then(|| dominators[node as usize]), expected);
            }
        }
    }

    #[test]
    fn a_guess_takes_nothing_from_an_owner() {
        // 0 owns 1 and 2. One guess is 1 itself, and another is dead and still refers to 2.
        let graph = adjacency(4, [(0, 1), (1, 2), (3, 2)].into_iter());
        let roots = [(0, Claim::Full), (1, Claim::Guess), (3, Claim::Guess)];
        let (nodes, dominators) = Search::run(&graph, roots.into_iter()).solve();
        let found: Vec<_> = nodes.iter().map(|&node| dominators[node as usize]).collect();
        assert_eq!(found, [TOP, nodes[0], nodes[1], TOP]);
        assert_ne!(nodes[3], TOP);
    }

    /// A list that is linked both ways and held at both ends is the worst case of simpler methods.
    #[test]
    fn a_list_ten_million_deep_is_fine() {
        let count = 10_000_000;
        let chain = (1..count).map(|next| (next - 1, next));
        let (_, dominators) =
            Search::run(&adjacency(count, chain.clone()), [(0, Claim::Full)].into_iter()).solve();
        assert!((1..).zip(&dominators[1..]).all(|(node, &dominator)| dominator == node - 1));

        let both_ways = chain.flat_map(|(a, b)| [(a, b), (b, a)]);
        let (_, dominators) = Search::run(
            &adjacency(count, both_ways),
            [(0, Claim::Full), (count - 1, Claim::Full)].into_iter(),
        )
        .solve();
        assert!(dominators.iter().all(|&dominator| dominator == TOP));
    }
}

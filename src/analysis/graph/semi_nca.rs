//! The Semi-NCA algorithm for dominators.
//!
//! Only the edges outside the search tree are kept, and only their targets are solved for. Jump pointers keep
//! the last step fast on long lists.

use super::Claim;
use super::adjacency::Adjacency;
use crate::target::{on_huge_pages, prefetch};
use rayon::slice::ParallelSliceMut;
use std::ops::Range;

/// A vertex's place in the order of a depth-first search.
type Node = u32;
/// It stands for all roots together. As a vertex's node, it means "not reachable".
pub(super) const TOP: Node = 0;
/// How many edges ahead their sources are prefetched.
const LOOKAHEAD: usize = 12;

/// A depth-first search: each node's parent, and the edges outside the tree as `target << 32 | source`.
pub(super) struct Search {
    nodes: Vec<Node>,
    parents: Vec<Node>,
    crossings: Vec<u64>,
}

impl Search {
    /// The guesses among `roots` must come last.
    pub fn run(graph: &Adjacency, roots: impl Iterator<Item = (u32, Claim)>) -> Self {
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

    /// Each vertex's node, and each node's immediate dominator.
    pub fn solve(mut self) -> (Vec<Node>, Vec<Node>) {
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
        #![proptest_config(crate::synthetic::seeded())]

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

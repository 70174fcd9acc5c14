//! The largest children of a node in the dominator tree.

use super::graph::{Dominators, Node};
use crate::Addr;
use rayon::slice::ParallelSliceMut;
use std::cmp::Reverse;

pub struct Children {
    /// Largest first.
    pub largest: Vec<Addr>,
    /// How many there are in all.
    pub count: usize,
}

/// The objects that `parent` immediately dominates. `wanted` says how many to give, out of some number.
pub fn children(tree: Dominators<'_>, parent: Node, wanted: impl FnOnce(usize) -> usize) -> Children {
    let is_child = |node| tree.parent(node) == parent;
    // Only the children that are wanted need an address, so their least size is found first.
    let mut sizes: Vec<_> =
        tree.nodes().filter(|&node| is_child(node)).map(|node| Reverse(tree.retained(node))).collect();
    let count = sizes.len();
    let wanted = wanted(count);
    if wanted == 0 {
        return Children { largest: Vec::new(), count };
    }
    let (_, &mut Reverse(least), _) = sizes.select_nth_unstable(wanted - 1);
    let mut largest: Vec<_> = tree.select(|node| is_child(node) && tree.retained(node) > least).collect();
    let ties = tree.select(|node| is_child(node) && tree.retained(node) == least);
    largest.extend(ties.take(wanted - largest.len()));
    largest.par_sort_by_key(|&(node, _)| Reverse(tree.retained(node)));
    Children { largest: largest.into_iter().map(|(_, address)| address).collect(), count }
}

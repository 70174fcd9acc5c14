//! Views of the dominator tree: the largest children of a node, and the large part of it all.

use super::graph::{Dominators, Node};
use crate::model::Objects;
use crate::{Addr, Result};
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

/// The treemap leaves out what is smaller than one part in this many, and what lies deeper than this.
const LEAST_SHARE: u64 = 300;
const DEEPEST: usize = 5;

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

/// The large part of the dominator tree.
#[derive(Serialize)]
pub struct Treemap {
    children: Vec<Branch>,
    retained: u64,
}

#[derive(Serialize)]
struct Branch {
    address: Addr,
    children: Vec<Branch>,
    class: String,
    retained: u64,
}

impl Treemap {
    pub fn new(objects: &dyn Objects, tree: Dominators<'_>) -> Result<Self> {
        let retained = tree.retained(Dominators::TOP);
        let large = tree.large((retained / LEAST_SHARE).max(1), DEEPEST);
        Ok(Self { children: branches(objects, tree, &large, Dominators::TOP)?, retained })
    }
}

fn branches(
    objects: &dyn Objects,
    tree: Dominators<'_>,
    large: &FxHashMap<Node, Vec<(Node, Addr)>>,
    parent: Node,
) -> Result<Vec<Branch>> {
    let mut all = Vec::new();
    for &(node, address) in large.get(&parent).into_iter().flatten() {
        let object = objects.object(address)?;
        let class = match object.mirrored()? {
            Some(class) => format!("class {}", class.name()?),
            None => object.class.source_name()?.to_string(),
        };
        let children = branches(objects, tree, large, node)?;
        all.push(Branch { address, children, class, retained: tree.retained(node) });
    }
    Ok(all)
}

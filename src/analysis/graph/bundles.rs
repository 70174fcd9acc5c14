//! Millions of objects in one collection may each refer to the same few others. For dominators, all their
//! references to one of those equal a single one from the place where the paths to them part.

use super::dominators::Node;
use super::owners::Edge;
use std::hash::BuildHasher;

/// How far up sources are compared.
const HEIGHT: usize = 24;
/// So many bundles are open at once. One that loses its slot is only less complete.
const SLOTS: usize = 1 << 16;

/// References to one target, from objects that are reached only through one object.
#[derive(Clone, Copy, Default)]
struct Bundle {
    target: Node,
    top: Node,
    /// The lowest object that dominates all sources.
    fork: Node,
    /// The source that is nearest to the top, with its distance. A shortest path needs it.
    nearest: (u32, Node),
}

impl Bundle {
    fn edges(self) -> impl Iterator<Item = Edge> {
        let fork = (self.fork != self.nearest.1).then_some(self.fork);
        [self.nearest.1]
            .into_iter()
            .chain(fork)
            .filter(move |_| self.target != 0)
            .map(move |source| (source, self.target))
    }
}

/// Leaves fewer edges, which give the same dominators and keep a shortest path to each target.
pub(super) fn bundle(edges: &mut Vec<Edge>, only_referrer: impl Fn(Node) -> Option<Node>) {
    let upward = |node| std::iter::successors(Some(node), |&node| only_referrer(node)).take(HEIGHT);
    let mut open = vec![Bundle::default(); SLOTS.min(4 * edges.len()).next_power_of_two()];
    let mask = open.len() - 1;
    // No bundle gives more edges than it has taken, so they fit where those were.
    let mut kept = 0;
    let mut close = |bundle: Bundle, edges: &mut [Edge]| {
        for edge in bundle.edges() {
            edges[kept] = edge;
            kept += 1;
        }
    };
    let mut line = Vec::with_capacity(HEIGHT);
    for index in 0..edges.len() {
        let (source, target) = edges[index];
        if line.len() > 1 && only_referrer(source) == Some(line[1]) {
            line[0] = source;
        } else {
            line.clear();
            line.extend(upward(source));
        }
        let top = line[line.len() - 1];
        // A reference back to a dominator, as to a parent or an outer instance, is on no path that matters.
        if top == target {
            continue;
        }
        let own = Bundle { target, top, fork: source, nearest: (line.len() as u32, source) };
        let slot = &mut open[rustc_hash::FxBuildHasher.hash_one((target, top)) as usize & mask];
        if (slot.target, slot.top) == (target, top)
            && let Some(fork) = upward(slot.fork).find(|above| line.iter().rev().any(|node| node == above))
        {
            slot.fork = fork;
            slot.nearest = slot.nearest.min(own.nearest);
        } else {
            close(std::mem::replace(slot, own), edges);
        }
    }
    open.into_iter().for_each(|bundle| close(bundle, edges));
    edges.truncate(kept);
}

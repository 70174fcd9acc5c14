//! Millions of objects in one collection may each refer to the same few others. For dominators, all their
//! references to one of those equal a single one from the place where the paths to them part.

use super::dominators::Node;
use super::owners::Edge;
use crate::target::prefetch;
use std::hash::BuildHasher;

/// How far up sources are compared.
const HEIGHT: usize = 24;
/// So many pairs of bundles are open at once. One that loses its slot is only less complete.
const SLOTS: usize = 1 << 15;
const LOOKAHEAD: usize = 12;

/// References to one target, from objects that are reached only through one object.
#[derive(Clone, Copy, Default)]
struct Bundle {
    target: Node,
    top: Node,
    /// The place of its edge, which starts at the lowest object that dominates all sources.
    edge: u32,
    is_merged: bool,
    /// The source that is nearest to the top, with its distance.
    nearest: (u32, Node),
}

/// Leaves fewer edges, which give the same dominators. Some stand for a path and are no reference, so for
/// each of those it returns a real one.
pub(super) fn bundle(edges: &mut Vec<Edge>, only_referrer: impl Fn(Node) -> Option<Node>) -> Vec<Edge> {
    let upward = |node| std::iter::successors(Some(node), |&node| only_referrer(node)).take(HEIGHT);
    let mut open = vec![[Bundle::default(); 2]; SLOTS.min(4 * edges.len()).next_power_of_two()];
    let mask = open.len() - 1;
    let place_of = |target: Node| rustc_hash::FxBuildHasher.hash_one(target) as usize & mask;
    let mut kept = 0;
    let mut witnesses = Vec::new();
    let mut close = |Bundle { target, edge, is_merged, nearest: (_, nearest), .. }, edges: &[Edge]| {
        if is_merged && edges[edge as usize].0 != nearest {
            witnesses.push((nearest, target));
        }
    };
    // The last source and its ancestors.
    let (mut line, mut known) = ([0; HEIGHT], 0);
    for index in 0..edges.len() {
        let (source, target) = edges[index];
        if let Some(&(_, later)) = edges.get(index + LOOKAHEAD) {
            prefetch(&open[place_of(later)]);
        }
        // Neighbours are most often cousins, whose lines soon meet.
        let mut length = 0;
        for node in upward(source) {
            if line[length] == node && length < known {
                length = known;
                break;
            }
            line[length] = node;
            length += 1;
        }
        known = length;
        let line = &line[..length];
        let top = line[length - 1];
        // A reference back to a dominator, as to a parent or an outer instance, is on no path that matters.
        if top == target {
            continue;
        }
        let own = Bundle { target, top, edge: kept, is_merged: false, nearest: (length as u32, source) };
        // Of two slots, the first has the bundle that was used last.
        let [slot, older] = &mut open[place_of(target)];
        if (slot.target, slot.top) != (target, top) {
            std::mem::swap(slot, older);
        }
        if (slot.target, slot.top) == (target, top)
            && let Some(fork) =
                upward(edges[slot.edge as usize].0).find(|above| line.iter().rev().any(|node| node == above))
        {
            edges[slot.edge as usize].0 = fork;
            slot.is_merged = true;
            slot.nearest = slot.nearest.min(own.nearest);
        } else {
            close(std::mem::replace(slot, own), edges);
            edges[kept as usize] = (source, target);
            kept += 1;
        }
    }
    open.into_iter().flatten().for_each(|bundle| close(bundle, edges));
    edges.truncate(kept as usize);
    witnesses
}

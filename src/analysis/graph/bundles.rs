//! Millions of objects in one collection may each refer to the same few others. For dominators, all their
//! references to one of those equal a single one from the place where the paths to them part.

use super::dominators::{Node, TOP};
use super::owners::Edge;
use std::hash::BuildHasher;

/// How far up sources are compared.
const HEIGHT: usize = 24;
/// So many pairs of bundles are open at once. One that loses its slot is only less complete.
const SLOTS: usize = 1 << 15;

/// References to one target, from objects that are reached only through one object.
#[derive(Clone, Copy, Default)]
struct Bundle {
    target: Node,
    top: Node,
    /// The lowest object that dominates all sources.
    fork: Node,
    /// The source that is nearest to the top, with its distance.
    nearest: (u32, Node),
}

/// Leaves fewer edges, which give the same dominators. Some stand for a path and are no reference, so for
/// each of those it returns a real one.
pub(super) fn bundle(edges: &mut Vec<Edge>, only_referrer: impl Fn(Node) -> Option<Node>) -> Vec<Edge> {
    let upward = |node| std::iter::successors(Some(node), |&node| only_referrer(node)).take(HEIGHT);
    let mut open = vec![[Bundle::default(); 2]; SLOTS.min(4 * edges.len()).next_power_of_two()];
    let mask = open.len() - 1;
    // No bundle gives more edges than it has taken, so they fit where those were.
    let mut kept = 0;
    let mut witnesses = Vec::new();
    let mut close = |Bundle { target, fork, nearest: (_, nearest), .. }, edges: &mut [Edge]| {
        if target != TOP {
            edges[kept] = (fork, target);
            kept += 1;
            witnesses.extend((nearest != fork).then_some((nearest, target)));
        }
    };
    // The last source and its ancestors.
    let (mut line, mut known) = ([0; HEIGHT], 0);
    for index in 0..edges.len() {
        let (source, target) = edges[index];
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
        let top = line[line.len() - 1];
        // A reference back to a dominator, as to a parent or an outer instance, is on no path that matters.
        if top == target {
            continue;
        }
        let own = Bundle { target, top, fork: source, nearest: (line.len() as u32, source) };
        // Of two slots, the first has the bundle that was used last.
        let [slot, older] = &mut open[rustc_hash::FxBuildHasher.hash_one((target, top)) as usize & mask];
        if (slot.target, slot.top) != (target, top) {
            std::mem::swap(slot, older);
        }
        if (slot.target, slot.top) == (target, top)
            && let Some(fork) = upward(slot.fork).find(|above| line.iter().rev().any(|node| node == above))
        {
            slot.fork = fork;
            slot.nearest = slot.nearest.min(own.nearest);
        } else {
            close(std::mem::replace(slot, own), edges);
        }
    }
    open.into_iter().flatten().for_each(|bundle| close(bundle, edges));
    edges.truncate(kept);
    witnesses
}

//! Adds each node's size to its dominator's, once all its children have been added to it.
//!
//! Most objects lie near their dominator. So each core adds up within a block of nodes, and only what leads
//! out of a block is left for one of them to finish.

use super::dominators::{GARBAGE, Node, TOP};
use super::owners::zeros;
use super::tree::{HUGE, Sizes};
use crate::target::prefetch;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

/// Tests have small graphs, which must span blocks too.
const NODES_IN_BLOCK: usize = if cfg!(test) { 8 } else { 1 << 16 };
const LOOKAHEAD: usize = 16;
/// In place of a count of children that is too large for a byte. The rest are counted apart.
const MANY: u8 = u8::MAX;

/// How many children of each node are still to be added to it.
struct Waiting {
    few: Vec<AtomicU8>,
    further: FxHashMap<Node, u32>,
}

impl Waiting {
    #[inline]
    fn add(&mut self, node: Node) {
        match self.few[node as usize].get_mut() {
            &mut MANY => *self.further.entry(node).or_default() += 1,
            few => *few += 1,
        }
    }

    /// Whether that was the last.
    #[inline]
    fn remove(&mut self, node: Node) -> bool {
        let few = self.few[node as usize].get_mut();
        match *few {
            MANY if let Some(further @ 1..) = self.further.get_mut(&node) => *further -= 1,
            _ => *few -= 1,
        }
        *few == 0
    }
}

/// Gives, for each node, how many children it still waits for. Only in a ring is that not zero.
pub(super) fn add_up(parents: &[AtomicU32], sizes: &mut Sizes) -> Vec<AtomicU8> {
    let parent = |node: Node| parents[node as usize].load(Relaxed);
    let mut waiting = Waiting { few: zeros(parents.len()), further: FxHashMap::default() };
    let firsts = || (0..parents.len()).into_par_iter().step_by(NODES_IN_BLOCK);
    let blocks = firsts().zip(waiting.few.par_chunks_mut(NODES_IN_BLOCK));
    let uncounted: Vec<_> = blocks.map(|(first, few)| count_block(first as Node, few, parent)).collect();
    uncounted.into_iter().flatten().for_each(|node| waiting.add(node));

    let blocks = firsts()
        .zip(waiting.few.par_chunks_mut(NODES_IN_BLOCK))
        .zip(sizes.units.par_chunks_mut(NODES_IN_BLOCK));
    let left: Vec<_> =
        blocks.map(|((first, few), units)| add_block(first as Node, few, units, parent)).collect();
    for ready in left {
        for (index, &(mut node)) in ready.iter().enumerate() {
            if let Some(later) = ready.get(index + LOOKAHEAD).map(|&later| parent(later) as usize) {
                prefetch(&waiting.few[later]);
                prefetch(&sizes.units[later]);
            }
            while node != TOP && parent(node) != GARBAGE {
                sizes.add(parent(node), sizes.of(node));
                node = parent(node);
                if !waiting.remove(node) {
                    break;
                }
            }
        }
    }
    waiting.few
}

/// Counts the children that are in their dominator's block. Returns the dominators of the others.
fn count_block(first: Node, few: &mut [AtomicU8], parent: impl Fn(Node) -> Node) -> Vec<Node> {
    let mut others = Vec::new();
    for above in (first.max(1)..first + few.len() as Node).map(parent).filter(|&above| above != GARBAGE) {
        match few.get_mut(above.wrapping_sub(first) as usize).map(AtomicU8::get_mut) {
            Some(count) if *count < MANY => *count += 1,
            _ => others.push(above),
        }
    }
    others
}

/// Returns the nodes that are summed up, but could not be added to their dominator here.
fn add_block(
    first: Node,
    few: &mut [AtomicU8],
    units: &mut [AtomicU32],
    parent: impl Fn(Node) -> Node,
) -> Vec<Node> {
    let mut left = Vec::new();
    for turn in usize::from(first == TOP)..few.len() {
        let mut own = turn;
        while own <= turn && *few[own].get_mut() == 0 {
            let node = first + own as Node;
            if node == TOP || parent(node) == GARBAGE {
                break;
            }
            let above = parent(node).wrapping_sub(first) as usize;
            let is_here = few.get_mut(above).is_some_and(|count| *count.get_mut() != MANY);
            let sum = if is_here {
                units[above].load(Relaxed).saturating_add(units[own].load(Relaxed))
            } else {
                HUGE
            };
            if sum == HUGE {
                left.push(node);
                break;
            }
            *units[above].get_mut() = sum;
            *few[above].get_mut() -= 1;
            own = above;
        }
    }
    left
}

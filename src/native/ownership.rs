//! Charging each block of native memory to one owner, by following pointers from block to block.
//!
//! Any word may be a pointer, and memory is full of stale ones. So a pointer to a block's start counts at
//! once, and one into its middle only if nothing else claims the block.

use crate::target::{Memory, Ranges};
use crate::{Addr, Fault, Result, parallel};
use rayon::prelude::*;
use std::ops::Range;

pub const NOBODY: u32 = u32::MAX;
/// A pointer this near to a block's start is to the block itself: after malloc's header, a header of Native
/// Memory Tracking, or alignment.
const NEAR_START: u64 = 16 + 16 + 128;
const PIECE: u64 = 256 << 10;
/// Less than this is not worth sharing between workers.
const LEAST_PARALLEL: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Block {
    pub start: Addr,
    pub size: u64,
}

pub struct Ownership<'a> {
    memory: &'a Memory,
    /// In address order.
    pub blocks: Vec<Block>,
    /// By block.
    pub owners: Vec<u32>,
    /// By block, the first owner that points into its middle.
    weak_claims: Vec<u32>,
    /// Only these hold anything but zeros.
    touched: &'a Ranges,
}

#[derive(Clone, Copy)]
pub struct Pointer {
    pub block: u32,
    pub is_to_start: bool,
}

/// Memory whose pointers claim for one owner.
#[derive(Clone)]
pub struct Source {
    pub range: Range<Addr>,
    pub owner: u32,
}

impl<'a> Ownership<'a> {
    pub fn new(memory: &'a Memory, blocks: Vec<Block>, touched: &'a Ranges) -> Self {
        Self {
            memory,
            owners: vec![NOBODY; blocks.len()],
            weak_claims: vec![NOBODY; blocks.len()],
            blocks,
            touched,
        }
    }

    #[inline]
    pub fn pointed_at(&self, word: Addr) -> Option<Pointer> {
        let (first, last) = self.blocks.first().zip(self.blocks.last())?;
        if word < first.start || word >= last.start + last.size {
            return None;
        }
        let index = self.blocks.partition_point(|block| block.start <= word) - 1;
        let offset = word - self.blocks[index].start;
        (offset < self.blocks[index].size)
            .then_some(Pointer { block: index as u32, is_to_start: offset <= NEAR_START })
    }

    /// Gives a block to `owner`, unless it has one. The result is for [`Self::follow`].
    pub fn claim(&mut self, block: u32, owner: u32) -> Option<Source> {
        let own = &mut self.owners[block as usize];
        if *own != NOBODY {
            return None;
        }
        *own = owner;
        let Block { start, size } = self.blocks[block as usize];
        Some(Source { range: start..start + size, owner })
    }

    /// Claims all that the sources lead to, nearest first.
    pub fn follow(&mut self, mut sources: Vec<Source>) -> Result<()> {
        while !sources.is_empty() {
            parallel::check_interrupt()?;
            let mut pieces = Vec::new();
            for Source { range, owner } in sources.drain(..) {
                for run in self.touched.within(range) {
                    let starts =
                        (run.start.0.next_multiple_of(8)..run.end.0).step_by(PIECE as usize).map(Addr);
                    pieces.extend(
                        starts.map(|start| Source { range: start..run.end.min(start + PIECE), owner }),
                    );
                }
            }
            let scan = |pieces: &[Source]| self.pointers_in(pieces);
            let found = if pieces.iter().map(|piece| piece.range.end - piece.range.start).sum::<u64>()
                < LEAST_PARALLEL
            {
                vec![scan(&pieces)?]
            } else {
                pieces.par_chunks(pieces.len().div_ceil(64)).map(scan).collect::<Result<_, _>>()?
            };
            for (pointer, owner) in found.into_iter().flatten() {
                if pointer.is_to_start {
                    sources.extend(self.claim(pointer.block, owner));
                } else if self.weak_claims[pointer.block as usize] == NOBODY {
                    self.weak_claims[pointer.block as usize] = owner;
                }
            }
        }
        Ok(())
    }

    /// Lets the pointers into the middle of blocks count, once all others have.
    pub fn settle(&mut self) -> Result<()> {
        /// Each round follows one more such pointer in a row.
        const MOST_ROUNDS: usize = 64;
        for _ in 0..MOST_ROUNDS {
            let mut sources = Vec::new();
            for block in 0..self.blocks.len() {
                if self.weak_claims[block] != NOBODY {
                    sources.extend(self.claim(block as u32, self.weak_claims[block]));
                }
            }
            if sources.is_empty() {
                break;
            }
            self.follow(sources)?;
        }
        Ok(())
    }

    fn pointers_in(&self, pieces: &[Source]) -> Result<Vec<(Pointer, u32)>, Fault> {
        let mut found = Vec::new();
        for Source { range, owner } in pieces {
            let bytes = self.memory.bytes(range.start, range.end - range.start)?;
            for &word in bytes.as_chunks().0 {
                let word = Addr(u64::from_le_bytes(word));
                if let Some(pointer) =
                    self.pointed_at(word).filter(|it| self.owners[it.block as usize] == NOBODY)
                {
                    found.push((pointer, *owner));
                }
            }
        }
        Ok(found)
    }
}

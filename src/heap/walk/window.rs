//! A reused buffer through which a worker reads the heap.

use super::{Batch, Entry};
use crate::Addr;
use crate::error::Fault;
use crate::heap::Space;
use crate::target::Memory;

/// Small enough to stay in a core's own cache between being copied and being parsed.
const LARGEST: usize = 128 << 10;
/// After a jump past a large array, the next header may be all that is needed.
const SMALLEST: usize = 4 << 10;
/// Enough of an object to tell its size. Reads may run this far past what the window holds.
pub const HEAD: usize = 256;

pub struct Window<'a> {
    memory: &'a Memory,
    pub start: Addr,
    /// How many of the bytes are the target's.
    pub length: usize,
    /// Nothing can be read after the window.
    pub is_last: bool,
    bytes: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self { memory, start: Addr::NULL, length: 0, is_last: false, bytes: Vec::new() }
    }

    /// Forgets the contents, which were read up to another end.
    pub fn reset(&mut self) {
        self.length = 0;
    }

    /// Says that reading may go on to `end`, whatever the last read stopped at.
    pub fn reopen(&mut self, end: Addr) {
        self.is_last = self.start + self.length as u64 == end;
    }

    pub fn holds_head(&self, at: Addr) -> bool {
        let rest = (self.length as u64).saturating_sub(at - self.start);
        rest >= HEAD as u64 || (rest > 0 && self.is_last)
    }

    /// An object that starts before this offset has its head in the window.
    pub fn heads_held(&self) -> usize {
        if self.is_last { self.length } else { self.length.saturating_sub(HEAD) }
    }

    /// Reads from `at`, and no further than `end`.
    pub fn fill(&mut self, at: Addr, end: Addr) -> Result<(), Fault> {
        let is_sequential = self.length > 0 && at - self.start < 2 * self.length as u64;
        let wanted = if is_sequential { (4 * self.length).clamp(SMALLEST, LARGEST) } else { SMALLEST };
        self.start = at;
        self.length = (end - at).min(wanted as u64) as usize;
        self.is_last = at + self.length as u64 == end;
        if self.bytes.len() < self.length + HEAD {
            self.bytes.resize(self.length + HEAD, 0);
        }
        if let Err(fault) = self.memory.copy(at, &mut self.bytes[..self.length]) {
            self.length = ((fault.at - at) as usize).min(self.length);
            self.is_last = true;
            if self.length == 0 {
                return Err(fault);
            }
        }
        self.bytes[self.length..][..HEAD].fill(0);
        Ok(())
    }

    /// The start of the object at `at`, padded with zeros past `end`.
    pub fn head(&mut self, at: Addr, end: Addr) -> Result<&[u8; HEAD], Fault> {
        if !self.holds_head(at) {
            self.fill(at, end)?;
        }
        Ok(self.bytes[(at - self.start) as usize..].first_chunk().unwrap_or(&[0; HEAD]))
    }

    /// The target's bytes, and the padding after them.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        self.bytes.get(..self.length + HEAD).unwrap_or_default()
    }

    #[inline]
    pub fn batch<'w>(&'w self, entries: &'w [Entry], space: &'w Space) -> Batch<'w> {
        Batch { start: self.start, bytes: self.from(0), entries, space }
    }

    #[inline]
    pub fn from(&self, offset: usize) -> &[u8] {
        self.bytes.get(offset..self.length).unwrap_or_default()
    }
}

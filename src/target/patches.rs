//! Changes to our view of a target's memory. The target itself is never written to.

use super::Memory;
use crate::Addr;
use crate::error::Fault;
use rustc_hash::FxHashMap;

const PAGE: usize = 4096;

/// Private copies of some pages, by their number.
#[derive(Default)]
pub struct Patches(FxHashMap<u64, Box<[u8; PAGE]>>);

fn page_of(at: Addr) -> u64 {
    at.0 / PAGE as u64
}

fn offset_of(at: Addr) -> usize {
    (at.0 % PAGE as u64) as usize
}

impl Patches {
    pub fn write(&mut self, memory: &Memory, mut at: Addr, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let offset = offset_of(at);
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE - offset));
            let page = self.0.entry(page_of(at)).or_insert_with(|| {
                let mut page = Box::new([0; PAGE]);
                // A snapshot leaves out the free part of the heap, which is where objects are moved to.
                _ = memory.copy_unpatched(at - offset as u64, &mut page[..]);
                page
            });
            page[offset..][..part.len()].copy_from_slice(part);
            at += part.len() as u64;
            bytes = rest;
        }
    }

    /// No further than the end of the page, since the next may be patched.
    #[cold]
    pub(super) fn lend<'a>(&'a self, at: Addr, unpatched: Option<&'a [u8]>) -> Option<&'a [u8]> {
        match self.0.get(&page_of(at)) {
            Some(page) => Some(&page[offset_of(at)..]),
            None => unpatched.map(|bytes| &bytes[..bytes.len().min(PAGE - offset_of(at))]),
        }
    }

    pub(super) fn copy(&self, memory: &Memory, mut at: Addr, mut buffer: &mut [u8]) -> Result<(), Fault> {
        while !buffer.is_empty() {
            let offset = offset_of(at);
            let (part, rest) = buffer.split_at_mut(buffer.len().min(PAGE - offset));
            match self.0.get(&page_of(at)) {
                Some(page) => part.copy_from_slice(&page[offset..][..part.len()]),
                None => memory.copy_unpatched(at, part)?,
            }
            at += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }
}

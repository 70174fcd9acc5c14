//! A cache of pages, for targets where each read is a system call or a round trip.

use super::budget;
use crate::error::Fault;
use crate::{Addr, Harmless};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub const PAGE: u64 = 4096;
/// The cache may always take the least, and up to the most if that is under a quarter of the budget. Past
/// that, reads go straight to the source.
const LEAST: u64 = 4 << 20;
const MOST: u64 = 192 << 20;
/// Four levels of this many entries cover 48-bit addresses.
const FANOUT: usize = 512;

/// A source of memory that must be copied out.
pub trait Fetch: Send + Sync {
    /// Fills all of `buffer`, or names the first address that cannot be read.
    fn fetch(&self, at: Addr, buffer: &mut [u8]) -> Result<(), Fault>;
}

/// A level of the page table. It only ever grows, so readers need no lock.
struct Level<T>(Box<[OnceLock<T>]>);

impl<T> Default for Level<T> {
    fn default() -> Self {
        Self((0..FANOUT).map(|_| OnceLock::new()).collect())
    }
}

impl<T> Level<T> {
    fn slot(&self, index: u64) -> &OnceLock<T> {
        &self.0[index as usize % FANOUT]
    }
}

/// `None` is a page that cannot be read.
type Page = Option<Box<[u8]>>;

pub struct Pages {
    source: Arc<dyn Fetch>,
    table: Level<Level<Level<Level<Page>>>>,
    spent: AtomicU64,
}

impl Pages {
    pub fn new(source: Arc<dyn Fetch>) -> Self {
        Self { source, table: Level::default(), spent: AtomicU64::new(0) }
    }

    pub fn lend(&self, at: Addr) -> Option<&[u8]> {
        let number = at.0 / PAGE;
        if number >> 36 != 0 {
            return None;
        }
        let level = self.entry(self.table.slot(number >> 27), Level::default)?;
        let level = self.entry(level.slot(number >> 18), Level::default)?;
        let level = self.entry(level.slot(number >> 9), Level::default)?;
        let page = self.entry(level.slot(number), || {
            let mut page = vec![0; PAGE as usize].into_boxed_slice();
            // A read that is lent nothing goes to the source, and has the fault from there.
            self.source.fetch(Addr(number * PAGE), &mut page).guess().map(|()| page)
        })?;
        Some(&page.as_deref()?[(at.0 % PAGE) as usize..])
    }

    #[inline]
    fn entry<'a, T>(&self, slot: &'a OnceLock<T>, make: impl FnOnce() -> T) -> Option<&'a T> {
        slot.get().or_else(|| {
            let spent = self.spent.fetch_add(PAGE, Ordering::Relaxed);
            (spent < LEAST || spent < MOST.min(budget::limit() / 4)).then(|| slot.get_or_init(make))
        })
    }

    pub fn copy(&self, at: Addr, buffer: &mut [u8]) -> Result<(), Fault> {
        self.source.fetch(at, buffer)
    }
}

//! The memory that this program allows itself. It often shares a container with the JVM that it reads.

use super::room;
use crate::error::failure;
use crate::{Error, HumanBytes, Result};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// With less than this, no heap can be analysed even with every array in a scratch file.
const LEAST: u64 = 16 << 20;
/// Large blocks leave at least this much for the small ones, which cannot go to a file.
const FOR_SMALL_BLOCKS: u64 = 32 << 20;
const UNKNOWN: u64 = 0;

/// What the user has asked for.
static CHOSEN: AtomicU64 = AtomicU64::new(u64::MAX);
static LIMIT: AtomicU64 = AtomicU64::new(UNKNOWN);
/// The bytes of the large blocks that are in memory, whether or not they have been touched yet.
static LARGE: AtomicU64 = AtomicU64::new(0);

/// Starts a command. The room is measured again when it is first needed.
pub fn renew(chosen: Option<u64>) {
    CHOSEN.store(chosen.unwrap_or(u64::MAX), Relaxed);
    LIMIT.store(UNKNOWN, Relaxed);
}

/// What may be taken of the memory that is free now. The JVM may grow meanwhile, and files need some page
/// cache.
pub(super) fn spare() -> u64 {
    room::free() / 4 * 3
}

/// The most private memory that this process may have.
pub fn limit() -> u64 {
    if LIMIT.load(Relaxed) == UNKNOWN {
        let share = spare() + room::taken().unwrap_or(0);
        LIMIT.store(share.min(CHOSEN.load(Relaxed)).max(1), Relaxed);
    }
    LIMIT.load(Relaxed)
}

/// Refuses an analysis of the heap that cannot fit.
pub fn check_least() -> Result<()> {
    if limit() < LEAST { Err(exhausted()) } else { Ok(()) }
}

/// Reading one object or writing a snapshot takes a few megabytes, which even the smallest limit allows.
pub(super) fn is_exceeded() -> bool {
    let limit = limit().max(LEAST);
    room::taken().is_some_and(|taken| taken > limit)
}

pub(super) fn exhausted() -> Error {
    let remedy = if limit() == CHOSEN.load(Relaxed) { "raise --memory" } else { "free some" };
    failure!(
        "this needs more than the {} of memory that hsinspect may take; {remedy}, \
         or take a `snapshot` and open it on a larger machine",
        HumanBytes(limit())
    )
}

/// Whether a large block of this size may be in memory.
pub fn has_room_for(size: u64) -> bool {
    let limit = limit();
    let taken = room::taken().unwrap_or(0).max(LARGE.load(Relaxed));
    taken.saturating_add(size) <= limit.saturating_sub(FOR_SMALL_BLOCKS.max(limit / 8))
}

/// Counts a large block as in memory, if there is room for it.
pub(super) fn claim(size: u64) -> bool {
    let has_room = has_room_for(size);
    if has_room {
        LARGE.fetch_add(size, Relaxed);
    }
    has_room
}

pub(super) fn give_back(size: u64) {
    LARGE.fetch_sub(size, Relaxed);
}

/// A claim that is given back when it is dropped.
pub(super) struct Lease(u64);

impl Lease {
    pub fn of(size: u64) -> Option<Self> {
        if claim(size) { Some(Self(size)) } else { None }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        give_back(self.0);
    }
}

/// Makes the workers now if a `ulimit` may forbid them, since rayon would panic at that later.
pub fn start_workers() -> Result<()> {
    if room::has_ulimit() {
        rayon::ThreadPoolBuilder::new()
            .build_global()
            .map_err(|cause| failure!("cannot start threads: {cause}; raise `ulimit -d` or `ulimit -v`"))?;
    }
    Ok(())
}

//! The program's allocator, which holds every array to the budget. A large block that does not fit is a
//! mapping of a scratch file, whose pages the kernel writes out and drops when memory is short.
//!
//! The work for a large block may allocate small ones, but never the other way round.
#![allow(unsafe_code)]

use super::{budget, scratch};
use crate::Result;
use memmap2::MmapMut;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Display;
use std::io::{Cursor, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

const LARGE: usize = 4 << 20;
/// A thread compares the process's memory with the limit each time that it has allocated this much.
const CHECK_EVERY: usize = 2 << 20;

static IN_FILES: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

thread_local! {
    static UNCHECKED: Cell<usize> = const { Cell::new(0) };
}

/// The `hsinspect` program's global allocator.
pub struct Allocator;

// SAFETY: a block is the system's or a mapping of its own, and goes back to where it came from. A mapping is
// aligned to a page, which is more than any type here asks for, and starts as zeros.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        allocate(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        allocate(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() >= LARGE {
            if in_files().extract_if(.., |mapping| mapping.as_ptr() == block).next().is_some() {
                return;
            }
            budget::give_back(layout.size() as u64);
        }
        unsafe { System.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let resize = || unsafe { System.realloc(block, layout, size) };
        if layout.size().max(size) < LARGE {
            return small(size, resize);
        }
        let grows_in_memory = (LARGE..size).contains(&layout.size())
            && !in_files().iter().any(|mapping| mapping.as_ptr() == block);
        if grows_in_memory && let Some(grown) = in_memory(size - layout.size(), resize) {
            return grown;
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            moved.copy_from_nonoverlapping(block, layout.size().min(size));
            self.dealloc(block, layout);
            moved
        }
    }
}

fn in_files() -> MutexGuard<'static, Vec<MmapMut>> {
    IN_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn allocate(size: usize, from_system: impl FnOnce() -> *mut u8) -> *mut u8 {
    if size < LARGE {
        return small(size, from_system);
    }
    in_memory(size, from_system).unwrap_or_else(|| in_file(size).unwrap_or_else(|error| give_up(error)))
}

#[inline]
fn small(size: usize, from_system: impl FnOnce() -> *mut u8) -> *mut u8 {
    let unchecked = UNCHECKED.get() + size;
    UNCHECKED.set(unchecked);
    if unchecked > CHECK_EVERY {
        check_limit();
    }
    let block = from_system();
    if block.is_null() {
        give_up(
            "out of memory; raise `ulimit -d` or `ulimit -v`, \
             or take a `snapshot` and open it on a larger machine",
        );
    }
    block
}

#[cold]
fn check_limit() {
    UNCHECKED.set(0);
    if budget::is_exceeded() {
        give_up(budget::exhausted());
    }
}

fn in_memory(size: usize, from_system: impl FnOnce() -> *mut u8) -> Option<*mut u8> {
    if !budget::claim(size as u64) {
        return None;
    }
    let block = from_system();
    if block.is_null() {
        budget::give_back(size as u64);
        return None;
    }
    Some(block)
}

#[cold]
fn in_file(size: usize) -> Result<*mut u8> {
    let file = scratch::in_place_of_memory(size as u64)?;
    // SAFETY: the file has no name, so nothing else can change it.
    let mut mapping = unsafe { MmapMut::map_mut(&file) }.map_err(scratch::cannot_map)?;
    let block = mapping.as_mut_ptr();
    in_files().push(mapping);
    Ok(block)
}

/// An allocator can neither fail nor unwind. Ending the process lets a paused JVM go, and leaves no file.
#[cold]
fn give_up(cause: impl Display) -> ! {
    static ONE_LINE: Mutex<()> = Mutex::new(());
    let _only = ONE_LINE.lock();
    let mut line = Cursor::new([0; 1024]);
    // A line that is too long is cut.
    _ = writeln!(line, "hsinspect: {cause}");
    // SAFETY: the buffer holds that many bytes. Ignoring SIGTTOU lets a job in the background write.
    unsafe {
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        libc::_exit(1)
    }
}

//! Hints that make jumping about in memory faster, and change nothing else.
#![allow(unsafe_code)]

/// Starts to load a value into the processor's cache.
#[inline]
#[allow(unused_variables)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(std::ptr::from_ref(value).cast(), _MM_HINT_T0);
    }
}

/// Asks for huge pages under the room of a large vector that has not been filled yet.
pub fn on_huge_pages<T>(vector: Vec<T>) -> Vec<T> {
    const LEAST: usize = 4 << 20;
    let start = vector.as_ptr().addr();
    let length = vector.capacity() * size_of::<T>();
    let before = start % procfs::page_size() as usize;
    if length >= LEAST {
        // SAFETY: this advice changes no contents, and the kernel checks the range.
        unsafe { libc::madvise((start - before) as *mut _, before + length, libc::MADV_HUGEPAGE) };
    }
    vector
}

//! Typed reads from any kind of target.

use super::Arch;
use super::core::Core;
use super::hints::prefetch;
use super::pages::{Fetch, Pages};
use super::patches::Patches;
use crate::error::{Absence, Fault};
use crate::{Addr, Text};
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

type Read<T> = Result<T, Fault>;

pub struct Memory {
    backing: Backing,
    arch: Arch,
    patches: OnceLock<Patches>,
}

enum Backing {
    Core(Core),
    Paged(Pages),
}

macro_rules! integer_reads {
    ($($int:ident),*) => {$(
        #[inline(always)]
        pub fn $int(&self, at: Addr) -> Read<$int> {
            self.array(at).map($int::from_le_bytes)
        }
    )*};
}

impl Memory {
    pub(super) fn of_core(core: Core, arch: Arch) -> Self {
        Self { backing: Backing::Core(core), arch, patches: OnceLock::new() }
    }

    pub(super) fn paged(fetch: Arc<dyn Fetch>, arch: Arch) -> Self {
        Self { backing: Backing::Paged(Pages::new(fetch)), arch, patches: OnceLock::new() }
    }

    /// Changes what is read from now on. Only the first call counts.
    pub fn patch(&self, patches: Patches) {
        self.patches.get_or_init(|| patches);
    }

    pub(super) fn core(&self) -> Option<&Core> {
        if let Backing::Core(core) = &self.backing { Some(core) } else { None }
    }

    pub(super) fn core_mut(&mut self) -> Option<&mut Core> {
        if let Backing::Core(core) = &mut self.backing { Some(core) } else { None }
    }

    #[inline]
    pub fn word_size(&self) -> u64 {
        self.arch.word_size()
    }

    /// Some bytes from `at` on, if they can be had without copying.
    #[inline(always)]
    pub fn lend(&self, at: Addr) -> Option<&[u8]> {
        let lent = match &self.backing {
            Backing::Core(core) => core.lend(at),
            Backing::Paged(pages) => pages.lend(at),
        };
        match self.patches.get() {
            Some(patches) => patches.lend(at, lent),
            None => lent,
        }
    }

    /// Fills `buffer`, keeping nothing. This is the way to scan: it is faster than faulting a mapping in.
    pub fn copy(&self, at: Addr, buffer: &mut [u8]) -> Read<()> {
        match self.patches.get() {
            Some(patches) => patches.copy(self, at, buffer),
            None => self.copy_unpatched(at, buffer),
        }
    }

    pub(super) fn copy_unpatched(&self, at: Addr, buffer: &mut [u8]) -> Read<()> {
        match &self.backing {
            Backing::Core(core) => core.copy(at, buffer, self),
            Backing::Paged(pages) => pages.copy(at, buffer),
        }
    }

    #[inline(always)]
    pub fn array<const N: usize>(&self, at: Addr) -> Read<[u8; N]> {
        match self.lend(at).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Ok(bytes),
            None => self.copied_array(at),
        }
    }

    #[cold]
    fn copied_array<const N: usize>(&self, at: Addr) -> Read<[u8; N]> {
        let mut bytes = [0; N];
        self.copy(at, &mut bytes).map(|()| bytes)
    }

    #[inline]
    pub fn bytes(&self, at: Addr, length: u64) -> Read<Cow<'_, [u8]>> {
        match self.lend(at).and_then(|lent| lent.get(..length as usize)) {
            Some(bytes) => Ok(bytes.into()),
            None => self.copied_bytes(at, length).map(Cow::Owned),
        }
    }

    /// Grows with what was really read, so that a damaged length cannot exhaust memory.
    fn copied_bytes(&self, at: Addr, length: u64) -> Read<Vec<u8>> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < length {
            let done = bytes.len();
            bytes.resize(done + (length - done as u64).min(1 << 20) as usize, 0);
            self.copy(at + done as u64, &mut bytes[done..])?;
        }
        Ok(bytes)
    }

    integer_reads!(u8, u16, u32, i32, u64);

    /// An unsigned integer of 1, 2, 4 or 8 bytes.
    #[inline(always)]
    pub fn uint(&self, at: Addr, size: u64) -> Read<u64> {
        match size {
            1 => self.u8(at).map(u64::from),
            2 => self.u16(at).map(u64::from),
            4 => self.u32(at).map(u64::from),
            _ => self.u64(at),
        }
    }

    /// The same at an offset from `start`, taken from `at_hand` if those bytes from `start` on reach that
    /// far.
    #[inline(always)]
    pub fn uint_in(&self, at_hand: &[u8], start: Addr, offset: u64, size: u64) -> Read<u64> {
        match at_hand.get(offset as usize..).and_then(<[u8]>::first_chunk) {
            Some(&word) => Ok(u64::from_le_bytes(word) & u64::MAX >> (64 - 8 * size)),
            None => self.uint(start + offset, size),
        }
    }

    /// A signed integer of 1, 2, 4 or 8 bytes.
    pub fn int(&self, at: Addr, size: u64) -> Read<i64> {
        let unused = 64 - 8 * size.clamp(1, 8);
        Ok((self.uint(at, size)? << unused) as i64 >> unused)
    }

    #[inline(always)]
    pub fn word(&self, at: Addr) -> Read<u64> {
        self.uint(at, self.word_size())
    }

    #[inline(always)]
    pub fn pointer(&self, at: Addr) -> Read<Addr> {
        self.word(at).map(Addr)
    }

    /// Element `index` of an array of pointers.
    #[inline]
    pub fn pointer_in(&self, array: Addr, index: u64) -> Read<Addr> {
        self.pointer(array + index.wrapping_mul(self.word_size()))
    }

    pub fn pointers(&self, array: Addr, count: u64) -> Read<Vec<Addr>> {
        let bytes = self.bytes(array, count.saturating_mul(self.word_size()))?;
        Ok(self.arch.words(&bytes).map(Addr).collect())
    }

    pub fn c_string(&self, at: Addr) -> Read<Text> {
        /// Longer than the longest command line that Linux allows.
        const LIMIT: usize = 4 << 20;
        /// Reads are aligned to this, so none runs on into a page that may be absent.
        const STEP: u64 = 256;
        let mut bytes = Vec::new();
        while bytes.len() < LIMIT {
            let next = at + bytes.len() as u64;
            let part = self.bytes(next, STEP - next.0 % STEP)?;
            let end = memchr::memchr(0, &part);
            bytes.extend_from_slice(&part[..end.unwrap_or(part.len())]);
            if end.is_some() {
                return Ok(String::from_utf8_lossy(&bytes).into_owned().into());
            }
        }
        Err(Fault { at, why: Absence::Unmapped })
    }

    /// Where reading may work again after a fault at `at`.
    pub fn next_readable(&self, at: Addr) -> Option<Addr> {
        self.core()?.next_held(at)
    }

    /// Starts to load `at` into the processor's cache. Pointer chasing does this a batch ahead.
    #[inline]
    pub fn prefetch(&self, at: Addr) {
        if let Some(byte) = self.core().and_then(|core| core.lend(at)?.first()) {
            prefetch(byte);
        }
    }

    /// The same for a small object, which may run into the next cache line. Gives what of it is at hand.
    #[inline(always)]
    pub fn prefetch_pair(&self, at: Addr) -> &[u8] {
        let lent = self.core().and_then(|_| self.lend(at)).unwrap_or_default();
        if let Some(bytes) = lent.first_chunk::<48>() {
            prefetch(&bytes[0]);
            prefetch(&bytes[47]);
        }
        lent
    }
}

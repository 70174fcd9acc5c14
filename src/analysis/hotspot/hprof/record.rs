//! The bytes of HPROF's records, which are big-endian.

use crate::Addr;
use rustc_hash::FxHashMap;

pub const ID_SIZE: u32 = 8;
/// A tag, a time and a length.
pub const HEADER: usize = 9;
/// The empty stack trace, which every object names as the place of its allocation.
pub const NO_TRACE: u32 = 1;

pub(crate) use crate::hprof::{self as tag, type_number};

#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn id(&mut self, object: Addr) -> &mut Self {
        self.u64(object.0)
    }

    /// The low `size` bytes of `value`.
    #[inline]
    pub fn sized(&mut self, value: u64, size: usize) {
        let end = self.0.len() + size;
        self.u64(value << (64 - 8 * size));
        self.0.truncate(end);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// The last `count` bytes, which are new and zero.
    #[inline]
    pub fn grow(&mut self, count: usize) -> &mut [u8] {
        let start = self.0.len();
        self.0.resize(start + count, 0);
        &mut self.0[start..]
    }

    pub fn record(&mut self, tag: u8, body: impl FnOnce(&mut Self)) {
        let start = self.0.len();
        body(self.u8(tag).u32(0).u32(0));
        let length = (self.0.len() - start - HEADER) as u32;
        self.0[start + HEADER - 4..][..4].copy_from_slice(&length.to_be_bytes());
    }

    /// Readies it to take the parts of a segment.
    #[inline]
    pub fn segment(&mut self) -> &mut Self {
        if self.0.is_empty() {
            self.0.reserve(2 << 20);
            self.u8(tag::SEGMENT).u32(0).u32(0);
        }
        self
    }

    /// The segment; nothing if it has no parts.
    pub fn into_segment(mut self) -> Vec<u8> {
        let Some(length @ 1..) = self.0.len().checked_sub(HEADER) else { return Vec::new() };
        self.0[HEADER - 4..HEADER].copy_from_slice(&(length as u32).to_be_bytes());
        self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// Names, each of which must be in the file before its id is used.
#[derive(Default)]
pub struct Names {
    ids: FxHashMap<Vec<u8>, u64>,
    unwritten: Record,
}

impl Names {
    pub fn id(&mut self, name: &str) -> u64 {
        self.id_of_bytes(&simd_cesu8::mutf8::encode(name))
    }

    pub fn id_of_bytes(&mut self, name: &[u8]) -> u64 {
        if let Some(&known) = self.ids.get(name) {
            return known;
        }
        let id = self.ids.len() as u64 + 1;
        self.ids.insert(name.into(), id);
        self.unwritten.record(tag::NAME, |body| _ = body.u64(id).bytes(name));
        id
    }

    /// The records of the names that are new.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unwritten).into_bytes()
    }
}

//! What a walk shows, and to whom.

use super::Entry;
use crate::Addr;
use crate::heap::Space;
use crate::layout::{Mark, MarkFormat};
use std::fmt;

/// An object, as a walk meets it.
#[derive(Clone, Copy)]
pub struct Found<'w> {
    pub address: Addr,
    pub size: u64,
    /// The index of its class.
    pub class: u32,
    pub space: &'w Space,
    /// Memory from its start on: at least the header, and most often all of it.
    pub bytes: &'w [u8],
}

impl Found<'_> {
    /// An unsigned integer in its first 256 bytes.
    #[inline]
    pub fn uint(&self, offset: u64, size: u64) -> u64 {
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        match (size, rest.first_chunk(), rest.first_chunk()) {
            (8, Some(&wide), _) => u64::from_le_bytes(wide),
            (.., narrow) => narrow.map_or(0, |&narrow| u32::from_le_bytes(narrow).into()),
        }
    }

    #[inline]
    pub fn mark_word(&self, format: &MarkFormat) -> u64 {
        self.uint(0, (format.word_bits / 8).into())
    }

    #[inline]
    pub fn mark(&self, format: &MarkFormat) -> Mark {
        format.decode(self.mark_word(format))
    }
}

/// Some objects that lie in one stretch of memory, in address order.
#[derive(Clone, Copy)]
pub struct Batch<'w> {
    pub start: Addr,
    /// The memory from `start` on.
    pub bytes: &'w [u8],
    pub entries: &'w [Entry],
    pub space: &'w Space,
}

impl<'w> Batch<'w> {
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = Found<'w>> {
        self.entries.iter().map(move |entry| Found {
            address: self.start + entry.offset.into(),
            size: entry.size.into(),
            class: entry.class,
            space: self.space,
            bytes: self.bytes.get(entry.offset as usize..).unwrap_or_default(),
        })
    }
}

/// Something that takes room in the heap but is no object of a loaded class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Other {
    /// The room between marked objects.
    Dead,
    /// Objects whose class is in the CDS archive but was never loaded, or has been unloaded.
    Unloaded,
    /// One of the kinds of the VM's own data that JDK 7 keeps in its permanent generation.
    Metadata(&'static str),
}

impl fmt::Display for Other {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dead => "<dead objects>",
            Self::Unloaded => "<objects whose class is not loaded>",
            Self::Metadata(name) => name,
        })
    }
}

/// Sees one job's objects, in address order. It must change nothing but itself: a job that guessed wrong is
/// done again.
pub trait Visitor: Send {
    /// The bytes of heap in a job. A visitor that grows with what it sees should ask for less.
    fn job_size(&self) -> u64 {
        16 << 20
    }

    fn object(&mut self, object: Found<'_>);

    /// Some objects in a row. A visitor may do once for them all what it would do for each.
    fn objects(&mut self, batch: Batch<'_>) {
        batch.iter().for_each(|object| self.object(object));
    }

    /// Whether to look, as well as can be done, at what lies between marked objects.
    fn wants_dead(&self) -> bool {
        false
    }

    /// Called on the worker, once it has seen the whole job.
    fn finish(&mut self) {}

    fn other(&mut self, _what: Other, _space: &Space, _size: u64) {}
}

impl<V: Visitor + ?Sized> Visitor for Box<V> {
    fn job_size(&self) -> u64 {
        (**self).job_size()
    }

    fn object(&mut self, object: Found<'_>) {
        (**self).object(object);
    }

    fn objects(&mut self, batch: Batch<'_>) {
        (**self).objects(batch);
    }

    fn wants_dead(&self) -> bool {
        (**self).wants_dead()
    }

    fn finish(&mut self) {
        (**self).finish();
    }

    fn other(&mut self, what: Other, space: &Space, size: u64) {
        (**self).other(what, space, size);
    }
}

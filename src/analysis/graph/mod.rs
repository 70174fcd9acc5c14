//! The object graph: its roots and edges, what they reach, shortest paths, and dominators.

mod dominators;
mod naming;
mod paths;

pub use dominators::{Dominators, Node};
pub use naming::Namer;
pub use paths::Paths;

use super::gather;
use crate::error::bail;
use crate::heap::{Found, Heap, ObjectSet};
use crate::model::hotspot::threads::{self, Thread};
use crate::model::hotspot::{Edges, Origin, Root, Roots};
use crate::oops::Object;
use crate::{Addr, Memo, Problems, Progress, Result};

/// Objects and references are each numbered in 32 bits.
const MOST_OBJECTS: u64 = 4_000_000_000;

/// What the locals of running methods count for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locals {
    /// They are roots like any other.
    Equal,
    /// They hold only what nothing lasting holds. A thread that is adding to a leak is not its cause.
    Last,
}

/// How much a root counts for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    Full,
    /// It counts only if no earlier root reaches its object.
    Fallback,
    /// The same, and neither does what it reaches take anything from the objects that other roots reach.
    Guess,
}

impl Locals {
    fn claim_of(self, origin: Origin) -> Claim {
        if origin.is_guess() {
            Claim::Guess
        } else if self == Self::Last && origin.is_passing() {
            Claim::Fallback
        } else {
            Claim::Full
        }
    }
}

/// What has been worked out of one heap. It borrows nothing, so it can be kept between commands.
#[derive(Default)]
pub struct Cache {
    index: Memo<Index>,
    paths: [Memo<Vec<u32>>; 2],
    dominators: [Memo<dominators::Tree>; 2],
}

struct Index {
    objects: ObjectSet,
    count: u32,
    roots: Roots,
}

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub heap: Heap<'a>,
    cache: &'a Cache,
    index: &'a Index,
    progress: &'a dyn Progress,
}

impl<'a> Graph<'a> {
    pub fn new(heap: Heap<'a>, cache: &'a Cache, progress: &'a dyn Progress) -> Result<Self> {
        let index = cache.index.get_or_make(heap.java.vm().problems(), || {
            let mut objects = ObjectSet::new(&heap, heap.java.vm().format.alignment);
            let mut count = 0;
            gather(
                &heap,
                progress,
                |object: Found<'_>, found: &mut Vec<Addr>| found.push(object.address),
                |found| {
                    count += found.len() as u64;
                    if count > MOST_OBJECTS {
                        bail!(
                            "the heap has over {MOST_OBJECTS} objects, which is the limit for its graph; `histo` still works"
                        );
                    }
                    objects.extend(found.into_iter());
                    Ok(())
                },
            )?;
            let count = objects.rank() as u32;
            let mut roots = Roots::find(&heap)?;
            let parked = threads::unmounted(&heap, progress)?;
            let root = |thread: &Thread<'_>| {
                Some(Root { object: thread.object?.address, origin: Origin::VirtualThread })
            };
            roots.add(parked.iter().filter_map(root));
            Ok(Index { objects, count, roots })
        })?;
        Ok(Self { heap, cache, index, progress })
    }

    fn problems(&self) -> &'a Problems {
        self.heap.java.vm().problems()
    }

    pub fn roots(&self) -> &'a Roots {
        &self.index.roots
    }

    pub fn progress(&self) -> &'a dyn Progress {
        self.progress
    }

    fn edges(&self) -> Edges<'a> {
        Edges::new(self.heap, self.roots())
    }

    fn object(&self, number: u32) -> Result<Object<'a>> {
        self.heap.java.object(self.index.objects.address(number))
    }

    /// The strong roots that are objects: each one's index among the roots, and its number.
    fn starts(&self) -> impl Iterator<Item = (usize, u32)> + use<'a> {
        let index = self.index;
        index
            .roots
            .strong
            .iter()
            .enumerate()
            .filter_map(|(place, root)| Some((place, index.objects.number(root.object)?)))
    }
}

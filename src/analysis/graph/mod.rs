//! The object graph: shortest paths, dominators, and the names of roots and references.

mod adjacency;
mod breadth_first;
mod bundles;
mod dominators;
mod groups;
mod links;
mod merged;
mod naming;
mod owners;
mod paths;
mod referrers;
mod semi_nca;
mod sums;
mod tree;
mod treemap;

pub use dominators::{Dominators, Node};
pub use links::{Link, Links, reference_fields};
pub use merged::{Branch, merge};
pub use naming::Namer;
pub use owners::zeros;
pub use paths::{Paths, THREAD_LOCAL_ENTRY};
pub use referrers::{Referrer, referrers};
pub use tree::Labels;
pub use treemap::Block;

use crate::error::bail;
use crate::model::{Image, Object, ObjectSet, Objects, Origin, Root, ThreadScope, map_all};
use crate::{Addr, Error, Memo, Problems, Progress, Result};

/// Objects and references are each numbered in 32 bits.
const MOST_OBJECTS: u64 = 4_000_000_000;

/// What the locals of running methods count for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locals {
    /// They are roots like any other.
    Equal,
    /// They hold only what nothing lasting holds. A thread that is adding to a leak is not its cause.
    Fallback,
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
        } else if self == Self::Fallback && origin.is_passing() {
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
    /// By [`Locals`].
    paths: [Memo<Vec<u32>>; 2],
    dominators: [Memo<tree::Tree>; 2],
}

/// The objects, numbered in address order, and the roots.
struct Index {
    objects: ObjectSet,
    count: u32,
    roots: Vec<Root>,
}

impl Index {
    fn read(image: &dyn Image, progress: &dyn Progress) -> Result<Self> {
        let mut objects = image.empty_set()?;
        let mut count = 0;
        map_all(
            image,
            progress,
            |object| object.address,
            |found| {
                count += found.len() as u64;
                check_limit(count, "objects")?;
                objects.extend(found.into_iter());
                Ok(())
            },
        )?;
        let count = objects.rank() as u32;
        Ok(Self { objects, count, roots: image.roots(ThreadScope::All, progress)? })
    }
}

/// For a walk that meets other objects than the one that numbered them.
pub fn heap_changed() -> Error {
    crate::error::failure!("the heap changed while it was read; is the core still being written?")
}

fn check_limit(count: u64, what: &str) -> Result<()> {
    if count > MOST_OBJECTS {
        bail!(
            "the heap has over {MOST_OBJECTS} {what}, which is the limit for its graph; `histo` still works"
        );
    }
    Ok(())
}

/// A root that is an object.
#[derive(Clone, Copy)]
struct Start {
    address: Addr,
    number: u32,
    claim: Claim,
}

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub image: &'a dyn Image,
    pub objects: &'a dyn Objects,
    pub progress: &'a dyn Progress,
    cache: &'a Cache,
    index: &'a Index,
}

impl<'a> Graph<'a> {
    pub fn new(image: &'a dyn Image, cache: &'a Cache, progress: &'a dyn Progress) -> Result<Self> {
        let objects = image.objects()?;
        let index = cache.index.get_or_make(objects.problems(), || Index::read(image, progress))?;
        Ok(Self { image, objects, progress, cache, index })
    }

    fn problems(&self) -> &'a Problems {
        self.objects.problems()
    }

    fn object(&self, number: u32) -> Result<Object<'a>> {
        self.objects.object(self.index.objects.address(number))
    }

    fn starts(&self, locals: Locals) -> impl Iterator<Item = Start> + use<'a> {
        let index = self.index;
        index.roots.iter().filter_map(move |root| {
            let number = index.objects.number(root.object)?;
            Some(Start { address: root.object, number, claim: locals.claim_of(root.origin) })
        })
    }
}

//! Answers that take more than one object to find. Knows nothing of printing.

pub mod census;
pub mod crash;
pub mod hashes;
pub mod histogram;
pub mod locks;
pub mod owners;
pub mod search;
pub mod threads;
pub mod whatis;

use crate::error::bail;
use crate::heap::{Found, Gap, Heap, Visitor};
use crate::oops::Object;
use crate::vm::{Class, Collector};
use crate::{Addr, Result};

/// Hears how far a long task has come.
pub trait Progress {
    fn begin(&self, task: &'static str, total: u64);
    fn advance(&self, done: u64);
}

impl Progress for () {
    fn begin(&self, _: &'static str, _: u64) {}
    fn advance(&self, _: u64) {}
}

/// What a walk found, and what it had to skip.
#[must_use]
pub struct Walked<T> {
    pub result: T,
    pub gaps: Vec<Gap>,
}

/// Shows every object to a visitor, as [`Heap::walk`] does.
pub fn scan<V: Visitor>(
    heap: &Heap<'_>,
    progress: &dyn Progress,
    make: impl Fn() -> V + Sync,
    mut consume: impl FnMut(V) -> Result<()>,
) -> Result<Vec<Gap>> {
    if heap.java.vm().collector == Collector::Z {
        bail!("ZGC's heap cannot be walked yet; `strings`, `header` and `inspect` work on it");
    }
    progress.begin("Walking the heap", heap.used());
    heap.walk(None, make, |visitor, bytes| {
        progress.advance(bytes);
        consume(visitor)
    })
}

/// A set of loaded classes that is quick to test.
pub struct ClassSet(Vec<bool>);

impl ClassSet {
    pub fn new<'a>(heap: &Heap<'a>, has: impl Fn(Class<'a>) -> bool) -> Self {
        Self(heap.java.classes.iter().map(has).collect())
    }

    #[inline]
    pub fn has(&self, class: u32) -> bool {
        self.0[class as usize]
    }
}

/// Gathers what `pick` makes of each object, on all cores, and hands it to `consume` in address order.
pub fn gather<T: Default + Send>(
    heap: &Heap<'_>,
    progress: &dyn Progress,
    pick: impl Fn(Found<'_>, &mut T) + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<Vec<Gap>> {
    struct Picker<'p, T, P>(T, &'p P);

    impl<T: Send, P: Fn(Found<'_>, &mut T) + Sync> Visitor for Picker<'_, T, P> {
        const JOB: u64 = 1 << 20;

        #[inline]
        fn object(&mut self, object: Found<'_>) {
            self.1(object, &mut self.0);
        }
    }

    scan(heap, progress, || Picker(T::default(), &pick), |picker| consume(picker.0))
}

/// The objects of some classes, in address order.
pub fn instances<'a>(
    heap: &Heap<'a>,
    classes: &ClassSet,
    progress: &dyn Progress,
) -> Result<Walked<Vec<Object<'a>>>> {
    let mut result = Vec::new();
    let pick = |object: Found<'_>, found: &mut Vec<(Addr, u32)>| {
        found.extend(classes.has(object.class).then_some((object.address, object.class)));
    };
    let object =
        |(address, class)| Object { java: heap.java, class: heap.java.classes.by_index(class), address };
    let gaps = gather(heap, progress, pick, |found| {
        result.extend(found.into_iter().map(object));
        Ok(())
    })?;
    Ok(Walked { result, gaps })
}

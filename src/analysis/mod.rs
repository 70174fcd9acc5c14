//! Answers that take more than one object to find. Knows nothing of printing.

pub mod duplicates;
pub mod graph;
pub mod histogram;
pub mod hotspot;
pub mod leaks;
pub mod locks;

use crate::heap::{Found, Gap, Heap, ObjectSet, Visitor};
use crate::model::hotspot as hotspot_model;
use crate::oops::Object;
use crate::vm::Class;
use crate::{Addr, Progress, Result};
use std::ops::Range;

/// Which objects a walk is to meet.
#[derive(Clone, Copy)]
pub enum Among<'s> {
    All,
    /// Also those that the collector has found dead, as far as they can still be read.
    AllAndDead,
    /// The same, in some runs of whole objects, in address order.
    Within(&'s [Range<Addr>]),
    Only(&'s ObjectSet),
}

/// Shows objects to a visitor, as [`Heap::walk`] does. A heap that cannot be parsed is traced first.
pub fn scan<V: Visitor>(
    heap: &Heap<'_>,
    among: Among<'_>,
    progress: &dyn Progress,
    make: impl Fn() -> V + Sync,
    mut consume: impl FnMut(V) -> Result<()>,
) -> Result<Vec<Gap>> {
    let trace = || {
        let roots = hotspot_model::Roots::find(heap)?;
        heap.judge_trace(|| hotspot_model::reachable(heap, &roots, hotspot_model::Strength::Any, progress))
    };
    let objects = match among {
        Among::Only(objects) => Some(objects),
        _ if heap.unparsable.is_none() => None,
        _ => Some(heap.traced.get_or_make(heap.java.vm().problems(), trace)?),
    };
    let within = if let Among::Within(runs) = among { Some(runs) } else { None };
    progress.begin("Walking the heap", heap.used());
    heap.walk(objects, within, make, |visitor, bytes| {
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

/// A visitor made of two functions: `pick` adds each object to a `T`, and `finish` makes the job's result of that.
struct Picker<'p, T, R, P, F> {
    picked: T,
    result: Option<R>,
    functions: &'p (P, F),
    wants_dead: bool,
}

impl<T, R, P, F> Visitor for Picker<'_, T, R, P, F>
where
    T: Default + Send,
    R: Send,
    P: Fn(Found<'_>, &mut T) + Sync,
    F: Fn(T) -> R + Sync,
{
    const JOB: u64 = 1 << 20;

    #[inline(always)]
    fn object(&mut self, object: Found<'_>) {
        self.functions.0(object, &mut self.picked);
    }

    fn wants_dead(&self) -> bool {
        self.wants_dead
    }

    fn finish(&mut self) {
        self.result = Some(self.functions.1(std::mem::take(&mut self.picked)));
    }
}

/// Gathers what `pick` makes of each object, on all cores, and hands it to `consume` in address order.
pub fn gather<T: Default + Send>(
    heap: &Heap<'_>,
    progress: &dyn Progress,
    pick: impl Fn(Found<'_>, &mut T) + Sync,
    consume: impl FnMut(T) -> Result<()>,
) -> Result<Vec<Gap>> {
    gather_with(heap, Among::All, progress, (pick, |picked| picked), consume)
}

/// The same with a choice of objects, and a second function that the worker applies to all that it picked.
pub fn gather_with<T: Default + Send, R: Send>(
    heap: &Heap<'_>,
    among: Among<'_>,
    progress: &dyn Progress,
    functions: (impl Fn(Found<'_>, &mut T) + Sync, impl Fn(T) -> R + Sync),
    mut consume: impl FnMut(R) -> Result<()>,
) -> Result<Vec<Gap>> {
    let make = || Picker {
        picked: T::default(),
        result: None,
        functions: &functions,
        wants_dead: matches!(among, Among::AllAndDead | Among::Within(_)),
    };
    let consume = |picker: Picker<'_, _, _, _, _>| picker.result.map_or(Ok(()), &mut consume);
    scan(heap, among, progress, make, consume)
}

/// The objects of some classes, in address order.
pub fn instances<'a>(
    heap: &Heap<'a>,
    classes: &ClassSet,
    progress: &dyn Progress,
) -> Result<Vec<Object<'a>>> {
    let mut result = Vec::new();
    let pick = |object: Found<'_>, found: &mut Vec<(Addr, u32)>| {
        found.extend(classes.has(object.class).then_some((object.address, object.class)));
    };
    let object =
        |(address, class)| Object { java: heap.java, class: heap.java.classes.by_index(class), address };
    gather(heap, progress, pick, |found| {
        result.extend(found.into_iter().map(object));
        Ok(())
    })?;
    Ok(result)
}

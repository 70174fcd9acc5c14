//! Going through all objects, on all cores.

use super::{Batch, Class, Found, Gap, Image, Object, ObjectSet, Objects, Other, Space, Visitor};
use crate::{Addr, Progress, Result};
use std::ops::Range;
use std::sync::mpsc;

/// The bytes of heap in a job that grows with what it sees.
pub const GATHERING_JOB: u64 = 1 << 20;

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

/// A visitor whose own type an image need not know.
pub trait Job: Visitor {
    /// Hands it back to the analysis that made it.
    fn hand_back(self: Box<Self>);
}

struct TypedJob<V> {
    visitor: V,
    wants_dead: bool,
    home: mpsc::Sender<V>,
}

impl<V: Visitor> Job for TypedJob<V> {
    fn hand_back(self: Box<Self>) {
        self.home.send(self.visitor).unwrap_or_else(|_| unreachable!("the scan outlives its jobs"));
    }
}

impl<V: Visitor> Visitor for TypedJob<V> {
    fn job_size(&self) -> u64 {
        self.visitor.job_size()
    }

    fn wants_dead(&self) -> bool {
        self.wants_dead
    }

    fn object(&mut self, object: Found<'_>) {
        self.visitor.object(object);
    }

    fn objects(&mut self, batch: Batch<'_>) {
        self.visitor.objects(batch);
    }

    fn finish(&mut self) {
        self.visitor.finish();
    }

    fn other(&mut self, what: Other, space: &Space, size: u64) {
        self.visitor.other(what, space, size);
    }
}

/// Shows objects to visitors from `make`, and hands those to `consume` in address order. The gaps that it
/// returns have been reported.
pub fn scan<V: Visitor>(
    image: &dyn Image,
    among: Among<'_>,
    progress: &dyn Progress,
    make: impl Fn() -> V + Sync,
    mut consume: impl FnMut(V) -> Result<()>,
) -> Result<Vec<Gap>> {
    let wants_dead = matches!(among, Among::AllAndDead | Among::Within(_));
    let (home, returned) = mpsc::channel();
    let make = || Box::new(TypedJob { visitor: make(), wants_dead, home: home.clone() }) as Box<dyn Job>;
    image.walk(among, progress, &make, &mut |job| {
        job.hand_back();
        returned.try_iter().try_for_each(&mut consume)
    })
}

/// A visitor made of two functions: `pick` adds each object to a `T`, and `finish` makes the job's result of
/// that.
struct Picker<'p, T, R, P, F> {
    picked: T,
    result: Option<R>,
    pick: &'p P,
    finish: &'p F,
}

impl<T, R, P, F> Visitor for Picker<'_, T, R, P, F>
where
    T: Default + Send,
    R: Send,
    P: Fn(Found<'_>, &mut T) + Sync,
    F: Fn(T) -> R + Sync,
{
    fn job_size(&self) -> u64 {
        GATHERING_JOB
    }

    #[inline(always)]
    fn object(&mut self, object: Found<'_>) {
        (self.pick)(object, &mut self.picked);
    }

    fn finish(&mut self) {
        self.result = Some((self.finish)(std::mem::take(&mut self.picked)));
    }
}

/// Gathers what `pick` makes of each object, and hands it to `consume` in address order.
pub fn gather<T: Default + Send>(
    image: &dyn Image,
    progress: &dyn Progress,
    pick: impl Fn(Found<'_>, &mut T) + Sync,
    consume: impl FnMut(T) -> Result<()>,
) -> Result<Vec<Gap>> {
    gather_with(image, Among::All, progress, pick, |picked| picked, consume)
}

/// The same with a choice of objects, and a function that the worker applies to all that it has picked.
pub fn gather_with<T: Default + Send, R: Send>(
    image: &dyn Image,
    among: Among<'_>,
    progress: &dyn Progress,
    pick: impl Fn(Found<'_>, &mut T) + Sync,
    finish: impl Fn(T) -> R + Sync,
    mut consume: impl FnMut(R) -> Result<()>,
) -> Result<Vec<Gap>> {
    let make = || Picker { picked: T::default(), result: None, pick: &pick, finish: &finish };
    scan(image, among, progress, make, |picker| picker.result.into_iter().try_for_each(&mut consume))
}

struct Mapper<'m, T, M> {
    mapped: Vec<T>,
    map: &'m M,
}

impl<T: Send, M: Fn(Found<'_>) -> T + Sync> Visitor for Mapper<'_, T, M> {
    fn job_size(&self) -> u64 {
        GATHERING_JOB
    }

    fn object(&mut self, object: Found<'_>) {
        self.mapped.push((self.map)(object));
    }

    fn objects(&mut self, batch: Batch<'_>) {
        self.mapped.extend(batch.iter().map(self.map));
    }
}

/// Gathers one value for every object, which is quicker than picking.
pub fn map_all<T: Send>(
    image: &dyn Image,
    progress: &dyn Progress,
    map: impl Fn(Found<'_>) -> T + Sync,
    mut consume: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<Vec<Gap>> {
    let make = || Mapper { mapped: Vec::new(), map: &map };
    scan(image, Among::All, progress, make, |mapper| consume(mapper.mapped))
}

/// A set of loaded classes that is quick to test.
pub struct ClassSet(Vec<bool>);

impl ClassSet {
    pub fn new<'a>(objects: &'a dyn Objects, has: impl Fn(Class<'a>) -> bool) -> Self {
        Self(objects.classes().map(has).collect())
    }

    #[inline]
    pub fn has(&self, class: u32) -> bool {
        self.0[class as usize]
    }
}

/// The objects of the classes that pass a test, in address order.
pub fn instances<'a>(
    image: &'a dyn Image,
    is_wanted: impl Fn(Class<'a>) -> bool,
    progress: &dyn Progress,
) -> Result<Vec<Object<'a>>> {
    let objects = image.objects()?;
    let classes = ClassSet::new(objects, is_wanted);
    let mut all = Vec::new();
    let pick = |object: Found<'_>, found: &mut Vec<(Addr, u32)>| {
        if classes.has(object.class) {
            found.push((object.address, object.class));
        }
    };
    gather(image, progress, pick, |found| {
        all.extend(found.into_iter().map(|(address, class)| Object { class: objects.class(class), address }));
        Ok(())
    })?;
    Ok(all)
}

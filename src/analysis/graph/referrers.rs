//! What points at some objects. It takes one walk, and no graph.

use crate::model::{Among, Batch, Found, Image, References, Sources, Strength, Visitor, scan};
use crate::{Addr, Error, Progress, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Referrer {
    pub source: Addr,
    pub target: Addr,
}

#[derive(Default)]
pub struct Referrers {
    /// In the order of their sources.
    pub found: Vec<Referrer>,
    /// Why some objects, which may be garbage, could not be read to their end.
    pub unread: Vec<Error>,
}

/// The objects, garbage included, that refer to those that pass a test.
pub fn referrers(
    image: &dyn Image,
    is_wanted: impl Fn(Addr) -> bool + Sync,
    progress: &dyn Progress,
) -> Result<Referrers> {
    let references = image.references()?;
    let make = || Finder { references: &*references, is_wanted: &is_wanted, part: Referrers::default() };
    let mut all = Referrers::default();
    scan(image, Among::All, progress, make, |finder| {
        all.found.extend(finder.part.found);
        all.unread.extend(finder.part.unread);
        Ok(())
    })?;
    Ok(all)
}

struct Finder<'f, W> {
    references: &'f dyn References,
    is_wanted: &'f W,
    part: Referrers,
}

impl<W: Fn(Addr) -> bool> Finder<'_, W> {
    fn add(&mut self, sources: Sources<'_>) {
        let found = &mut self.part.found;
        let unread = self.references.each(sources, Strength::Any, &mut |references| {
            for reference in references.iter().filter(|reference| (self.is_wanted)(reference.target)) {
                let referrer =
                    Referrer { source: sources.address(reference.source), target: reference.target };
                if found.last() != Some(&referrer) {
                    found.push(referrer);
                }
            }
        });
        self.part.unread.extend(unread.into_iter().map(|(_, cause)| cause));
    }
}

impl<W: Fn(Addr) -> bool + Sync> Visitor for Finder<'_, W> {
    fn object(&mut self, object: Found<'_>) {
        self.add(Sources::One(object));
    }

    fn objects(&mut self, batch: Batch<'_>) {
        self.add(Sources::Walked(batch));
    }
}

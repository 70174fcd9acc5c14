//! Marking what the roots reach, through the model alone.

use crate::model::{Image, ObjectSet, Objects, References, Sources, Strength, ThreadScope};
use crate::{Addr, Progress, Result, parallel};

/// A worker that has more than this waiting gives some away.
const SHARED_ABOVE: usize = 4096;
const OBJECTS_IN_BATCH: usize = 128;

struct Tracer<'a> {
    objects: &'a dyn Objects,
    references: Box<dyn References + 'a>,
    marked: ObjectSet,
}

pub fn trace(image: &dyn Image, progress: &dyn Progress) -> Result<ObjectSet> {
    let tracer =
        Tracer { objects: image.objects()?, references: image.references()?, marked: image.empty_set()? };
    let roots = image.roots(ThreadScope::Mounted, progress)?;
    let pending = roots
        .iter()
        .map(|root| root.object)
        .filter(|&object| tracer.marked.insert(object) == Some(true))
        .collect();
    rayon::scope(|scope| tracer.run(scope, pending));
    parallel::check_interrupt()?;
    Ok(tracer.marked)
}

impl Tracer<'_> {
    fn run<'s>(&'s self, scope: &rayon::Scope<'s>, mut pending: Vec<Addr>) {
        let mut targets = Vec::new();
        while !pending.is_empty() && parallel::check_interrupt().is_ok() {
            let batch = pending.split_off(pending.len().saturating_sub(OBJECTS_IN_BATCH));
            let unread = self.references.each(Sources::At(&batch), Strength::Strong, &mut |references| {
                targets.clear();
                targets.extend(references.iter().map(|reference| reference.target));
                self.marked.insert_all(&mut targets, &mut pending);
            });
            self.objects.problems().report_all(unread.into_iter().map(|(_, cause)| cause));
            while pending.len() > SHARED_ABOVE {
                let some = pending.split_off(pending.len() - SHARED_ABOVE / 2);
                scope.spawn(move |scope| self.run(scope, some));
            }
        }
    }
}

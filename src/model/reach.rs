//! Marking what the roots reach, through the model alone.

use crate::model::{Image, ObjectSet, Sources, Strength, ThreadScope};
use crate::{Progress, Result, parallel};

const OBJECTS_IN_BATCH: usize = 128;

pub fn trace(image: &dyn Image, progress: &dyn Progress) -> Result<ObjectSet> {
    let (objects, references, marked) = (image.objects()?, image.references()?, image.empty_set()?);
    let roots = image.roots(ThreadScope::Mounted, progress)?;
    let pending = roots.iter().map(|root| root.object).filter(|&object| marked.insert(object) == Some(true));
    parallel::drain(pending.collect(), Vec::new, |targets, pending| {
        let batch = pending.split_off(pending.len().saturating_sub(OBJECTS_IN_BATCH));
        let unread = references.each(Sources::At(&batch), Strength::Strong, &mut |references| {
            targets.clear();
            targets.extend(references.iter().map(|reference| reference.target));
            marked.insert_all(targets, pending);
        });
        objects.problems().report_all(unread.into_iter().map(|(_, cause)| cause));
    })?;
    Ok(marked)
}

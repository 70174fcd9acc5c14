//! An HPROF heap dump, and what has been learnt of it.

use super::{Reuse, Work};
use crate::analysis::graph;
use crate::model::Objects;
use crate::model::heap_dump::HeapDump;
use crate::target::Locator;
use crate::{Problems, Result};
use std::path::PathBuf;

pub struct OpenDump {
    pub heap: HeapDump,
    pub path: PathBuf,
    pub locator: Locator,
    pub reuse: Reuse,
    pub graph: graph::Cache,
}

impl OpenDump {
    pub(super) fn perform(&self, work: &mut dyn Work) -> Result<()> {
        work.check(Some(&self.path))?;
        work.note(self.heap.assumptions());
        work.problems().report_all(self.heap.defects.iter().cloned());
        let outcome = work.read_dump(self);
        self.report_losses(work.problems());
        outcome
    }

    /// Hands over the losses that reading has met since the last call.
    pub fn report_losses(&self, problems: &Problems) {
        problems.take_from(Objects::problems(&self.heap));
    }
}

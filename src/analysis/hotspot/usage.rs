//! How much of the heap is in use.

use crate::analysis::histogram;
use crate::heap::{Contents, Heap, Role, Space};
use crate::model::hotspot::HotSpot;
use crate::vm::Vm;
use crate::{Progress, Result};
use serde::Serialize;

#[derive(Serialize)]
pub struct SpaceUsage {
    #[serde(flatten)]
    pub space: Space,
    pub used: u64,
    pub capacity: u64,
}

impl SpaceUsage {
    /// JDK 7's permanent generation, which `-Xmx` does not count.
    pub fn is_permanent(&self) -> bool {
        self.space.role == Role::Perm
    }
}

/// From the spaces' bounds alone, so CMS's free chunks count as used.
pub fn by_bounds(vm: &Vm) -> Result<Vec<SpaceUsage>> {
    let spaces = Space::list(vm)?;
    let usage = |space: Space| SpaceUsage { used: space.used(), capacity: space.end - space.bottom, space };
    Ok(spaces.into_iter().map(usage).collect())
}

/// CMS's spaces have no top, so for those this takes a walk of the heap.
pub fn exact(hotspot: &HotSpot, progress: &dyn Progress) -> Result<Vec<SpaceUsage>> {
    let mut spaces = by_bounds(&hotspot.jvm)?;
    let has_free_list = |usage: &SpaceUsage| usage.space.contents == Contents::FreeList;
    if spaces.iter().any(has_free_list) {
        let histogram = histogram::by_space(hotspot, None, progress)?;
        for usage in spaces.iter_mut().filter(|usage| has_free_list(usage)) {
            usage.used = histogram.bytes_in(usage.space.name);
        }
    }
    Ok(spaces)
}

/// `-Xmx`, in bytes.
pub fn limit(vm: &Vm) -> Option<u64> {
    vm.flag_number("MaxHeapSize").map(|bytes| bytes as u64)
}

/// Whether a walk meets fillers that look like the program's `int[]`. From JDK 19 it does not.
pub fn has_disguised_fillers(heap: &Heap<'_>) -> bool {
    heap.unparsable.is_none() && heap.java.classes.find("jdk.internal.vm.FillerObject").is_none()
}

//! The states of Shenandoah's regions.

use super::{Build, MOST_REGIONS};
use crate::error::failure;
use crate::target::Memory;
use crate::{Addr, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionState {
    Free,
    Trash,
    Regular,
    Pinned,
    CollectionSet,
    HumongousStart,
    HumongousContinuation,
}

const STATES: [(&str, RegionState); 10] = [
    ("_empty_uncommitted", RegionState::Free),
    ("_empty_committed", RegionState::Free),
    ("_trash", RegionState::Trash),
    ("_regular", RegionState::Regular),
    ("_pinned", RegionState::Pinned),
    ("_cset", RegionState::CollectionSet),
    ("_pinned_cset", RegionState::CollectionSet),
    ("_humongous_start", RegionState::HumongousStart),
    ("_pinned_humongous_start", RegionState::HumongousStart),
    ("_humongous_cont", RegionState::HumongousContinuation),
];

/// The address and state of each region's record.
pub fn regions(build: &Build, memory: &Memory) -> Result<Vec<(Addr, RegionState)>> {
    let field = |name| build.structs.field(name);
    let (heap, state) = (
        field("Universe::_collectedHeap")?.pointer(memory, Addr::NULL)?,
        field("ShenandoahHeapRegion::_state")?,
    );
    let numbers =
        STATES.map(|(name, _)| build.structs.constant(&format!("ShenandoahHeapRegion::{name}")).ok());
    let count = field("ShenandoahHeap::_num_regions")?.read(memory, heap)?.min(MOST_REGIONS);
    let read = |region| {
        let state = memory.u32(state.at(region))?;
        let known = numbers.iter().position(|&number| number == Some(state.into()));
        Ok((
            region,
            STATES[known.ok_or_else(|| failure!("a Shenandoah region has the unknown state {state}"))?].1,
        ))
    };
    memory
        .pointers(field("ShenandoahHeap::_regions")?.pointer(memory, heap)?, count)?
        .into_iter()
        .map(read)
        .collect()
}

/// Whether a reference may name an old copy, which is always in the collection set.
pub(super) fn may_forward(build: &Build, memory: &Memory) -> bool {
    regions(build, memory)
        .map_or(true, |all| all.iter().any(|&(_, state)| state == RegionState::CollectionSet))
}

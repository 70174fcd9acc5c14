//! `ShenandoahHeapRegion` (shenandoahHeapRegion.hpp), whose members the backports to JDK 8 and 11 leave out.
//!
//! The check is that the regions tile the heap in order, each in a known state.

use crate::error::bail;
use crate::target::Memory;
use crate::vm::{Build, Field, MOST_REGIONS, Structs};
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

pub struct Region {
    pub bottom: Addr,
    pub top: Addr,
    pub end: Addr,
    pub state: RegionState,
}

/// In the order of `ShenandoahHeapRegion::RegionState`.
const STATES: [(&str, RegionState); 10] = [
    ("_empty_uncommitted", RegionState::Free),
    ("_empty_committed", RegionState::Free),
    ("_regular", RegionState::Regular),
    ("_humongous_start", RegionState::HumongousStart),
    ("_humongous_cont", RegionState::HumongousContinuation),
    ("_pinned_humongous_start", RegionState::HumongousStart),
    ("_cset", RegionState::CollectionSet),
    ("_pinned", RegionState::Pinned),
    ("_pinned_cset", RegionState::CollectionSet),
    ("_trash", RegionState::Trash),
];

/// Where a `ShenandoahHeapRegion` keeps what.
struct Layout {
    /// In the `ShenandoahHeap`.
    regions: u64,
    bottom: u64,
    top: u64,
    end: u64,
    state: u64,
    state_numbers: Vec<i64>,
}

impl Layout {
    fn exported(structs: &Structs) -> Result<Self> {
        let offset =
            |name: &str| structs.field(&format!("ShenandoahHeapRegion::{name}")).map(|field| field.offset);
        let number = |(name, _): &(&str, _)| structs.constant(&format!("ShenandoahHeapRegion::{name}"));
        Ok(Self {
            regions: structs.field("ShenandoahHeap::_regions")?.offset,
            bottom: offset("_bottom")?,
            top: offset("_top")?,
            end: offset("_end")?,
            state: offset("_state")?,
            state_numbers: STATES.iter().map(number).collect::<Result<_>>()?,
        })
    }

    /// A region starts {index, bottom, end, new top, a `double`, state, top}. Their array follows their
    /// count.
    fn of_backport(count: Field, word: u64) -> Self {
        Self {
            regions: count.offset + word,
            bottom: word,
            end: 2 * word,
            state: 4 * word + 8,
            top: 5 * word + 8,
            state_numbers: (0..STATES.len() as i64).collect(),
        }
    }
}

/// In address order.
pub fn regions(build: &Build, memory: &Memory) -> Result<Vec<Region>> {
    let field = |name| build.structs.field(name);
    let heap = field("Universe::_collectedHeap")?.pointer(memory, Addr::NULL)?;
    let count = field("ShenandoahHeap::_num_regions")?;
    let size = field("ShenandoahHeapRegion::RegionSizeBytes")?.read(memory, Addr::NULL)?;
    let layout = if build.structs.has("ShenandoahHeap::_regions") {
        Layout::exported(&build.structs)?
    } else {
        Layout::of_backport(count, memory.word_size())
    };
    let records = memory.pointer(heap + layout.regions)?;
    let mut regions = Vec::<Region>::new();
    for record in memory.pointers(records, count.read(memory, heap)?.min(MOST_REGIONS))? {
        let bottom = memory.pointer(record + layout.bottom)?;
        let end = memory.pointer(record + layout.end)?;
        let number = memory.i32(record + layout.state)?;
        let state = layout.state_numbers.iter().position(|&known| known == i64::from(number));
        let is_next = end - bottom == size && regions.last().is_none_or(|last| last.end == bottom);
        let (Some(state), true) = (state, is_next) else {
            bail!("the Shenandoah region at {record} is damaged or of an unknown layout");
        };
        let (_, state) = STATES[state];
        regions.push(Region { bottom, top: memory.pointer(record + layout.top)?, end, state });
    }
    Ok(regions)
}

/// Whether a reference may name an old copy, which is always in the collection set.
pub(in crate::vm) fn may_forward(build: &Build, memory: &Memory) -> Result<bool> {
    Ok(regions(build, memory)?.iter().any(|region| region.state == RegionState::CollectionSet))
}

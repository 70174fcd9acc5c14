//! G1's regions.

use super::{Adapter, Division, FullCollection, Pauses, generations, required};
use crate::heap::{Contents, Phase, Role, Space};
use crate::vm::unexported::CollectorMarks;
use crate::vm::unexported::g1_bitmap::{self, Marking};
use crate::vm::unexported::g1_region::{self, RegionType};
use crate::vm::{MOST_REGIONS, Vm, quirks};
use crate::{Addr, Harmless, Result};

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |vm| g1_bitmap::find(vm, Marking::Previous),
    unparsable: |_| None,
    evacuates_concurrently: false,
    pauses: Pauses::Counted { young: Phase::YoungOrMixed },
    full: FullCollection {
        bitmap: full_collection_bitmap,
        bits_per_object: 1,
        order: &[],
        is_shared_out: true,
        has_summary_data: false,
        raises_tops_last: false,
    },
};

fn full_collection_bitmap(vm: &Vm) -> Result<Option<CollectorMarks>> {
    if !quirks::g1_full_collection_has_bitmap(vm) {
        return Ok(None);
    }
    required(g1_bitmap::find(vm, Marking::Next)?).map(Some)
}

fn division(vm: &Vm) -> Result<Division> {
    let memory = vm.memory();
    let mut regions: Vec<(u32, Addr)> = (0..).zip(region_table(vm)?).collect();
    regions.retain(|(_, region)| !region.is_null());

    let bottom = vm.structs.field("G1HeapRegion::_bottom")?;
    let top = vm.structs.field("G1HeapRegion::_top|G1OffsetTableContigSpace::_top|ContiguousSpace::_top")?;
    let size = vm.global("G1HeapRegion::GrainBytes")?;
    let types = TypeField::resolve(vm, &regions)?;
    // The marks of a humongous object may lie past its first region.
    let mut ordinary = regions.clone();
    ordinary.retain(|&(_, region)| {
        !matches!(types.of(vm, region), Ok(RegionType::StartsHumongous | RegionType::ContinuesHumongous))
    });
    let marked_below = g1_region::marked_below_offset(vm, &ordinary, types.offset(), size)?;
    let mut spaces = Vec::new();
    for &(_, region) in &regions {
        let bottom = bottom.pointer(memory, region)?;
        // Before JDK 9, the first region's top is the end of the whole humongous object.
        let top = top.pointer(memory, region)?;
        let new = |role, contents| Space::new(role, [bottom, top, bottom + size], contents);
        let mut space = match types.of(vm, region)? {
            RegionType::Free => new(Role::Free, Contents::Nothing),
            // JDK 7 has no tag for a free region.
            RegionType::Old if top == bottom => new(Role::Free, Contents::Nothing),
            RegionType::Old => new(Role::Old, Contents::Objects),
            RegionType::Eden => new(Role::Eden, Contents::Objects),
            RegionType::Survivor => new(Role::Survivor, Contents::Objects),
            RegionType::Archive => new(Role::Archive, Contents::Objects),
            RegionType::StartsHumongous => new(Role::Humongous, Contents::Single),
            RegionType::ContinuesHumongous => new(Role::Humongous, Contents::Continuation),
        };
        if space.role == Role::Old
            && let Some(offset) = marked_below
        {
            space.marked_below = memory.pointer(region + offset)?.min(top);
        }
        spaces.push(space);
    }
    if let Some(perm) = generations::compacting_perm(vm)? {
        spaces.push(perm);
    }
    Ok(spaces.into())
}

/// Each `G1HeapRegion`, by its index. Null for one that was never committed.
fn region_table(vm: &Vm) -> Result<Vec<Addr>> {
    let heap = vm.heap()?;
    let read = |table, base, length| -> Result<Vec<Addr>> {
        Ok(vm.memory().pointers(vm.pointer(table, base)?, vm.read(table, length)?.min(MOST_REGIONS))?)
    };
    let Ok(mut manager) = vm.member(heap, "G1CollectedHeap::_hrm") else {
        let sequence = vm.member(heap, "G1CollectedHeap::_hrs")?;
        return read(sequence, "HeapRegionSeq::_regions", "HeapRegionSeq::_length");
    };
    // Some releases from JDK 12 to 15 have two kinds of manager, and so a pointer to one.
    if vm.structs.type_of("G1CollectedHeap::_hrm")?.ends_with('*') {
        manager = vm.memory().pointer(manager)?;
    }
    let table = vm.member(manager, "G1HeapRegionManager::_regions")?;
    read(table, "G1HeapRegionTable::_base", "G1HeapRegionTable::_length")
}

/// By the low three bits of a tag.
const TAGS: [RegionType; 8] = [
    RegionType::Free,
    RegionType::Free,
    RegionType::Eden,
    RegionType::Survivor,
    RegionType::StartsHumongous,
    RegionType::ContinuesHumongous,
    RegionType::Old,
    RegionType::Old,
];

/// Where a region says what it is used for.
enum TypeField {
    Tag {
        offset: u64,
        old: u32,
        archive: u32,
    },
    /// The offset of the region's index.
    NearIndex(u64),
}

impl TypeField {
    fn resolve(vm: &Vm, regions: &[(u32, Addr)]) -> Result<Self> {
        if let Ok(field) = vm.structs.field("G1HeapRegion::_type") {
            let mask = |name: &str| {
                vm.structs.constant(&format!("G1HeapRegionType::{name}Mask")).map(|it| it as u32)
            };
            return Ok(Self::Tag {
                offset: field.offset,
                old: mask("Old")?,
                archive: mask("Archive").if_exported()?.unwrap_or(0),
            });
        }
        Ok(Self::NearIndex(g1_region::index_offset(vm, regions)?))
    }

    fn offset(&self) -> u64 {
        let (Self::Tag { offset, .. } | Self::NearIndex(offset)) = self;
        *offset
    }

    fn of(&self, vm: &Vm, region: Addr) -> Result<RegionType> {
        Ok(match *self {
            Self::NearIndex(offset) => quirks::g1_region_type(vm, region + offset)?,
            Self::Tag { offset, old, archive } => match vm.memory().u32(region + offset)? {
                tag if tag & archive != 0 => RegionType::Archive,
                tag if tag & old != 0 => RegionType::Old,
                tag => TAGS[tag as usize % TAGS.len()],
            },
        })
    }
}

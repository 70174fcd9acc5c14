//! G1's regions.

use super::generations;
use crate::heap::{Contents, MOST_REGIONS, Space};
use crate::vm::unexported::g1_region;
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result};

pub fn regions(vm: &Vm) -> Result<Vec<Space>> {
    let (heap, memory) = (vm.heap()?, vm.memory());
    let (table, count) = match vm.member(heap, "G1CollectedHeap::_hrm") {
        Ok(manager) => {
            // Some releases from JDK 12 to 15 have two kinds of manager, and so a pointer to one.
            let is_pointer = vm.structs.type_of("G1CollectedHeap::_hrm")?.ends_with('*');
            let manager = if is_pointer { memory.pointer(manager)? } else { manager };
            let table = vm.member(manager, "G1HeapRegionManager::_regions")?;
            (vm.pointer(table, "G1HeapRegionTable::_base")?, vm.read(table, "G1HeapRegionTable::_length")?)
        }
        Err(_) => {
            let list = vm.member(heap, "G1CollectedHeap::_hrs")?;
            (vm.pointer(list, "HeapRegionSeq::_regions")?, vm.read(list, "HeapRegionSeq::_length")?)
        }
    };
    let mut regions: Vec<(u32, Addr)> = (0..).zip(memory.pointers(table, count.min(MOST_REGIONS))?).collect();
    regions.retain(|(_, region)| !region.is_null());

    let bottom = vm.structs.field("G1HeapRegion::_bottom")?;
    let top = vm.structs.field("G1HeapRegion::_top|G1OffsetTableContigSpace::_top|ContiguousSpace::_top")?;
    let size = vm.global("G1HeapRegion::GrainBytes")?;
    let kind = Kind::resolve(vm, &regions)?;
    // The marks of a humongous object may lie past its first region.
    let ordinary = regions
        .iter()
        .copied()
        .filter(|&(_, region)| !matches!(kind.of(vm, region), Ok("humongous" | "continues humongous")));
    let marked_below =
        g1_region::marked_below_offset(vm, &ordinary.collect::<Vec<_>>(), kind.offset(), size)?;
    let mut spaces = Vec::new();
    for &(_, region) in &regions {
        let (bottom, top) = (bottom.pointer(memory, region)?, top.pointer(memory, region)?);
        let (name, contents) = match kind.of(vm, region)? {
            "humongous" => ("humongous", Contents::Single),
            "continues humongous" => ("humongous", Contents::Continuation),
            // JDK 7 has no tag for a free region.
            name if name == "free" || (name == "old" && top == bottom) => ("free", Contents::Nothing),
            name => (name, Contents::Objects),
        };
        // Before JDK 9, the first region's top is the end of the whole humongous object.
        let space = Space::new(name, [bottom, top, bottom + size], contents);
        let limit = marked_below
            .filter(|_| name == "old")
            .map(|offset| memory.pointer(region + offset))
            .transpose()?;
        spaces.push(Space { marked_below: limit.map_or(bottom, |limit| limit.min(top)), ..space });
    }
    if let Some(perm) = vm.pointer(heap, "SharedHeap::_perm_gen").if_exported()? {
        spaces.push(generations::compacted(vm, "perm", vm.pointer(perm, "CompactingPermGen::_gen")?)?);
    }
    Ok(spaces)
}

/// Where a region says what it is used for.
enum Kind {
    Tag {
        offset: u64,
        old: u32,
        archive: u32,
    },
    /// The offset of the region's index.
    NearIndex(u64),
}

impl Kind {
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

    fn of(&self, vm: &Vm, region: Addr) -> Result<&'static str> {
        Ok(match *self {
            Self::NearIndex(offset) => quirks::g1_region_type(vm, region + offset)?,
            Self::Tag { offset, old, archive } => match vm.memory().u32(region + offset)? {
                tag if tag & archive != 0 => "archive",
                tag if tag & old != 0 => "old",
                tag => ["free", "free", "eden", "survivor", "humongous", "continues humongous", "old", "old"]
                    [tag as usize & 7],
            },
        })
    }
}

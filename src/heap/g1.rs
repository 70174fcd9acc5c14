//! G1's regions.

use super::marks::CollectorMarks;
use super::{Contents, MOST_REGIONS, Space, generations};
use crate::error::failure;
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
    let marked_below = marked_below_offset(vm, &ordinary.collect::<Vec<_>>(), kind.offset(), size)?;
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

/// Where a region keeps the address below which the last marking decides what is alive. It is not exported, but is
/// among the first members after the type that always point into the region: up to JDK 19 the first of a pair, for
/// the previous and the next marking, and later the last.
fn marked_below_offset(
    vm: &Vm,
    regions: &[(u32, Addr)],
    after: u64,
    region_size: u64,
) -> Result<Option<u64>> {
    let (memory, word, bottom) = (vm.memory(), vm.word_size(), vm.structs.field("G1HeapRegion::_bottom")?);
    let points_inside = |offset| {
        regions.iter().all(|&(_, region)| {
            match (memory.pointer(region + offset), bottom.pointer(memory, region)) {
                (Ok(value), Ok(bottom)) => value - bottom <= region_size && value.0.is_multiple_of(word),
                _ => false,
            }
        })
    };
    let mut offsets =
        (after.next_multiple_of(word)..vm.structs.size("G1HeapRegion")?.min(4096)).step_by(word as usize);
    Ok(match vm.flag_is_on("ClassUnloadingWithConcurrentMark") {
        false => None,
        true if quirks::g1_has_two_bitmaps(vm) => {
            offsets.find(|&offset| points_inside(offset) && points_inside(offset + word))
        }
        true => offsets.find(|&offset| points_inside(offset) && !points_inside(offset + word)),
    })
}

/// The bitmap of the last finished marking.
pub fn marks(vm: &Vm) -> Result<Option<CollectorMarks>> {
    bitmap(vm, Marking::Finished)
}

pub fn full_collection_marks(vm: &Vm) -> Result<Option<CollectorMarks>> {
    bitmap(vm, Marking::Next)
}

#[derive(Clone, Copy)]
enum Marking {
    Finished,
    Next,
}

/// Bitmaps are not exported, but some member of the heap leads to an object that describes each as {heap start, heap
/// words, …, bitmap, bits}. Where there are two, the last pair of pointers to them names the finished one and the next.
fn bitmap(vm: &Vm, marking: Marking) -> Result<Option<CollectorMarks>> {
    let (memory, word, heap) = (vm.memory(), vm.word_size(), vm.heap()?);
    let members = memory.pointers(heap, vm.structs.size("G1CollectedHeap")?.min(1 << 16) / word)?;
    let heap_start = vm.heap_range()?.start;
    let bitmap = |words: &[Addr]| {
        let bits = Addr(
            words[1].0.checked_mul(word).filter(|&bytes| bytes > 0 && words[0] == heap_start)?
                / vm.format.alignment,
        );
        words[3..]
            .windows(2)
            .find(|it| it[1] == bits && it[0] != heap_start && !it[0].is_null())
            .map(|it| it[0])
    };
    let in_marker = |marker: Addr| {
        let words = memory.pointers(marker, 96).guess()?;
        let mut bitmaps =
            (0..).zip(words.windows(9)).filter_map(|(index, it)| Some((marker + index * word, bitmap(it)?)));
        if !quirks::g1_has_two_bitmaps(vm) {
            return bitmaps.next().map(|(_, bitmap)| bitmap);
        }
        let pair = [bitmaps.next()?, bitmaps.next()?];
        let named =
            |pointer: Addr| pair.iter().find(|(at, _)| *at - pointer <= word).map(|&(_, bitmap)| bitmap);
        let last = words.windows(2).rposition(|it| named(it[0]).is_some() && named(it[1]).is_some())?;
        named(words[last + marking as usize])
            .filter(|_| last + 2 < words.len() && words[last] != words[last + 1])
    };
    Ok(members.into_iter().find_map(in_marker).map(|bitmap| CollectorMarks { bitmap, heap_start }))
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
        let is_index = |offset: &u64| {
            regions.iter().all(|&(index, region)| vm.memory().u32(region + *offset) == Ok(index))
        };
        let offset = (0..vm.structs.size("G1HeapRegion")?.min(4096)).step_by(4).find(is_index);
        offset
            .map(Self::NearIndex)
            .ok_or_else(|| failure!("this JVM's G1 regions are damaged or of an unknown layout"))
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

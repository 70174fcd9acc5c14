//! Members of a `G1HeapRegion` (g1HeapRegion.hpp; heapRegion.hpp in older releases).
//!
//! The check is that an offset must fit every region.

use crate::error::failure;
use crate::vm::{Vm, quirks};
use crate::{Addr, Result};

const LARGEST_REGION_RECORD: u64 = 4096;

/// A `G1HeapRegionType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionType {
    Free,
    Eden,
    Survivor,
    StartsHumongous,
    ContinuesHumongous,
    Old,
    Archive,
}

/// The offset of a region's own index. JDK 7 to 9 export no type, which lies at a fixed distance from that.
/// `regions` has each record's address after its index.
pub fn index_offset(vm: &Vm, regions: &[(u32, Addr)]) -> Result<u64> {
    let holds_index =
        |&offset: &u64| regions.iter().all(|&(index, region)| vm.memory().u32(region + offset) == Ok(index));
    let found = (0..record_size(vm)?).step_by(size_of::<u32>()).find(holds_index);
    found.ok_or_else(|| failure!("this JVM's G1 regions are damaged or of an unknown layout"))
}

/// The offset of the address below which only marked objects can be parsed, if marking unloads classes.
///
/// It is in the first run of members after the offset `after` that point into their region. Up to JDK 19 it
/// is `_prev_top_at_mark_start` (TAMS), the first of a pair. Later it is `_parsable_bottom`, the last of the
/// run.
pub fn marked_below_offset(
    vm: &Vm,
    regions: &[(u32, Addr)],
    after: u64,
    region_size: u64,
) -> Result<Option<u64>> {
    let memory = vm.memory();
    let word = vm.word_size();
    let bottom = vm.structs.field("G1HeapRegion::_bottom")?;
    let points_inside = |offset| {
        regions.iter().all(|&(_, region)| {
            match (memory.pointer(region + offset), bottom.pointer(memory, region)) {
                (Ok(value), Ok(bottom)) => value - bottom <= region_size && value.0.is_multiple_of(word),
                _ => false,
            }
        })
    };
    let mut offsets = (after.next_multiple_of(word)..record_size(vm)?).step_by(word as usize);
    if !vm.flag_is_on("ClassUnloadingWithConcurrentMark") {
        return Ok(None);
    }
    let is_first_of_pair = quirks::g1_has_two_bitmaps(vm);
    Ok(offsets.find(|&offset| points_inside(offset) && points_inside(offset + word) == is_first_of_pair))
}

fn record_size(vm: &Vm) -> Result<u64> {
    Ok(vm.structs.size("G1HeapRegion")?.min(LARGEST_REGION_RECORD))
}

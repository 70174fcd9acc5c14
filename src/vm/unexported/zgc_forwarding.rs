//! What ZGC leaves out on the way to its forwardings: `ZGeneration` (zGeneration.hpp, from JDK 21), and
//! `ZForwarding::_ref_count` (zForwarding.hpp, from JDK 27).

use crate::error::{bail, failure};
use crate::target::Memory;
use crate::vm::{Field, MOST_REGIONS, Structs};
use crate::{Addr, Result};

/// `ZGenerationId`.
const YOUNG: u8 = 0;
const OLD: u8 = 1;
/// `_done` and the members for remembered sets follow `_ref_count`.
const REF_COUNT_FROM_END: u64 = 48;
/// Each thread that relocates a page holds one reference to its forwarding.
const MOST_REFERENCES: u64 = 1 << 16;

/// The array of each generation's `ZForwardingTable`.
#[derive(Clone, Copy)]
pub struct GenerationTables {
    pub young: Addr,
    pub old: Addr,
}

/// Each generation lies inside the `ZHeap`, and starts {id, page allocator, page table, granules, array}. The
/// check is that the two pointers are those of the heap's own members.
pub fn generation_tables(structs: &Structs, memory: &Memory, heap: Addr) -> Result<GenerationTables> {
    let own =
        [structs.field("ZHeap::_page_allocator")?.at(heap), structs.field("ZHeap::_page_table")?.at(heap)];
    let words = memory.pointers(heap, structs.size("ZHeap")? / 8)?;
    let table_of = |wanted: u8| {
        for &[Addr(id), allocator, pages, Addr(granules), array] in words.array_windows() {
            if id as u8 == wanted && [allocator, pages] == own && (1..=MOST_REGIONS).contains(&granules) {
                return Ok(array);
            }
        }
        Err(failure!("this JVM's ZGC generations are damaged or of an unknown layout"))
    };
    Ok(GenerationTables { young: table_of(YOUNG)?, old: table_of(OLD)? })
}

pub fn ref_count_field(structs: &Structs) -> Result<Field> {
    let offset = structs.size("ZForwarding")?.wrapping_sub(REF_COUNT_FROM_END);
    Ok(Field { offset, size: 4, is_handle: false })
}

/// Reads a forwarding's count. One that is zero by chance, in some other member, would have no `_done` flag
/// after it, which generational ZGC has.
pub fn checked_ref_count(
    memory: &Memory,
    field: Field,
    forwarding: Addr,
    is_generational: bool,
) -> Result<i64> {
    let count = field.signed(memory, forwarding)?;
    let lacks_flag = is_generational && memory.u8(field.at(forwarding) + field.size)? > 1;
    if count.unsigned_abs() > MOST_REFERENCES || lacks_flag {
        bail!("the ZForwarding at {forwarding} is damaged or of an unknown layout");
    }
    Ok(count)
}

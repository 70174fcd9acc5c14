//! ZGC's pages.

use crate::heap::{Contents, MOST_REGIONS, Space};
use crate::vm::{Field, GRANULE_SHIFT, Vm};
use crate::{Addr, Harmless, Result};

pub fn pages(vm: &Vm) -> Result<Vec<Space>> {
    let (Some(zgc), memory) = (vm.references.zgc(), vm.memory()) else { return Ok(Vec::new()) };
    let field = |name: &str| vm.structs.field(&name.replace('Z', &zgc.prefix.to_string()));
    let table = field("ZHeap::_page_table|ZHeap::_pagetable")?.at(zgc.heap);
    let map = field("ZGranuleMapForPageTable::_map|ZAddressRangeMapForPageTable::_map")?;
    // There is a slot for each granule. After JDK 11 their number comes before them.
    let slots = if map.offset == 0 {
        (zgc.range().end - zgc.range().start) >> GRANULE_SHIFT
    } else {
        memory.word(table)?
    };
    let table = map.pointer(memory, table)?;
    let (kind, span) = (field("ZPage::_type")?, field("ZPage::_virtual")?);
    // JDK 11 does not export the top, which follows the two bounds.
    let top =
        field("ZPage::_top").if_exported()?.unwrap_or(Field { offset: span.offset + 16, size: 8, ..span });
    let (start, end) =
        (field("ZVirtualMemory::_start")?, field("ZVirtualMemory::_end|ZVirtualMemory::_size")?);
    let end_is_size = field("ZVirtualMemory::_size").is_ok();

    let mut pages = memory.pointers(table, slots.min(MOST_REGIONS))?;
    pages.dedup();
    let mut spaces = Vec::new();
    // On JDK 11 the low bit of a slot is a flag.
    for page in pages.into_iter().filter_map(|slot| Addr(slot.0 & !1).non_null()) {
        let start = start.read(memory, span.at(page))?;
        let size = end.read(memory, span.at(page))?.wrapping_sub(if end_is_size { 0 } else { start });
        let bottom = zgc.address(start);
        let bounds = [bottom, bottom + top.read(memory, page)?.wrapping_sub(start), bottom + size];
        let space = match memory.u8(kind.at(page))? {
            0 => Space::new("small", bounds, Contents::Objects),
            1 => Space::new("medium", bounds, Contents::Objects),
            _ => Space::new("large", bounds, Contents::Single),
        };
        spaces.push(Space { is_evacuating: zgc.is_relocating(memory, bottom)?, ..space });
    }
    Ok(spaces)
}

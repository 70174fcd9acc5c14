//! ZGC's pages.

use super::{Adapter, Division, FullCollection, Pauses};
use crate::heap::{Contents, Role, Space};
use crate::vm::{Field, GRANULE_SHIFT, MOST_REGIONS, Vm};
use crate::{Addr, Harmless, Result};

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |_| Ok(None),
    unparsable: |_| Some("ZGC's pages cannot be walked"),
    evacuates_concurrently: true,
    pauses: Pauses::Unknown,
    full: FullCollection::NEVER,
};

/// `ZPageType`.
const SMALL: u8 = 0;
const MEDIUM: u8 = 1;

fn division(vm: &Vm) -> Result<Division> {
    let memory = vm.memory();
    let Some(zgc) = vm.references.zgc() else { return Ok(Division::default()) };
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
    let kind = field("ZPage::_type")?;
    let span = field("ZPage::_virtual")?;
    // JDK 11 does not export the top, which follows the two bounds.
    let top =
        field("ZPage::_top").if_exported()?.unwrap_or(Field { offset: span.offset + 16, size: 8, ..span });
    let start = field("ZVirtualMemory::_start")?;
    let end = field("ZVirtualMemory::_end|ZVirtualMemory::_size")?;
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
            SMALL => Space::new(Role::Small, bounds, Contents::Objects),
            MEDIUM => Space::new(Role::Medium, bounds, Contents::Objects),
            _ => Space::new(Role::Large, bounds, Contents::Single),
        };
        spaces.push(Space { is_evacuating: zgc.is_relocating(memory, bottom)?, ..space });
    }
    Ok(spaces.into())
}

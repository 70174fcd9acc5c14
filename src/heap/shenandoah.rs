//! Shenandoah's regions.

use super::{Contents, Space};
use crate::Result;
use crate::vm::Vm;
use crate::vm::shenandoah::{self, RegionState};

pub fn regions(vm: &Vm) -> Result<Vec<Space>> {
    let field = |name| vm.structs.field(&format!("ShenandoahHeapRegion::{name}"));
    let (bottom, top, end, memory) = (field("_bottom")?, field("_top")?, field("_end")?, vm.memory());
    let read = |(region, state)| {
        let (name, contents) = match state {
            RegionState::Free => ("free", Contents::Nothing),
            RegionState::Trash => ("trash", Contents::Nothing),
            RegionState::Regular => ("regular", Contents::Objects),
            RegionState::Pinned => ("pinned", Contents::Objects),
            RegionState::CollectionSet => ("collection set", Contents::Objects),
            RegionState::HumongousStart => ("humongous", Contents::Single),
            RegionState::HumongousContinuation => ("humongous", Contents::Continuation),
        };
        let bounds =
            [bottom.pointer(memory, region)?, top.pointer(memory, region)?, end.pointer(memory, region)?];
        Ok(Space { is_evacuating: state == RegionState::CollectionSet, ..Space::new(name, bounds, contents) })
    };
    shenandoah::regions(vm, memory)?.into_iter().map(read).collect()
}

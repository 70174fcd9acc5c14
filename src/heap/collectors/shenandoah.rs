//! Shenandoah's regions.

use crate::Result;
use crate::heap::{Contents, Space};
use crate::vm::Vm;
use crate::vm::unexported::shenandoah_regions::{self, Region, RegionState};

pub fn regions(vm: &Vm) -> Result<Vec<Space>> {
    let read = |Region { bottom, top, end, state }| {
        let (name, contents) = match state {
            RegionState::Free => ("free", Contents::Nothing),
            RegionState::Trash => ("trash", Contents::Nothing),
            RegionState::Regular => ("regular", Contents::Objects),
            RegionState::Pinned => ("pinned", Contents::Objects),
            RegionState::CollectionSet => ("collection set", Contents::Objects),
            RegionState::HumongousStart => ("humongous", Contents::Single),
            RegionState::HumongousContinuation => ("humongous", Contents::Continuation),
        };
        Space {
            is_evacuating: state == RegionState::CollectionSet,
            ..Space::new(name, [bottom, top, end], contents)
        }
    };
    Ok(shenandoah_regions::regions(vm, vm.memory())?.into_iter().map(read).collect())
}

//! Shenandoah's regions.

use super::{Adapter, Division, FullCollection, Pauses, required};
use crate::Result;
use crate::heap::{Contents, Role, Space};
use crate::vm::Vm;
use crate::vm::unexported::shenandoah_bitmap;
use crate::vm::unexported::shenandoah_regions::{self, Region, RegionState};

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |_| Ok(None),
    unparsable,
    evacuates_concurrently: true,
    pauses: Pauses::FullWithoutCollectionSet,
    full: FullCollection {
        bitmap: |vm| required(shenandoah_bitmap::find(vm)?).map(Some),
        bits_per_object: shenandoah_bitmap::BITS_PER_OBJECT,
        order: &[],
        is_shared_out: true,
        has_summary_data: false,
        raises_tops_last: true,
    },
};

fn division(vm: &Vm) -> Result<Division> {
    let mut division = Division::default();
    for Region { bottom, top, end, state } in shenandoah_regions::regions(vm, vm.memory())? {
        let space = |role, contents| Space::new(role, [bottom, top, end], contents);
        division.spaces.push(match state {
            RegionState::Free => space(Role::Free, Contents::Nothing),
            RegionState::Trash => space(Role::Trash, Contents::Nothing),
            RegionState::Regular => space(Role::Regular, Contents::Objects),
            RegionState::Pinned => space(Role::Pinned, Contents::Objects),
            RegionState::CollectionSet => {
                Space { is_evacuating: true, ..space(Role::CollectionSet, Contents::Objects) }
            }
            RegionState::HumongousStart => space(Role::Humongous, Contents::Single),
            RegionState::HumongousContinuation => space(Role::Humongous, Contents::Continuation),
        });
    }
    Ok(division)
}

fn unparsable(vm: &Vm) -> Option<&'static str> {
    let has_unloaded = vm.counter("java.cls.unloadedClasses").is_none_or(|count| count > 0);
    has_unloaded.then_some("Shenandoah keeps dead objects of unloaded classes")
}

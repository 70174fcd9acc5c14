//! Parallel's generations.

use super::{Adapter, Division, FullCollection, Pauses, generations};
use crate::heap::{Phase, Role};
use crate::vm::Vm;
use crate::vm::unexported::parallel_compact;
use crate::{Addr, Harmless, Result};

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |_| Ok(None),
    unparsable: |vm| vm.flag_is_on("UseNUMA").then_some("eden has a hole for each NUMA node"),
    evacuates_concurrently: false,
    pauses: Pauses::Counted { young: Phase::Young },
    full: FullCollection {
        bitmap: |vm| Ok(Some(parallel_compact::mark_bitmap(vm)?.starts)),
        bits_per_object: 1,
        order: generations::COMPACTION_ORDER,
        is_shared_out: true,
        has_summary_data: true,
        raises_tops_last: true,
    },
};

fn division(vm: &Vm) -> Result<Division> {
    let heap = vm.heap()?;
    // These are static members up to JDK 25.
    let generation = |name: &str| {
        let is_static = vm.structs.statics().any(|member| member.name == name);
        vm.pointer(if is_static { Addr::NULL } else { heap }, name)
    };
    let object_space = |role, generation| {
        generations::contiguous(vm, role, "MutableSpace", vm.pointer(generation, "PSOldGen::_object_space")?)
    };
    let young = generation("ParallelScavengeHeap::_young_gen")?;
    let mut spaces = generations::young(vm, young, "PSYoungGen", "MutableSpace")?;
    spaces.push(object_space(Role::Old, generation("ParallelScavengeHeap::_old_gen")?)?);
    if let Some(perm) = generation("ParallelScavengeHeap::_perm_gen").if_exported()? {
        spaces.push(object_space(Role::Perm, perm)?);
    }
    Ok(spaces.into())
}

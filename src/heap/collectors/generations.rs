//! What the collectors share whose heap is a few large spaces.

use crate::heap::{Contents, Role, Space};
use crate::vm::Vm;
use crate::{Addr, Harmless, Result};

pub const COMPACTION_ORDER: &[Role] = &[Role::Old, Role::Eden, Role::From, Role::To];

/// A space of the C++ type `space_type`, filled from the bottom.
pub fn contiguous(vm: &Vm, role: Role, space_type: &str, space: Addr) -> Result<Space> {
    let bound = |member| vm.pointer(space, &format!("{space_type}::{member}"));
    Ok(Space::new(role, [bound("_bottom")?, bound("_top")?, bound("_end")?], Contents::Objects))
}

pub fn young(vm: &Vm, generation: Addr, generation_type: &str, space_type: &str) -> Result<Vec<Space>> {
    let mut spaces = Vec::new();
    for (role, member) in [(Role::Eden, "_eden_space"), (Role::From, "_from_space"), (Role::To, "_to_space")]
    {
        let space = vm.pointer(generation, &format!("{generation_type}::{member}"))?;
        spaces.push(contiguous(vm, role, space_type, space)?);
    }
    Ok(spaces)
}

/// The spaces of the `DefNewGeneration` of Serial or CMS.
pub fn def_new(vm: &Vm) -> Result<Vec<Space>> {
    young(vm, generation(vm, "_young_gen", 0)?, "DefNewGeneration", "ContiguousSpace")
}

/// The old generation of Serial or CMS.
pub fn old(vm: &Vm) -> Result<Addr> {
    generation(vm, "_old_gen", 1)
}

/// Up to JDK 8 the generations are in an array.
fn generation(vm: &Vm, member: &str, index: u64) -> Result<Addr> {
    let heap = vm.heap()?;
    match vm.member(heap, "GenCollectedHeap::_gens") {
        Ok(array) => Ok(vm.memory().pointer_in(array, index)?),
        Err(_) => vm.pointer(heap, &format!("SerialHeap::{member}|GenCollectedHeap::{member}")),
    }
}

/// The one space of a generation that is compacted.
pub fn compacted(vm: &Vm, role: Role, generation: Addr) -> Result<Space> {
    let space =
        vm.pointer(generation, "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space")?;
    contiguous(vm, role, "ContiguousSpace", space)
}

/// JDK 7's `PermGen`.
pub fn perm_gen(vm: &Vm) -> Result<Option<Addr>> {
    vm.pointer(vm.heap()?, "SharedHeap::_perm_gen").if_exported()
}

/// Its space under Serial and G1.
pub fn compacting_perm(vm: &Vm) -> Result<Option<Space>> {
    let Some(perm) = perm_gen(vm)? else { return Ok(None) };
    compacted(vm, Role::Perm, vm.pointer(perm, "CompactingPermGen::_gen")?).map(Some)
}

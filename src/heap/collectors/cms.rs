//! The generations of CMS, whose old objects lie between free chunks.

use super::{Adapter, Division, generations, serial};
use crate::heap::{Contents, Role, Space};
use crate::vm::Vm;
use crate::{Addr, Result};

/// Its young and its full collection are Serial's.
pub const ADAPTER: Adapter = Adapter { division, ..serial::ADAPTER };

fn division(vm: &Vm) -> Result<Division> {
    let mut division = Division::from(generations::def_new(vm)?);
    add_free_list_space(vm, Role::Old, generations::old(vm)?, &mut division)?;
    if let Some(perm) = generations::perm_gen(vm)? {
        add_free_list_space(vm, Role::Perm, vm.pointer(perm, "CMSPermGen::_gen")?, &mut division)?;
    }
    Ok(division)
}

fn add_free_list_space(vm: &Vm, role: Role, generation: Addr, division: &mut Division) -> Result<()> {
    let space = vm.pointer(generation, "ConcurrentMarkSweepGeneration::_cmsSpace")?;
    // What is left of the block that small objects are cut from is on no free list. Its address comes first.
    let block = vm.member(space, "CompactibleFreeListSpace::_smallLinearAllocBlock")?;
    let rest = vm.memory().pointer(block)?;
    let words = vm.read(block, "LinearAllocBlock::_word_size")?;
    division.holes.push(rest..rest + words.wrapping_mul(vm.word_size()));
    let end = vm.pointer(space, "Space::_end")?;
    let bottom = vm.pointer(space, "Space::_bottom")?;
    division.spaces.push(Space::new(role, [bottom, end, end], Contents::FreeList));
    Ok(())
}

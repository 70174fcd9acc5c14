//! The collectors whose heap is a few large spaces: Serial, CMS, Parallel and Epsilon.

use crate::heap::{Contents, Space};
use crate::vm::{Collector, Vm};
use crate::{Addr, Harmless, Result};
use std::ops::Range;

/// A space of C++ type `kind`, filled from the bottom.
fn contiguous(vm: &Vm, name: &'static str, kind: &str, space: Addr) -> Result<Space> {
    let bound = |member| vm.pointer(space, &format!("{kind}::{member}"));
    Ok(Space::new(name, [bound("_bottom")?, bound("_top")?, bound("_end")?], Contents::Objects))
}

fn young(vm: &Vm, generation: Addr, generation_kind: &str, kind: &str) -> Result<Vec<Space>> {
    let space = |name| {
        contiguous(vm, name, kind, vm.pointer(generation, &format!("{generation_kind}::_{name}_space"))?)
    };
    ["eden", "from", "to"].into_iter().map(space).collect()
}

pub fn serial_or_cms(vm: &Vm, holes: &mut Vec<Range<Addr>>) -> Result<Vec<Space>> {
    let heap = vm.heap()?;
    let generation = |name: &str, index| match vm.member(heap, "GenCollectedHeap::_gens") {
        Ok(array) => Ok(vm.memory().pointer_in(array, index)?),
        Err(_) => vm.pointer(heap, &format!("SerialHeap::{name}|GenCollectedHeap::{name}")),
    };
    let mut spaces = young(vm, generation("_young_gen", 0)?, "DefNewGeneration", "ContiguousSpace")?;
    let mut tenured = vec![("old", generation("_old_gen", 1)?)];
    if let Some(perm) = vm.pointer(heap, "SharedHeap::_perm_gen").if_exported()? {
        let member =
            if vm.collector == Collector::Cms { "CMSPermGen::_gen" } else { "CompactingPermGen::_gen" };
        tenured.push(("perm", vm.pointer(perm, member)?));
    }
    for (name, generation) in tenured {
        spaces.push(match vm.collector {
            Collector::Cms => free_list(vm, name, generation, holes)?,
            _ => compacted(vm, name, generation)?,
        });
    }
    Ok(spaces)
}

pub fn compacted(vm: &Vm, name: &'static str, generation: Addr) -> Result<Space> {
    let space =
        vm.pointer(generation, "TenuredGeneration::_the_space|OneContigSpaceCardGeneration::_the_space")?;
    contiguous(vm, name, "ContiguousSpace", space)
}

fn free_list(vm: &Vm, name: &'static str, generation: Addr, holes: &mut Vec<Range<Addr>>) -> Result<Space> {
    let space = vm.pointer(generation, "ConcurrentMarkSweepGeneration::_cmsSpace")?;
    // What is left of the block that small objects are cut from is on no free list. Its address comes first.
    let block = vm.member(space, "CompactibleFreeListSpace::_smallLinearAllocBlock")?;
    let rest = vm.memory().pointer(block)?;
    holes.push(rest..rest + vm.read(block, "LinearAllocBlock::_word_size")?.wrapping_mul(vm.word_size()));
    let end = vm.pointer(space, "Space::_end")?;
    Ok(Space::new(name, [vm.pointer(space, "Space::_bottom")?, end, end], Contents::FreeList))
}

pub fn parallel(vm: &Vm) -> Result<Vec<Space>> {
    let heap = vm.heap()?;
    // These are static members up to JDK 25.
    let generation = |name: &str| {
        let name = format!("ParallelScavengeHeap::_{name}_gen");
        vm.pointer(if vm.structs.statics().any(|(it, ..)| it == name) { Addr::NULL } else { heap }, &name)
    };
    let mut spaces = young(vm, generation("young")?, "PSYoungGen", "MutableSpace")?;
    let tenured = [("old", generation("old")?)]
        .into_iter()
        .chain(generation("perm").if_exported()?.map(|perm| ("perm", perm)));
    for (name, generation) in tenured {
        spaces.push(contiguous(
            vm,
            name,
            "MutableSpace",
            vm.pointer(generation, "PSOldGen::_object_space")?,
        )?);
    }
    Ok(spaces)
}

pub fn epsilon(vm: &Vm) -> Result<Vec<Space>> {
    Ok(vec![contiguous(vm, "heap", "ContiguousSpace", vm.pointer(vm.heap()?, "EpsilonHeap::_space")?)?])
}

//! Shenandoah's regions.

use super::{Contents, MOST_REGIONS, Space};
use crate::Result;
use crate::error::failure;
use crate::vm::Vm;

const STATES: [(&str, &str, Contents); 10] = [
    ("_empty_uncommitted", "free", Contents::Nothing),
    ("_empty_committed", "free", Contents::Nothing),
    ("_trash", "trash", Contents::Nothing),
    ("_regular", "regular", Contents::Objects),
    ("_pinned", "pinned", Contents::Objects),
    ("_cset", "collection set", Contents::Objects),
    ("_pinned_cset", "collection set", Contents::Objects),
    ("_humongous_start", "humongous", Contents::Single),
    ("_pinned_humongous_start", "humongous", Contents::Single),
    ("_humongous_cont", "humongous", Contents::Continuation),
];

pub fn regions(vm: &Vm) -> Result<Vec<Space>> {
    let (heap, memory) = (vm.heap()?, vm.memory());
    let member = |name| format!("ShenandoahHeapRegion::{name}");
    let field = |name| vm.structs.field(&member(name));
    let (bottom, top, end, state) = (field("_bottom")?, field("_top")?, field("_end")?, field("_state")?);
    let numbers = STATES.map(|(constant, ..)| vm.structs.constant(&member(constant)).ok());
    let count = vm.read(heap, "ShenandoahHeap::_num_regions")?.min(MOST_REGIONS);
    let read = |region| {
        let state = memory.u32(state.at(region))?;
        let known = numbers.iter().position(|&number| number == Some(state.into()));
        let (_, name, contents) =
            STATES[known.ok_or_else(|| failure!("a Shenandoah region has the unknown state {state}"))?];
        let bounds =
            [bottom.pointer(memory, region)?, top.pointer(memory, region)?, end.pointer(memory, region)?];
        Ok(Space { is_evacuating: name == "collection set", ..Space::new(name, bounds, contents) })
    };
    memory.pointers(vm.pointer(heap, "ShenandoahHeap::_regions")?, count)?.into_iter().map(read).collect()
}

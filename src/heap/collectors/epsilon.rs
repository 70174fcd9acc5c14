//! Epsilon's one space.

use super::{Adapter, Division, FullCollection, Pauses, generations};
use crate::Result;
use crate::heap::Role;
use crate::vm::Vm;

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |_| Ok(None),
    unparsable: |_| None,
    evacuates_concurrently: false,
    pauses: Pauses::Unknown,
    full: FullCollection::NEVER,
};

fn division(vm: &Vm) -> Result<Division> {
    let space = vm.pointer(vm.heap()?, "EpsilonHeap::_space")?;
    Ok(vec![generations::contiguous(vm, Role::Heap, "ContiguousSpace", space)?].into())
}

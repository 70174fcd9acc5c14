//! What of a JVM's memory a snapshot or a copy needs.

use crate::Result;
use crate::heap::{Contents, Space};
use crate::target::{Extent, Selection, Snapshot};
use crate::vm::Vm;

pub fn plan(vm: &Vm, extent: Extent) -> Result<Snapshot<'_>> {
    let mut spaces = Space::list(vm)?;
    crate::heap::cover_moved_objects(vm, &mut spaces)?;
    spaces.retain(|space| space.contents != Contents::Nothing);
    // The CDS archives hold classes, and the counters are a file too.
    let places = vm.classes()?.iter().map(|class| class.address()).chain(vm.places_in_own_files()?);
    let mut files: Vec<_> = places.filter_map(|at| Some(vm.target.mapping_at(at)?.path.as_path())).collect();
    files.sort_unstable();
    files.dedup();

    vm.target.snapshot(&Selection {
        heap: vm.heap_range()?,
        used: spaces.iter().map(|space| space.bottom..space.top).collect(),
        files,
        extent,
        variables: vm.libjvm.data().collect(),
    })
}

pub fn used_heap(vm: &Vm) -> Result<u64> {
    Ok(Space::list(vm)?.iter().map(Space::used).sum())
}

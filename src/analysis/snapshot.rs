//! What of a JVM's memory a snapshot needs.

use crate::Result;
use crate::heap::{Contents, Space};
use crate::target::{Selection, Snapshot};
use crate::vm::Vm;

pub fn plan(vm: &Vm) -> Result<Snapshot<'_>> {
    let spaces = Space::list(vm)?.0.into_iter().filter(|space| space.contents != Contents::Nothing);
    // The CDS archives hold classes, and the counters are a file too.
    let counters = vm.global_pointer("PerfMemory::_prologue");
    let places = vm
        .classes()?
        .iter()
        .map(|class| class.address())
        .chain(counters)
        .chain(vm.global_pointer("MetaspaceObj::_aot_metaspace_top").map(|top| top - 1));
    let mut files: Vec<_> = places.filter_map(|at| Some(vm.target.mapping_at(at)?.path.as_path())).collect();
    files.sort_unstable();
    files.dedup();
    vm.target.snapshot(&Selection {
        heap: vm.heap_range()?,
        used: spaces.map(|space| space.bottom..space.top).collect(),
        files,
    })
}

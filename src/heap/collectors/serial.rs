//! Serial's generations.

use super::{Adapter, Division, FullCollection, Pauses, generations};
use crate::Result;
use crate::heap::{Phase, Role};
use crate::vm::Vm;

pub const ADAPTER: Adapter = Adapter {
    division,
    concurrent_marks: |_| Ok(None),
    unparsable: |_| None,
    evacuates_concurrently: false,
    pauses: Pauses::Counted { young: Phase::Young },
    full: FullCollection {
        bitmap: |_| Ok(None),
        bits_per_object: 1,
        order: generations::COMPACTION_ORDER,
        is_shared_out: false,
        has_summary_data: false,
        raises_tops_last: false,
    },
};

fn division(vm: &Vm) -> Result<Division> {
    let mut spaces = generations::def_new(vm)?;
    spaces.push(generations::compacted(vm, Role::Old, generations::old(vm)?)?);
    if let Some(perm) = generations::compacting_perm(vm)? {
        spaces.push(perm);
    }
    Ok(spaces.into())
}

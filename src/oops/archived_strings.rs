//! What the values of a CDS archive's table of strings mean (stringTable.cpp).
//!
//! None of it is exported. Each encoding that libjvm's variables suggest is tried, until the Strings are in
//! the buckets of their hashes.

use super::{Java, Object};
use crate::error::{bail, failure};
use crate::layout::Narrow;
use crate::native::Variables;
use crate::vm::tables::{CompactTable, Entry};
use crate::vm::unexported::compact_table::Sampled;
use crate::vm::unexported::string_table::{self, MOST_SEGMENTS};
use crate::{Addr, Harmless, Result};

/// No archive has more roots.
const MOST_ROOTS: u64 = 1 << 24;
const NARROW_SHIFTS: [u32; 2] = [0, 3];

pub(super) enum Archive {
    /// Up to JDK 20: narrow references, as the JVM that made the archive encoded them.
    Narrow(Narrow),
    /// From JDK 21: indexes into these `Object[]`, laid end to end. All but the last are equally long.
    Segments(Vec<Addr>),
}

impl Archive {
    pub fn find(java: Java<'_>, table: &CompactTable, variables: &Variables<'_>) -> Result<Option<Self>> {
        let vm = java.vm();
        let sample = table.sample(vm.memory());
        let heap = vm.heap_range()?;
        let fits = |archive: &Self| {
            let is_at_home = |sampled: &Sampled| {
                let Some(string) = archive.string(java, sampled.entry).guess() else { return false };
                heap.contains(&string)
                    && matches!(java.string(string), Ok(text) if table.is_home(*sampled, text.java_hash()))
            };
            // One damaged string must not hide the rest.
            sample.iter().take(2).any(is_at_home)
                && 2 * sample.iter().filter(|sampled| is_at_home(sampled)).count() > sample.len()
        };
        if sample.iter().all(|sampled| sampled.entry.value.0 < MOST_ROOTS) {
            let lists = variables.malloc_pointers().into_iter().flat_map(|at| segments_at(java, at));
            if let Some(archive) = lists.map(Self::Segments).find(fits) {
                return Ok(Some(archive));
            }
        }
        let bases =
            [Addr::NULL].into_iter().chain(variables.values().filter(|base| base.0.is_multiple_of(8)));
        let found =
            bases.flat_map(|base| NARROW_SHIFTS.map(|shift| Self::Narrow(Narrow { base, shift }))).find(fits);
        // Up to JDK 11, the table's header stays set when its strings could not be mapped.
        if found.is_none() && !vm.structs.has("SymbolTable::_shared_table") {
            bail!("the JVM has a table of archived strings, but they are damaged or missing from the core");
        }
        Ok(found)
    }

    pub fn string(&self, java: Java<'_>, entry: Entry) -> Result<Addr> {
        let value = entry.value.0 as u32;
        let segments = match self {
            Self::Narrow(narrow) => return Ok(narrow.expand(value)),
            Self::Segments(segments) => segments,
        };
        let missing = || failure!("the archived string {value} is missing");
        let segment = |index: u32| java.object(*segments.get(index as usize).ok_or_else(missing)?);
        let length = segment(0)?.length()?.filter(|&length| length > 0).ok_or_else(missing)?;
        segment(value / length)?.element(value % length)?.reference().ok_or_else(missing)
    }
}

/// Each list of arrays that a variable with the value `at` could stand for.
fn segments_at(java: Java<'_>, at: Addr) -> Vec<Vec<Addr>> {
    let vm = java.vm();
    let in_handle = |handle: Addr| object_array(java, vm.references.root(vm.memory(), handle).guess()?);
    let mut lists = Vec::new();
    // Up to JDK 26 it is the handle `StringTable::_shared_strings_array`, of the strings or of arrays of
    // them.
    if let Some(array) = in_handle(at) {
        lists.push(vec![array.address]);
        let inner = |index| Some(object_array(java, array.element(index).guess()?.reference()?)?.address);
        lists.push((0..MOST_SEGMENTS).map_while(inner).collect());
    }
    if let Some(handles) = string_table::root_segment_handles(vm, at)
        && let Some(arrays) = handles.into_iter().map(|handle| Some(in_handle(handle)?.address)).collect()
    {
        lists.push(arrays);
    }
    lists
}

fn object_array(java: Java<'_>, address: Addr) -> Option<Object<'_>> {
    java.object(address).guess().filter(|object| object.class.is("[Ljava/lang/Object;"))
}

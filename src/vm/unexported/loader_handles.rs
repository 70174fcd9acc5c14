//! `ClassLoaderData::_handles`, a `ChunkedHandleList` (classLoaderData.hpp), from JDK 9.
//!
//! It comes just before `_klasses`, and points at chunks of {slots, count, next}. The check is that the lists
//! hold the handle of each class's mirror.

use crate::error::bail;
use crate::vm::{Vm, follow_list};
use crate::{Addr, Harmless, Result};
use rustc_hash::FxHashSet;

/// `ChunkedHandleList::Chunk::CAPACITY`.
const CHUNK_SLOTS: u64 = 32;

/// A `ClassLoaderData`. A hidden class may have one to itself.
pub struct LoaderData {
    pub address: Addr,
    pub is_for_one_class: bool,
    /// It keeps its classes' mirrors, modules and resolved constants alive through these.
    pub slots: Vec<Addr>,
}

impl Vm {
    /// Empty on JDK 7, which has none.
    pub fn loader_data(&self) -> Result<Vec<LoaderData>> {
        let mut all = Vec::new();
        let first = self.global_pointer("ClassLoaderDataGraph::_head").if_exported()?.unwrap_or_default();
        follow_list(first, "class loaders", |address| {
            let slots = slots_of(self, address)?;
            let is_for_one_class = self.classes()?.is_for_one_class(address)?;
            all.push(LoaderData { address, is_for_one_class, slots });
            self.pointer(address, "ClassLoaderData::_next")
        })?;
        check_mirror_handles(self, &all)?;
        Ok(all)
    }
}

fn slots_of(vm: &Vm, data: Addr) -> Result<Vec<Addr>> {
    let memory = vm.memory();
    let word = vm.word_size();
    let mut slots = Vec::new();
    if let Some(classes) = vm.member(data, "ClassLoaderData::_klasses").if_exported()? {
        follow_list(memory.pointer(classes - word)?, "a class loader's handles", |chunk| {
            let count = u64::from(memory.u32(chunk + CHUNK_SLOTS * word)?);
            slots.extend(vm.slots(chunk, count.min(CHUNK_SLOTS)));
            Ok(memory.pointer_in(chunk, CHUNK_SLOTS + 1)?)
        })?;
    }
    // Up to JDK 10 `_dependencies` follows the loader, and lists the other loaders that this one keeps alive.
    let loader = vm.structs.field("ClassLoaderData::_class_loader")?;
    if !loader.is_handle {
        slots.push(loader.at(data) + word);
    }
    Ok(slots)
}

fn check_mirror_handles(vm: &Vm, all: &[LoaderData]) -> Result<()> {
    let mirror = vm.structs.field("Klass::_java_mirror")?;
    if !mirror.is_handle {
        return Ok(());
    }
    let slots: FxHashSet<Addr> = all.iter().flat_map(|data| &data.slots).copied().collect();
    for class in vm.classes()?.iter() {
        let handle = mirror.pointer(vm.memory(), class.address())?;
        if !handle.is_null() && !slots.contains(&handle) {
            bail!("the handles of the loader of {} are damaged or of an unknown layout", class.name()?);
        }
    }
    Ok(())
}

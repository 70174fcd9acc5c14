//! `OopStorage` (oopStorage.hpp, oopStorage.inline.hpp), the VM's own sets of references from JDK 11.
//!
//! libjvm's variables lead to each. It is {name, active array, …}. The checks are that each block names the
//! storage as its owner, and that the strong storages hold the handle of each thread's object.

use crate::error::{Fault, bail};
use crate::vm::{JNI_GLOBAL, Storage, Vm, quirks};
use crate::{Addr, Harmless, Result, Text, native};
use rustc_hash::FxHashSet;

/// No storage has more blocks.
const MOST_BLOCKS: u64 = 1 << 24;
/// Parts of the names in oopStorageSet.cpp and its users. Their case has changed between releases.
const NAME_PARTS: [&str; 4] = ["global", "weak", "oopstorage", "oop handles"];
const LONGEST_NAME: usize = 63;
/// An `ActiveArray` is {capacity, block count, reference count, blocks…}.
const ARRAY_HEADER_WORDS: u64 = 3;
/// Which word of a `StringTable` object is `_weak_handles`, on JDK 11 and 12.
const STRING_TABLE_STORAGE: u64 = 3;

struct OopStorage {
    address: Addr,
    name: Text,
    blocks: Vec<Addr>,
}

/// What follows the slots of an `OopStorage::Block`, which has one for each bit of a word.
struct Block {
    allocated_bitmask: u64,
    owner: Addr,
}

impl Block {
    fn read(vm: &Vm, address: Addr) -> Result<Self, Fault> {
        let slots = 8 * vm.word_size();
        let after_slots = address + slots * vm.word_size();
        Ok(Self {
            allocated_bitmask: vm.memory().word(after_slots)?,
            owner: vm.memory().pointer_in(after_slots, 1)?,
        })
    }
}

impl OopStorage {
    fn all(vm: &Vm) -> Result<Vec<Self>> {
        let variables = vm.variables()?;
        let places = if quirks::tables_are_objects(vm) {
            variables.malloc_pointers_and_members(STRING_TABLE_STORAGE)
        } else {
            variables.malloc_pointers()
        };
        Ok(places.into_iter().filter_map(|place| Self::at(vm, place)).collect())
    }

    /// A storage is known by its name or, whatever that is, by a first block that names it as its owner.
    fn at(vm: &Vm, address: Addr) -> Option<Self> {
        let memory = vm.memory();
        let array = memory.pointer_in(address, 1).guess()?;
        if !native::may_be_malloced(memory, &vm.libjvm, array) {
            return None;
        }
        let capacity = memory.word(array).guess()?;
        let count = memory.word(array + vm.word_size()).guess()?;
        if count > capacity || capacity > MOST_BLOCKS {
            return None;
        }
        let name = memory.c_string(memory.pointer(address).guess()?).guess()?;
        let lower = name.as_str().to_ascii_lowercase();
        let is_named = lower.len() <= LONGEST_NAME && NAME_PARTS.iter().any(|part| lower.contains(part));
        let blocks = array + ARRAY_HEADER_WORDS * vm.word_size();
        let first = memory.pointer(blocks).guess()?;
        if !is_named && (count == 0 || Block::read(vm, first).guess()?.owner != address) {
            return None;
        }
        Some(Self { address, name, blocks: memory.pointers(blocks, count).guess()? })
    }

    fn allocated_in(&self, vm: &Vm, address: Addr) -> Result<u64> {
        let block = Block::read(vm, address)?;
        if block.owner != self.address {
            bail!("the JVM's storage \"{}\" is damaged: the block at {address} is not its own", self.name);
        }
        Ok(block.allocated_bitmask)
    }

    fn slots(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        for &block in &self.blocks {
            let allocated = self.allocated_in(vm, block)?;
            let indexes = (0..u64::BITS.into()).filter(|index: &u64| allocated >> index & 1 == 1);
            slots.extend(indexes.map(|index| block + index * vm.word_size()));
        }
        Ok(slots)
    }
}

/// How many weak handles the StringTable has.
pub(super) fn string_table_handles(vm: &Vm) -> Result<u64> {
    let all = OopStorage::all(vm)?;
    let Some(storage) = all.iter().find(|storage| storage.name.as_str().starts_with("StringTable")) else {
        bail!("the StringTable's weak handles are damaged, missing from the core, or of an unknown layout");
    };
    let mut count = 0;
    for &block in &storage.blocks {
        count += u64::from(storage.allocated_in(vm, block)?.count_ones());
    }
    Ok(count)
}

/// Every storage and `others`: JNI's global one, which is at `jni_global`, and then the rest by name.
pub(in crate::vm) fn all_with(vm: &Vm, others: Storage, jni_global: Addr) -> Result<Vec<Storage>> {
    let mut storages = vec![others];
    for storage in OopStorage::all(vm)? {
        let name = if storage.address == jni_global { JNI_GLOBAL.into() } else { storage.name.clone() };
        let is_weak = name.as_str().to_ascii_lowercase().contains("weak");
        storages.push(Storage { name, is_weak, slots: storage.slots(vm)? });
    }
    storages.sort_by_key(|storage| (storage.name.as_str() != JNI_GLOBAL, storage.name.clone()));
    if storages[0].name.as_str() != JNI_GLOBAL {
        bail!("the JVM's global references are damaged, missing from the core, or of an unknown layout");
    }
    check_thread_handles(vm, &storages)?;
    Ok(storages)
}

fn check_thread_handles(vm: &Vm, storages: &[Storage]) -> Result<()> {
    let field = vm.structs.field("JavaThread::_threadObj")?;
    if !field.is_handle {
        return Ok(());
    }
    let mut missing = FxHashSet::default();
    for thread in vm.threads()? {
        missing.extend(field.pointer(vm.memory(), thread.address)?.non_null());
    }
    for slot in storages.iter().filter(|storage| !storage.is_weak).flat_map(|storage| &storage.slots) {
        missing.remove(slot);
    }
    if !missing.is_empty() {
        bail!(
            "the VM's own references are damaged or of an unknown layout: they lack those of {} threads",
            missing.len()
        );
    }
    Ok(())
}

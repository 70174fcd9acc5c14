//! The VM's own sets of references. Nothing of an `OopStorage` is exported, so each is found by its shape.

use crate::error::{Fault, bail};
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result, Text};

/// No storage has more blocks.
const MOST_BLOCKS: u64 = 1 << 24;
/// Parts of the names in oopStorageSet.cpp and its users. Their case has changed between releases.
const NAME_PARTS: [&str; 4] = ["global", "weak", "oopstorage", "oop handles"];
pub const JNI_GLOBAL: &str = "JNI Global";

/// A set of slots that has one purpose.
pub struct Storage {
    pub name: Text,
    pub is_weak: bool,
    pub slots: Vec<Addr>,
}

/// An `OopStorage` (oopStorage.hpp, from JDK 11): {name, active array, …}.
struct OopStorage {
    address: Addr,
    name: Text,
    blocks: Vec<Addr>,
}

impl OopStorage {
    /// A storage is known by its name or, whatever that is, by a first block that names it as its owner.
    fn at(vm: &Vm, address: Addr) -> Option<Self> {
        let (memory, word) = (vm.memory(), vm.word_size());
        // The active array is {capacity, block count, reference count, blocks…}.
        let array = memory.pointer_in(address, 1).guess().filter(|&array| vm.may_be_malloced(array))?;
        let (capacity, count) = (memory.word(array).guess()?, memory.word(array + word).guess()?);
        if count > capacity || capacity > MOST_BLOCKS {
            return None;
        }
        let name = memory.c_string(memory.pointer(address).guess()?).guess()?;
        let lower = name.as_str().to_ascii_lowercase();
        let is_named = lower.len() < 64 && NAME_PARTS.iter().any(|part| lower.contains(part));
        let first = memory.pointer_in(array, 3).guess()?;
        if !is_named && (count == 0 || Self::block(vm, first).guess()?.owner != address) {
            return None;
        }
        Some(Self { address, name, blocks: memory.pointers(array + 3 * word, count).guess()? })
    }

    /// A block has a slot for each bit of a word, then a word that marks the used ones, then its owner.
    fn block(vm: &Vm, block: Addr) -> Result<Block, Fault> {
        let after_slots = block + 8 * vm.word_size() * vm.word_size();
        Ok(Block { used: vm.memory().word(after_slots)?, owner: vm.memory().pointer_in(after_slots, 1)? })
    }

    fn used_in(&self, vm: &Vm, address: Addr) -> Result<u64> {
        let block = Self::block(vm, address)?;
        if block.owner != self.address {
            bail!("the JVM's storage \"{}\" is damaged: the block at {address} is not its own", self.name);
        }
        Ok(block.used)
    }

    fn slots(&self, vm: &Vm) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        for &block in &self.blocks {
            let used = self.used_in(vm, block)?;
            let indexes = (0..u64::BITS.into()).filter(|index: &u64| used >> index & 1 == 1);
            slots.extend(indexes.map(|index| block + index * vm.word_size()));
        }
        Ok(slots)
    }

    /// Every storage that one of libjvm's variables leads to.
    fn all(vm: &Vm) -> Result<Vec<Self>> {
        let mut places = vm.malloced(&vm.variables()?);
        // The fourth word of the StringTable's object names its storage.
        if quirks::tables_are_objects(vm) {
            let members = places.iter().filter_map(|&at| vm.memory().pointer_in(at, 3).guess());
            places.extend(members.filter(|&at| vm.may_be_malloced(at)).collect::<Vec<_>>());
            places.sort_unstable();
            places.dedup();
        }
        Ok(places.into_iter().filter_map(|at| Self::at(vm, at)).collect())
    }
}

struct Block {
    used: u64,
    owner: Addr,
}

impl Storage {
    /// How many weak handles the StringTable has.
    pub fn of_string_table(vm: &Vm) -> Result<u64> {
        let all = OopStorage::all(vm)?;
        let Some(storage) = all.iter().find(|it| it.name.as_str().starts_with("StringTable")) else {
            bail!(
                "the StringTable's weak handles are damaged, missing from the core, or of an unknown layout"
            );
        };
        storage.blocks.iter().map(|&block| Ok(u64::from(storage.used_in(vm, block)?.count_ones()))).sum()
    }
}

impl Vm {
    /// The VM's own sets of references, JNI's among them.
    pub fn storages(&self) -> Result<Vec<Storage>> {
        // Up to JDK 11 many of the VM's variables hold objects.
        let statics = self
            .structs
            .statics()
            .filter(|(_, kind, _)| ["oop", "objArrayOop", "typeArrayOop"].contains(kind));
        let mut variables: Vec<_> = statics.map(|(.., slot)| slot).collect();
        variables.sort_unstable();
        let mut storages = vec![Storage { name: "variables".into(), is_weak: false, slots: variables }];

        let global = self.global_pointer("JNIHandles::_global_handles")?;
        if self.structs.type_of("JNIHandles::_global_handles")? == "JNIHandleBlock*" {
            let weak = self.global_pointer("JNIHandles::_weak_global_handles")?;
            storages.push(Storage {
                name: JNI_GLOBAL.into(),
                is_weak: false,
                slots: self.handle_blocks(global)?,
            });
            storages.push(Storage {
                name: "JNI Weak".into(),
                is_weak: true,
                slots: self.handle_blocks(weak)?,
            });
            return Ok(storages);
        }
        for storage in OopStorage::all(self)? {
            let name = if storage.address == global { JNI_GLOBAL.into() } else { storage.name.clone() };
            let is_weak = name.as_str().to_ascii_lowercase().contains("weak");
            storages.push(Storage { name, is_weak, slots: storage.slots(self)? });
        }
        storages.sort_by_key(|storage| (storage.name.as_str() != JNI_GLOBAL, storage.name.clone()));
        if storages[0].name.as_str() != JNI_GLOBAL {
            bail!("the JVM's global references are damaged, missing from the core, or of an unknown layout");
        }
        self.check_thread_handles(&storages)?;
        Ok(storages)
    }

    /// The strong storages must prove to hold the handle of each thread's object.
    fn check_thread_handles(&self, storages: &[Storage]) -> Result<()> {
        let field = self.structs.field("JavaThread::_threadObj")?;
        if !field.is_handle {
            return Ok(());
        }
        let mut missing = rustc_hash::FxHashSet::default();
        for thread in self.threads()? {
            missing.extend(field.pointer(self.memory(), thread.address)?.non_null());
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
}

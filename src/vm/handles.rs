//! The slots outside the heap in which the VM and native code keep references.

use super::{JavaThread, Vm, follow_list};
use crate::{Addr, Result, Text};

/// No list of handles is longer.
const MOST_BLOCKS: u64 = 1 << 24;
const CHUNK_SLOTS: u64 = 32;

/// A set of slots that has one purpose.
pub struct Storage {
    pub name: Text,
    pub slots: Vec<Addr>,
}

/// The VM's record of a class loader. A hidden class may have one to itself.
pub struct LoaderData {
    pub address: Addr,
    pub is_for_one_class: bool,
    /// It keeps its classes' mirrors, modules and resolved constants alive through these.
    pub slots: Vec<Addr>,
}

impl Storage {
    pub fn is_weak(&self) -> bool {
        self.name.as_str().contains("Weak")
    }

    /// An `OopStorage`, of which nothing is exported: {name, array of blocks}. A block has a slot for each bit of a
    /// word, then a word that marks the used ones, then its owner.
    fn read(vm: &Vm, at: Addr) -> Option<Self> {
        let (memory, word) = (vm.memory(), vm.word_size());
        let [name, array] = memory.pointers(at, 2).ok()?.try_into().ok()?;
        let name = memory.c_string(name).ok()?;
        let is_name =
            ["Global", "Weak", "OopStorage", "Oop Handles"].iter().any(|part| name.as_str().contains(part));
        let count = memory.pointer_in(array, 1).ok().filter(|count| is_name && count.0 < MOST_BLOCKS)?;
        let mut slots = Vec::new();
        for block in memory.pointers(array + 3 * word, count.0).ok()? {
            let [used, owner] = memory.pointers(block + 8 * word * word, 2).ok()?.try_into().ok()?;
            if owner != at {
                return None;
            }
            slots.extend(
                (0..8 * word).filter(|index| used.0 >> index & 1 == 1).map(|index| block + index * word),
            );
        }
        Some(Self { name, slots })
    }
}

impl Vm {
    /// The VM's own sets of references, JNI's among them.
    pub fn storages(&self) -> Result<Vec<Storage>> {
        // Up to JDK 11 many of the VM's variables hold objects.
        let variables = self
            .structs
            .statics()
            .filter(|(_, kind, _)| ["oop", "objArrayOop", "typeArrayOop"].contains(kind));
        let mut variables: Vec<_> = variables.map(|(.., slot)| slot).collect();
        variables.sort_unstable();
        let mut storages = vec![Storage { name: "variables".into(), slots: variables }];
        if self.structs.type_of("JNIHandles::_global_handles")? == "JNIHandleBlock*" {
            for (name, variable) in [
                ("JNI Global", "JNIHandles::_global_handles"),
                ("JNI Weak", "JNIHandles::_weak_global_handles"),
            ] {
                storages.push(Storage {
                    name: name.into(),
                    slots: self.handle_blocks(self.global_pointer(variable)?)?,
                });
            }
            return Ok(storages);
        }
        let libjvm = self.libjvm.range();
        let mut places: Vec<_> = self.variables()?.into_iter().map(|(_, value)| value).collect();
        places.retain(|at| at.0 > 0xffff && at.0.is_multiple_of(self.word_size()) && !libjvm.contains(at));
        places.sort_unstable();
        places.dedup();
        storages.extend(places.into_iter().filter_map(|at| Storage::read(self, at)));
        if !storages.iter().any(|storage| storage.name.as_str() == "JNI Global") {
            crate::error::bail!(
                "the JVM's global references are damaged, missing from the core, or of an unknown layout"
            );
        }
        storages.sort_by_key(|storage| (storage.name.as_str() != "JNI Global", storage.name.clone()));
        Ok(storages)
    }

    /// The slots in a chain of blocks of JNI handles.
    pub fn handle_blocks(&self, first: Addr) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        follow_list(first, "JNI handles", |block| {
            let (start, used) =
                (self.member(block, "JNIHandleBlock::_handles")?, self.read(block, "JNIHandleBlock::_top")?);
            slots.extend((0..used.min(CHUNK_SLOTS)).map(|index| start + index * self.word_size()));
            // Blocks after one that is not full are left over from earlier calls.
            if used < CHUNK_SLOTS { Ok(Addr::NULL) } else { self.pointer(block, "JNIHandleBlock::_next") }
        })?;
        Ok(slots)
    }

    /// Empty on JDK 7, which has none.
    pub fn loader_data(&self) -> Result<Vec<LoaderData>> {
        let (memory, word, mut all) = (self.memory(), self.word_size(), Vec::new());
        let first = self.global_pointer("ClassLoaderDataGraph::_head").unwrap_or_default();
        follow_list(first, "class loaders", |address| {
            let mut slots = Vec::new();
            // The list is not exported, but comes just before the classes: chunks of {slots, count, next}.
            let list = self
                .member(address, "ClassLoaderData::_klasses")
                .map_or(Ok(Addr::NULL), |at| memory.pointer(at - word))?;
            follow_list(list, "a class loader's handles", |chunk| {
                let count = u64::from(memory.u32(chunk + CHUNK_SLOTS * word)?);
                slots.extend((0..count.min(CHUNK_SLOTS)).map(|index| chunk + index * word));
                Ok(memory.pointer_in(chunk, CHUNK_SLOTS + 1)?)
            })?;
            let flag = self
                .read(address, "ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_anonymous");
            all.push(LoaderData { address, is_for_one_class: flag.is_ok_and(|flag| flag != 0), slots });
            self.pointer(address, "ClassLoaderData::_next")
        })?;
        Ok(all)
    }

    /// The slots that hold what a class's constant pool has resolved, before JDK 9. Later they are its loader's.
    pub fn resolved_constants(&self, class: Addr) -> Result<Vec<Addr>> {
        let pool = self.pointer(class, "InstanceKlass::_constants")?;
        if let Ok(handle) = self.pointer(pool, "ConstantPool::_resolved_references") {
            return Ok(handle.non_null().into_iter().collect());
        }
        let Ok(header) = self.structs.size("constantPoolCacheOopDesc") else { return Ok(Vec::new()) };
        // On JDK 7 they lie among the other entries of the pool and of its cache.
        let (word, cache) = (self.word_size(), self.pointer(pool, "ConstantPool::_cache")?);
        let length = |of: Addr, name| {
            if of.is_null() { Ok(0) } else { self.read(of, name).map(|length| length.min(1 << 16)) }
        };
        let in_cache = length(cache, "constantPoolCacheOopDesc::_length")?
            * self.structs.size("ConstantPoolCacheEntry")?
            / word;
        let arrays = [
            (pool + self.structs.size("ConstantPool")?, length(pool, "ConstantPool::_length")?),
            (cache + header, in_cache.min(1 << 20)),
        ];
        Ok(arrays
            .into_iter()
            .flat_map(|(first, count)| (0..count).map(move |index| first + index * word))
            .collect())
    }
}

impl JavaThread {
    /// The objects that the VM's record of a thread holds, beside the thread's own.
    pub fn held_objects(&self, vm: &Vm) -> Vec<Addr> {
        let members = [
            "_scopedValueCache",
            "_pending_exception",
            "_exception_oop",
            "_vm_result",
            "_pending_async_exception",
        ];
        let read = |member| match vm.structs.field(&format!("JavaThread::{member}"))? {
            field if field.is_handle => vm.object_in(self.address, field),
            field => self.own_reference(vm, field.at(self.address)),
        };
        members
            .into_iter()
            .filter_map(|member| read(member).ok())
            .chain(self.lock_stack(vm).unwrap_or_default())
            .collect()
    }
}

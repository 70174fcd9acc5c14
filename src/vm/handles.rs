//! The slots outside the heap in which the VM and native code keep references.

use super::{Classes, JavaThread, Vm, follow_list};
use crate::error::bail;
use crate::{Addr, Harmless, Result};
use rustc_hash::FxHashSet;

const CHUNK_SLOTS: u64 = 32;

/// The VM's record of a class loader. A hidden class may have one to itself.
pub struct LoaderData {
    pub address: Addr,
    pub is_for_one_class: bool,
    /// It keeps its classes' mirrors, modules and resolved constants alive through these.
    pub slots: Vec<Addr>,
}

impl Vm {
    /// The slots of the JNI handles from `first` on, and of those that `PushLocalFrame` has set aside.
    pub fn handle_blocks(&self, first: Addr) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        follow_list(first, "JNI frames", |block| {
            slots.extend(self.handles_in_frame(block)?);
            // `_last` and `_pop_frame_link` are not exported, and follow `_next`.
            Ok(self.memory().pointer_in(self.member(block, "JNIHandleBlock::_next")?, 2)?)
        })?;
        Ok(slots)
    }

    fn handles_in_frame(&self, first: Addr) -> Result<Vec<Addr>> {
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
        let first = self.global_pointer("ClassLoaderDataGraph::_head").if_exported()?.unwrap_or_default();
        follow_list(first, "class loaders", |address| {
            let mut slots = Vec::new();
            // The list is not exported, but comes just before the classes: chunks of {slots, count, next}.
            let list = self
                .member(address, "ClassLoaderData::_klasses")
                .if_exported()?
                .map_or(Ok(Addr::NULL), |at| memory.pointer(at - word))?;
            follow_list(list, "a class loader's handles", |chunk| {
                let count = u64::from(memory.u32(chunk + CHUNK_SLOTS * word)?);
                slots.extend((0..count.min(CHUNK_SLOTS)).map(|index| chunk + index * word));
                Ok(memory.pointer_in(chunk, CHUNK_SLOTS + 1)?)
            })?;
            // Up to JDK 10 `_dependencies` follows the loader, and lists the other loaders that this one keeps alive.
            let loader = self.structs.field("ClassLoaderData::_class_loader")?;
            if !loader.is_handle {
                slots.push(loader.at(address) + word);
            }
            all.push(LoaderData {
                address,
                is_for_one_class: self.classes()?.is_for_one_class(address)?,
                slots,
            });
            self.pointer(address, "ClassLoaderData::_next")
        })?;
        self.check_mirror_handles(&all)?;
        Ok(all)
    }

    /// The lists of handles are found by their place, so they must prove to hold the handle of each class's mirror.
    fn check_mirror_handles(&self, all: &[LoaderData]) -> Result<()> {
        let mirror = self.structs.field("Klass::_java_mirror")?;
        if !mirror.is_handle {
            return Ok(());
        }
        let slots: FxHashSet<Addr> = all.iter().flat_map(|data| &data.slots).copied().collect();
        for class in self.classes()?.iter() {
            let handle = mirror.pointer(self.memory(), class.address())?;
            if !handle.is_null() && !slots.contains(&handle) {
                bail!("the handles of the loader of {} are damaged or of an unknown layout", class.name()?);
            }
        }
        Ok(())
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

impl Classes<'_> {
    /// Whether a `ClassLoaderData` belongs to one hidden or anonymous class, and not to a loader.
    pub fn is_for_one_class(self, data: Addr) -> Result<bool> {
        let vm = self.vm();
        let flag = "ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_unsafe_anonymous";
        if vm.structs.has(flag) {
            return Ok(vm.read(data, flag)? != 0);
        }
        // JDK 8 exports no flag, but a loader knows which record is its own.
        let own = match vm.pointer(data, "ClassLoaderData::_class_loader")?.non_null() {
            None => self.well_known("Object")?.loader_data()?,
            Some(loader) => {
                vm.memory().pointer(loader + self.well_known("ClassLoader")?.field("loader_data")?.offset)?
            }
        };
        Ok(own != data)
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
            .filter_map(|member| vm.problems().tolerate(read(member).if_exported()).flatten())
            .chain(vm.problems().tolerate(self.lock_stack(vm)).unwrap_or_default())
            .collect()
    }
}

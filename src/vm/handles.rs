//! The slots outside the heap in which the VM and native code keep references.

use super::unexported::oop_storage;
use super::{JavaThread, Vm, follow_list};
use crate::{Addr, Harmless, Result, Text};

pub const JNI_GLOBAL: &str = "JNI Global";
/// `JNIHandleBlock::block_size_in_oops`.
const BLOCK_SLOTS: u64 = 32;
const MOST_POOL_ENTRIES: u64 = 1 << 16;
const MOST_CACHE_WORDS: u64 = 1 << 20;

/// A set of slots that has one purpose.
pub struct Storage {
    pub name: Text,
    pub is_weak: bool,
    pub slots: Vec<Addr>,
}

impl Vm {
    /// The VM's own sets of references, JNI's among them.
    pub fn storages(&self) -> Result<Vec<Storage>> {
        let variables = Storage { name: "variables".into(), is_weak: false, slots: self.oop_variables() };
        let global = self.global_pointer("JNIHandles::_global_handles")?;
        if self.structs.type_of("JNIHandles::_global_handles")? != "JNIHandleBlock*" {
            return oop_storage::all_with(self, variables, global);
        }
        let weak = self.global_pointer("JNIHandles::_weak_global_handles")?;
        Ok(vec![
            variables,
            Storage { name: JNI_GLOBAL.into(), is_weak: false, slots: self.handle_blocks(global)? },
            Storage { name: "JNI Weak".into(), is_weak: true, slots: self.handle_blocks(weak)? },
        ])
    }

    /// Up to JDK 11 many of the VM's variables hold objects.
    fn oop_variables(&self) -> Vec<Addr> {
        let statics = self
            .structs
            .statics()
            .filter(|it| ["oop", "objArrayOop", "typeArrayOop"].contains(&it.type_name));
        let mut slots: Vec<_> = statics.map(|it| it.address).collect();
        slots.sort_unstable();
        slots
    }
    /// The slots of the JNI handles from `first` on, and of those that `PushLocalFrame` has set aside.
    pub fn handle_blocks(&self, first: Addr) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        follow_list(first, "JNI frames", |block| {
            slots.extend(self.handles_in_frame(block)?);
            // `_last` and `_pop_frame_link` (jniHandles.hpp, all releases) are not exported, and follow
            // `_next`.
            Ok(self.memory().pointer_in(self.member(block, "JNIHandleBlock::_next")?, 2)?)
        })?;
        Ok(slots)
    }

    fn handles_in_frame(&self, first: Addr) -> Result<Vec<Addr>> {
        let mut slots = Vec::new();
        follow_list(first, "JNI handles", |block| {
            let start = self.member(block, "JNIHandleBlock::_handles")?;
            let used = self.read(block, "JNIHandleBlock::_top")?;
            slots.extend(self.slots(start, used.min(BLOCK_SLOTS)));
            // Blocks after one that is not full are left over from earlier calls.
            if used < BLOCK_SLOTS { Ok(Addr::NULL) } else { self.pointer(block, "JNIHandleBlock::_next") }
        })?;
        Ok(slots)
    }

    /// The slots that hold what a class's constant pool has resolved, before JDK 9. Later they are its
    /// loader's.
    pub fn resolved_constants(&self, class: Addr) -> Result<Vec<Addr>> {
        let pool = self.pointer(class, "InstanceKlass::_constants")?;
        if let Ok(handle) = self.pointer(pool, "ConstantPool::_resolved_references") {
            return Ok(handle.non_null().into_iter().collect());
        }
        let Ok(header) = self.structs.size("constantPoolCacheOopDesc") else { return Ok(Vec::new()) };
        // On JDK 7 they lie among the other entries of the pool and of its cache.
        let cache = self.pointer(pool, "ConstantPool::_cache")?;
        let length = |of: Addr, name| -> Result<u64> {
            if of.is_null() { Ok(0) } else { Ok(self.read(of, name)?.min(MOST_POOL_ENTRIES)) }
        };
        let cache_entries = length(cache, "constantPoolCacheOopDesc::_length")?;
        let cache_words = cache_entries * self.structs.size("ConstantPoolCacheEntry")? / self.word_size();
        let in_pool =
            self.slots(pool + self.structs.size("ConstantPool")?, length(pool, "ConstantPool::_length")?);
        Ok(in_pool.chain(self.slots(cache + header, cache_words.min(MOST_CACHE_WORDS))).collect())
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
        let mut objects = Vec::new();
        for member in members {
            objects.extend(vm.problems().tolerate(read(member).if_exported()).flatten());
        }
        objects.extend(vm.problems().tolerate(self.lock_stack(vm)).unwrap_or_default());
        objects
    }
}

//! The slots outside the heap that hold references.

use super::memory::WORD;
use super::{Area, Jvm, Release};

/// An `OopStorage::ActiveArray` is {capacity, block count, reference count, blocks}.
const MOST_BLOCKS: u64 = 128;
const BLOCK_COUNT: u64 = WORD;
const BLOCKS: u64 = 3 * WORD;
/// An `OopStorage::Block` is {64 slots, allocation bitmap, owner}.
const BITMAP: u64 = 64 * WORD;
const OWNER: u64 = BITMAP + WORD;
/// A `ChunkedHandleList::Chunk` is {32 slots, count, next}. A `JNIHandleBlock` has as many slots.
const CHUNK_SLOTS: u64 = 32;
const CHUNK_COUNT: u64 = CHUNK_SLOTS * WORD;
const CHUNK_NEXT: u64 = CHUNK_COUNT + WORD;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    JniGlobal,
    JniWeak,
    VmGlobal,
    VmWeak,
    StringTable,
}

impl Jvm {
    pub(super) fn create_storages(&mut self) {
        for (storage, new_name, old_name) in [
            (Storage::VmGlobal, "VM Global", "VM global"),
            (Storage::VmWeak, "VM Weak", "VM weak"),
            (Storage::JniGlobal, "JNI Global", "JNI global"),
            (Storage::JniWeak, "JNI Weak", "JNI weak"),
            (Storage::StringTable, "StringTable Weak", "StringTable weak"),
        ] {
            let name =
                self.memory.add_literal(if self.release == Release::Jdk14 { old_name } else { new_name });
            let array = self.memory.allocate(Area::CHeap, BLOCKS + MOST_BLOCKS * WORD);
            self.memory.set_word(array, MOST_BLOCKS);
            let address = self.memory.add_words(Area::CHeap, &[name, array]);
            self.memory.add_words(Area::LibraryData, &[address]);
            self.storages.insert(storage, address);
        }
        self.put_static("JNIHandles::_global_handles", self.storages[&Storage::JniGlobal]);
    }

    /// Gives the slot.
    pub fn handle(&mut self, storage: Storage, object: u64) -> u64 {
        let block = self.block_with_room(storage);
        let bitmap = self.memory.word(block + BITMAP);
        let index = u64::from(bitmap.trailing_ones());
        self.memory.set_word(block + BITMAP, bitmap | 1 << index);
        self.memory.set_word(block + index * WORD, object);
        block + index * WORD
    }

    /// Frees a slot, and leaves its stale reference in it.
    pub fn release_handle(&mut self, storage: Storage, slot: u64) {
        let block = self.blocks(storage).into_iter().rfind(|&block| block <= slot).unwrap();
        let bit = 1 << ((slot - block) / WORD);
        self.memory.set_word(block + BITMAP, self.memory.word(block + BITMAP) & !bit);
    }

    fn active_array(&self, storage: Storage) -> u64 {
        self.memory.word(self.storages[&storage] + WORD)
    }

    fn blocks(&self, storage: Storage) -> Vec<u64> {
        let array = self.active_array(storage);
        let count = self.memory.word(array + BLOCK_COUNT);
        (0..count).map(|index| self.memory.word(array + BLOCKS + index * WORD)).collect()
    }

    fn block_with_room(&mut self, storage: Storage) -> u64 {
        let blocks = self.blocks(storage);
        if let Some(&block) = blocks.iter().find(|&block| self.memory.word(block + BITMAP) != u64::MAX) {
            return block;
        }
        let count = blocks.len() as u64;
        assert!(count < MOST_BLOCKS);
        let block = self.memory.allocate(Area::CHeap, OWNER + WORD);
        let array = self.active_array(storage);
        self.memory.set_word(block + OWNER, self.storages[&storage]);
        self.memory.set_word(array + BLOCKS + count * WORD, block);
        self.memory.set_word(array + BLOCK_COUNT, count + 1);
        block
    }

    /// A slot that lives as long as a class loader.
    pub(super) fn loader_handle(&mut self, loader_data: u64, object: u64) -> u64 {
        let mut chunk = self.get(loader_data, "ClassLoaderData::_handles");
        if chunk == 0 || self.memory.word(chunk + CHUNK_COUNT) == CHUNK_SLOTS {
            let full = chunk;
            chunk = self.memory.allocate(Area::CHeap, CHUNK_NEXT + WORD);
            self.memory.set_word(chunk + CHUNK_NEXT, full);
            self.put(loader_data, "ClassLoaderData::_handles", chunk);
        }
        let count = self.memory.word(chunk + CHUNK_COUNT);
        self.memory.set_word(chunk + CHUNK_COUNT, count + 1);
        self.memory.set_word(chunk + count * WORD, object);
        chunk + count * WORD
    }

    /// Gives a thread a new `HandleArea`, of one `Chunk`: {next, length, slots}.
    pub fn set_vm_handles(&mut self, thread: u64, objects: &[u64]) {
        let length = objects.len() as u64 * WORD;
        let chunk = self.memory.add_words(Area::CHeap, &[&[0, length], objects].concat());
        let end = self.memory.top(Area::CHeap);
        let area =
            self.malloc("HandleArea", &[("_first", chunk), ("_chunk", chunk), ("_hwm", end), ("_max", end)]);
        self.put(thread, "JavaThread::_handle_area", area);
    }

    /// Gives a thread a new frame of local JNI references, as `PushLocalFrame` does.
    pub fn push_local_frame(&mut self, thread: u64, objects: &[u64]) {
        let mut first = 0;
        for some in objects.chunks(CHUNK_SLOTS as usize).rev() {
            first = self.malloc("JNIHandleBlock", &[("_top", some.len() as u64), ("_next", first)]);
            for (index, &object) in (0..).zip(some) {
                self.put(first + index * WORD, "JNIHandleBlock::_handles", object);
            }
        }
        self.push_front(thread, "JavaThread::_active_handles", first, "JNIHandleBlock::_pop_frame_link");
    }
}

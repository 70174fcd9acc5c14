//! Objects, and the spaces and TLABs that they lie in.

use super::classes::KLASS_SIZE;
use super::fields::{Field, is_reference};
use super::memory::WORD;
use super::{Area, Headers, Jvm};

pub const HEAP_SIZE: u64 = 4 * Area::CAPACITY;
const OOP_BASE: u64 = 0x10_0000_0000;
const OOP_SHIFT: u64 = 3;
/// The first Klass must not have the narrow pointer 0.
const KLASS_BASE: u64 = Area::ClassSpace as u64 - KLASS_SIZE;
/// The words that a TLAB keeps free after its end.
const TLAB_RESERVE: u64 = 9;

#[derive(Clone)]
pub struct Allocation {
    pub class: String,
    pub size: u64,
}

impl Jvm {
    pub fn header_size(&self) -> u64 {
        match self.headers {
            Headers::Plain => 16,
            Headers::Compressed => 12,
            Headers::Compact => 8,
        }
    }

    pub(super) fn size_of(&self, descriptor: &str) -> u64 {
        match &descriptor[..1] {
            "Z" | "B" => 1,
            "C" | "S" => 2,
            "I" | "F" => 4,
            "L" | "[" if self.headers != Headers::Plain => 4,
            _ => 8,
        }
    }

    /// The offset of the first element of an array.
    pub fn array_base(&self, element: &str) -> u64 {
        (self.header_size() + 4).next_multiple_of(self.size_of(element))
    }

    fn klass_shift(&self) -> u64 {
        if self.headers == Headers::Compact { KLASS_SIZE.ilog2().into() } else { 0 }
    }

    pub(super) fn allocate(&mut self, class: &str, size: u64) -> u64 {
        let object = self.memory.allocate(self.space, size);
        let klass = self.klass(class);
        let narrow = (klass - KLASS_BASE) >> self.klass_shift();
        self.memory.set_word(object, self.structs.constant("markWord::unlocked_value"));
        match self.headers {
            Headers::Plain => self.memory.set_word(object + WORD, klass),
            Headers::Compressed => self.memory.write(object + WORD, 4, narrow),
            Headers::Compact => self.set_in_mark(object, "klass", narrow),
        }
        self.allocations
            .insert(object, Allocation { class: class.into(), size: size.next_multiple_of(WORD) });
        object
    }

    /// Sets the `age`, the `hash` or the `klass` in a mark word that has none.
    pub fn set_in_mark(&mut self, object: u64, part: &str, value: u64) {
        let shift = self.structs.constant(&format!("markWord::{part}_shift"));
        self.memory.set_word(object, self.memory.word(object) | value << shift);
    }

    pub fn object(&mut self, class: &str, fields: &[(&str, u64)]) -> u64 {
        let object = self.allocate(class, self.instance_size(class));
        for &(name, value) in fields {
            self.set(object, name, value);
        }
        object
    }

    /// An array of zeros. `class` is a name such as `[I`.
    pub fn array(&mut self, class: &str, length: u64) -> u64 {
        self.array_class(class);
        let element = &class[1..];
        let array = self.allocate(class, self.array_base(element) + length * self.size_of(element));
        self.memory.write(array + self.header_size(), 4, length);
        array
    }

    pub fn array_of(&mut self, class: &str, elements: &[u64]) -> u64 {
        let array = self.array(class, elements.len() as u64);
        let element = &class[1..];
        for (index, &value) in (0..).zip(elements) {
            self.store(array + self.array_base(element) + index * self.size_of(element), element, value);
        }
        array
    }

    pub(super) fn field(&self, class: &str, name: &str) -> Field {
        let field = self.fields(class).find(|field| field.name == name);
        field.unwrap_or_else(|| panic!("{class} has no field {name}")).clone()
    }

    pub fn set(&mut self, object: u64, name: &str, value: u64) {
        let field = self.field(&self.allocations[&object].class, name);
        self.store(object + field.offset, &field.descriptor, value);
    }

    pub fn set_static(&mut self, class: &str, name: &str, value: u64) {
        let field = self.field(class, name);
        self.store(self.mirror(class) + field.offset, &field.descriptor, value);
    }

    fn store(&mut self, slot: u64, descriptor: &str, value: u64) {
        let is_narrow = is_reference(descriptor) && self.headers != Headers::Plain && value != 0;
        let stored = if is_narrow { (value - OOP_BASE) >> OOP_SHIFT } else { value };
        self.memory.write(slot, self.size_of(descriptor), stored);
    }

    /// Lets `allocate` make objects in a new TLAB of `thread`. Stale copies of them fill the rest.
    pub fn in_tlab<T>(&mut self, thread: u64, allocate: impl FnOnce(&mut Self) -> T) -> T {
        let space = std::mem::replace(&mut self.space, Area::Eden);
        let start = self.memory.top(Area::Eden);
        let result = allocate(self);
        let top = self.memory.top(Area::Eden);
        let stale = self.memory.bytes(start, top - start).repeat(2);
        self.memory.add_bytes(Area::Eden, &stale);
        let end = self.memory.add_words(Area::Eden, &[u64::MAX; TLAB_RESERVE as usize]);
        // Allocation sampling has lowered `_end`.
        let bounds = [("_start", start), ("_top", top), ("_end", top + WORD), ("_allocation_end", end)];
        self.put_all(thread + self.structs.offset("Thread::_tlab"), "ThreadLocalAllocBuffer", &bounds);
        self.space = space;
        result
    }

    pub(super) fn describe_heap(&mut self) {
        let [eden, from, to, old] = [Area::Eden, Area::From, Area::To, Area::Old].map(|area| {
            let end = area.start() + Area::CAPACITY;
            self.malloc(
                "ContiguousSpace",
                &[("_bottom", area.start()), ("_top", self.memory.top(area)), ("_end", end)],
            )
        });
        let young = self
            .malloc("DefNewGeneration", &[("_eden_space", eden), ("_from_space", from), ("_to_space", to)]);
        let old = self.malloc("TenuredGeneration", &[("_the_space", old)]);
        let heap = self.malloc("SerialHeap", &[("_young_gen", young), ("_old_gen", old)]);
        let reserved = heap + self.structs.offset("CollectedHeap::_reserved");
        self.put_all(
            reserved,
            "MemRegion",
            &[("_start", Area::Eden.start()), ("_word_size", HEAP_SIZE / WORD)],
        );
        self.put_static("Universe::_collectedHeap", heap);
        self.put_static("CollectedHeap::_lab_alignment_reserve", 2);
        self.put_static("ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch", TLAB_RESERVE);
        self.put_all(0, "CompressedOops", &[("_base", OOP_BASE), ("_shift", OOP_SHIFT)]);
        self.put_all(0, "CompressedKlassPointers", &[("_base", KLASS_BASE), ("_shift", self.klass_shift())]);
    }
}

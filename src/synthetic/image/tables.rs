//! The SymbolTable and the StringTable: concurrent hash tables, whose nodes are {next, value}.

use super::memory::{Memory, WORD};
use super::{Area, Jvm, Release, Storage};
use std::collections::BTreeMap;

/// In a bucket of a table that is being resized: locked and redirected.
const MOVED: u64 = 3;
const REFERENCE_COUNT: u64 = 2;

#[derive(Clone, Default)]
pub struct Table {
    address: u64,
    buckets: u64,
    size: u64,
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub node: u64,
    pub hash: u64,
    /// The Symbol, or the weak handle of the String.
    pub value: u64,
}

impl Table {
    pub fn bucket_of(&self, text: &str) -> u64 {
        self.entries[text].hash % self.size
    }

    /// The address of the bucket that holds `text`.
    pub fn head_of(&self, text: &str) -> u64 {
        self.buckets + self.bucket_of(text) * WORD
    }

    fn insert(&mut self, memory: &mut Memory, text: &str, entry: Entry) {
        self.entries.insert(text.into(), entry);
        link(memory, self.head_of(text), entry.node);
    }
}

fn link(memory: &mut Memory, head: u64, node: u64) {
    memory.set_word(node, memory.word(head));
    memory.set_word(head, node);
}

fn java_hash(units: impl Iterator<Item = u16>) -> u64 {
    units.fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into())).into()
}

impl Jvm {
    pub(super) fn create_tables(&mut self) {
        self.symbol_table = self.create_table(256);
        self.string_table = self.create_table(2048);
    }

    fn create_table(&mut self, size: u64) -> Table {
        let buckets = self.memory.allocate(Area::CHeap, size * WORD);
        let inner = self.internal_table(buckets, size);
        let members = [
            ("_table", inner),
            ("_log2_size_limit", 24),
            ("_log2_start_size", size.ilog2().into()),
            ("_grow_hint", 100),
        ];
        let address = self.malloc("ConcurrentHashTable", &members);
        self.memory.add_words(Area::LibraryData, &[address]);
        Table { address, buckets, size, entries: BTreeMap::new() }
    }

    fn internal_table(&mut self, buckets: u64, size: u64) -> u64 {
        self.memory.add_words(Area::CHeap, &[buckets, size.ilog2().into(), size, size - 1])
    }

    pub fn symbol(&mut self, text: &str) -> u64 {
        if let Some(known) = self.symbol_table.entries.get(text) {
            return known.value;
        }
        let bytes = simd_cesu8::mutf8::encode(text);
        let length = bytes.len() as u64;
        let hash = java_hash(bytes.iter().map(|&byte| byte.into()));
        let body = self.structs.offset("Symbol::_body");
        let node =
            self.memory.allocate(Area::CHeap, if self.release == Release::Jdk14 { 2 * WORD } else { WORD });
        let symbol = self.memory.allocate(Area::CHeap, body + length);
        self.memory.write_bytes(symbol + body, &bytes);
        match self.release {
            Release::Jdk14 => {
                self.put(symbol, "Symbol::_length_and_refcount", length << 16 | REFERENCE_COUNT);
                self.memory.set_word(node + WORD, symbol);
            }
            // The Symbol is part of its node.
            Release::Jdk25 => {
                self.put(symbol, "Symbol::_length", length);
                self.put(symbol, "Symbol::_hash_and_refcount", hash << 16 | REFERENCE_COUNT);
            }
        }
        self.symbol_table.insert(&mut self.memory, text, Entry { node, hash, value: symbol });
        symbol
    }

    /// Makes a String, and interns it.
    pub fn intern(&mut self, text: &str) -> u64 {
        let string = self.string(text);
        let handle = self.handle(Storage::StringTable, string);
        let node = self.memory.add_words(Area::CHeap, &[0, handle]);
        let entry = Entry { node, hash: java_hash(text.encode_utf16()), value: handle };
        self.string_table.insert(&mut self.memory, text, entry);
        string
    }

    /// Stops a table halfway through doubling. The buckets below `splitting` have moved, and that one
    /// has given its whole chain to both of its new buckets.
    pub fn begin_resize(&mut self, table: &Table, splitting: u64) {
        let size = 2 * table.size;
        let buckets = self.memory.allocate(Area::CHeap, size * WORD);
        let inner = self.internal_table(buckets, size);
        self.put(table.address, "ConcurrentHashTable::_new_table", inner);
        for entry in table.entries.values().filter(|entry| entry.hash % table.size < splitting) {
            link(&mut self.memory, buckets + entry.hash % size * WORD, entry.node);
        }
        for half in [splitting, splitting + table.size] {
            self.memory.set_word(buckets + half * WORD, self.memory.word(table.buckets + splitting * WORD));
        }
        for head in (0..=splitting).map(|bucket| table.buckets + bucket * WORD) {
            self.memory.set_word(head, self.memory.word(head) | MOVED);
        }
    }
}

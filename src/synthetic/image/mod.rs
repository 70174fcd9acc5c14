//! A builder of an imaginary HotSpot with the Serial collector, and of its core.
//!
//! Each call writes to memory at once, so a test may damage whatever it has built. Objects are their
//! addresses, and classes their names as the JVM spells them.

mod classes;
mod elf;
mod fields;
mod handles;
mod heap;
mod jdk;
mod memory;
mod metaspace;
mod methods;
mod monitors;
mod settings;
mod stacks;
mod structs;
mod tables;
mod threads;

pub use handles::Storage;
pub use heap::Allocation;
pub use memory::Area;
pub use methods::Call;
pub use tables::Table;
pub use threads::Thread;

use memory::{Memory, PAGE};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    /// Only its Symbols, streams, flags and the names of its storages are those of JDK 14.
    Jdk14 = 14,
    Jdk25 = 25,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Headers {
    /// 16 bytes, and references are whole words.
    Plain,
    /// 12 bytes.
    Compressed,
    /// 8 bytes, and monitors are kept in a table.
    Compact,
}

#[derive(Clone)]
pub struct Jvm {
    pub memory: Memory,
    /// Where new objects go.
    pub space: Area,
    /// Every object that was made.
    pub allocations: BTreeMap<u64, Allocation>,
    pub symbol_table: Table,
    pub string_table: Table,
    release: Release,
    headers: Headers,
    structs: structs::Structs,
    classes: BTreeMap<String, classes::Class>,
    /// The `ClassLoaderData` of new classes.
    loader_data: u64,
    vm_symbols: u64,
    storages: BTreeMap<Storage, u64>,
    monitors: BTreeMap<u64, u64>,
    threads: Vec<Thread>,
}

impl Default for Jvm {
    fn default() -> Self {
        Self::new(Release::Jdk25, Headers::Compressed)
    }
}

impl Jvm {
    /// A JVM with a few of the JDK's classes, and no threads.
    pub fn new(release: Release, headers: Headers) -> Self {
        let mut memory = Memory::default();
        // For libjvm's ELF headers and its code.
        memory.allocate(Area::LibraryText, PAGE);
        let mut jvm = Self {
            structs: structs::Structs::lay_out(release, &mut memory),
            memory,
            space: Area::Old,
            allocations: BTreeMap::new(),
            symbol_table: Table::default(),
            string_table: Table::default(),
            release,
            headers,
            classes: BTreeMap::new(),
            loader_data: 0,
            vm_symbols: 0,
            storages: BTreeMap::new(),
            monitors: BTreeMap::new(),
            threads: Vec::new(),
        };
        jvm.write_settings();
        jvm.create_storages();
        jvm.create_tables();
        jvm.create_interpreter();
        jvm.load_jdk();
        jvm
    }

    /// Its core as it is now.
    pub fn dump(&self) -> Vec<u8> {
        let mut jvm = self.clone();
        jvm.describe_heap();
        jvm.list_threads();
        let mut exports = jvm.structs.export(&mut jvm.memory);
        exports.push(stacks::blocking_function());
        elf::link_library(&mut jvm.memory, &exports);
        let tasks: Vec<_> = jvm.threads.iter().map(|thread| jvm.task(thread)).collect();
        elf::core(&jvm.memory, &tasks)
    }
}

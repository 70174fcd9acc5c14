//! Lays out the types of `hotspot.txt`, writes their members by name, and exports them as vmStructs.

use super::elf::Export;
use super::memory::{Area, Memory, WORD};
use super::{Jvm, Release};
use std::collections::BTreeMap;

const SCALARS: [(&str, u64); 5] = [("bool", 1), ("u1", 1), ("u2", 2), ("u4", 4), ("int", 4)];

#[derive(Clone)]
struct Type {
    parent: Option<&'static str>,
    size: u64,
}

#[derive(Clone)]
struct Member {
    type_name: &'static str,
    /// A static member's is its address.
    offset: u64,
    is_static: bool,
    is_hidden: bool,
}

#[derive(Clone, Default)]
pub struct Structs {
    types: BTreeMap<&'static str, Type>,
    members: BTreeMap<String, Member>,
    constants: BTreeMap<&'static str, u64>,
}

impl Structs {
    pub fn lay_out(release: Release, memory: &mut Memory) -> Self {
        let mut structs = Self::default();
        structs.types.extend(SCALARS.map(|(name, size)| (name, Type { parent: None, size })));
        let own_release = format!("@{}", release as u32);
        let mut owner = "";
        for line in include_str!("hotspot.txt").lines() {
            let words: Vec<_> = line.split_whitespace().filter(|word| *word != own_release).collect();
            match words[..] {
                [] | ["#", ..] | ["@14" | "@25", ..] => {}
                ["const", name, value] => _ = structs.constants.insert(name, value.parse().unwrap()),
                _ if line.starts_with(' ') => structs.add_member(owner, &words, memory),
                [name, ..] => {
                    let parent = words.get(1).copied();
                    let size = parent.map_or(0, |parent| structs.size(parent));
                    structs.types.insert(name, Type { parent, size });
                    owner = name;
                }
            }
        }
        structs
    }

    fn add_member(&mut self, owner: &str, words: &[&'static str], memory: &mut Memory) {
        let [modifiers @ .., name, declared_type] = words else { panic!("no member: {words:?}") };
        let (type_name, count) = declared_type.split_once('[').unwrap_or((declared_type, "1]"));
        let size = self.size(type_name) * count.trim_end_matches(']').parse::<u64>().unwrap();
        let is_static = modifiers.contains(&"static");
        let offset = if is_static {
            memory.allocate(Area::LibraryData, size)
        } else {
            let offset = self.size(owner).next_multiple_of(size.min(WORD));
            self.types.get_mut(owner).unwrap().size = offset + size;
            offset
        };
        let member = Member { type_name, offset, is_static, is_hidden: modifiers.contains(&"hidden") };
        self.members.insert(format!("{owner}::{name}"), member);
    }

    /// A type that is not declared is a word.
    pub fn size(&self, type_name: &str) -> u64 {
        self.types.get(type_name).map_or(WORD, |declared| declared.size)
    }

    pub fn offset(&self, member: &str) -> u64 {
        self.member(member).offset
    }

    pub fn constant(&self, name: &str) -> u64 {
        self.constants[name]
    }

    fn member(&self, name: &str) -> &Member {
        self.members.get(name).unwrap_or_else(|| panic!("hotspot.txt lacks {name}"))
    }

    /// Writes the four tables, and gives the symbols that describe them.
    pub fn export(&self, memory: &mut Memory) -> Vec<Export> {
        let mut members = Vec::new();
        for (name, member) in self.members.iter().filter(|(_, member)| !member.is_hidden) {
            let (owner, name) = name.split_once("::").unwrap();
            let [owner, name, type_name] = [owner, name, member.type_name].map(|it| memory.add_literal(it));
            let (address, offset) = if member.is_static { (member.offset, 0) } else { (0, member.offset) };
            members.push([address, offset, member.is_static.into(), type_name, name, owner]);
        }
        let mut types = Vec::new();
        for (name, declared) in &self.types {
            let parent = declared.parent.map_or(0, |parent| memory.add_literal(parent));
            types.push([declared.size, parent, memory.add_literal(name)]);
        }
        let mut ints = Vec::new();
        let mut longs = Vec::new();
        for (name, &value) in &self.constants {
            let table = if name.starts_with("markWord") { &mut longs } else { &mut ints };
            table.push([value, memory.add_literal(name)]);
        }
        let member_columns = ["Address", "Offset", "IsStatic", "TypeString", "FieldName", "TypeName"];
        let tables = [
            export_table(memory, "Struct", member_columns, members),
            export_table(memory, "Type", ["Size", "SuperclassName", "TypeName"], types),
            export_table(memory, "IntConstant", ["Value", "Name"], ints),
            export_table(memory, "LongConstant", ["Value", "Name"], longs),
        ];
        tables.into_iter().flatten().collect()
    }
}

fn export_table<const N: usize>(
    memory: &mut Memory,
    kind: &str,
    columns: [&str; N],
    mut rows: Vec<[u64; N]>,
) -> Vec<Export> {
    rows.push([0; N]);
    let table = memory.add_words(Area::LibraryData, rows.as_flattened());
    let mut variable = |suffix: &str, value| Export {
        name: format!("gHotSpotVM{kind}{suffix}"),
        address: memory.add_words(Area::LibraryData, &[value]),
        size: WORD,
    };
    let mut exports = vec![variable("s", table), variable("EntryArrayStride", N as u64 * WORD)];
    for (index, column) in (0..).zip(columns) {
        exports.push(variable(&format!("Entry{column}Offset"), index * WORD));
    }
    exports
}

impl Jvm {
    /// Allocates a C++ object, and sets some of the members that its own type declares.
    pub fn malloc(&mut self, type_name: &str, members: &[(&str, u64)]) -> u64 {
        let address = self.memory.allocate(Area::CHeap, self.structs.size(type_name));
        self.put_all(address, type_name, members);
        address
    }

    pub fn put_all(&mut self, address: u64, type_name: &str, members: &[(&str, u64)]) {
        for &(name, value) in members {
            self.put(address, &format!("{type_name}::{name}"), value);
        }
    }

    pub fn put(&mut self, address: u64, member: &str, value: u64) {
        let member = self.structs.member(member);
        self.memory.write(address + member.offset, self.structs.size(member.type_name), value);
    }

    pub fn put_static(&mut self, member: &str, value: u64) {
        self.put(0, member, value);
    }

    pub fn get(&self, address: u64, member: &str) -> u64 {
        let member = self.structs.member(member);
        self.memory.read(address + member.offset, self.structs.size(member.type_name))
    }

    /// Puts `node` at the front of the linked list that starts at the member `head` of `owner`.
    pub fn push_front(&mut self, owner: u64, head: &str, node: u64, next: &str) {
        self.put(node, next, self.get(owner, head));
        self.put(owner, head, node);
    }

    /// An `Array<T>` of metadata.
    pub fn metadata_array(&mut self, element_size: u64, elements: &[u64]) -> u64 {
        let start = element_size.max(4);
        let array = self.memory.allocate(Area::CHeap, start + element_size * elements.len() as u64);
        self.put(array, "Array<int>::_length", elements.len() as u64);
        for (index, &element) in (0..).zip(elements) {
            self.memory.write(array + start + index * element_size, element_size, element);
        }
        array
    }
}

//! The vmStructs database: the offsets, sizes and constants that HotSpot exports about itself.

use super::quirks;
use crate::error::{Error, Fault, bail};
use crate::target::Memory;
use crate::{Addr, Harmless, Result};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// No JVM has a tenth as many entries in a table.
const MOST_ENTRIES: u64 = 20_000;

/// No C++ type has more ancestors.
const DEEPEST: usize = 16;

/// A static member.
pub struct Static<'a> {
    pub name: &'a str,
    pub type_name: &'a str,
    pub address: Addr,
}

/// A member of one of HotSpot's C++ types. A static member's offset is its address.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    pub size: u64,
    /// It holds the address of a slot that holds an object's address.
    pub is_handle: bool,
}

impl Field {
    #[inline]
    pub fn at(self, base: Addr) -> Addr {
        base + self.offset
    }

    #[inline]
    pub fn read(self, memory: &Memory, base: Addr) -> Result<u64, Fault> {
        memory.uint(self.at(base), self.size)
    }

    #[inline]
    pub fn signed(self, memory: &Memory, base: Addr) -> Result<i64, Fault> {
        memory.int(self.at(base), self.size)
    }

    #[inline]
    pub fn pointer(self, memory: &Memory, base: Addr) -> Result<Addr, Fault> {
        memory.pointer(self.at(base))
    }
}

struct Member {
    field: Field,
    type_name: String,
    is_static: bool,
}

struct Type {
    size: u64,
    parent: Option<String>,
}

/// Names are spelled as the newest JDK spells them. A lookup takes alternatives, `A::x|B::y`, newest first.
#[derive(Default)]
pub struct Structs {
    members: FxHashMap<String, Member>,
    types: FxHashMap<String, Type>,
    constants: FxHashMap<String, i64>,
}

/// One of the four exported arrays.
struct Table<'a> {
    memory: &'a Memory,
    exports: &'a FxHashMap<String, Range<Addr>>,
    kind: &'a str,
}

impl Table<'_> {
    fn export(&self, suffix: &str) -> Result<Addr> {
        let name = format!("gHotSpotVM{}{suffix}", self.kind);
        self.exports.get(&name).map(|range| range.start).ok_or(Error::Missing(name))
    }

    fn offsets<const N: usize>(&self, columns: [&str; N]) -> Result<[u64; N]> {
        let mut offsets = [0; N];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = self.memory.u64(self.export(&format!("Entry{column}Offset"))?)?;
        }
        Ok(offsets)
    }

    /// Each entry's address, and the name in its column at `name`.
    fn entries(&self, name: u64) -> Result<Vec<(Addr, String)>> {
        let first = self.memory.pointer(self.export("s")?)?;
        let stride = self.memory.u64(self.export("EntryArrayStride")?)?;
        if stride == 0 || first.is_null() {
            bail!("the JVM had not started yet; if it is running, try again in a moment");
        }
        let mut entries = Vec::new();
        for entry in (0..MOST_ENTRIES).map(|index| first + index.wrapping_mul(stride)) {
            let Some(name) = self.text(entry + name)? else { return Ok(entries) };
            entries.push((entry, name));
        }
        bail!("the JVM's table of its own structures is damaged: it has no end")
    }

    fn text(&self, slot: Addr) -> Result<Option<String>> {
        let at = self.memory.pointer(slot)?;
        if at.is_null() { Ok(None) } else { Ok(Some(self.memory.c_string(at)?.to_string())) }
    }
}

impl Structs {
    pub fn read(memory: &Memory, exports: &FxHashMap<String, Range<Addr>>) -> Result<Self> {
        let mut structs = Self::default();
        let table = |kind| Table { memory, exports, kind };

        let types = table("Type");
        let [name, parent, size] = types.offsets(["TypeName", "SuperclassName", "Size"])?;
        for (entry, name) in types.entries(name)? {
            let parent = types.text(entry + parent)?.map(quirks::modern_name);
            structs.types.insert(quirks::modern_name(name), Type { size: memory.u64(entry + size)?, parent });
        }

        let members = table("Struct");
        let [owner, name, type_name, is_static, offset, address] =
            members.offsets(["TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"])?;
        for (entry, owner) in members.entries(owner)? {
            let name =
                quirks::modern_name(format!("{owner}::{}", members.text(entry + name)?.unwrap_or_default()));
            let type_name = members.text(entry + type_name)?.unwrap_or_default();
            let is_static = memory.u32(entry + is_static)? != 0;
            let offset = if is_static {
                memory.word(entry + address)?
            } else {
                memory.u64(entry + offset)?.wrapping_add(quirks::member_bias(&structs, &name))
            };
            let size = structs.scalar_size(&type_name).unwrap_or(memory.word_size());
            let field = Field { offset, size, is_handle: type_name == "OopHandle" };
            structs.members.insert(name, Member { field, type_name, is_static });
        }

        for (kind, size) in [("IntConstant", 4), ("LongConstant", 8)] {
            let constants = table(kind);
            let [name, value] = constants.offsets(["Name", "Value"])?;
            for (entry, name) in constants.entries(name)? {
                structs.constants.insert(quirks::modern_name(name), memory.int(entry + value, size)?);
            }
        }
        Ok(structs)
    }

    fn scalar_size(&self, type_name: &str) -> Option<u64> {
        let bare =
            type_name.trim_start_matches("const ").trim_end_matches(" volatile").trim_end_matches(" const");
        self.size(&quirks::modern_name(bare.into())).guess().filter(|size| [1, 2, 4, 8].contains(size))
    }

    /// Looks in the type and then in its ancestors, since members move between them.
    fn member(&self, names: &str) -> Result<&Member> {
        let inherited = |name: &str| {
            let (owner, member) = name.split_once("::")?;
            let parent = |name: &str| self.types.get(name)?.parent.as_deref();
            let mut ancestors = std::iter::successors(parent(owner), |name| parent(name)).take(DEEPEST);
            ancestors.find_map(|ancestor| self.members.get(&format!("{ancestor}::{member}")))
        };
        first(names, |name| self.members.get(name).or_else(|| inherited(name)))
    }

    pub fn field(&self, names: &str) -> Result<Field> {
        self.member(names).map(|member| member.field)
    }

    pub fn has(&self, names: &str) -> bool {
        self.member(names).is_ok()
    }

    /// The C++ type of a member, as declared.
    pub fn type_of(&self, names: &str) -> Result<&str> {
        self.member(names).map(|member| member.type_name.as_str())
    }

    pub fn size(&self, names: &str) -> Result<u64> {
        first(names, |name| self.types.get(name).map(|found| found.size))
    }

    pub fn constant(&self, names: &str) -> Result<i64> {
        first(names, |name| self.constants.get(name).copied())
    }

    /// The constant, if this release has it.
    pub fn optional_constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name).copied()
    }

    pub fn constants(&self) -> impl Iterator<Item = (&str, i64)> {
        self.constants.iter().map(|(name, &value)| (name.as_str(), value))
    }

    pub fn statics(&self) -> impl Iterator<Item = Static<'_>> {
        let statics = self.members.iter().filter(|(_, member)| member.is_static);
        statics.map(|(name, member)| Static {
            name,
            type_name: &member.type_name,
            address: Addr(member.field.offset),
        })
    }
}

fn first<T>(names: &str, find: impl FnMut(&str) -> Option<T>) -> Result<T> {
    names.split('|').find_map(find).ok_or_else(|| Error::Missing(names.replace('|', " or ")))
}

//! The `-XX` flags.

use super::{Field, Structs, Vm, quirks};
use crate::target::Memory;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

const MOST_FLAGS: u64 = 20_000;
/// In the order of the numbers that stand for them from JDK 16.
const TYPES: [&str; 10] =
    ["bool", "int", "uint", "intx", "uintx", "uint64_t", "size_t", "double", "ccstr", "ccstrlist"];
/// `JVMFlag::VALUE_ORIGIN_MASK`, and what its values mean.
const ORIGIN_MASK: usize = 0xf;
const ORIGINS: [&str; 9] = [
    "default",
    "command line",
    "environment",
    "config file",
    "management",
    "ergonomic",
    "attach",
    "internal",
    "jimage",
];

pub struct Flags {
    all: Vec<Flag>,
    state: Field,
}

pub struct Flag {
    pub name: Text,
    pub type_name: &'static str,
    entry: Addr,
    value: Addr,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum FlagValue {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    Text(Text),
}

impl fmt::Display for FlagValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Double(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

impl Flags {
    pub(super) fn read(structs: &Structs, memory: &Memory) -> Result<Self> {
        let first = structs.field("JVMFlag::flags")?.pointer(memory, Addr::NULL)?;
        let count = structs.field("JVMFlag::numFlags")?.read(memory, Addr::NULL)?;
        let name = structs.field("JVMFlag::_name")?;
        let value = structs.field("JVMFlag::_addr")?;
        let type_field = structs.field("JVMFlag::_type")?;
        let stride = structs.size("JVMFlag")?;
        let types_are_numbers = structs.type_of("JVMFlag::_type")? == "int";
        let mut all = Vec::new();
        // The last entry is empty.
        for index in 0..count.min(MOST_FLAGS).saturating_sub(1) {
            let entry = first + index.wrapping_mul(stride);
            let name = name.pointer(memory, entry)?;
            let type_name = if types_are_numbers {
                TYPES.get(type_field.read(memory, entry)? as usize).copied()
            } else {
                let spelled = memory.c_string(type_field.pointer(memory, entry)?)?;
                TYPES.into_iter().find(|&known| known == spelled.as_str())
            };
            let name = memory.c_string(name)?;
            let value = value.pointer(memory, entry)?;
            all.push(Flag { name, type_name: type_name.unwrap_or("unknown"), entry, value });
        }
        Ok(Self { all, state: structs.field("JVMFlag::_flags")? })
    }

    /// `None` if this JVM has no such flag.
    pub fn get(&self, memory: &Memory, name: &str) -> Result<Option<FlagValue>> {
        match self.all.iter().find(|flag| flag.name.as_str() == name) {
            Some(flag) => flag.value(memory),
            None => Ok(None),
        }
    }

    /// `None` if this JVM has no such flag.
    pub fn switch(&self, memory: &Memory, name: &str) -> Result<Option<bool>> {
        Ok(self.get(memory, name)?.map(|value| value == FlagValue::Bool(true)))
    }

    pub fn is_on(&self, memory: &Memory, name: &str) -> Result<bool> {
        Ok(self.switch(memory, name)? == Some(true))
    }

    pub fn number(&self, memory: &Memory, name: &str) -> Result<Option<i64>> {
        Ok(match self.get(memory, name)? {
            Some(FlagValue::Signed(value)) => Some(value),
            Some(FlagValue::Unsigned(value)) => Some(value as i64),
            _ => None,
        })
    }
}

impl Flag {
    /// `None` for a type that no known JDK has.
    pub fn value(&self, memory: &Memory) -> Result<Option<FlagValue>> {
        let at = self.value;
        Ok(Some(match self.type_name {
            "bool" => FlagValue::Bool(memory.u8(at)? != 0),
            "int" => FlagValue::Signed(memory.int(at, 4)?),
            "intx" => FlagValue::Signed(memory.int(at, memory.word_size())?),
            "uint" => FlagValue::Unsigned(memory.uint(at, 4)?),
            "uintx" | "size_t" => FlagValue::Unsigned(memory.word(at)?),
            "uint64_t" => FlagValue::Unsigned(memory.u64(at)?),
            "double" => FlagValue::Double(f64::from_bits(memory.u64(at)?)),
            "ccstr" | "ccstrlist" => {
                let text = memory.pointer(at)?;
                FlagValue::Text(if text.is_null() { Text::default() } else { memory.c_string(text)? })
            }
            _ => return Ok(None),
        }))
    }
}

impl Vm {
    pub fn flag_is_on(&self, name: &str) -> bool {
        self.problems().tolerate(self.flags.is_on(self.memory(), name)) == Some(true)
    }

    pub fn flag_number(&self, name: &str) -> Option<i64> {
        self.problems().tolerate(self.flags.number(self.memory(), name)).flatten()
    }

    /// `None` if it is not set.
    pub fn flag_text(&self, name: &str) -> Result<Option<Text>> {
        let Some(flag) = self.flags.all.iter().find(|flag| flag.name.as_str() == name) else {
            return Ok(None);
        };
        Ok(match flag.value(self.memory())? {
            Some(FlagValue::Text(text)) if !text.as_str().is_empty() => Some(text),
            _ => None,
        })
    }

    /// The flags that this build lets anyone set, each with what last set it.
    pub fn settable_flags(&self) -> Result<Vec<(&Flag, &'static str)>> {
        let mut flags = Vec::new();
        for flag in &self.flags.all {
            let state = self.flags.state.read(self.memory(), flag.entry)?;
            if state & quirks::constant_flag_kinds(self) == 0 {
                flags.push((flag, ORIGINS.get(state as usize & ORIGIN_MASK).copied().unwrap_or("unknown")));
            }
        }
        Ok(flags)
    }
}

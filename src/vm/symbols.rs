//! Symbols: the names and constants that HotSpot keeps outside the heap.

use super::{Field, Structs, Vm};
use crate::error::Fault;
use crate::target::Memory;
use crate::{Addr, Result, Text};
use std::borrow::Cow;

/// `PERM_REFCOUNT`, which is also the mask of a packed count.
const PERMANENT: i64 = 0xffff;
/// Older releases tag a Symbol in a constant pool's slot (`CPSlot`).
const SYMBOL_TAG: u64 = 1;

/// A Symbol's reference count.
pub struct RefCount {
    /// As the JVM prints it.
    pub value: i64,
    /// The Symbol is never freed.
    pub is_permanent: bool,
}

pub struct SymbolLayout {
    length: Field,
    body: Field,
    /// Only the listing of symbols needs it.
    count: Result<Field>,
    /// From JDK 12 the count is unsigned, and is the low half of a word.
    count_is_packed: bool,
}

impl SymbolLayout {
    pub(super) fn resolve(structs: &Structs) -> Result<Self> {
        let length = match structs.field("Symbol::_length_and_refcount") {
            // JDK 12 to 14 keep the length in the high half.
            Ok(both) => Field { offset: both.offset + 2, size: 2, ..both },
            Err(_) => structs.field("Symbol::_length")?,
        };
        Ok(Self {
            length,
            body: structs.field("Symbol::_body")?,
            count: structs.field("Symbol::_hash_and_refcount|Symbol::_length_and_refcount|Symbol::_refcount"),
            count_is_packed: !structs.has("Symbol::_refcount"),
        })
    }

    pub fn bytes<'a>(&self, memory: &'a Memory, symbol: Addr) -> Result<Cow<'a, [u8]>, Fault> {
        memory.bytes(self.body.at(symbol), memory.u16(self.length.at(symbol))?.into())
    }

    /// The bytes that a symbol of this length takes.
    pub fn size(&self, length: usize) -> u64 {
        (self.body.offset + length as u64).next_multiple_of(8)
    }

    pub fn count(&self, memory: &Memory, symbol: Addr) -> Result<RefCount> {
        let stored = self.count.clone()?.signed(memory, symbol)?;
        if self.count_is_packed {
            let value = stored & PERMANENT;
            return Ok(RefCount { value, is_permanent: value == PERMANENT });
        }
        Ok(RefCount { value: stored, is_permanent: stored < 0 })
    }
}

impl Vm {
    pub fn symbol(&self, symbol: Addr) -> Result<Text, Fault> {
        Ok(Text::from_modified_utf8(&self.symbols.bytes(self.memory(), symbol)?))
    }

    /// The Symbol in a slot of a constant pool.
    pub fn pool_symbol(&self, pool: Addr, index: u64) -> Result<Text> {
        let slot = self.memory().pointer_in(pool + self.structs.size("ConstantPool")?, index)?;
        Ok(self.symbol(Addr(slot.0 & !SYMBOL_TAG))?)
    }
}

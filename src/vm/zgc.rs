//! ZGC's coloured pointers. Most pointers in its heap are stale even when the JVM is idle, so each load may
//! have to ask a forwarding table.

use super::references::null_after;
use super::unexported::zgc_forwarding::{self, GenerationTables};
use super::{Build, Field, Structs};
use crate::error::{Absence, Fault};
use crate::target::Memory;
use crate::{Addr, Result};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

pub const GRANULE_SHIFT: u32 = 21;
/// The low bits of a generational pointer: two say that it is remembered, and four when it was last remapped.
const REMEMBERED: u64 = 0b11 << 4;
const REMAP_SHIFT: u32 = 12;
const REMAP_BITS: u64 = 0b1111;
/// A generational pointer's colour is in this many low bits. aarch64 always shifts the address by as many.
const COLOUR_BITS: u32 = 16;
/// With one generation, the bits above the offset: one of the three views, and whether only finalizers reach
/// it.
const VIEWS: [u64; 3] = [0b001, 0b010, 0b100];
const FINALIZABLE: u64 = 0b1000;
/// A `ZForwardingEntry` is {populated bit, new offset, key}. On JDK 11 it has no such bit, and is empty as
/// -1.
const ENTRY_OFFSET_BITS: u32 = 45;
const JDK11_ENTRY_OFFSET_BITS: u32 = 42;
/// `ZObjectAlignmentMediumShift` on JDK 11.
const JDK11_MEDIUM_SHIFT: u64 = 12;
const MOST_PROBES: u64 = 1 << 20;
const CACHED_PAGES: usize = 1 << 13;

pub struct Zgc {
    /// `Z`, or `X` for the single-generation collector of JDK 21 to 23.
    pub prefix: char,
    /// The `ZHeap`.
    pub heap: Addr,
    offset_mask: u64,
    /// Where offset 0 is. A single generation maps the heap three times, and this is the view in use.
    base: Addr,
    colours: Colours,
    forwarding: Forwarding,
    /// The first page to need a place keeps it.
    cache: LazyLock<Box<[OnceLock<CachedPage>]>>,
    /// Where a thread points at the record of its colours.
    pub(super) watermark_offset: OnceLock<u64>,
}

/// A slot in a `ZForwardingTable`, and what it leads to.
struct CachedPage {
    slot: Addr,
    entries: Option<PageEntries>,
}

/// The address in a pointer and, if that may be stale, the entries of its page.
#[derive(Default)]
struct Uncoloured {
    address: Addr,
    entries: Option<PageEntries>,
}

/// Where the objects of one page went.
#[derive(Clone, Copy)]
struct PageEntries {
    first: Addr,
    length: u64,
    /// An object's key is its distance from this offset, shifted.
    start: u64,
    shift: u64,
}

impl PageEntries {
    /// The key of the object at a heap offset.
    #[inline]
    fn key(self, offset: u64) -> u64 {
        offset.wrapping_sub(self.start) >> (self.shift & 63)
    }

    /// Where the entry with this key may be.
    #[inline]
    fn places(self, key: u64) -> impl Iterator<Item = Addr> {
        let home = u64::from(mix(key as u32));
        (home..home + self.length.min(MOST_PROBES))
            .map(move |index| self.first + 8 * (index & (self.length - 1)))
    }
}

enum Colours {
    Single { weak_bad_mask: u64, table: Addr },
    Generational { good: u32, young: Addr, old: Addr, shift_is_fixed: bool },
}

enum Forwarding {
    /// JDK 11 keeps the table in the page.
    InPage {
        table: Field,
        size: Field,
        start: Field,
        kind: Field,
        small_shift: u64,
    },
    Attached {
        start: Field,
        shift: Field,
        length: Field,
        ref_count: Field,
        entries: u64,
    },
}

/// Looks up names that are spelled with `Z`, under the prefix of the collector in use.
struct Names<'a> {
    structs: &'a Structs,
    memory: &'a Memory,
    prefix: char,
}

impl Names<'_> {
    fn field(&self, name: &str) -> Result<Field> {
        self.structs.field(&name.replace('Z', &self.prefix.to_string()))
    }

    /// A member of a member.
    fn nested(&self, outer: &str, inner: &str) -> Result<Field> {
        let inner = self.field(inner)?;
        Ok(Field { offset: self.field(outer)?.offset + inner.offset, ..inner })
    }

    fn global(&self, name: &str) -> Result<u64> {
        let globals = self.field("ZGlobalsForVMStructs::_instance_p")?.pointer(self.memory, Addr::NULL)?;
        let address =
            self.field(&format!("ZGlobalsForVMStructs::_Z{name}"))?.pointer(self.memory, globals)?;
        Ok(self.memory.u64(address)?)
    }
}

impl Forwarding {
    fn resolve(names: &Names<'_>) -> Result<Self> {
        if names.field("ZPage::_forwarding").is_ok() {
            return Ok(Self::InPage {
                table: names.nested("ZPage::_forwarding", "ZForwardingTable::_table")?,
                size: names.nested("ZPage::_forwarding", "ZForwardingTable::_size")?,
                start: names.nested("ZPage::_virtual", "ZVirtualMemory::_start")?,
                kind: names.field("ZPage::_type")?,
                small_shift: names.global("ObjectAlignmentSmallShift")? & 31,
            });
        }
        Ok(Self::Attached {
            start: names.nested("ZForwarding::_virtual", "ZVirtualMemory::_start")?,
            shift: names.field("ZForwarding::_object_alignment_shift")?,
            length: names.nested("ZForwarding::_entries", "ZAttachedArrayForForwarding::_length")?,
            ref_count: match names.field("ZForwarding::_ref_count") {
                Ok(exported) => exported,
                Err(_) => zgc_forwarding::ref_count_field(names.structs)?,
            },
            entries: names.structs.size(&format!("{}Forwarding", names.prefix))?,
        })
    }
}

impl Colours {
    fn single(names: &Names<'_>, heap: Addr) -> Result<Self> {
        let memory = names.memory;
        let table = match names.field("ZHeap::_forwarding_table") {
            Ok(table) => names.field("ZGranuleMapForForwarding::_map")?.pointer(memory, table.at(heap))?,
            Err(_) => names
                .nested("ZHeap::_pagetable", "ZAddressRangeMapForPageTable::_map")?
                .pointer(memory, heap)?,
        };
        Ok(Self::Single { weak_bad_mask: names.global("AddressWeakBadMask")?, table })
    }

    fn generational(names: &Names<'_>, heap: Addr) -> Result<Self> {
        let GenerationTables { young, old } =
            zgc_forwarding::generation_tables(names.structs, names.memory, heap)?;
        let good = (names.global("PointerLoadGoodMask")? >> REMAP_SHIFT & REMAP_BITS) as u32;
        // aarch64 inverts the remap bits.
        let shift_is_fixed = good.count_ones() == 3;
        let good = if shift_is_fixed { !good } else { good };
        Ok(Self::Generational { good: good.trailing_zeros(), young, old, shift_is_fixed })
    }
}

impl Zgc {
    pub(super) fn resolve(build: &Build, memory: &Memory) -> Result<Self> {
        let structs = &build.structs;
        let is_old = structs.has("XHeap::_page_table") && !build.flags.is_on(memory, "ZGenerational")?;
        let names = Names { structs, memory, prefix: if is_old { 'X' } else { 'Z' } };
        // A global that cannot be read counts as one that this release lacks, but all of them must not.
        names.field("ZGlobalsForVMStructs::_instance_p")?.pointer(memory, Addr::NULL)?;
        let offset_mask = match names.global("AddressOffsetMask") {
            Ok(mask) => mask,
            Err(_) => structs.constant("ZAddressOffsetMask")? as u64,
        };
        let collected_heap = structs.field("Universe::_collectedHeap")?.pointer(memory, Addr::NULL)?;
        let heap = names.field("ZCollectedHeap::_heap")?.at(collected_heap);
        let forwarding = Forwarding::resolve(&names)?;
        let (base, colours) = match names.global("AddressGoodMask") {
            Ok(good_mask) => (good_mask, Colours::single(&names, heap)?),
            Err(_) => (offset_mask.wrapping_add(1), Colours::generational(&names, heap)?),
        };
        Ok(Self {
            prefix: names.prefix,
            heap,
            offset_mask,
            base: Addr(base),
            colours,
            forwarding,
            cache: LazyLock::new(|| (0..CACHED_PAGES).map(|_| OnceLock::new()).collect()),
            watermark_offset: OnceLock::new(),
        })
    }

    pub fn is_generational(&self) -> bool {
        matches!(self.colours, Colours::Generational { .. })
    }

    pub fn range(&self) -> Range<Addr> {
        self.base..self.base + self.offset_mask + 1
    }

    /// The address of a heap offset, or of an address in any view.
    pub fn address(&self, offset: u64) -> Addr {
        self.base + (offset & self.offset_mask)
    }

    /// Whether `address` is in some view of the heap.
    #[inline]
    pub fn is_view(&self, address: Addr) -> bool {
        let view = address.0 >> (64 - self.offset_mask.leading_zeros()).min(63);
        view == 1 || (!self.is_generational() && VIEWS.contains(&(view & !FINALIZABLE)))
    }

    /// The pointer that a plain address would be with the colour that was good when it was stored.
    pub(super) fn coloured(&self, address: Addr, colour: u64) -> Addr {
        match self.colours {
            Colours::Generational { shift_is_fixed, .. } if self.is_view(address) => {
                let shift = address_shift(remap_index(colour, shift_is_fixed), shift_is_fixed);
                Addr(address.0 << shift | colour & ((1 << COLOUR_BITS) - 1))
            }
            _ => address,
        }
    }

    #[inline]
    pub(super) fn load(&self, memory: &Memory, pointer: u64) -> Result<Addr, Fault> {
        let Uncoloured { address, entries } = self.uncoloured(memory, pointer)?;
        match entries {
            Some(entries) => self.forwarded(memory, entries, address),
            None => Ok(address),
        }
    }

    /// The same for each in place, with the entries that the stale ones need prefetched together.
    pub(super) fn load_all(&self, memory: &Memory, pointers: &mut [Addr], lost: impl Fn(Fault)) {
        let mut stale = Vec::with_capacity(pointers.len());
        for slot in pointers {
            let Uncoloured { address, entries } =
                self.uncoloured(memory, slot.0).unwrap_or_else(|fault| null_after(fault, &lost));
            *slot = address;
            if let Some(entries) = entries {
                if let Some(home) = entries.places(entries.key(address - self.base)).next() {
                    memory.prefetch(home);
                }
                stale.push((slot, entries));
            }
        }
        for (slot, entries) in stale {
            *slot = self.forwarded(memory, entries, *slot).unwrap_or_else(|fault| null_after(fault, &lost));
        }
    }

    #[inline(always)]
    fn forwarded(&self, memory: &Memory, entries: PageEntries, address: Addr) -> Result<Addr, Fault> {
        let key = entries.key(address - self.base);
        for place in entries.places(key) {
            let stored = memory.u64(place)?;
            let entry = match self.forwarding {
                Forwarding::InPage { .. } if stored != u64::MAX => {
                    Entry::split(stored, JDK11_ENTRY_OFFSET_BITS)
                }
                Forwarding::Attached { .. } if stored & 1 == 1 => {
                    Entry::split(stored >> 1, ENTRY_OFFSET_BITS)
                }
                _ => break,
            };
            if entry.key == key {
                return Ok(self.address(entry.new_offset));
            }
        }
        Ok(address)
    }

    #[inline(always)]
    fn uncoloured(&self, memory: &Memory, pointer: u64) -> Result<Uncoloured, Fault> {
        let stray = Fault { at: Addr(pointer), why: Absence::Unmapped };
        let (offset, table) = match self.colours {
            Colours::Single { .. } if pointer == 0 => return Ok(Uncoloured::default()),
            Colours::Single { .. } if !self.is_view(Addr(pointer)) => return Err(stray),
            Colours::Single { weak_bad_mask, table } => {
                (pointer, (pointer & weak_bad_mask != 0).then_some(table))
            }
            Colours::Generational { .. } if pointer >> COLOUR_BITS == 0 => return Ok(Uncoloured::default()),
            // A plain address whose colour is not known is taken as it is.
            Colours::Generational { .. } if self.is_view(Addr(pointer)) => (pointer, None),
            Colours::Generational { good, young, old, shift_is_fixed } => {
                let remap = remap_index(pointer, shift_is_fixed);
                let address = pointer >> address_shift(remap, shift_is_fixed);
                if !self.is_view(Addr(address)) {
                    return Err(stray);
                }
                // Each generation flips one bit of the index when it starts to relocate.
                let table = match remap ^ good {
                    0 => None,
                    1 => Some(young),
                    2 => Some(old),
                    _ if pointer & REMEMBERED == REMEMBERED => Some(old),
                    _ => {
                        Some(if self.forwarding_of(memory, young, address)?.is_null() { old } else { young })
                    }
                };
                (address, table)
            }
        };
        let address = self.address(offset);
        let Some(table) = table else { return Ok(Uncoloured { address, entries: None }) };
        let slot = table + 8 * ((offset & self.offset_mask) >> GRANULE_SHIFT);
        let cached = &self.cache[(slot.0 / 8 + (table.0 >> 12)) as usize % CACHED_PAGES];
        if let Some(page) = cached.get()
            && page.slot == slot
        {
            return Ok(Uncoloured { address, entries: page.entries });
        }
        let entries = self.page_entries(memory, table, offset)?;
        _ = cached.set(CachedPage { slot, entries });
        Ok(Uncoloured { address, entries })
    }

    /// Whether the objects of the page at `bottom` are being moved out. A finished forwarding stays in its
    /// table, but with a count of zero.
    pub fn is_relocating(&self, memory: &Memory, bottom: Addr) -> Result<bool> {
        let Forwarding::Attached { ref_count, .. } = self.forwarding else { return Ok(false) };
        let tables = match self.colours {
            Colours::Single { table, .. } => [table, table],
            Colours::Generational { young, old, .. } => [young, old],
        };
        for table in tables {
            let Some(forwarding) = self.forwarding_of(memory, table, bottom.0)?.non_null() else { continue };
            if zgc_forwarding::checked_ref_count(memory, ref_count, forwarding, self.is_generational())? != 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn forwarding_of(&self, memory: &Memory, table: Addr, offset: u64) -> Result<Addr, Fault> {
        match memory.pointer_in(table, (offset & self.offset_mask) >> GRANULE_SHIFT) {
            // The kernel does not dump a table that was never written to.
            Err(Fault { why: Absence::NotDumped, .. }) => Ok(Addr::NULL),
            slot => slot,
        }
    }

    #[cold]
    fn page_entries(&self, memory: &Memory, table: Addr, offset: u64) -> Result<Option<PageEntries>, Fault> {
        let holder = self.forwarding_of(memory, table, offset)?;
        Ok(match self.forwarding {
            // The low bit of the slot says that the page is being relocated.
            Forwarding::InPage { table, size, start, kind, small_shift } if holder.0 & 1 == 1 => {
                let page = holder - 1;
                let is_small = kind.read(memory, page)? == 0;
                Some(PageEntries {
                    first: table.pointer(memory, page)?,
                    length: size.read(memory, page)?,
                    start: start.read(memory, page)?,
                    shift: if is_small { small_shift } else { JDK11_MEDIUM_SHIFT },
                })
            }
            Forwarding::Attached { start, shift, length, entries, .. } if !holder.is_null() => {
                Some(PageEntries {
                    first: holder + entries,
                    length: length.read(memory, holder)?,
                    start: start.read(memory, holder)?,
                    shift: shift.read(memory, holder)?,
                })
            }
            _ => None,
        })
    }
}

/// A `ZForwardingEntry` that is not empty.
struct Entry {
    key: u64,
    new_offset: u64,
}

impl Entry {
    #[inline(always)]
    fn split(bits: u64, offset_bits: u32) -> Self {
        Self { key: bits >> offset_bits, new_offset: bits & ((1 << offset_bits) - 1) }
    }
}

/// Which of the four remap bits a generational pointer has.
#[inline(always)]
fn remap_index(pointer: u64, is_inverted: bool) -> u32 {
    let bits = if is_inverted { !pointer } else { pointer };
    (bits >> REMAP_SHIFT | 0b1000).trailing_zeros()
}

/// On x86 the address starts just above the remap bit that is set.
#[inline(always)]
fn address_shift(remap_index: u32, is_fixed: bool) -> u32 {
    if is_fixed { COLOUR_BITS } else { REMAP_SHIFT + 1 + remap_index }
}

/// Thomas Wang's 32-bit integer hash, by which forwarding entries are placed.
#[inline]
fn mix(mut key: u32) -> u32 {
    key = (!key).wrapping_add(key << 15);
    key = (key ^ key >> 12).wrapping_mul(5);
    key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}

//! ZGC's coloured pointers. Most pointers in its heap are stale even when the JVM is idle, so each load may have
//! to ask a forwarding table.

use super::references::null_after;
use super::{Build, Field, Structs};
use crate::error::{Absence, Fault, bail, failure};
use crate::target::Memory;
use crate::{Addr, Result};
use std::ops::Range;
use std::sync::OnceLock;

pub const GRANULE_SHIFT: u32 = 21;
/// The low bits of a generational pointer: two say that it is remembered, and four when it was last remapped.
const REMEMBERED: u64 = 0b11 << 4;
const REMAP_SHIFT: u32 = 12;
/// JDK 27 no longer exports `ZForwarding::_ref_count`. `_done` and the members for remembered sets follow it.
const REF_COUNT_FROM_END: u64 = 48;
/// Each thread that relocates a page holds one reference to its forwarding.
const MOST_USERS: u64 = 1 << 16;
const KNOWN_TABLES: usize = 1 << 13;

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
    /// A cache, in which the first to need a place keeps it.
    known: Box<[OnceLock<Known>]>,
    /// Where a thread points at the record of its colours.
    pub(super) watermark_offset: OnceLock<u64>,
}

/// A slot in a generation's table of pages, and what it leads to.
type Known = (Addr, Option<PageTable>);

/// Where the objects of one page went.
#[derive(Clone, Copy)]
struct PageTable {
    entries: Addr,
    length: u64,
    /// An object's key is its distance from this offset, shifted.
    start: u64,
    shift: u64,
}

impl PageTable {
    /// An object's key, and the places where its entry may be.
    #[inline]
    fn probe(self, offset: u64) -> (u64, impl Iterator<Item = Addr>) {
        let key = offset.wrapping_sub(self.start) >> (self.shift & 63);
        let first = u64::from(mix(key as u32));
        let place = move |index: u64| self.entries + 8 * (index & (self.length - 1));
        (key, (first..first + self.length.min(1 << 20)).map(place))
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
        users: Field,
        entries: u64,
    },
}

impl Zgc {
    pub(super) fn resolve(build: &Build, memory: &Memory) -> Result<Self> {
        let structs = &build.structs;
        let is_old = structs.has("XHeap::_page_table") && !build.flags.is_on(memory, "ZGenerational")?;
        let prefix = if is_old { 'X' } else { 'Z' };
        let field = |name: &str| structs.field(&name.replace('Z', &prefix.to_string()));
        let globals = field("ZGlobalsForVMStructs::_instance_p")?.pointer(memory, Addr::NULL)?;
        let global = |name: &str| -> Result<u64> {
            Ok(memory.u64(field(&format!("ZGlobalsForVMStructs::_Z{name}"))?.pointer(memory, globals)?)?)
        };
        let offset_mask = global("AddressOffsetMask")
            .or_else(|_| structs.constant("ZAddressOffsetMask").map(|it| it as u64))?;
        let heap = structs.field("Universe::_collectedHeap")?.pointer(memory, Addr::NULL)?;
        let heap = field("ZCollectedHeap::_heap")?.at(heap);
        let nested = |outer: &str, inner: &str| -> Result<Field> {
            let inner = field(inner)?;
            Ok(Field { offset: field(outer)?.offset + inner.offset, ..inner })
        };

        let forwarding = match field("ZPage::_forwarding") {
            Ok(_) => Forwarding::InPage {
                table: nested("ZPage::_forwarding", "ZForwardingTable::_table")?,
                size: nested("ZPage::_forwarding", "ZForwardingTable::_size")?,
                start: nested("ZPage::_virtual", "ZVirtualMemory::_start")?,
                kind: field("ZPage::_type")?,
                small_shift: global("ObjectAlignmentSmallShift")? & 31,
            },
            Err(_) => Forwarding::Attached {
                start: nested("ZForwarding::_virtual", "ZVirtualMemory::_start")?,
                shift: field("ZForwarding::_object_alignment_shift")?,
                length: nested("ZForwarding::_entries", "ZAttachedArrayForForwarding::_length")?,
                users: match field("ZForwarding::_ref_count") {
                    Ok(exported) => exported,
                    Err(_) => {
                        let offset = structs.size("ZForwarding")?.wrapping_sub(REF_COUNT_FROM_END);
                        Field { offset, size: 4, is_handle: false }
                    }
                },
                entries: structs.size(&format!("{prefix}Forwarding"))?,
            },
        };
        let (base, colours) = if let Ok(good_mask) = global("AddressGoodMask") {
            let table = match field("ZHeap::_forwarding_table") {
                Ok(table) => field("ZGranuleMapForForwarding::_map")?.pointer(memory, table.at(heap))?,
                Err(_) => nested("ZHeap::_pagetable", "ZAddressRangeMapForPageTable::_map")?
                    .pointer(memory, heap)?,
            };
            (good_mask, Colours::Single { weak_bad_mask: global("AddressWeakBadMask")?, table })
        } else {
            let [young, old] = generation_tables(structs, memory, heap)?;
            let good = (global("PointerLoadGoodMask")? >> REMAP_SHIFT & 15) as u32;
            // aarch64 inverts the remap bits, and always shifts by 16.
            let shift_is_fixed = good.count_ones() == 3;
            let good = if shift_is_fixed { !good } else { good }.trailing_zeros();
            (offset_mask.wrapping_add(1), Colours::Generational { good, young, old, shift_is_fixed })
        };
        let known = (0..KNOWN_TABLES).map(|_| OnceLock::new()).collect();
        Ok(Self {
            prefix,
            heap,
            offset_mask,
            base: Addr(base),
            colours,
            forwarding,
            known,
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
        // With one generation, a fourth bit marks what only finalizers can reach.
        view == 1 || (!self.is_generational() && [1, 2, 4].contains(&(view & !8)))
    }

    /// The pointer that a plain address would be with the colour that was good when it was stored.
    pub(super) fn coloured(&self, address: Addr, colour: u64) -> Addr {
        match self.colours {
            Colours::Generational { shift_is_fixed, .. } if self.is_view(address) => {
                Addr(address.0 << Self::remap_and_shift(colour, shift_is_fixed).1 | colour & 0xffff)
            }
            _ => address,
        }
    }

    fn remap_and_shift(pointer: u64, shift_is_fixed: bool) -> (u32, u32) {
        let remap = (if shift_is_fixed { !pointer } else { pointer } >> REMAP_SHIFT | 8).trailing_zeros();
        (remap, if shift_is_fixed { 16 } else { REMAP_SHIFT + 1 + remap })
    }

    #[inline]
    pub(super) fn load(&self, memory: &Memory, pointer: u64) -> Result<Addr, Fault> {
        let (address, table) = self.uncoloured(memory, pointer)?;
        table.map_or(Ok(address), |table| self.forwarded(memory, table, address))
    }

    /// The same for each in place, with the entries that the stale ones need prefetched together.
    pub(super) fn load_all(&self, memory: &Memory, pointers: &mut [Addr], lost: impl Fn(Fault)) {
        let mut stale = Vec::with_capacity(pointers.len());
        for slot in pointers {
            let table;
            (*slot, table) = self.uncoloured(memory, slot.0).unwrap_or_else(|fault| null_after(fault, &lost));
            if let Some(table) = table {
                table.probe(*slot - self.base).1.take(1).for_each(|place| memory.prefetch(place));
                stale.push((slot, table));
            }
        }
        for (slot, table) in stale {
            *slot = self.forwarded(memory, table, *slot).unwrap_or_else(|fault| null_after(fault, &lost));
        }
    }

    #[inline(always)]
    fn forwarded(&self, memory: &Memory, table: PageTable, address: Addr) -> Result<Addr, Fault> {
        let (key, places) = table.probe(address - self.base);
        for place in places {
            let entry = memory.u64(place)?;
            let (is_empty, from, to) = match self.forwarding {
                Forwarding::InPage { .. } => (entry == u64::MAX, entry >> 42, entry & ((1 << 42) - 1)),
                Forwarding::Attached { .. } => (entry & 1 == 0, entry >> 46, entry >> 1 & ((1 << 45) - 1)),
            };
            if is_empty || from == key {
                return Ok(if is_empty { address } else { self.address(to) });
            }
        }
        Ok(address)
    }

    /// The address in a pointer and, if that may be stale, the table of its page.
    #[inline(always)]
    fn uncoloured(&self, memory: &Memory, pointer: u64) -> Result<(Addr, Option<PageTable>), Fault> {
        let stray = Fault { at: Addr(pointer), why: Absence::Unmapped };
        let (offset, table) = match self.colours {
            Colours::Single { .. } if pointer == 0 => return Ok((Addr::NULL, None)),
            Colours::Single { .. } if !self.is_view(Addr(pointer)) => return Err(stray),
            Colours::Single { weak_bad_mask, table } => {
                (pointer, (pointer & weak_bad_mask != 0).then_some(table))
            }
            Colours::Generational { .. } if pointer >> 16 == 0 => return Ok((Addr::NULL, None)),
            // A plain address whose colour is not known is taken as it is.
            Colours::Generational { .. } if self.is_view(Addr(pointer)) => (pointer, None),
            Colours::Generational { good, young, old, shift_is_fixed } => {
                let (remap, shift) = Self::remap_and_shift(pointer, shift_is_fixed);
                let address = pointer >> shift;
                if !self.is_view(Addr(address)) {
                    return Err(stray);
                }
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
        let Some(table) = table else { return Ok((self.address(offset), None)) };
        let slot = table + 8 * ((offset & self.offset_mask) >> GRANULE_SHIFT);
        let known = &self.known[(slot.0 / 8 + (table.0 >> 12)) as usize % KNOWN_TABLES];
        let page = match known.get() {
            Some(&(known, page)) if known == slot => page,
            _ => self.page_table(memory, table, offset).inspect(|&page| _ = known.set((slot, page)))?,
        };
        Ok((self.address(offset), page))
    }

    /// Whether the objects of the page at `bottom` are being moved out. A finished forwarding stays in its table,
    /// but counts no users.
    pub fn is_relocating(&self, memory: &Memory, bottom: Addr) -> Result<bool> {
        let Forwarding::Attached { users, .. } = self.forwarding else { return Ok(false) };
        let tables = match self.colours {
            Colours::Single { table, .. } => [table, table],
            Colours::Generational { young, old, .. } => [young, old],
        };
        for table in tables {
            let Some(forwarding) = self.forwarding_of(memory, table, bottom.0)?.non_null() else { continue };
            let count = users.signed(memory, forwarding)?;
            // A count that is zero by chance, in some other member, would have no `_done` flag after it.
            let has_flag = !self.is_generational() || memory.u8(users.at(forwarding) + users.size)? <= 1;
            if count.unsigned_abs() > MOST_USERS || !has_flag {
                bail!("the ZForwarding at {forwarding} is damaged or of an unknown layout");
            }
            if count != 0 {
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
    fn page_table(&self, memory: &Memory, table: Addr, offset: u64) -> Result<Option<PageTable>, Fault> {
        let holder = self.forwarding_of(memory, table, offset)?;
        let (entries, length, start, shift) = match self.forwarding {
            Forwarding::InPage { table, size, start, kind, small_shift } if holder.0 & 1 == 1 => {
                let page = holder - 1;
                let shift = if kind.read(memory, page)? == 0 { small_shift } else { 12 };
                (table.pointer(memory, page)?, size.read(memory, page)?, start.read(memory, page)?, shift)
            }
            Forwarding::Attached { start, shift, length, entries, .. } if !holder.is_null() => (
                holder + entries,
                length.read(memory, holder)?,
                start.read(memory, holder)?,
                shift.read(memory, holder)?,
            ),
            _ => return Ok(None),
        };
        Ok(Some(PageTable { entries, length, start, shift }))
    }
}

/// Thomas Wang's 32-bit integer hash, by which forwarding entries are placed.
#[inline]
fn mix(mut key: u32) -> u32 {
    key = (!key).wrapping_add(key << 15);
    key = (key ^ key >> 12).wrapping_mul(5);
    key = (key ^ key >> 4).wrapping_mul(2057);
    key ^ key >> 16
}

/// The two generations are not exported. Each lies inside the heap's structure, and starts with its id, the
/// addresses of the page allocator and the page table, and its forwarding table.
fn generation_tables(structs: &Structs, memory: &Memory, heap: Addr) -> Result<[Addr; 2]> {
    let allocator = structs.field("ZHeap::_page_allocator")?.at(heap);
    let pages = structs.field("ZHeap::_page_table")?.at(heap);
    let words = memory.pointers(heap, structs.size("ZHeap")? / 8)?;
    let table = |id| {
        let matches = |it: &&[Addr]| {
            it[0].0 as u8 == id && it[1..3] == [allocator, pages] && (1..=1 << 24).contains(&it[3].0)
        };
        let found = words.windows(5).find(matches).map(|generation| generation[4]);
        found.ok_or_else(|| failure!("this JVM's ZGC generations are damaged or of an unknown layout"))
    };
    Ok([table(0)?, table(1)?])
}

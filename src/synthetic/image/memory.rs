//! The address space of the imaginary process.

pub const WORD: u64 = 8;
pub const PAGE: u64 = 4096;

/// A mapping that is filled from its start. Its value is its address.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub enum Area {
    Eden = 0x10_0100_0000,
    From = 0x10_0200_0000,
    To = 0x10_0300_0000,
    Old = 0x10_0400_0000,
    ClassSpace = 0x20_0000_0000,
    Metaspace = 0x30_0000_0000,
    CodeCache = 0x7f00_1000_0000,
    CHeap = 0x7f00_2000_0000,
    Stacks = 0x7f00_3000_0000,
    LibraryText = 0x7f00_4000_0000,
    LibraryData = 0x7f00_4100_0000,
}

impl Area {
    pub const CAPACITY: u64 = 16 << 20;

    /// In the order of the core, which ends with the heap so that a test can cut that short.
    pub const ALL: [Self; 11] = [
        Self::LibraryText,
        Self::LibraryData,
        Self::CHeap,
        Self::ClassSpace,
        Self::Metaspace,
        Self::CodeCache,
        Self::Stacks,
        Self::Old,
        Self::From,
        Self::To,
        Self::Eden,
    ];

    pub fn start(self) -> u64 {
        self as u64
    }
}

#[derive(Clone, Default)]
pub struct Memory {
    /// The used part of each of `Area::ALL`.
    areas: [Vec<u8>; Area::ALL.len()],
}

/// The index of the area that holds an address, and the offset in it.
fn locate(address: u64) -> (usize, usize) {
    let holds = |area: &Area| (area.start()..area.start() + Area::CAPACITY).contains(&address);
    let index = Area::ALL.iter().position(holds).unwrap();
    (index, (address - Area::ALL[index].start()) as usize)
}

impl Memory {
    pub fn used(&self, area: Area) -> &[u8] {
        &self.areas[locate(area.start()).0]
    }

    pub fn top(&self, area: Area) -> u64 {
        area.start() + self.used(area).len() as u64
    }

    /// The bytes of an area that are mapped: whole pages, with room after the last allocation.
    pub fn mapped_size(&self, area: Area) -> u64 {
        (self.used(area).len() as u64 + PAGE / 2).next_multiple_of(PAGE)
    }

    /// Gives zeroed words.
    pub fn allocate(&mut self, area: Area, size: u64) -> u64 {
        let address = self.top(area);
        let (index, offset) = locate(address);
        self.areas[index].resize(offset + size.next_multiple_of(WORD) as usize, 0);
        address
    }

    pub fn add_bytes(&mut self, area: Area, bytes: &[u8]) -> u64 {
        let address = self.allocate(area, bytes.len() as u64);
        self.write_bytes(address, bytes);
        address
    }

    pub fn add_words(&mut self, area: Area, words: &[u64]) -> u64 {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.add_bytes(area, &bytes)
    }

    /// A string literal of libjvm.
    pub fn add_literal(&mut self, text: &str) -> u64 {
        self.add_bytes(Area::LibraryText, format!("{text}\0").as_bytes())
    }

    pub fn bytes(&self, address: u64, size: u64) -> &[u8] {
        let (index, offset) = locate(address);
        &self.areas[index][offset..][..size as usize]
    }

    pub fn write_bytes(&mut self, address: u64, bytes: &[u8]) {
        let (index, offset) = locate(address);
        self.areas[index][offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn read(&self, address: u64, size: u64) -> u64 {
        self.bytes(address, size).iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn write(&mut self, address: u64, size: u64, value: u64) {
        self.write_bytes(address, &value.to_le_bytes()[..size as usize]);
    }

    pub fn word(&self, address: u64) -> u64 {
        self.read(address, WORD)
    }

    pub fn set_word(&mut self, address: u64, value: u64) {
        self.write(address, WORD, value);
    }
}

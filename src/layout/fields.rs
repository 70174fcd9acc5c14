//! Where HotSpot puts an object's fields: `FieldLayoutBuilder` from JDK 15, and `ClassFileParser` before.

use super::{ArrayShape, BasicType};
use std::cmp::Reverse;
use std::ops::Range;

/// All that decides the sizes of objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    /// The bytes of an instance's header.
    pub header: u64,
    pub reference: u64,
    pub alignment: u64,
    /// Whether a field may fill a hole that a superclass has left, as it does from JDK 15.
    pub fills_holes: bool,
    /// What the elements of every array are aligned to: a word up to JDK 22, and later only their own size.
    pub array_start: u64,
}

/// The room that the fields of a class and its superclasses take.
#[derive(Clone)]
pub struct Placement {
    end: u64,
    holes: Vec<Range<u64>>,
}

impl Packing {
    /// The same under `-XX:+UseCompactObjectHeaders`.
    pub fn compact(self) -> Self {
        Self { header: 8, fills_holes: true, array_start: 1, ..self }
    }

    /// That of `java.lang.Object`.
    pub fn empty(self) -> Placement {
        Placement { end: self.header, holes: Vec::new() }
    }

    /// Adds the fields that one class declares. Larger primitives come first, and references last.
    pub fn extend(self, parent: &Placement, fields: impl IntoIterator<Item = BasicType>) -> Placement {
        let mut own = parent.clone();
        if !self.fills_holes {
            own = Placement { end: own.end.next_multiple_of(self.reference), holes: Vec::new() };
        }
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_by_key(|&kind| Reverse(kind.size(0)));
        let references = fields.iter().filter(|&&kind| kind == BasicType::Reference).count();
        for kind in &fields[..fields.len() - references] {
            own.place(kind.size(0));
        }
        for _ in 0..references {
            own.place(self.reference);
        }
        own
    }

    /// Adds the padding of `@Contended`, before or after some fields.
    pub fn pad(self, placement: &Placement) -> Placement {
        const CONTENDED_PADDING: u64 = 128;
        Placement { end: placement.end + CONTENDED_PADDING, holes: Vec::new() }
    }

    pub fn instance_size(self, placement: &Placement) -> u64 {
        placement.end.next_multiple_of(self.alignment)
    }

    pub fn array(self, element: BasicType) -> ArrayShape {
        let size = element.size(self.reference);
        let base = (self.header + 4).next_multiple_of(size.max(self.array_start));
        ArrayShape { element, base: base as u8, log2_element_size: size.ilog2() as u8 }
    }

    #[inline]
    pub fn array_size(self, shape: ArrayShape, length: u32) -> u64 {
        (shape.offset_of(length) + self.alignment - 1) & !(self.alignment - 1)
    }
}

impl Placement {
    /// A field goes into the smallest hole that it fits, or else to the end.
    fn place(&mut self, size: u64) {
        let fits = |hole: &Range<u64>| hole.start.next_multiple_of(size) + size <= hole.end;
        let best = self
            .holes
            .iter()
            .enumerate()
            .filter(|(_, hole)| fits(hole))
            .min_by_key(|(_, hole)| hole.end - hole.start);
        let room = match best.map(|(index, _)| index) {
            Some(index) => self.holes.swap_remove(index),
            None => self.end..self.end.next_multiple_of(size) + size,
        };
        let start = room.start.next_multiple_of(size);
        self.end = self.end.max(room.end);
        self.holes
            .extend([room.start..start, start + size..room.end].into_iter().filter(|hole| !hole.is_empty()));
    }
}

/// What a stack chunk takes after its fields: its stack, and a bit for each place where a reference could be.
pub fn chunk_stack_size(words: u32, word: u64, reference: u64) -> u64 {
    let stack = u64::from(words) * word;
    stack + (stack / reference).div_ceil(8 * word) * word
}

//! The fast way through ordinary objects.
//!
//! Each step depends on the one before: load the class, look up its size, add. To keep the processor busy, a
//! window is walked from several guessed starts at once. A guess counts only if the true walk later lands on
//! it.

use super::window::Window;
use crate::layout::{MarkFormat, Shape};
use crate::oops::Java;

pub const LANES: usize = 4;
/// How far to look for a lane's start. Further than this is the inside of a large array.
const GUESSES: usize = 64;
/// A rule has the class's index above this many bits of scale.
const SCALE_BITS: u32 = 8;
const SCALE_MASK: u32 = (1 << SCALE_BITS) - 1;
const MOST_CLASSES: u32 = 1 << (u32::BITS - SCALE_BITS);

/// size = (base + scale × length) & mask, for instances and arrays alike, so that no branch tells them apart.
#[derive(Clone, Copy, Default)]
struct Rule {
    /// The class pointer as objects store it; 0 for an empty slot.
    key: u64,
    base: u32,
    class_and_scale: u32,
}

/// An object in a [`Batch`](crate::heap::Batch).
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub offset: u32,
    pub size: u32,
    pub class: u32,
}

/// The size rule of each ordinary class, by its stored class pointer.
pub struct Rules {
    slots: Vec<Rule>,
    /// Keys this close together share a slot.
    granularity: u32,
    class_offset: usize,
    class_shift: u32,
    alignment: u64,
}

impl Rules {
    pub fn new(java: Java<'_>) -> Self {
        let format = &java.vm().format;
        let key_of = |address: u64| format.stored_class(crate::Addr(address));
        let first = java.classes.iter().next().map_or(0, |class| class.address().0);
        // A class takes more than 256 bytes, and classes lie side by side, so most get a slot to themselves.
        let granularity = (key_of(first + (1 << 20)).wrapping_sub(key_of(first)) >> 12).max(1).ilog2();
        let mut slots = vec![Rule::default(); (8 * java.classes.iter().len()).next_power_of_two()];
        let last = slots.len() - 1;
        for (index, class) in (0..MOST_CLASSES).zip(java.classes.iter()) {
            let (base, scale) = match class.shape() {
                _ if java.is_mirror(class) || java.is_stack_chunk(class) => continue,
                Shape::Instance { size } => (size, 0),
                Shape::Array(array) => (array.base.into(), 1 << array.log2_element_size),
            };
            let key = key_of(class.address().0);
            let free =
                ((key >> granularity) as usize..).map(|slot| slot & last).find(|&slot| slots[slot].key == 0);
            let base = base.saturating_add(format.alignment as u32 - 1);
            slots[free.unwrap_or(0)] = Rule { key, base, class_and_scale: index << SCALE_BITS | scale };
        }
        let class_offset = format.size() as usize - 8;
        let class_shift = format.class_bits_shift();
        Self { slots, granularity, class_offset, class_shift, alignment: format.alignment }
    }

    /// The class and size of the object at `offset`, unless it needs care.
    #[inline(always)]
    pub fn measure<const FREE_LIST: bool>(&self, bytes: &[u8], offset: usize) -> Option<(u32, u64)> {
        let head: &[u8; 32] = bytes.get(offset..offset + 32)?.first_chunk()?;
        let tail: &[u8; 12] = head[self.class_offset & 15..].first_chunk()?;
        let key = u64::from_le_bytes(*tail.first_chunk()?) >> self.class_shift;
        let length = u32::from_le_bytes(*tail.last_chunk()?);
        let low = u64::from(head[0]);
        if key == 0
            || MarkFormat::is_forwarded(low)
            || (FREE_LIST && MarkFormat::cms_free_words(low).is_some())
        {
            return None;
        }
        let mut slot = (key >> self.granularity) as usize;
        loop {
            let rule = self.slots.get(slot & (self.slots.len() - 1))?;
            if rule.key == key {
                let size =
                    u64::from(rule.base) + u64::from(rule.class_and_scale & SCALE_MASK) * u64::from(length);
                return Some((rule.class_and_scale >> SCALE_BITS, size & self.alignment.wrapping_neg()));
            }
            if rule.key == 0 {
                return None;
            }
            slot += 1;
        }
    }
}

/// Objects that follow one another, from `start` to `end`.
#[derive(Default)]
pub struct Lane {
    pub start: usize,
    pub end: usize,
    /// No object of this lane starts here or later.
    limit: usize,
    count: usize,
    entries: Vec<Entry>,
}

impl Lane {
    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.count]
    }

    fn begin(&mut self, start: usize, limit: usize) {
        self.start = start;
        self.end = start;
        self.limit = limit;
        self.count = 0;
        let most = limit.saturating_sub(start) / 8 + 1;
        if self.entries.len() < most {
            self.entries.resize(most, Entry::default());
        }
    }
}

/// One window's walk.
pub struct Track<'a, const FREE_LIST: bool> {
    pub rules: &'a Rules,
    pub window: &'a Window<'a>,
    /// No object may end past this offset.
    pub fence: u64,
    pub least_step: u64,
}

impl<const FREE_LIST: bool> Track<'_, FREE_LIST> {
    /// The object at `offset`, and the offset of the next.
    #[inline(always)]
    fn step(&self, bytes: &[u8], offset: usize, limit: usize) -> Option<(Entry, usize)> {
        if offset >= limit {
            return None;
        }
        let (class, size) = self.rules.measure::<FREE_LIST>(bytes, offset)?;
        let next = offset as u64 + if FREE_LIST { size.max(self.least_step) } else { size };
        (next <= self.fence)
            .then_some((Entry { offset: offset as u32, size: size as u32, class }, next as usize))
    }

    /// Walks one lane from `start`, up to `limit` or an object that needs care.
    pub fn run(&self, lane: &mut Lane, start: usize, limit: usize) {
        lane.begin(start, limit);
        self.finish(lane);
    }

    fn finish(&self, lane: &mut Lane) {
        let bytes = self.window.padded();
        let mut offset = lane.end;
        let mut count = lane.count;
        for slot in &mut lane.entries[count..] {
            let Some((entry, next)) = self.step(bytes, offset, lane.limit) else { break };
            *slot = entry;
            offset = next;
            count += 1;
        }
        lane.end = offset;
        lane.count = count;
    }

    /// Walks all lanes through the window up to `limit`. The first starts at 0, which is known to be right.
    pub fn run_all(&self, lanes: &mut [Lane; LANES], limit: usize) {
        let bytes = self.window.padded();
        let alignment = self.rules.alignment as usize;
        let mut end = limit;
        for (index, lane) in lanes.iter_mut().enumerate().rev() {
            let from = (limit / LANES * index).next_multiple_of(alignment);
            let is_start = |&offset: &usize| {
                bytes.get(offset).is_some_and(|&low| MarkFormat::has_unlocked_tag(low.into()))
                    && self.step(bytes, offset, end).is_some()
            };
            let start =
                if index == 0 { Some(0) } else { (from..).step_by(alignment).take(GUESSES).find(is_start) };
            lane.begin(start.unwrap_or(end), end);
            end = lane.start;
        }

        let [a, b, c, d] = lanes;
        let mut at = [a.start, b.start, c.start, d.start];
        let limits = [a.limit, b.limit, c.limit, d.limit];
        let mut count = 0;
        let slots = a.entries.iter_mut().zip(&mut b.entries).zip(c.entries.iter_mut().zip(&mut d.entries));
        for ((a, b), (c, d)) in slots {
            let step = |lane: usize| self.step(bytes, at[lane], limits[lane]);
            let (Some(first), Some(second), Some(third), Some(fourth)) = (step(0), step(1), step(2), step(3))
            else {
                break;
            };
            (*a, *b, *c, *d) = (first.0, second.0, third.0, fourth.0);
            at = [first.1, second.1, third.1, fourth.1];
            count += 1;
        }
        for (lane, offset) in lanes.iter_mut().zip(at) {
            lane.end = offset;
            lane.count = count;
            self.finish(lane);
        }
    }
}

//! The objects that a full collection keeps, and where each is to go.

use super::index_at;
use crate::heap::{Adapter, Contents, Space};
use crate::layout::MarkFormat;
use crate::oops::Java;
use crate::vm::unexported::CollectorMarks;
use crate::vm::{Vm, quirks};
use crate::{Addr, Harmless, Result, parallel};

#[derive(Clone, Copy)]
pub struct Survivor {
    pub at: Addr,
    pub to: Addr,
    pub size: u64,
    pub class: Addr,
}

struct Reader<'a> {
    java: Java<'a>,
    spaces: &'a [Space],
    heap_start: Addr,
}

/// What a mark word says.
#[derive(PartialEq, Eq)]
enum State {
    Plain,
    /// Alive, with no new address yet.
    Marked,
    Forwarded(Addr),
}

/// In address order. Of those that have been moved already, some or all are left out. `None` if the collector
/// is still marking or computing addresses.
pub fn find(java: Java<'_>, spaces: &[Space]) -> Result<Option<Vec<Survivor>>> {
    let vm = java.vm();
    let reader = Reader { java, spaces, heap_start: vm.heap_range()?.start };
    match (Adapter::of(vm).full.bitmap)(vm)? {
        Some(marks) => reader.by_bitmap(marks).map(Some),
        None => reader.by_mark_words(),
    }
}

impl Reader<'_> {
    fn state(&self, mark: u64) -> State {
        let vm = self.java.vm();
        if !MarkFormat::is_forwarded(mark) {
            return State::Plain;
        }
        match vm.format.mark.forwarding_bits(mark) {
            0 => State::Marked,
            words if self.is_encoded() => {
                State::Forwarded(self.heap_start + words.wrapping_mul(vm.word_size()))
            }
            _ => State::Forwarded(MarkFormat::pointer_in(vm.format.mark.without_class(mark))),
        }
    }

    fn is_encoded(&self) -> bool {
        let vm = self.java.vm();
        quirks::full_collection_encodes_forwarding(vm) && vm.word_size() == 8
    }

    /// `None` if there is no object at `at`.
    fn object(&self, at: Addr, state: &State) -> Option<Survivor> {
        let vm = self.java.vm();
        let stored = vm.memory().u64(at + (vm.format.size() - 8)).guess()? >> vm.format.class_bits_shift();
        let class = self.java.classes.at(vm.format.class_address(stored))?;
        let size = self.java.size_of(class, |offset| vm.memory().u32(at + offset)).guess()?;
        let to = match *state {
            State::Forwarded(to) => to,
            // The heap's first word is encoded as 0.
            State::Marked if self.is_encoded() => self.heap_start,
            State::Marked | State::Plain => at,
        };
        let fits = |start: Addr| {
            index_at(self.spaces, start).is_some() && index_at(self.spaces, start + size - 1).is_some()
        };
        let is_sound = fits(at) && fits(to) && to.0.is_multiple_of(vm.format.alignment);
        is_sound.then_some(Survivor { at, to, size, class: class.address() })
    }

    fn by_bitmap(&self, marks: CollectorMarks) -> Result<Vec<Survivor>> {
        let vm = self.java.vm();
        let mut survivors = Vec::new();
        for space in self.spaces.iter().filter(|space| space.used() > 0) {
            parallel::check_interrupt()?;
            let mut starts = Vec::new();
            let bits = Adapter::of(vm).full.bits_per_object;
            marks.starts(
                vm.memory(),
                vm.format.alignment / bits,
                space.bottom..space.top.min(space.end),
                &mut starts,
            )?;
            for start in &mut starts {
                start.0 -= start.0 % vm.format.alignment;
            }
            starts.dedup();
            // A bit may outlast its object, and another may lie there now.
            for at in starts {
                survivors.extend(self.object(at, &self.state(vm.memory().word(at)?)));
            }
        }
        Ok(survivors)
    }

    /// Serial's way, which CMS and the G1 of JDK 8 share: there is no bitmap, and all objects slide as one
    /// row.
    fn by_mark_words(&self) -> Result<Option<Vec<Survivor>>> {
        let mut staying = Vec::new();
        let mut moving = Vec::new();
        let mut marked = 0;
        for space in in_compaction_order(self.java.vm(), self.spaces) {
            parallel::check_interrupt()?;
            let mut at = space.bottom;
            let mut is_prefix = true;
            while at < space.top {
                let mark = self.java.vm().memory().word(at)?;
                let state = self.state(mark);
                if self.skips_dead_objects(at, Addr(mark), space) {
                    is_prefix = false;
                    at = Addr(mark);
                    continue;
                }
                let Some(object) = self.object(at, &state) else {
                    is_prefix = false;
                    at = self.next_marked(at, space)?;
                    continue;
                };
                marked += usize::from(state == State::Marked);
                if marked > 1 {
                    return Ok(None);
                }
                if state != State::Plain {
                    is_prefix = false;
                    moving.push(object);
                } else if is_prefix {
                    staying.push(object);
                }
                at = if space.contents == Contents::Single {
                    space.top
                } else {
                    at + self.room(&object, space)
                };
            }
        }
        let mut survivors = self.last_row(&moving).to_vec();
        let mut first_overwritten: Vec<_> = self.spaces.iter().map(|space| space.end).collect();
        for object in &survivors {
            let first = &mut first_overwritten[self.space_index(object.to)];
            *first = object.to.min(*first);
        }
        staying.retain(|object| object.at < first_overwritten[self.space_index(object.at)]);
        survivors.append(&mut staying);
        survivors.sort_unstable_by_key(|object| object.at);
        Ok(Some(survivors))
    }

    /// For an address of a [`Survivor`], which is always in a space.
    fn space_index(&self, at: Addr) -> usize {
        self.spaces.partition_point(|space| space.end <= at)
    }

    /// CMS must be able to make a free chunk of any object.
    fn room(&self, object: &Survivor, space: &Space) -> u64 {
        let vm = self.java.vm();
        match space.contents {
            Contents::FreeList => object.size.max(vm.format.align(3 * vm.word_size())),
            _ => object.size,
        }
    }

    fn is_marked_object(&self, at: Addr) -> bool {
        let Some(mark) = self.java.vm().memory().word(at).guess() else { return false };
        MarkFormat::is_forwarded(mark) && self.object(at, &self.state(mark)).is_some()
    }

    /// The first word of a run of dead objects is overwritten with the address of its end.
    fn skips_dead_objects(&self, at: Addr, word: Addr, space: &Space) -> bool {
        at < word
            && word.0.is_multiple_of(self.java.vm().format.alignment)
            && (word == space.top || (word < space.top && self.is_marked_object(word)))
    }

    /// Between the objects that have been moved and those that have not, there are only remains.
    fn next_marked(&self, mut at: Addr, space: &Space) -> Result<Addr> {
        let vm = self.java.vm();
        loop {
            at += vm.format.alignment;
            if at >= space.top
                || (MarkFormat::is_forwarded(vm.memory().word(at)?) && self.is_marked_object(at))
            {
                return Ok(at);
            }
        }
    }

    /// The last objects whose new places follow one another. Those before a break are left from earlier
    /// collections.
    fn last_row<'s>(&self, moving: &'s [Survivor]) -> &'s [Survivor] {
        let order = in_compaction_order(self.java.vm(), self.spaces);
        let turn = |at| order.iter().position(|space| (space.bottom..space.end).contains(&at));
        let is_break = |pair: &[Survivor]| {
            let [before, after] = [pair[0], pair[1]];
            let space = self.space_index(after.to);
            if self.space_index(before.to) == space {
                return before.to + self.room(&before, &self.spaces[space]) != after.to;
            }
            // The row goes on at a space's bottom, or after the objects that stay there.
            after.to != self.spaces[space].bottom && turn(before.at) >= turn(after.to)
        };
        &moving[moving.windows(2).rposition(is_break).map_or(0, |last| last + 1)..]
    }
}

/// The spaces that hold objects, in the order in which the collector goes through them.
pub fn in_compaction_order<'s>(vm: &Vm, spaces: &'s [Space]) -> Vec<&'s Space> {
    let mut ordered: Vec<_> =
        spaces.iter().filter(|space| space.used() > 0 && space.contents != Contents::Continuation).collect();
    let order = Adapter::of(vm).full.order;
    ordered.sort_by_key(|space| order.iter().position(|&role| role == space.role));
    ordered
}

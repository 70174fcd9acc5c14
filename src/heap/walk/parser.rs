//! The careful way to take one step through the heap, and to find a foothold in the middle of it.

use super::window::{HEAD, Window};
use super::{GapCause, Other};
use crate::error::{Absence, Fault};
use crate::heap::{Contents, Heap, Span};
use crate::layout::{Lock, MarkFormat};
use crate::vm::Class;
use crate::{Addr, Harmless};

/// How many objects after a foothold must look right too.
const CONFIRMATIONS: usize = 3;
/// A `FreeChunk` of CMS has a size and two links.
const FREE_CHUNK_WORDS: u64 = 3;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Object(Class<'a>),
    /// Takes room in the heap, but is no object of a loaded class.
    Other(Other),
    /// Free, or the old copy of an object that has moved.
    Vacant,
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub item: Item<'a>,
    pub size: u64,
    /// Where the next item starts.
    pub next: Addr,
}

fn word_at(head: &[u8; HEAD], offset: u64, size: u64) -> Option<u64> {
    let word = u64::from_le_bytes(*head.get(offset as usize..)?.first_chunk()?);
    Some(word & u64::MAX >> (64 - 8 * size))
}

impl<'a> Heap<'a> {
    /// The least room that anything takes. CMS must be able to make a free chunk of it.
    pub(super) fn least_step(&self, span: Span) -> u64 {
        let vm = self.java.vm();
        if span.contents == Contents::FreeList {
            vm.format.align(FREE_CHUNK_WORDS * vm.word_size())
        } else {
            vm.format.alignment
        }
    }

    pub(super) fn step(&self, window: &mut Window<'_>, at: Addr, span: Span) -> Result<Step<'a>, GapCause> {
        let head = window.head(at, span.end).map_err(GapCause::Unreadable)?;
        let (item, size) = self.identify(head, at, span)?;
        let room = size.max(self.least_step(span));
        let is_too_small =
            span.contents == Contents::Single && self.unparsable.is_none() && 2 * size < span.end - at;
        if room > span.end - at || is_too_small || !size.is_multiple_of(self.java.vm().format.alignment) {
            return Err(GapCause::BadSize(size));
        }
        Ok(Step { item, size, next: if span.contents == Contents::Single { span.end } else { at + room } })
    }

    fn identify(&self, head: &[u8; HEAD], at: Addr, span: Span) -> Result<(Item<'a>, u64), GapCause> {
        let java = self.java;
        let vm = java.vm();
        let format = &vm.format;
        let word = vm.word_size();
        let read = |offset, size| word_at(head, offset, size).unwrap_or(0);
        let mark = read(0, word);
        if span.contents == Contents::FreeList {
            let free_words = match vm.references.narrow {
                Some(_) => MarkFormat::cms_free_words(mark),
                None => (read(word, word) & 1 == 1).then_some(mark),
            };
            // Stale bytes may look like a large chunk, but a real one links to nothing or to another.
            let space = &self.spaces[span.space];
            let previous = MarkFormat::cms_previous_chunk(read(word, word));
            if let Some(words) = free_words
                && (previous.is_null() || (space.bottom..space.end).contains(&previous))
            {
                return Ok((Item::Vacant, words.saturating_mul(word)));
            }
        }

        let stored = read(format.size() - 8, 8) >> format.class_bits_shift();
        let is_forwarded = MarkFormat::is_forwarded(mark);
        let address = if is_forwarded {
            java.class_address(at).map_err(GapCause::Unreadable)?
        } else {
            format.class_address(stored)
        };
        if let Some((name, size)) = self.metadata.measure(vm, address, at) {
            return Ok((Item::Other(Other::Metadata(name)), size));
        }
        let class = java.classes.at(address).ok_or(GapCause::BadClass(stored))?;
        // A collector keeps its own notes in the length of an array that it has copied.
        let copy = if is_forwarded && !self.is_sliding { self.copy_of(at, mark, class) } else { None };
        let int_at = |offset| match copy {
            Some(copy) => self.copied_int(at, copy, offset),
            None => {
                word_at(head, offset, 4).map(|int| int as u32).ok_or(Fault { at, why: Absence::Unmapped })
            }
        };
        let size = java.size_of(class, int_at).map_err(GapCause::Unreadable)?;
        let item = match (copy, class.index()) {
            (Some(_), _) => Item::Vacant,
            (None, Some(_)) => Item::Object(class),
            (None, None) => Item::Other(Other::Unloaded),
        };
        Ok((item, size))
    }

    /// The new copy of a forwarded object, if it has been made.
    fn copy_of(&self, at: Addr, mark: u64, class: Class<'_>) -> Option<Addr> {
        let vm = self.java.vm();
        let copy = Addr(vm.format.mark.decode(mark).forwardee()?);
        let is_made = copy != at
            && self.java.class_address(copy) == Ok(class.address())
            && vm.memory().word(copy).guess().is_some_and(|mark| !MarkFormat::is_forwarded(mark));
        is_made.then_some(copy)
    }

    /// While a large array is scanned in parts, the length in one of its two copies counts the progress.
    fn copied_int(&self, original: Addr, copy: Addr, offset: u64) -> Result<u32, Fault> {
        let memory = self.java.vm().memory();
        Ok(memory.u32(original + offset)?.max(memory.u32(copy + offset)?))
    }

    /// Whether a word could be a real object's mark.
    #[inline]
    pub fn is_plausible_mark(&self, word: u64) -> bool {
        let vm = self.java.vm();
        let mark = vm.format.mark.decode(word);
        let is_readable = |pointer| vm.memory().u8(Addr(pointer)).is_ok() && pointer % vm.word_size() == 0;
        match mark.lock {
            Lock::Inflating => false,
            Lock::StackLocked => mark.pointer.is_some_and(|record| {
                vm.problems()
                    .tolerate(vm.threads())
                    .is_some_and(|all| all.iter().any(|thread| thread.stack.contains(&Addr(record))))
            }),
            Lock::Inflated if mark.age.is_none() => mark.pointer.is_some_and(is_readable),
            Lock::Marked => {
                vm.collector.traits().forwards_concurrently
                    || vm.problems().tolerate(vm.is_collecting()) != Some(false)
            }
            _ => vm.format.mark.stray_bits(&mark) == 0,
        }
    }

    /// The first place in `from..limit` where an object seems to start.
    pub(super) fn foothold(
        &self,
        window: &mut Window<'_>,
        from: Addr,
        limit: Addr,
        span: Span,
    ) -> Result<Option<Addr>, Fault> {
        let vm = self.java.vm();
        let format = &vm.format;
        let mut ahead = Window::new(vm.memory());
        for at in (from.0..limit.0).step_by(format.alignment as usize).map(Addr) {
            let head = window.head(at, span.end)?;
            let stored = word_at(head, format.size() - 8, 8).unwrap_or(0) >> format.class_bits_shift();
            let class = format.class_address(stored);
            let is_class =
                stored != 0 && (self.java.classes.loaded_at(class).is_some() || self.metadata.has(class));
            if is_class && self.leads_on(&mut ahead, at, span) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Whether `at` and the next few objects have sound marks. The class of a later one may be gone.
    fn leads_on(&self, window: &mut Window<'_>, mut at: Addr, span: Span) -> bool {
        let word = self.java.vm().word_size();
        for steps in 0..=CONFIRMATIONS {
            let Ok(head) = window.head(at, span.end) else { return steps > 0 };
            let mark = word_at(head, 0, word).unwrap_or(0);
            match self.step(window, at, span) {
                Ok(step) if matches!(step.item, Item::Vacant) || self.is_plausible_mark(mark) => {
                    at = step.next
                }
                Err(GapCause::BadClass(_)) if steps > 0 => {
                    return self.is_plausible_mark(mark) && (mark != 0 || steps > 1);
                }
                _ => return steps > 1,
            }
            if at == span.end {
                break;
            }
        }
        true
    }

    /// The first object after a bad header or unreadable memory.
    pub(super) fn resume(&self, window: &mut Window<'_>, bad: Addr, span: Span) -> Addr {
        let memory = self.java.vm().memory();
        let mut from =
            if span.contents == Contents::Single { span.end } else { bad + self.java.vm().format.alignment };
        while from < span.end {
            match self.foothold(window, from, span.end, span) {
                Ok(found) => return found.unwrap_or(span.end),
                Err(fault) => from = memory.next_readable(fault.at.max(from)).unwrap_or(span.end),
            }
        }
        span.end
    }
}

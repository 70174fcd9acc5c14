//! Objects that are being built. A thread claims the room first and writes the header later, so until then
//! the room holds stale bytes, which may look like anything. That is no damage.

use super::parser::Item;
use super::window::Window;
use super::{Gap, GapCause};
use crate::heap::tlabs::Tlab;
use crate::heap::{Contents, Heap, Role, Span};
use crate::vm::{JavaThread, ThreadState};
use crate::{Addr, Harmless, Problem, ProblemKind};
use std::ops::Range;

/// How much of the top of a stack the VM's allocation code takes.
const ALLOCATOR_FRAMES: u64 = 2048;
/// A leaf function keeps its variables below the stack pointer.
const RED_ZONE: u64 = 128;
/// How far the objects after a site must follow one another for its end to be believed.
const CONFIRMATION: u64 = 4 << 20;
/// Generated code leaves larger objects to the VM.
const LARGEST_INLINE: u64 = 1 << 20;
/// The sizes, in words, that a thread may ask a collection for.
const REQUEST_WORDS: Range<u64> = 2..1 << 32;

/// A word of a thread that points into the heap, where the thread may have claimed room.
struct Candidate<'t> {
    start: Addr,
    thread: &'t JavaThread,
    /// All the words with which that thread could be allocating.
    words: &'t [u64],
}

impl Heap<'_> {
    /// The thread that crashed is left out, since it may well be pointing at real damage.
    fn sound_threads(&self) -> impl Iterator<Item = &JavaThread> {
        let vm = self.java.vm();
        let crashed = vm.problems().tolerate(vm.global_pointer("VMError::_thread").if_exported()).flatten();
        let threads = vm.problems().tolerate(vm.threads()).into_iter().flatten();
        threads.filter(move |thread| Some(thread.address) != crashed)
    }

    /// The spans, less the room that running threads have claimed and not yet filled.
    pub(super) fn finished_spans(&self) -> Vec<Span> {
        let vm = self.java.vm();
        let busy: Vec<_> =
            self.sound_threads().filter_map(|thread| Some((thread, self.working_words(thread)?))).collect();
        let mut candidates = Vec::new();
        for (thread, words) in &busy {
            for start in words.iter().map(|&word| Addr(word)) {
                if start.0.is_multiple_of(vm.format.alignment) && self.span_at(start).is_some() {
                    candidates.push(Candidate { start, thread, words });
                }
            }
        }
        candidates.sort_by_key(|candidate| candidate.start);

        let mut spans = self.spans.clone();
        for candidate in &candidates {
            let index = spans.partition_point(|span| span.end <= candidate.start);
            if let Some(&span) = spans.get(index)
                && span.start <= candidate.start
                && !span.is_marked
                && let Some(site) = self.least_site(candidate, span, &candidates)
            {
                let rest = [Span { end: site.start, ..span }, Span { start: site.end, ..span }];
                spans.splice(index..=index, rest.into_iter().filter(|span| span.start < span.end));
            }
        }
        spans
    }

    /// A thread also points at objects that it has finished, so a site counts only if none inside it leaves
    /// out less.
    fn least_site(
        &self,
        candidate: &Candidate<'_>,
        span: Span,
        all: &[Candidate<'_>],
    ) -> Option<Range<Addr>> {
        let site = self.site_at(candidate, span, all)?;
        let window = &mut Window::new(self.java.vm().memory());
        for later in all.iter().filter(|later| candidate.start < later.start && later.start < site.end) {
            if self.chain_end(window, candidate.start, later.start, span) == Some(later.start)
                && self.site_at(later, span, all).is_some_and(|inner| inner.end <= site.end)
            {
                return None;
            }
        }
        Some(site)
    }

    /// The words with which a thread could be allocating, sorted. A site that is missed for want of them
    /// becomes a gap.
    fn working_words(&self, thread: &JavaThread) -> Option<Vec<u64>> {
        let vm = self.java.vm();
        let state = thread.state(vm).guess()?;
        let registers = thread.os_thread(vm)?;
        let stack = || -> Option<Vec<u64>> {
            let top = registers.stack_pointer(vm.target.arch)? - RED_ZONE;
            let anchor = vm.member(thread.address, "JavaThread::_anchor").guess()?;
            let java_frames = vm.pointer(anchor, "JavaFrameAnchor::_last_Java_sp").guess()?;
            let length = ALLOCATOR_FRAMES.min(java_frames.non_null().unwrap_or(thread.stack.end) - top);
            Some(vm.target.arch.words(&vm.memory().bytes(top, length).guess()?).collect())
        };
        let mut words = match state {
            ThreadState::Java => registers.registers.clone(),
            ThreadState::Vm => [stack()?, registers.registers.clone()].concat(),
            // A collection allocates for the thread that asked for it, and leaves the address beside the
            // size.
            ThreadState::Blocked => {
                let is_request =
                    |size: u64, room| REQUEST_WORDS.contains(&size) && self.span_at(Addr(room)).is_some();
                let stack = stack()?;
                stack
                    .windows(2)
                    .filter(|it| is_request(it[0], it[1]) || is_request(it[1], it[0]))
                    .flatten()
                    .copied()
                    .collect()
            }
            ThreadState::New | ThreadState::Native => return None,
        };
        words.sort_unstable();
        words.dedup();
        Some(words)
    }

    /// The claimed room that starts at a candidate, if the thread's own figures account for a break in the
    /// chain there.
    fn site_at(&self, candidate: &Candidate<'_>, span: Span, all: &[Candidate<'_>]) -> Option<Range<Addr>> {
        let Candidate { start, thread, words } = *candidate;
        let vm = self.java.vm();
        let window = &mut Window::new(vm.memory());
        if span.contents == Contents::Single {
            return (start == span.start && self.step(window, start, span).is_err())
                .then_some(span.start..span.end);
        }
        let state = thread.state(vm).guess()?;
        let space = &self.spaces[span.space];
        let is_own = |tlab: &Tlab| {
            tlab.thread.address == thread.address && tlab.start <= start && tlab.top == span.end
        };
        let mut ends: Vec<_> = match state {
            ThreadState::Java | ThreadState::Vm if self.tlabs.iter().any(is_own) => vec![span.end],
            // Generated code works with the new top, and the VM with a size in words.
            ThreadState::Java => {
                words.iter().map(|&top| Addr(top)).filter(|&top| top - start <= LARGEST_INLINE).collect()
            }
            _ => words.iter().map(|size| start + size.saturating_mul(vm.word_size())).collect(),
        };
        // Room is claimed anywhere in a space that threads allocate in, but first thing after a collection,
        // and only at the top of other spaces.
        let is_shared = matches!(space.role, Role::Eden | Role::Regular | Role::Heap)
            || span.contents == Contents::FreeList;
        let is_anywhere = is_shared && (state != ThreadState::Blocked || start == space.bottom);
        ends.retain(|&end| start < end && end <= span.end && (is_anywhere || end == space.top));

        if ends.is_empty() {
            return None;
        }
        let run_up = self.run_up(window, start, span).guess()?;
        if self.chain_end(window, run_up, start, span) != Some(start) {
            return None;
        }
        // The objects after one thread's site may end where another's begins.
        let others = all
            .iter()
            .filter(|other| other.start > start && other.thread.address != thread.address)
            .map(|other| other.start);
        let site = |end: Addr| {
            let far = span.end.min(end + CONFIRMATION);
            let mut next_sites = others.clone().filter(|other| (end..far).contains(other));
            let site = self.unfinished_part(window, start..end, span)?;
            let is_confirmed = self.chain_end(window, end, far, span).is_some()
                || (next_sites.any(|other| self.chain_end(window, end, other, span) == Some(other))
                    && self.chain_end(window, start, far, span).is_none());
            is_confirmed.then_some(site)
        };
        let sites: Vec<_> = ends.into_iter().filter_map(site).collect();
        // The nearest end wins, unless the chain from it is stale: then it runs over the true end.
        sites.into_iter().reduce(|near, far| {
            if self.chain_end(window, near.end, far.end, span).is_some_and(|reached| reached > far.end) {
                far
            } else {
                near
            }
        })
    }

    /// The part of `room` to leave out, if the chain of objects shows that it does not hold whole ones.
    fn unfinished_part(&self, window: &mut Window<'_>, room: Range<Addr>, span: Span) -> Option<Range<Addr>> {
        let mut at = room.start;
        let last = loop {
            match self.step(window, at, span) {
                Ok(step) if step.next < room.end => at = step.next,
                Ok(step) if step.next == room.end => return None,
                Ok(step) => break step,
                Err(_) => return Some(room),
            }
        };
        let is_padding = match last.item {
            Item::Object(class) => class.is("[I") || class.is_filler(),
            Item::Other(_) | Item::Vacant => true,
        };
        if !is_padding
            || self.chain_end(window, last.next, span.end.min(last.next + CONFIRMATION), span).is_none()
        {
            return Some(room);
        }
        // Old objects show through a real filler or free chunk, so either chain may be the true one. If they
        // meet at its end, both can be kept.
        (self.chain_end(window, room.end, last.next, span) == Some(last.next)).then_some(at..room.end)
    }

    /// Follows objects from `at` to `until` or past it.
    fn chain_end(&self, window: &mut Window<'_>, mut at: Addr, until: Addr, span: Span) -> Option<Addr> {
        while at < until {
            at = self.step(window, at, span).guess()?.next;
        }
        Some(at)
    }

    /// A gap in eden, while a thread is at work in the VM, may be a site that its words did not account for.
    pub(super) fn problem_of(&self, gap: &Gap) -> Problem {
        let is_in_vm = |thread: &JavaThread| matches!(thread.state(self.java.vm()), Ok(ThreadState::Vm));
        let is_in_eden =
            self.span_at(gap.range.start).is_some_and(|span| self.spaces[span.space].role == Role::Eden);
        if is_in_eden && !matches!(gap.cause, GapCause::Unreadable(_)) && self.sound_threads().any(is_in_vm) {
            Problem::new(
                ProblemKind::Moment,
                format_args!("{gap}; it was stopped while a thread may have been allocating there"),
            )
        } else {
            gap.into()
        }
    }

    /// Where registers are not known, the last object of a running thread's TLAB is still a building site.
    pub(super) fn is_site(&self, gap: &Gap) -> bool {
        let is_busy = |thread: &JavaThread| {
            matches!(thread.state(self.java.vm()), Ok(ThreadState::Java | ThreadState::Vm))
        };
        let mut tlabs =
            self.tlabs.iter().filter(|tlab| tlab.start <= gap.range.start && gap.range.end == tlab.top);
        !matches!(gap.cause, GapCause::Unreadable(_)) && tlabs.any(|tlab| is_busy(&tlab.thread))
    }
}

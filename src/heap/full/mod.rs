//! A heap inside a full collection, which is where a JVM that is short of memory spends its time.
//!
//! Each collector marks the live objects, writes a new address into the mark word of those that are to move,
//! adjusts every reference, and then slides the objects down. Until the first reference is adjusted, the heap
//! can be traced as it lies. After that there is no way back, so the collection is finished in our view of
//! the memory.

mod adjust;
mod summary;
mod survivors;

use super::{Adapter, Contents, Heap, ObjectSet, Role, Space};
use crate::error::bail;
use crate::layout::MarkFormat;
use crate::oops::Java;
use crate::target::Patches;
use crate::vm::{Vm, quirks};
use crate::{Addr, Problem, ProblemKind, Result, parallel};
use adjust::Progress;
use summary::Whereabouts;
use survivors::Survivor;

/// An object is moved in pieces that cross no multiple of this, and so no border of a region.
const PIECE: u64 = 64 << 10;

const UNFOLLOWED: &str =
    "the collection could not be followed, so counts and leak suspects cannot be trusted";
/// A trace must find this share of the objects that the collector is moving.
const LEAST_PERCENT_TRACED: u64 = 98;

pub(super) struct Settled {
    pub stage: Problem,
    /// How many live objects the collector had yet to move.
    moving: u64,
}

impl Heap<'_> {
    /// Runs a trace of all that is reachable, and holds it against what a full collection had found alive.
    pub fn judge_trace(&self, trace: impl FnOnce() -> Result<ObjectSet>) -> Result<ObjectSet> {
        let Some(settled) = &self.settled else { return trace() };
        let problems = self.java.vm().problems();
        let (traced, during) = problems.apart(trace);
        let mut traced = traced?;
        if !during.is_empty() || traced.rank() * 100 < settled.moving * LEAST_PERCENT_TRACED {
            problems.report(Problem::new(ProblemKind::Moment, UNFOLLOWED));
        }
        problems.take_from(&during);
        Ok(traced)
    }
}

/// Makes the heap fit to be traced, and `spaces` cover its live objects. Failing that, it is read as it lies.
pub(super) fn settle(java: Java<'_>, spaces: &mut [Space]) -> Result<Settled> {
    finish(java, spaces).or_else(|cause| {
        parallel::check_interrupt()?;
        Ok(Settled { stage: Problem::from(cause).of(UNFOLLOWED), moving: 0 })
    })
}

fn finish(java: Java<'_>, spaces: &mut [Space]) -> Result<Settled> {
    let vm = java.vm();
    let told = |text: &str| Settled { stage: Problem::new(ProblemKind::Moment, text), moving: 0 };
    let as_it_lies =
        told("the collector was not adjusting pointers or compacting, so the heap is read as it lies");
    if spaces.iter().any(|space| space.role == Role::Perm) {
        bail!("a heap with a permanent generation cannot be followed through it");
    }
    let found = if Adapter::of(vm).full.has_summary_data && !summary::is_forwarding(vm)? {
        summary::find(java, spaces)?
    } else {
        survivors::find(java, spaces)?.map(|survivors| (survivors, Whereabouts::default()))
    };
    let Some((survivors, whereabouts)) = found else { return Ok(as_it_lies) };
    if survivors.iter().all(|object| object.to == object.at) {
        return Ok(as_it_lies);
    }
    let mut moved_spaces = spaces.to_vec();
    make_room(&mut moved_spaces, &survivors);
    let progress = if whereabouts.is_summarised() && quirks::parallel_forwards_in_marks(vm) {
        Progress::Done
    } else {
        adjust::progress(java, &moved_spaces, &survivors, &whereabouts)?
    };
    let rewrites = match progress {
        Progress::NotBegun => return Ok(as_it_lies),
        Progress::Partial(rewrites) => rewrites,
        Progress::Done => Vec::new(),
    };
    let stage =
        if rewrites.is_empty() || whereabouts.is_summarised() { "compacting" } else { "adjusting pointers" };
    let mut patches = Patches::default();
    for object in &survivors {
        slide(vm, object, &whereabouts, &mut patches)?;
    }
    for rewrite in rewrites {
        patches.write(vm.memory(), rewrite.slot, &rewrite.stored.to_le_bytes()[..rewrite.size as usize]);
    }
    vm.memory().patch(patches);
    spaces.clone_from_slice(&moved_spaces);
    let stage =
        format!("the collector was {stage}; addresses are those that objects would have had afterwards");
    Ok(Settled {
        moving: survivors.iter().filter(|object| object.to != object.at).count() as u64,
        ..told(&stage)
    })
}

/// Does no harm if the collector has done it already: an old copy is overwritten from its header on, so one
/// that still has its header is whole.
fn slide(vm: &Vm, object: &Survivor, whereabouts: &Whereabouts, patches: &mut Patches) -> Result<()> {
    let memory = vm.memory();
    let mut offset = 0;
    while offset < object.size {
        let to = object.to + offset;
        let from = whereabouts.of(object, offset);
        let length = (PIECE - to.0 % PIECE).min(object.size - offset);
        if from != to {
            patches.write(memory, to, &memory.bytes(from, length)?);
        }
        offset += length;
    }
    let mark = memory.word(whereabouts.of(object, 0))?;
    if MarkFormat::is_forwarded(mark) {
        let unlocked = vm.format.mark.reset(mark);
        patches.write(memory, object.to, &unlocked.to_le_bytes()[..vm.word_size() as usize]);
    }
    Ok(())
}

fn index_at(spaces: &[Space], at: Addr) -> Option<usize> {
    let index = spaces.partition_point(|space| space.end <= at);
    spaces.get(index).filter(|space| space.bottom <= at).map(|_| index)
}

/// Makes each space hold the objects that move into it, as well as those that it has.
fn make_room(spaces: &mut [Space], survivors: &[Survivor]) {
    for object in survivors.iter().filter(|object| object.to != object.at) {
        let Some(first) = index_at(spaces, object.to) else { continue };
        let end = object.to + object.size;
        let is_humongous = end > spaces[first].end;
        for space in spaces[first..].iter_mut().take_while(|space| space.bottom < end) {
            space.top = space.top.max(end.min(space.end));
            space.contents = match is_humongous {
                true if space.bottom == object.to => Contents::Single,
                true => Contents::Continuation,
                false => Contents::Objects,
            };
        }
    }
}

/// Parallel and Shenandoah raise a space's top only once they have moved all objects.
pub fn cover_moved_objects(vm: &Vm, spaces: &mut [Space]) -> Result<()> {
    let is_evacuating = spaces.iter().any(|space| space.is_evacuating);
    if Adapter::of(vm).full.raises_tops_last && !is_evacuating && vm.is_collecting()? {
        for space in
            spaces.iter_mut().filter(|space| matches!(space.contents, Contents::Objects | Contents::Nothing))
        {
            space.contents = Contents::Objects;
            space.top = space.end;
        }
    }
    Ok(())
}

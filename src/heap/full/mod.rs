//! A heap inside a full collection, which is where a JVM that is short of memory spends its time.
//!
//! Each collector marks the live objects, writes a new address into the mark word of those that are to move, adjusts
//! every reference, and then slides the objects down. Until the first reference is adjusted, the heap can be traced as
//! it lies. After that there is no way back, so the collection is finished in our view of the memory.

mod adjust;
mod survivors;

use super::{Contents, Space};
use crate::oops::Java;
use crate::target::Patches;
use crate::vm::{Collector, Vm};
use crate::{Addr, Problem, ProblemKind, Result};
use adjust::Progress;
use survivors::Survivor;

/// A large object is moved this many bytes at a time.
const PIECE: u64 = 1 << 20;
const UNLOCKED: u64 = 1;

/// Makes the heap fit to be traced, and `spaces` cover its live objects. Gives what the reader must know of that.
pub(super) fn settle(java: Java<'_>, spaces: &mut [Space]) -> Result<Problem> {
    let vm = java.vm();
    let told = |text: &str| Problem::new(ProblemKind::Moment, text);
    let as_it_lies = told("the collector was marking or computing new addresses, and had moved nothing yet");
    let Some(survivors) = survivors::find(java, spaces)? else { return Ok(as_it_lies) };
    if survivors.iter().all(|object| object.to == object.at) {
        return Ok(told("the collector had no object left to move"));
    }
    let mut moved_spaces = spaces.to_vec();
    make_room(&mut moved_spaces, &survivors);
    let (stage, rewrites) = match adjust::progress(java, &moved_spaces, &survivors)? {
        Progress::NotBegun => return Ok(as_it_lies),
        Progress::Partial(rewrites) => ("adjusting pointers", rewrites),
        Progress::Done => ("compacting", Vec::new()),
    };
    let mut patches = Patches::default();
    for object in survivors.iter().filter(|object| object.to != object.at) {
        slide(vm, object, &mut patches)?;
    }
    for rewrite in rewrites {
        patches.write(vm.memory(), rewrite.slot, &rewrite.stored.to_le_bytes()[..rewrite.size as usize]);
    }
    vm.memory().patch(patches);
    spaces.clone_from_slice(&moved_spaces);
    Ok(told(&format!(
        "the collector was {stage}; addresses are those that objects would have had afterwards"
    )))
}

/// Does no harm if the collector has done it already: an old copy is overwritten from its header on, so one that still
/// has its header is whole.
fn slide(vm: &Vm, object: &Survivor, patches: &mut Patches) -> Result<()> {
    let memory = vm.memory();
    for offset in (0..object.size).step_by(PIECE as usize) {
        let bytes = memory.bytes(object.at + offset, PIECE.min(object.size - offset))?;
        patches.write(memory, object.to + offset, &bytes);
    }
    let class_bits = match vm.format.mark.class_shift {
        Some(shift) => memory.word(object.at)? >> shift << shift,
        None => 0,
    };
    patches.write(memory, object.to, &(class_bits | UNLOCKED).to_le_bytes()[..vm.word_size() as usize]);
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

/// Parallel raises a space's top only once it has moved all objects into it.
pub fn may_fill_past_top(vm: &Vm) -> Result<bool> {
    Ok(vm.collector == Collector::Parallel && vm.is_collecting()?)
}

//! Marking what the roots reach, on all cores.
//!
//! Nearly every step misses the processor's cache: an object, its forwarding, its mark. So each step is taken
//! for a whole batch, and prefetches what the next will need.

use super::edges::Edge;
use super::{Edges, Roots, Strength};
use crate::error::Fault;
use crate::heap::{Gap, GapCause, Heap, ObjectSet};
use crate::oops::Object;
use crate::{Addr, Harmless, Problem, Progress, Result, parallel};

use std::sync::{Mutex, PoisonError};

const OBJECTS_IN_BATCH: usize = 64;
const REFERENCES_IN_BATCH: usize = 256;

struct Tracer<'a> {
    heap: &'a Heap<'a>,

    edges: Edges<'a>,
    strength: Strength,
    /// The roots are guesses, so what they reach may only look like objects.
    is_guessing: bool,
    marked: ObjectSet,
    progress: &'a dyn Progress,
    /// What could not be read, by the address at which that was met.
    losses: Mutex<Vec<(Addr, Problem)>>,
}

struct Worker {
    /// Marked, and not yet read.
    pending: Vec<Addr>,
    /// References as they are stored, not yet followed.
    stored: [Addr; REFERENCES_IN_BATCH],
    count: usize,
    /// The bytes of the objects read since progress was last told.
    unreported: u64,
}

/// The objects that can be reached. With [`Strength::Any`], weak roots count too.
pub fn reachable(
    heap: &Heap<'_>,
    roots: &Roots,
    strength: Strength,
    progress: &dyn Progress,
) -> Result<ObjectSet> {
    progress.begin("Following references", heap.used());
    let mut tracer = Tracer {
        heap,

        edges: Edges::new(*heap, roots),
        strength,
        is_guessing: false,
        marked: ObjectSet::new(heap, heap.java.vm().format.alignment),
        progress,
        losses: Mutex::default(),
    };
    let strong =
        |is_guess| roots.strong.iter().filter(move |it| it.origin.is_guess() == is_guess).map(|it| it.object);
    let weak = roots.weak.iter().copied().filter(|_| strength == Strength::Any);
    let mut losses = tracer.mark_from(strong(false).chain(weak))?;
    // A guess may be a dead object, whose stale references are no damage.
    tracer.is_guessing = true;
    tracer.mark_from(strong(true))?;
    losses.sort_by_key(|&(address, _)| address);
    heap.java.vm().problems().report_all(losses.into_iter().map(|(_, problem)| problem));
    Ok(tracer.marked)
}

impl Tracer<'_> {
    fn mark_from(&self, starts: impl Iterator<Item = Addr>) -> Result<Vec<(Addr, Problem)>> {
        let pending = starts.filter(|&object| self.marked.insert(object) == Some(true)).collect();
        let make = || Worker {
            pending: Vec::new(),
            stored: [Addr::NULL; REFERENCES_IN_BATCH],
            count: 0,
            unreported: 0,
        };
        parallel::drain(pending, make, |worker, pending| {
            std::mem::swap(&mut worker.pending, pending);
            self.step(worker);
            std::mem::swap(&mut worker.pending, pending);
        })?;
        Ok(std::mem::take(&mut *self.losses.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn step(&self, worker: &mut Worker) {
        let memory = self.heap.java.vm().memory();
        let mut batch = [(Addr::NULL, &[][..]); OBJECTS_IN_BATCH];
        let count = worker.pending.len().min(OBJECTS_IN_BATCH);
        for (slot, object) in batch.iter_mut().zip(worker.pending.drain(worker.pending.len() - count..)) {
            *slot = (object, memory.prefetch_pair(object));
        }
        for &(object, bytes) in &batch[..count] {
            self.read(object, bytes, worker);
        }
        self.follow(worker);
        if worker.unreported > 1 << 20 || worker.pending.is_empty() {
            self.progress.advance(std::mem::take(&mut worker.unreported));
        }
    }

    #[inline(always)]
    fn read(&self, object: Addr, bytes: &[u8], worker: &mut Worker) {
        let quick = self.edges.rules.measure::<false>(bytes, 0);
        let Some((class, size)) = quick.or_else(|| Some((self.careful_class(object)?, 0))) else { return };
        if self.is_guessing && !self.fits(object, class) {
            return self.marked.remove(object);
        }
        worker.unreported += size;
        let add = |edge| match edge {
            Edge::Stored(stored) => {
                worker.stored[worker.count % REFERENCES_IN_BATCH] = Addr(stored);
                worker.count += usize::from(stored != 0);
                if worker.count == REFERENCES_IN_BATCH {
                    self.follow(worker);
                }
            }
            Edge::Implied(target) if self.marked.contains(target) => {}
            Edge::Implied(target) => self.marked.insert_all(&mut [target], &mut worker.pending),
        };
        if let Err(error) = self.edges.undecoded(object, class, bytes, self.strength, add) {
            self.note(object, error.into());
        }
    }

    #[inline(never)]
    fn follow(&self, worker: &mut Worker) {
        let vm = self.heap.java.vm();
        let batch = &mut worker.stored[..std::mem::take(&mut worker.count)];
        vm.references.decode_all(vm.memory(), batch, |fault| self.lost(fault));
        self.marked.insert_all(batch, &mut worker.pending);
    }

    #[cold]
    fn fits(&self, address: Addr, class: u32) -> bool {
        let java = self.heap.java;
        let object = Object { java, class: java.classes.by_index(class), address };
        object.size().guess().is_some_and(|size| self.heap.has_room_at(address, size))
    }

    /// The class of an object that is out of the ordinary. One that has none is no object after all.
    #[cold]
    fn careful_class(&self, object: Addr) -> Option<u32> {
        let java = self.heap.java;
        let cause = match java.class_address(object) {
            Ok(class) if let Some(class) = java.classes.loaded_at(class) => return class.index(),
            // An archived object may be reachable before its class is loaded.
            Ok(class) if java.classes.at(class).is_some() || self.heap.is_metadata(class) => None,
            Ok(class) => Some(GapCause::BadClass(java.vm().format.stored_class(class))),
            Err(fault) => Some(GapCause::Unreadable(fault)),
        };
        self.marked.remove(object);
        if let Some(cause) = cause {
            self.note(object, Problem::from(&Gap { range: object..object, cause }));
        }
        None
    }

    #[cold]
    fn lost(&self, fault: Fault) {
        if let Err(fault) = fault.unless_stale::<()>() {
            self.note(fault.at, fault.into());
        }
    }

    #[cold]
    fn note(&self, at: Addr, problem: Problem) {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner).push((at, problem));
    }
}

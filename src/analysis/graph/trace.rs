//! Marking what the roots reach, on all cores.

use super::{Edges, Roots, Strength};
use crate::analysis::Walked;
use crate::heap::{Gap, GapCause, Heap, ObjectSet};
use crate::{Addr, Error, Result};
use std::collections::VecDeque;
use std::sync::Mutex;

/// A worker that has more than this waiting gives half away.
const SHARED_ABOVE: usize = 4096;
/// Objects wait this long between being prefetched and being read.
const LOOKAHEAD: usize = 8;

struct Tracer<'a> {
    heap: &'a Heap<'a>,
    edges: Edges<'a>,
    strength: Strength,
    marked: ObjectSet,
    problems: Mutex<Vec<Result<Gap>>>,
}

/// The objects that can be reached. With [`Strength::Any`], weak roots count too.
pub fn reachable(heap: &Heap<'_>, roots: &Roots, strength: Strength) -> Result<Walked<ObjectSet>> {
    let marked = ObjectSet::new(heap, heap.java.vm().format.alignment);
    let tracer =
        Tracer { heap, edges: Edges::new(*heap, roots), strength, marked, problems: Mutex::default() };
    let weak = roots.weak.iter().copied().filter(|_| strength == Strength::Any);
    let starts = roots.strong.iter().map(|root| root.object).chain(weak);
    let pending = starts.filter(|&object| tracer.marked.insert(object) == Some(true)).collect();
    rayon::scope(|scope| tracer.run(scope, pending));
    let mut gaps =
        tracer.problems.into_inner().unwrap_or_default().into_iter().collect::<Result<Vec<_>>>()?;
    gaps.sort_by_key(|gap| gap.range.start);
    Ok(Walked { result: tracer.marked, gaps })
}

impl<'a> Tracer<'a> {
    fn run<'s>(&'s self, scope: &rayon::Scope<'s>, mut pending: Vec<Addr>) {
        let (memory, mut next) = (self.heap.java.vm().memory(), VecDeque::with_capacity(LOOKAHEAD));
        loop {
            while next.len() < LOOKAHEAD
                && let Some(object) = pending.pop()
            {
                memory.prefetch_pair(object);
                next.push_back(object);
            }
            let Some(object) = next.pop_front() else { return };
            if let Err(problem) = self.visit(object, &mut pending) {
                self.problems.lock().map(|mut problems| problems.push(problem)).ok();
            }
            while pending.len() > SHARED_ABOVE {
                let some = pending.split_off(pending.len() - SHARED_ABOVE / 2);
                scope.spawn(move |scope| self.run(scope, some));
            }
        }
    }

    #[inline]
    fn visit(&self, object: Addr, pending: &mut Vec<Addr>) -> Result<(), Result<Gap>> {
        let java = self.heap.java;
        let address =
            java.class_address(object).map_err(|fault| self.unmark(object, GapCause::Unreadable(fault)))?;
        let Some(class) = java.classes.loaded_at(address).and_then(|class| class.index()) else {
            // An archived object may be reachable before its class is loaded.
            let gap = self.unmark(object, GapCause::BadClass(java.vm().format.stored_class(address)));
            return if java.classes.at(address).is_some() || self.heap.is_metadata(address) {
                Ok(())
            } else {
                Err(gap)
            };
        };
        let visit = |target| pending.extend((self.marked.insert(target) == Some(true)).then_some(target));
        self.edges.of(object, class, self.strength, visit).map_err(|error| match error {
            Error::Unreadable(fault) => Ok(Gap::unreadable(fault)),
            error => Err(error),
        })
    }

    fn unmark(&self, object: Addr, cause: GapCause) -> Result<Gap> {
        self.marked.remove(object);
        Ok(Gap { range: object..object, cause })
    }
}

//! Parallel work whose results arrive in order, so that output never depends on the number of workers.

use crate::Result;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};

/// Results in flight are held in memory, so their number is bounded on any machine.
const MOST_IN_FLIGHT: usize = 16;

/// A worker that has more than this waiting gives some away.
const SHARED_ABOVE: usize = 4096;

/// Set to end the work early, as Ctrl-C does in the shell.
pub static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[inline]
pub fn check_interrupt() -> Result<()> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(crate::error::failure!("interrupted")) } else { Ok(()) }
}

/// Runs `work` on each item on all cores, and `consume` on each result, in order, on this thread.
pub fn in_order<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let in_flight = (3 * rayon::current_num_threads()).min(MOST_IN_FLIGHT);
    let mut items = items.into_iter();
    let work = &work;
    rayon::in_place_scope_fifo(|scope| {
        let mut pending = VecDeque::new();
        loop {
            for item in items.by_ref().take(in_flight - pending.len()) {
                let (sender, receiver) = mpsc::sync_channel(1);
                // A send fails only after `consume` has given up.
                scope.spawn_fifo(move |_| _ = sender.send(work(item)));
                pending.push_back(receiver);
            }
            let Some(oldest) = pending.pop_front() else { return Ok(()) };
            // A worker that hangs up has panicked, and the scope passes that on.
            let Ok(result) = oldest.recv() else { return Ok(()) };
            consume(result)?;
            check_interrupt()?;
        }
    })
}

/// The numbers up to `count`, `size` at a time.
pub fn batches(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// Works off a list that grows as it is worked on, on all cores. Each worker has a state from `make`, and
/// `step` takes some items off the worker's part of the list.
pub fn drain<I: Send, S>(
    pending: Vec<I>,
    make: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &mut Vec<I>) + Sync,
) -> Result<()> {
    fn run<'s, I: Send + 's, S>(
        scope: &rayon::Scope<'s>,
        mut pending: Vec<I>,
        make: &'s (impl Fn() -> S + Sync),
        step: &'s (impl Fn(&mut S, &mut Vec<I>) + Sync),
    ) {
        let mut state = make();
        while !pending.is_empty() && check_interrupt().is_ok() {
            step(&mut state, &mut pending);
            while pending.len() > SHARED_ABOVE {
                let some = pending.split_off(pending.len() - SHARED_ABOVE / 2);
                scope.spawn(move |scope| run(scope, some, make, step));
            }
        }
    }
    rayon::scope(|scope| run(scope, pending, &make, &step));
    check_interrupt()
}

/// Runs parallel work that other workers may be waiting for, on workers of its own. In the common pool, its
/// caller would take up a job that waits for it, and never return.
pub fn apart<T: Send>(work: impl Fn() -> T + Sync) -> T {
    // Without threads to spare there is only the common pool.
    let Ok(pool) = rayon::ThreadPoolBuilder::new().build() else { return work() };
    // Unlike a wait in rayon, joining a thread takes up no other job.
    std::thread::scope(|scope| scope.spawn(|| pool.install(&work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

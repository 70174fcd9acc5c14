//! Parallel work whose results arrive in order, so that output never depends on the number of workers.

use crate::Result;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};

/// Results in flight are held in memory, so their number is bounded on any machine.
const MOST_IN_FLIGHT: usize = 16;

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

/// Runs parallel work that other workers may be waiting for, on workers of its own. In the common pool, its
/// caller would take up a job that waits for it, and never return.
pub fn apart<T: Send>(work: impl Fn() -> T + Sync) -> T {
    // Without threads to spare there is only the common pool.
    let Ok(pool) = rayon::ThreadPoolBuilder::new().build() else { return work() };
    // Unlike a wait in rayon, joining a thread takes up no other job.
    std::thread::scope(|scope| scope.spawn(|| pool.install(&work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

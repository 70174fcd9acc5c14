//! Keeps this program running while it holds another. Suspended, it would leave that one held for good.
#![allow(unsafe_code)]

use crate::Harmless;
use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

/// SIGSTOP cannot be caught, but a timer's SIGCONT undoes it.
const WAKE_EVERY: Duration = Duration::from_millis(20);

/// The signal that is put off, or 0.
static PUT_OFF: AtomicI32 = AtomicI32::new(0);

/// A timer whose signal is ignored would not be set again, so SIGCONT has this handler too.
extern "C" fn put_off(signal: i32) {
    if signal != libc::SIGCONT {
        PUT_OFF.store(signal, Relaxed);
    }
}

/// While this lasts, the program is not suspended. Ctrl-Z and the like take effect when it is dropped.
pub struct KeptRunning {
    earlier: Vec<(Signal, SigAction)>,
    timer: Option<Timer>,
}

impl KeptRunning {
    /// A sandbox may forbid timers. That is no reason not to read the JVM, so each step does what it can.
    pub fn begin() -> Self {
        let mut earlier = Vec::new();
        let action = SigAction::new(SigHandler::Handler(put_off), SaFlags::SA_RESTART, SigSet::empty());
        for signal in [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGCONT] {
            // SAFETY: the handler only stores to an atomic.
            if let Ok(before) = unsafe { sigaction(signal, &action) } {
                earlier.push((signal, before));
            }
        }
        Self { earlier, timer: waker().guess() }
    }
}

fn waker() -> nix::Result<Timer> {
    let wake = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGCONT, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, wake)?;
    timer.set(Expiration::Interval(WAKE_EVERY.into()), TimerSetTimeFlags::empty())?;
    Ok(timer)
}

impl Drop for KeptRunning {
    fn drop(&mut self) {
        self.timer = None;
        for (signal, action) in &self.earlier {
            // SAFETY: this is the action that was there before, so it cannot be refused either.
            _ = unsafe { sigaction(*signal, action) };
        }
        match PUT_OFF.swap(0, Relaxed) {
            0 => {}
            // SAFETY: no pointer is passed.
            signal => _ = unsafe { libc::raise(signal) },
        }
    }
}

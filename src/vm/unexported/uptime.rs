//! How long the JVM had been running.
//!
//! A performance counter tells up to JDK 24. Later it takes `initial_time_count` (os_posix.cpp), which only a
//! symbol names, and the deadline of a waiting thread. The check is that the thread's registers are those of
//! a timed `futex` call, with a valid `timespec` on its stack.

use crate::Harmless;
use crate::target::{Arch, OsThread};
use crate::vm::Vm;
use std::time::Duration;

/// The `futex` operation of a timed wait on the monotonic clock, and the flag that may come with it.
const FUTEX_WAIT_BITSET: u64 = 9;
const FUTEX_PRIVATE_FLAG: u64 = 128;
/// The `timespec` is within this many bytes of the stack pointer.
const NEAR_STACK_TOP: u64 = 4096;
/// A counter that is no longer sampled keeps a time from the JVM's start.
const LEAST_MILLISECONDS: u128 = 500;
const NANOSECONDS_IN_SECOND: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Uptime {
    /// Right to a few seconds.
    About(Duration),
    /// The time of its last safepoint.
    AtLeast(Duration),
}

impl Vm {
    /// `None` if the JVM has left no trace of the time.
    pub fn uptime(&self) -> Option<Uptime> {
        let sampled = self.counted_time(&["sun.os.hrt.ticks"]);
        if let Some(time) = sampled.or_else(|| self.time_of_next_wakeup()) {
            return Some(Uptime::About(time));
        }
        self.time_of_last_safepoint().map(Uptime::AtLeast)
    }

    /// When the last safepoint ended, or when the present one began.
    pub fn time_of_last_safepoint(&self) -> Option<Duration> {
        self.counted_time(&["sun.rt.applicationTime", "sun.rt.safepointTime"])
    }

    /// The sum of some counters of ticks, unless they have never been set.
    fn counted_time(&self, names: &[&str]) -> Option<Duration> {
        let ticks = names.iter().try_fold(0i64, |sum, name| sum.checked_add(self.counter(name)?))?;
        let seconds = ticks as f64 / self.counter("sun.os.hrt.frequency")? as f64;
        Duration::try_from_secs_f64(seconds).guess().filter(|time| time.as_millis() > LEAST_MILLISECONDS)
    }

    /// JDK 25 no longer samples the clock. But the VM's periodic tasks run at least every five seconds, so
    /// some thread is always waiting for a time that is hardly later than now.
    fn time_of_next_wakeup(&self) -> Option<Duration> {
        let deadline = self.target.threads.iter().filter_map(|thread| self.deadline(thread)).min()?;
        let start = self.private_symbol("_ZL18initial_time_count")?.start;
        deadline.checked_sub(Duration::from_nanos(self.memory().u64(start).guess()?))
    }

    fn deadline(&self, thread: &OsThread) -> Option<Duration> {
        let arch = self.target.arch;
        let memory = self.memory();
        let [operation, timeout] = match arch {
            Arch::X86_64 => ["rsi", "r10"],
            Arch::Aarch64 => ["x1", "x3"],
            // JDK 25 has no port to 32-bit x86.
            Arch::X86 => return None,
        };
        let timeout = thread.register(arch, timeout)?;
        let is_on_stack = timeout - thread.stack_pointer(arch)? < NEAR_STACK_TOP;
        if thread.register(arch, operation)?.0 & !FUTEX_PRIVATE_FLAG != FUTEX_WAIT_BITSET || !is_on_stack {
            return None;
        }
        let nanoseconds = memory.u64(timeout + 8).guess()?;
        if nanoseconds >= NANOSECONDS_IN_SECOND {
            return None;
        }
        Some(Duration::new(memory.u64(timeout).guess()?, nanoseconds as u32))
    }
}

//! A thread's `ZStackWatermark` (zStackWatermark.hpp, stackWatermark.hpp), under generational ZGC (JDK 21
//! on).
//!
//! The collector moves objects without touching the plain addresses in a stack, and an idle thread's may stay
//! stale until the next cycle. To load one takes the colour that was good when it was last brought up to
//! date.
//!
//! Some member of the thread points at the watermark. The check is that it has a vtable in libjvm, names the
//! thread, and has a colour for its epoch.

use super::LARGEST_TYPE;
use crate::error::failure;
use crate::vm::zgc::Zgc;
use crate::vm::{JavaThread, Vm};
use crate::{Addr, Harmless, Result};

/// The places of its members, in words.
const VTABLE: usize = 0;
const STATE: usize = 1;
const THREAD: usize = 4;
const ITERATOR: usize = 5;
const WORDS: u64 = 48;
/// `_old_watermarks` has this many {colour, watermark}, and the index of the newest follows it.
const OLD_WATERMARKS: usize = 3;
const EVERYWHERE: Addr = Addr(u64::MAX);

/// `None` where plain addresses are never stale.
pub type Colour = Option<u64>;

/// The colours of one thread's references.
#[derive(Default)]
pub struct ThreadColours {
    /// Newest first.
    watermarks: Vec<Watermark>,
}

struct Watermark {
    colour: u64,
    /// The last stack pointer that the colour holds for.
    last_sp: Addr,
}

/// A `StackWatermarkState`: the epoch, which is a colour, above a flag.
struct State {
    colour: u64,
    is_done: bool,
}

impl State {
    fn of(members: &[Addr]) -> Self {
        let bits = members[STATE].0 as u32;
        Self { colour: (bits >> 1).into(), is_done: bits & 1 == 1 }
    }
}

impl ThreadColours {
    /// Of what the VM holds for it, outside its frames.
    pub fn own(&self) -> Colour {
        Some(self.watermarks.first()?.colour)
    }

    pub fn of_frame(&self, sp: Addr) -> Colour {
        Some(self.watermarks.iter().find(|watermark| sp <= watermark.last_sp)?.colour)
    }
}

impl JavaThread {
    pub fn colours(&self, vm: &Vm) -> Result<ThreadColours> {
        let Some(zgc) = vm.references.generational_zgc() else { return Ok(ThreadColours::default()) };
        let unknown =
            || failure!("ZGC's record of the thread at {} is damaged or of an unknown layout", self.address);
        let members = self.find_watermark(vm, zgc)?.ok_or_else(unknown)?;
        let State { colour, is_done } = State::of(&members);
        if is_done {
            return Ok(ThreadColours { watermarks: vec![Watermark { colour, last_sp: EVERYWHERE }] });
        }
        let older = old_watermarks(&members[ITERATOR..]).ok_or_else(unknown)?;
        let mut watermarks =
            vec![Watermark { colour, last_sp: vm.memory().pointer_in(members[ITERATOR], 1)? }];
        watermarks.extend(older);
        Ok(ThreadColours { watermarks })
    }

    /// The words of its watermark. The member that served for another thread is tried first.
    fn find_watermark(&self, vm: &Vm, zgc: &Zgc) -> Result<Option<Vec<Addr>>> {
        let size = vm.structs.size("JavaThread")?.min(LARGEST_TYPE);
        for offset in zgc.watermark_offset.get().copied().into_iter().chain((0..size).step_by(8)) {
            if let Some(members) = self.watermark_through(vm, offset) {
                zgc.watermark_offset.get_or_init(|| offset);
                return Ok(Some(members));
            }
        }
        Ok(None)
    }

    fn watermark_through(&self, vm: &Vm, offset: u64) -> Option<Vec<Addr>> {
        let memory = vm.memory();
        let members = memory.pointers(memory.pointer(self.address + offset).guess()?, WORDS).guess()?;
        let is_watermark = members[THREAD] == self.address
            && vm.libjvm.range().contains(&members[VTABLE])
            && is_colour(State::of(&members).colour);
        is_watermark.then_some(members)
    }
}

/// Finds `_old_watermarks` among `members`. Newest first.
fn old_watermarks(members: &[Addr]) -> Option<Vec<Watermark>> {
    for window in members.windows(2 * OLD_WATERMARKS + 1) {
        let (pairs, rest) = window.as_chunks::<2>();
        let [Addr(oldest_colour), Addr(oldest_watermark)] = pairs[0];
        let newest = rest[0].0 as u32 as usize;
        if is_colour(oldest_colour) && oldest_watermark <= 1 && newest < OLD_WATERMARKS {
            let watermark = |&[Addr(colour), last_sp]: &[Addr; 2]| Watermark {
                colour,
                last_sp: last_sp.non_null().unwrap_or(EVERYWHERE),
            };
            return Some(pairs[..=newest].iter().rev().map(watermark).collect());
        }
    }
    None
}

/// A colour is a pointer's low 16 bits. It has a remap bit among the top four, and the lowest four are
/// unused.
fn is_colour(word: u64) -> bool {
    (0x1000..=0xffff).contains(&word) && word.is_multiple_of(16)
}

//! The plain addresses that generational ZGC leaves in stacks and in compiled code.
//!
//! The collector moves objects without touching these, and an idle thread's may stay stale until the next cycle.
//! To load one takes the colour that was good when it was last brought up to date, which is kept apart from it.

use crate::error::failure;
use crate::target::Arch;
use crate::vm::zgc::Zgc;
use crate::vm::{Blob, JavaThread, Vm};
use crate::{Addr, Harmless, Result};

/// The words of a thread's unexported record of how far its stack is up to date.
const STATE: usize = 1;
const THREAD: usize = 4;
const PROGRESS: usize = 5;
const WORDS: u64 = 48;
/// It keeps up to this many pairs of an earlier colour and how far that reaches, then the index of the newest.
const EARLIER: usize = 3;
/// The most bytes that the test of a compiled method's colour takes.
const BARRIER: u64 = 72;

/// `None` where plain addresses are never stale.
pub type Colour = Option<u64>;

/// The colours of one thread's references.
#[derive(Default)]
pub struct ThreadColours {
    /// Newest first, each with the last stack pointer that it holds for.
    reaches: Vec<(u64, Addr)>,
}

impl ThreadColours {
    /// Of what the VM holds for it, outside its frames.
    pub fn own(&self) -> Colour {
        self.reaches.first().map(|&(colour, _)| colour)
    }

    pub fn of_frame(&self, sp: Addr) -> Colour {
        self.reaches.iter().find(|&&(_, last)| sp <= last).map(|&(colour, _)| colour)
    }
}

fn generational(vm: &Vm) -> Option<&Zgc> {
    vm.references.zgc().filter(|zgc| zgc.is_generational())
}

impl JavaThread {
    pub fn colours(&self, vm: &Vm) -> Result<ThreadColours> {
        let (Some(zgc), memory) = (generational(vm), vm.memory()) else {
            return Ok(ThreadColours::default());
        };
        let is_colour = |word: u64| (0x1000..=0xffff).contains(&word) && word.is_multiple_of(16);
        let record_at = |offset: u64| {
            let words = memory.pointers(memory.pointer(self.address + offset).guess()?, WORDS).guess()?;
            let is_it = words[THREAD] == self.address && vm.libjvm.range().contains(&words[0]);
            (is_it && is_colour((words[STATE].0 as u32 >> 1).into())).then_some(words)
        };
        let size = vm.structs.size("JavaThread")?.min(1 << 16);
        let mut offsets = zgc.watermark_offset.get().copied().into_iter().chain((0..size).step_by(8));
        let unknown =
            || failure!("ZGC's record of the thread at {} is damaged or of an unknown layout", self.address);
        let (offset, words) =
            offsets.find_map(|offset| Some((offset, record_at(offset)?))).ok_or_else(unknown)?;
        zgc.watermark_offset.get_or_init(|| offset);

        let (state, everywhere) = (words[STATE].0 as u32, Addr(u64::MAX));
        if state & 1 == 1 {
            return Ok(ThreadColours { reaches: vec![((state >> 1).into(), everywhere)] });
        }
        let is_earlier = |it: &&[Addr]| {
            is_colour(it[0].0) && it[1].0 <= 1 && (it[2 * EARLIER].0 as u32 as usize) < EARLIER
        };
        let earlier = words[PROGRESS..].windows(2 * EARLIER + 1).find(is_earlier).ok_or_else(unknown)?;
        let pairs = earlier.chunks(2).take(earlier[2 * EARLIER].0 as u32 as usize + 1).rev();
        let newest = ((state >> 1).into(), memory.pointer_in(words[PROGRESS], 1)?);
        let older = pairs.map(|pair| (pair[0].0, pair[1].non_null().unwrap_or(everywhere)));
        Ok(ThreadColours { reaches: [newest].into_iter().chain(older).collect() })
    }
}

impl Blob {
    /// A compiled method keeps its colour for the test that ends its prologue.
    pub(in crate::vm) fn colour(&self, vm: &Vm) -> Result<Colour> {
        if generational(vm).is_none() {
            return Ok(None);
        }
        let complete = self.code.start
            + vm.structs.field("CodeBlob::_frame_complete_offset")?.signed(vm.memory(), self.address)? as u64;
        let find = |step: usize, place: &dyn Fn(Addr, u32) -> Option<Addr>| {
            let mut starts = (4..=BARRIER).step_by(step).map(|back| complete - back);
            starts.find_map(|at| place(at, vm.memory().u32(at).guess()?))
        };
        let guard = match vm.target.arch {
            // ldr w8, colour
            Arch::Aarch64 => find(4, &|at, word| {
                (word & 0xff00_001f == 0x1800_0008).then(|| at + 4 * u64::from(word >> 5 & 0x7ffff))
            }),
            // cmp dword [r15 + N], colour
            Arch::X86_64 => find(1, &|at, word| (word & 0xff_ffff == 0x7f_8141).then(|| at + 4)),
            // ZGC has no port to it.
            Arch::X86 => None,
        };
        let guard = guard
            .ok_or_else(|| failure!("ZGC's colour of the code at {} cannot be found", self.code.start))?;
        Ok(Some(vm.memory().u16(guard)?.into()))
    }
}

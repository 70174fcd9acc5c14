//! How a reference is loaded: whole, narrow, coloured or forwarded.

use super::collector::LoadBarrier;
use super::unexported::shenandoah_regions;
use super::zgc::Zgc;
use super::{Build, Colour, format};
use crate::error::Fault;
use crate::layout::{MarkFormat, Narrow};
use crate::target::Memory;
use crate::{Addr, Error, Harmless, Result};
use std::sync::{Arc, OnceLock};

pub struct References {
    /// How fields and elements are compressed, if they are.
    pub narrow: Option<Narrow>,
    /// The size of a field that holds a reference.
    pub size: u64,
    barrier: Barrier,
}

/// What a concurrent collector makes the program do on each load, since objects move while it runs.
enum Barrier {
    None,
    Shenandoah(Box<Shenandoah>),
    Z(Box<Zgc>),
    /// The collector has one that cannot be applied, for this reason.
    Unknown(Error),
}

/// Its barrier is needed only while there is a collection set, and to tell takes reading every region.
struct Shenandoah {
    build: Arc<Build>,
    may_forward: OnceLock<Result<bool>>,
}

impl Shenandoah {
    #[inline]
    fn may_forward(&self, memory: &Memory) -> &Result<bool> {
        self.may_forward.get_or_init(|| shenandoah_regions::may_forward(&self.build, memory))
    }

    #[inline]
    fn is_active(&self, memory: &Memory) -> bool {
        matches!(self.may_forward(memory), Ok(true))
    }
}

/// What stands for a reference that cannot be loaded, once `lost` has been told.
#[cold]
pub(super) fn null_after<T: Default>(fault: Fault, lost: impl Fn(Fault)) -> T {
    lost(fault);
    T::default()
}

impl References {
    pub(super) fn resolve(build: &Arc<Build>, memory: &Memory) -> Result<Self> {
        let prefixes = ["CompressedOops::", "CompressedOops::_narrow_oop.", "Universe::_narrow_oop."];
        let is_narrow = memory.word_size() == 8 && build.flags.is_on(memory, "UseCompressedOops")?;
        Ok(Self {
            narrow: if is_narrow { Some(format::narrow(build, memory, &prefixes)?) } else { None },
            size: if is_narrow { 4 } else { memory.word_size() },
            barrier: match build.collector.traits().load_barrier {
                LoadBarrier::Forwarding => Barrier::Shenandoah(Box::new(Shenandoah {
                    build: build.clone(),
                    may_forward: OnceLock::new(),
                })),
                LoadBarrier::Colours => match Zgc::resolve(build, memory) {
                    Ok(zgc) => Barrier::Z(Box::new(zgc)),
                    Err(cause) => Barrier::Unknown(cause),
                },
                LoadBarrier::None => Barrier::None,
            },
        })
    }

    /// Fails if references cannot be loaded.
    pub fn check(&self, memory: &Memory) -> Result<()> {
        match &self.barrier {
            Barrier::None | Barrier::Z(_) => Ok(()),
            Barrier::Shenandoah(shenandoah) => shenandoah.may_forward(memory).clone().map(|_| ()),
            Barrier::Unknown(cause) => Err(cause.clone()),
        }
    }

    pub fn zgc(&self) -> Option<&Zgc> {
        if let Barrier::Z(zgc) = &self.barrier { Some(zgc) } else { None }
    }

    pub fn generational_zgc(&self) -> Option<&Zgc> {
        self.zgc().filter(|zgc| zgc.is_generational())
    }

    /// The object that a field or an element refers to.
    #[inline(always)]
    pub fn field(&self, memory: &Memory, slot: Addr) -> Result<Addr, Fault> {
        self.decode(memory, memory.uint(slot, self.size)?)
    }

    /// The same, from the bits in the field.
    #[inline(always)]
    pub fn decode(&self, memory: &Memory, stored: u64) -> Result<Addr, Fault> {
        self.current(memory, self.narrow.map_or(Addr(stored), |narrow| narrow.expand(stored as u32)))
    }

    /// Turns each into its address, or into null after telling `lost`. What that takes is prefetched for them
    /// all.
    #[inline]
    pub fn decode_all(&self, memory: &Memory, stored: &mut [Addr], lost: impl Fn(Fault)) {
        if let Some(narrow) = self.narrow {
            for slot in stored.iter_mut() {
                *slot = narrow.expand(slot.0 as u32);
            }
        }
        match &self.barrier {
            Barrier::Shenandoah(shenandoah) if shenandoah.is_active(memory) => {
                for &pointer in stored.iter() {
                    memory.prefetch(pointer);
                }
                for slot in stored {
                    *slot = self.current(memory, *slot).unwrap_or_else(|fault| null_after(fault, &lost));
                }
            }
            Barrier::Z(zgc) => zgc.load_all(memory, stored, lost),
            Barrier::None | Barrier::Shenandoah(_) | Barrier::Unknown(_) => {}
        }
    }

    /// The object that a slot outside the heap refers to. These are never narrow.
    #[inline(always)]
    pub fn root(&self, memory: &Memory, slot: Addr) -> Result<Addr, Fault> {
        self.current(memory, memory.pointer(slot)?)
    }

    /// The same for a slot in a thread, a frame or compiled code, where ZGC keeps the colour apart.
    #[inline]
    pub fn plain(&self, memory: &Memory, slot: Addr, colour: Colour) -> Result<Addr, Fault> {
        let mut pointer = memory.pointer(slot)?;
        if let (Some(zgc), Some(colour)) = (self.zgc(), colour) {
            pointer = zgc.coloured(pointer, colour);
        }
        self.current(memory, pointer)
    }

    /// The address that this program prints for one that a person pasted. Only ZGC has several spellings.
    pub fn canonical(&self, memory: &Memory, pasted: Addr) -> Addr {
        match self.zgc() {
            Some(zgc) if zgc.is_view(pasted) => zgc.address(pasted.0),
            Some(zgc) if zgc.is_generational() => {
                zgc.load(memory, pasted.0).guess().and_then(Addr::non_null).unwrap_or(pasted)
            }
            _ => pasted,
        }
    }

    /// Where the object that `pointer` once named is now.
    #[inline(always)]
    pub fn current(&self, memory: &Memory, pointer: Addr) -> Result<Addr, Fault> {
        match &self.barrier {
            Barrier::Shenandoah(shenandoah) if !pointer.is_null() && shenandoah.is_active(memory) => {
                let mark = memory.word(pointer)?;
                let copy = MarkFormat::pointer_in(mark);
                Ok(if MarkFormat::is_forwarded(mark) && !copy.is_null() { copy } else { pointer })
            }
            Barrier::Z(zgc) => zgc.load(memory, pointer.0),
            _ => Ok(pointer),
        }
    }
}

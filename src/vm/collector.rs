//! The collectors: one record of [`Traits`] for each. `heap/collectors/` has what it takes to read their
//! heaps.

use super::Vm;
use super::flags::Flags;
use super::structs::Structs;
use crate::Result;
use crate::error::bail;
use crate::target::Memory;
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Collector {
    Serial,
    Parallel,
    #[serde(rename = "CMS")]
    Cms,
    G1,
    Shenandoah,
    #[serde(rename = "ZGC")]
    Z,
    Epsilon,
}

pub struct Traits {
    /// The flag that selects it.
    flag: &'static str,
    generations: Generations,
    pub(super) load_barrier: LoadBarrier,
    /// Its heap is many regions or pages, and not a few large spaces.
    pub has_regions: bool,
    /// Forwarded marks are seen outside pauses too, and lead to a finished copy.
    pub forwards_concurrently: bool,
}

enum Generations {
    Always,
    Never,
    /// It has a mode with generations and one without. This tells whether the JVM runs the former.
    ByMode(fn(&Vm) -> Result<bool>),
}

pub(super) enum LoadBarrier {
    None,
    /// Shenandoah's load reference barrier.
    Forwarding,
    /// ZGC's coloured pointers.
    Colours,
}

impl Collector {
    /// In the order in which their flags are tried.
    const ALL: [Self; 7] =
        [Self::G1, Self::Z, Self::Shenandoah, Self::Epsilon, Self::Cms, Self::Parallel, Self::Serial];

    #[inline]
    pub fn traits(self) -> &'static Traits {
        match self {
            Self::Serial => &Traits {
                flag: "UseSerialGC",
                generations: Generations::Always,
                load_barrier: LoadBarrier::None,
                has_regions: false,
                forwards_concurrently: false,
            },
            Self::Parallel => &Traits {
                flag: "UseParallelGC",
                generations: Generations::Always,
                load_barrier: LoadBarrier::None,
                has_regions: false,
                forwards_concurrently: false,
            },
            Self::Cms => &Traits {
                flag: "UseConcMarkSweepGC",
                generations: Generations::Always,
                load_barrier: LoadBarrier::None,
                has_regions: false,
                forwards_concurrently: false,
            },
            Self::G1 => &Traits {
                flag: "UseG1GC",
                generations: Generations::Always,
                load_barrier: LoadBarrier::None,
                has_regions: true,
                forwards_concurrently: false,
            },
            Self::Shenandoah => &Traits {
                flag: "UseShenandoahGC",
                generations: Generations::ByMode(is_generational_shenandoah),
                load_barrier: LoadBarrier::Forwarding,
                has_regions: true,
                forwards_concurrently: true,
            },
            Self::Z => &Traits {
                flag: "UseZGC",
                generations: Generations::ByMode(is_generational_zgc),
                load_barrier: LoadBarrier::Colours,
                has_regions: true,
                forwards_concurrently: false,
            },
            Self::Epsilon => &Traits {
                flag: "UseEpsilonGC",
                generations: Generations::Never,
                load_barrier: LoadBarrier::None,
                has_regions: false,
                forwards_concurrently: false,
            },
        }
    }

    pub(super) fn in_use(structs: &Structs, flags: &Flags, memory: &Memory) -> Result<Self> {
        for collector in Self::ALL {
            if flags.is_on(memory, collector.traits().flag)? {
                return Ok(collector);
            }
        }
        // Up to JDK 8 a small machine gets Serial without any flag.
        if structs.has("GenCollectedHeap::_gens") {
            return Ok(Self::Serial);
        }
        bail!("this JVM's flags are damaged, or name a collector that hsinspect does not know")
    }

    pub fn is_generational(self, vm: &Vm) -> Result<bool> {
        match self.traits().generations {
            Generations::Always => Ok(true),
            Generations::Never => Ok(false),
            Generations::ByMode(is_generational) => is_generational(vm),
        }
    }

    /// Whether it can run with generations and without.
    pub fn has_generational_mode(self) -> bool {
        matches!(self.traits().generations, Generations::ByMode(_))
    }
}

impl fmt::Display for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_generational_shenandoah(vm: &Vm) -> Result<bool> {
    let mode = vm.flags.get(vm.memory(), "ShenandoahGCMode")?;
    Ok(mode.is_some_and(|mode| mode.to_string() == "generational"))
}

fn is_generational_zgc(vm: &Vm) -> Result<bool> {
    Ok(vm.references.zgc().is_some_and(|zgc| zgc.is_generational()))
}

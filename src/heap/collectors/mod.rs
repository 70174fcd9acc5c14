//! One [`Adapter`] for each collector. What the layers below need to know of one is in `vm/collector.rs`.

mod cms;
mod epsilon;
mod g1;
mod generations;
mod parallel;
mod serial;
mod shenandoah;
mod zgc;

use super::space::Division;
use super::{Phase, Role};
use crate::Result;
use crate::error::failure;
use crate::vm::unexported::CollectorMarks;
use crate::vm::{Collector, Vm};

pub(super) struct Adapter {
    /// Its spaces, in any order.
    pub division: fn(&Vm) -> Result<Division>,
    /// The bitmap for what lies below `Space::marked_below`, if it sets that and the bitmap is found.
    pub concurrent_marks: fn(&Vm) -> Result<Option<CollectorMarks>>,
    /// Why its objects can only be found by tracing from the roots, if so.
    pub unparsable: fn(&Vm) -> Option<&'static str>,
    /// It moves objects while the program runs, out of the spaces that have `Space::is_evacuating`.
    pub evacuates_concurrently: bool,
    pub pauses: Pauses,
    pub full: FullCollection,
}

/// How to tell which kind of pause the JVM is in.
pub(super) enum Pauses {
    /// The performance counters tell. `young` is what its young collection may be.
    Counted {
        young: Phase,
    },
    /// Its full collection has no collection set, and its other pauses move nothing without one.
    FullWithoutCollectionSet,
    Unknown,
}

/// How its mark-compact collection works.
pub(super) struct FullCollection {
    /// `None` if it marks objects in their mark words.
    pub bitmap: fn(&Vm) -> Result<Option<CollectorMarks>>,
    /// The bits in that bitmap for each place where an object could start.
    pub bits_per_object: u64,
    /// The order in which it goes through spaces. Empty if that is by address.
    pub order: &'static [Role],
    /// Several workers share the spaces.
    pub is_shared_out: bool,
    /// It plans with `ParallelCompactData`, and workers take stripes of those regions.
    pub has_summary_data: bool,
    /// It raises a space's top only once it has moved all objects.
    pub raises_tops_last: bool,
}

impl FullCollection {
    /// For a collector that never slides objects. No pause of it is taken for a full collection.
    const NEVER: Self = Self {
        bitmap: |_| Ok(None),
        bits_per_object: 1,
        order: &[],
        is_shared_out: false,
        has_summary_data: false,
        raises_tops_last: false,
    };
}

impl Adapter {
    pub fn of(vm: &Vm) -> &'static Self {
        match vm.collector {
            Collector::Serial => &serial::ADAPTER,
            Collector::Parallel => &parallel::ADAPTER,
            Collector::Cms => &cms::ADAPTER,
            Collector::G1 => &g1::ADAPTER,
            Collector::Shenandoah => &shenandoah::ADAPTER,
            Collector::Z => &zgc::ADAPTER,
            Collector::Epsilon => &epsilon::ADAPTER,
        }
    }
}

/// A full collection's bitmap, which has been searched for and must be there.
fn required(found: Option<CollectorMarks>) -> Result<CollectorMarks> {
    found.ok_or_else(|| failure!("the collector's mark bitmap was not found"))
}

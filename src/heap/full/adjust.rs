//! Which references a full collection has adjusted.
//!
//! Most tell by their value, which is either the old address of a live object or the new one. But where
//! objects are alike, one's new address is another's old one. Two facts settle those: a worker goes through
//! its part of the heap in order, so one frontier divides the part; and every live object has a referrer,
//! which a wrong frontier takes away.

use super::summary::Whereabouts;
use super::survivors::{Survivor, in_compaction_order};
use crate::heap::{Adapter, ObjectSet, Role, Space};
use crate::layout::{BasicType, Shape};
use crate::oops::{Java, Object};
use crate::vm::unexported::parallel_compact::REGION_WORDS;
use crate::{Addr, Result, parallel};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

/// From JDK 23, Parallel's workers claim this many regions at a time.
const REGIONS_IN_STRIPE: u64 = 2;
const LARGE_OBJECT: u64 = 4096;
/// With more references than this to objects that are not in their old place, objects have begun to move.
const MOST_STRAYS: usize = 16;
/// A frontier that contradicts a value is worse than one that leaves this many objects without a referrer.
const CONTRADICTION: i64 = 1 << 20;
/// Moving one frontier may show that another is wrong.
const MOST_ROUNDS: usize = 8;

pub enum Progress {
    NotBegun,
    /// What is left to do.
    Partial(Vec<Rewrite>),
    Done,
}

pub struct Rewrite {
    /// Where it is once its object has moved.
    pub slot: Addr,
    pub stored: u64,
    pub size: u64,
}

/// The survivors that a value may name, by their index.
#[derive(Clone, Copy)]
enum Meaning {
    Old(u32),
    New(u32),
    Either { old: u32, new: u32 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Root,
    Object { is_adjusted: Option<bool> },
}

/// A reference whose meaning depends on whether it has been adjusted.
struct Slot {
    /// Where it is once its object has moved.
    at: Addr,
    meaning: Meaning,
    is_root: bool,
    is_behind_frontier: bool,
}

impl Slot {
    fn is_adjusted(&self) -> bool {
        match self.meaning {
            Meaning::Old(_) => false,
            Meaning::New(_) => true,
            Meaning::Either { .. } => self.is_behind_frontier,
        }
    }

    fn target(&self) -> usize {
        (match self.meaning {
            Meaning::Old(index) | Meaning::New(index) => index,
            Meaning::Either { new, .. } if self.is_behind_frontier => new,
            Meaning::Either { old, .. } => old,
        }) as usize
    }
}

struct Solver<'a> {
    survivors: &'a [Survivor],
    old_places: ObjectSet,
    new_places: ObjectSet,
    /// The survivor that goes to each of `new_places`.
    arrivals: Vec<u32>,
    /// In the order in which one worker would adjust them.
    slots: Vec<Slot>,
    /// Where in `slots` each part starts that a worker may claim.
    parts: Vec<usize>,
    /// What is known without a frontier: the references that are not adjusted, and whether any is.
    unadjusted: Vec<Slot>,
    has_adjusted: bool,
    referrers: Vec<u32>,
    /// How much worse the frontiers fit than they did at first.
    cost: i64,
}

pub fn progress(
    java: Java<'_>,
    spaces: &[Space],
    survivors: &[Survivor],
    whereabouts: &Whereabouts,
) -> Result<Progress> {
    let vm = java.vm();
    let mut solver = Solver::new(spaces, survivors, vm.format.alignment);
    let handles = vm.loader_data()?.into_iter().map(|data| data.slots);
    for slots in handles.chain(vm.storages()?.into_iter().map(|storage| storage.slots)) {
        solver.begin_part();
        for slot in slots {
            solver.add(slot, vm.memory().pointer(slot)?, Holder::Root);
        }
    }

    let mut layouts = FxHashMap::default();
    let mut strays = 0;
    let full = &Adapter::of(vm).full;
    let stripe = if !full.has_summary_data {
        u64::MAX
    } else if whereabouts.is_summarised() {
        REGION_WORDS * vm.word_size()
    } else {
        REGIONS_IN_STRIPE * REGION_WORDS * vm.word_size()
    };
    let is_archived =
        |at| super::index_at(spaces, at).is_some_and(|index| spaces[index].role == Role::Archive);
    solver.begin_part();
    for space in in_compaction_order(vm, spaces) {
        parallel::check_interrupt()?;
        let first = survivors.partition_point(|object| object.at < space.bottom);
        let mut last_stripe = None;
        for object in survivors[first..].iter().take_while(|object| object.at < space.end) {
            let is_adjusted = whereabouts.is_adjusted(object);
            let own_stripe = Some(((object.at - space.bottom) / stripe, is_adjusted));
            if full.is_shared_out && std::mem::replace(&mut last_stripe, own_stripe) != own_stripe {
                solver.begin_part();
            }
            each_reference(java, object, whereabouts, &mut layouts, |offset| {
                // Workers share a large array out too.
                let past_bottom = object.at + offset - space.bottom;
                let border = stripe.min(space.end - space.bottom);
                if full.is_shared_out && object.size > LARGE_OBJECT && past_bottom.is_multiple_of(border) {
                    solver.begin_part();
                }
                let value = vm.references.field(vm.memory(), whereabouts.of(object, offset))?;
                let holder = Holder::Object { is_adjusted };
                if !value.is_null() && !solver.add(object.to + offset, value, holder) && !is_archived(value) {
                    strays += 1;
                }
                Ok(())
            })?;
            if strays > MOST_STRAYS && !whereabouts.is_summarised() {
                return Ok(Progress::Done);
            }
        }
    }

    solver.solve();
    if !solver.has_adjusted && !solver.slots.iter().any(Slot::is_adjusted) {
        return Ok(Progress::NotBegun);
    }
    let rewrite = |slot: &Slot| {
        let to = survivors[slot.target()].to;
        match vm.references.narrow {
            Some(narrow) if !slot.is_root => Rewrite {
                slot: slot.at,
                stored: (to - narrow.base) >> narrow.shift,
                size: vm.references.size,
            },
            _ => Rewrite { slot: slot.at, stored: to.0, size: vm.word_size() },
        }
    };
    let unadjusted = solver.slots.iter().filter(|slot| !slot.is_adjusted()).chain(&solver.unadjusted);
    Ok(Progress::Partial(unadjusted.map(rewrite).collect()))
}

/// Gives the offset of each reference in an object. `layouts` keeps those of each class's instances.
fn each_reference(
    java: Java<'_>,
    object: &Survivor,
    whereabouts: &Whereabouts,
    layouts: &mut FxHashMap<Addr, Vec<u64>>,
    mut visit: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    let Some(class) = java.classes.loaded_at(object.class) else { return Ok(()) };
    if let Shape::Array(array) = class.shape() {
        if array.element != BasicType::Reference {
            return Ok(());
        }
        let length = java.vm().memory().u32(whereabouts.of(object, java.vm().format.size()))?;
        let length =
            length.min(((object.size.saturating_sub(array.offset_of(0))) / java.vm().references.size) as u32);
        return (0..length).try_for_each(|index| visit(array.offset_of(index)));
    }
    let offsets = match layouts.entry(object.class) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => {
            let fields = class.instance_fields()?;
            let references = fields.iter().filter(|(_, field)| field.kind == BasicType::Reference);
            let offsets = unknown.insert(references.map(|(_, field)| field.offset).collect());
            offsets.sort_unstable();
            offsets
        }
    };
    offsets.iter().try_for_each(|&offset| visit(offset))?;
    if java.is_mirror(class)
        && let Some(mirrored) = (Object { java, class, address: whereabouts.of(object, 0) }).mirrored()?
    {
        for field in mirrored.declared_fields()? {
            if field.is_static && field.kind == BasicType::Reference {
                visit(field.offset)?;
            }
        }
    }
    Ok(())
}

impl<'a> Solver<'a> {
    fn new(spaces: &[Space], survivors: &'a [Survivor], alignment: u64) -> Self {
        let places = |place: fn(&Survivor) -> Addr| {
            let mut set = ObjectSet::covering(spaces.iter().map(|space| space.bottom..space.top), alignment);
            set.extend(survivors.iter().map(place));
            set.rank();
            set
        };
        let new_places = places(|object| object.to);
        let mut arrivals = vec![0; survivors.len()];
        for (index, object) in (0..).zip(survivors) {
            if let Some(number) = new_places.number(object.to) {
                arrivals[number as usize] = index;
            }
        }
        Self {
            survivors,
            old_places: places(|object| object.at),
            new_places,
            arrivals,
            slots: Vec::new(),
            parts: Vec::new(),
            unadjusted: Vec::new(),
            has_adjusted: false,
            referrers: vec![0; survivors.len()],
            cost: 0,
        }
    }

    fn begin_part(&mut self) {
        self.parts.push(self.slots.len());
    }

    /// False if `value` names no survivor.
    fn add(&mut self, at: Addr, value: Addr, holder: Holder) -> bool {
        let old = self.old_places.number(value);
        let new = self.new_places.number(value).map(|number| self.arrivals[number as usize]);
        let meaning = match (old, new) {
            (None, None) => return false,
            (Some(old), _) if self.survivors[old as usize].to == value => {
                self.referrers[old as usize] += 1;
                return true;
            }
            (Some(old), None) => Meaning::Old(old),
            (None, Some(new)) => Meaning::New(new),
            (Some(old), Some(new)) => Meaning::Either { old, new },
        };
        let is_behind_frontier = holder == Holder::Object { is_adjusted: Some(true) };
        let slot = Slot { at, meaning, is_root: holder == Holder::Root, is_behind_frontier };
        self.referrers[slot.target()] += 1;
        match holder {
            Holder::Object { is_adjusted: Some(true) } => self.has_adjusted = true,
            Holder::Object { is_adjusted: Some(false) } => self.unadjusted.push(slot),
            Holder::Object { is_adjusted: None } | Holder::Root => self.slots.push(slot),
        }
        true
    }

    /// First as if there were one worker, and then part by part.
    fn solve(&mut self) {
        self.place_frontier(0..self.slots.len());
        self.begin_part();
        for _ in 0..MOST_ROUNDS {
            let before = self.cost;
            for part in 1..self.parts.len() {
                self.place_frontier(self.parts[part - 1]..self.parts[part]);
            }
            if self.cost == before {
                break;
            }
        }
    }

    /// Tries every place in a part, and keeps the present one unless another is better.
    fn place_frontier(&mut self, part: Range<usize>) {
        let mut least = self.cost;
        let mut best = part.start + self.slots[part.clone()].partition_point(|slot| slot.is_behind_frontier);
        for index in part.clone() {
            self.set(index, false);
        }
        for frontier in part.start..=part.end {
            if frontier > part.start {
                self.set(frontier - 1, true);
            }
            if self.cost < least {
                least = self.cost;
                best = frontier;
            }
        }
        for index in best..part.end {
            self.set(index, false);
        }
    }

    fn set(&mut self, index: usize, is_behind_frontier: bool) {
        let slot = &mut self.slots[index];
        if slot.is_behind_frontier == is_behind_frontier {
            return;
        }
        let before = slot.target();
        slot.is_behind_frontier = is_behind_frontier;
        let after = slot.target();
        if before == after {
            self.cost +=
                if slot.is_adjusted() == is_behind_frontier { -CONTRADICTION } else { CONTRADICTION };
            return;
        }
        self.referrers[before] -= 1;
        self.cost += i64::from(self.referrers[before] == 0) - i64::from(self.referrers[after] == 0);
        self.referrers[after] += 1;
    }
}

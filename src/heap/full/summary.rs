//! Parallel's full collection up to JDK 22 (psParallelCompact.cpp), which writes no new address into a
//! header.
//!
//! An object's new address follows from the mark bitmap and the summary data. Workers fill one destination
//! region at a time, and adjust each object as they copy it.

use super::survivors::Survivor;
use crate::heap::{Role, Space};
use crate::oops::Java;
use crate::vm::Vm;
use crate::vm::unexported::CollectorMarks;
use crate::vm::unexported::parallel_compact::{self, MarkBitmap, MoveClosure, REGION_WORDS};
use crate::{Addr, Harmless, Result, parallel};

/// What a `RegionData` says of the objects that start in a region.
struct Source {
    destination: Addr,
    /// The bytes of an object that runs into it.
    partial: u64,
    /// Nothing in it is squeezed out.
    is_dense: bool,
}

/// How far a region has been filled.
#[derive(Clone, Copy, Default)]
struct Filled {
    until: Addr,
    /// From the region to its shadow, if that is what was filled.
    shadow_offset: u64,
    /// The object that a worker has in hand.
    in_hand: Addr,
}

/// Where the bytes of each survivor are. By default, they are all at its old address.
#[derive(Default)]
pub struct Whereabouts {
    heap_start: Addr,
    region_size: u64,
    regions: Vec<Filled>,
}

impl Whereabouts {
    fn index(&self, at: Addr) -> Option<usize> {
        (at - self.heap_start).checked_div(self.region_size).map(|index| index as usize)
    }

    fn filled(&self, at: Addr) -> Option<&Filled> {
        self.regions.get(self.index(at)?)
    }

    pub fn is_summarised(&self) -> bool {
        !self.regions.is_empty()
    }

    /// Where a byte of an object can be read.
    pub fn of(&self, object: &Survivor, offset: u64) -> Addr {
        let to = object.to + offset;
        match self.filled(to) {
            Some(filled) if to < filled.until => to + filled.shadow_offset,
            _ => object.at + offset,
        }
    }

    /// Whether an object's references have been adjusted, where that is known. One that runs into the next
    /// region is left until the end, and the dense prefix is adjusted with no record.
    pub fn is_adjusted(&self, object: &Survivor) -> Option<bool> {
        let filled = self.filled(object.to)?;
        if object.to == filled.in_hand {
            None
        } else if object.to + object.size <= filled.until {
            Some(true)
        } else if object.to >= filled.until && object.to != object.at {
            Some(false)
        } else {
            None
        }
    }
}

/// In address order. `None` if the collector is marking, or has finished.
pub fn find(java: Java<'_>, spaces: &[Space]) -> Result<Option<(Vec<Survivor>, Whereabouts)>> {
    let vm = java.vm();
    let (sources, mut whereabouts) = read_regions(vm)?;
    let source_of = |at| whereabouts.index(at).and_then(|index| sources.get(index));
    let old = spaces.iter().find(|space| space.role == Role::Old).and_then(|space| source_of(space.bottom));
    if old.is_none_or(|first| first.destination.is_null()) {
        return Ok(None);
    }

    let MarkBitmap { address: described_at, starts } = parallel_compact::mark_bitmap(vm)?;
    let heap = vm.heap_range()?;
    let bitmap_size =
        ((heap.end - heap.start) / vm.format.alignment).div_ceil(8).next_multiple_of(vm.word_size());
    let ends = CollectorMarks { bitmap: starts.bitmap + bitmap_size, ..starts };
    let mut survivors = Vec::new();
    for space in spaces.iter().filter(|space| space.used() > 0) {
        parallel::check_interrupt()?;
        let mut firsts = Vec::new();
        let mut lasts = Vec::new();
        starts.starts(vm.memory(), vm.format.alignment, space.bottom..space.top, &mut firsts)?;
        ends.starts(vm.memory(), vm.format.alignment, space.bottom..space.top, &mut lasts)?;
        let mut region = None;
        let mut live = 0;
        for (at, last) in firsts.into_iter().zip(lasts) {
            let Some(source) = source_of(at) else { break };
            if std::mem::replace(&mut region, whereabouts.index(at)) != whereabouts.index(at) {
                live = source.partial;
            }
            let offset = if source.is_dense { (at - heap.start) % whereabouts.region_size } else { live };
            let size = last + vm.format.alignment - at;
            live += size;
            // A young space is summarised after the old one.
            if source.destination.is_null() || last < at {
                return Ok(None);
            }
            survivors.push(Survivor { at, to: source.destination + offset, size, class: Addr::NULL });
        }
    }

    follow_workers(java, described_at, &survivors, &mut whereabouts);
    for object in &mut survivors {
        let stored = vm.memory().u64(whereabouts.of(object, vm.format.size() - 8))?;
        let stored = match vm.format.size() {
            // A narrow class pointer shares no word with the mark, which may be in another region.
            12 => vm.memory().u32(whereabouts.of(object, 8))?.into(),
            _ => stored >> vm.format.class_bits_shift(),
        };
        object.class = vm.format.class_address(stored);
    }
    Ok(Some((survivors, whereabouts)))
}

fn read_regions(vm: &Vm) -> Result<(Vec<Source>, Whereabouts)> {
    let heap = vm.heap_range()?;
    let region_size = REGION_WORDS * vm.word_size();
    let mut sources = Vec::new();
    let mut regions = Vec::new();
    for (index, data) in (0..).zip(parallel_compact::summary_data(vm)?) {
        sources.push(Source {
            destination: data.destination,
            partial: data.partial_words * vm.word_size(),
            is_dense: data.partial_words + data.live_words == REGION_WORDS,
        });
        let mut filled = Filled::default();
        if data.is_completed || data.filled_shadow.is_some() {
            filled.until = heap.start + (index + 1) * region_size;
        }
        if let Some(shadow) = data.filled_shadow {
            filled.shadow_offset = shadow.wrapping_sub(index).wrapping_mul(region_size);
        }
        regions.push(filled);
    }
    Ok((sources, Whereabouts { heap_start: heap.start, region_size, regions }))
}

/// A region that is being filled is told of only on its worker's stack.
fn follow_workers(java: Java<'_>, bitmap: Addr, survivors: &[Survivor], whereabouts: &mut Whereabouts) {
    let vm = java.vm();
    for thread in &vm.target.threads {
        for closure in parallel_compact::move_closures(vm, thread, bitmap) {
            let MoveClosure { words_left, source, destination, shadow_offset } = closure;
            let Some(object) = survivors[..survivors.partition_point(|object| object.at <= source)].last()
            else {
                continue;
            };
            let is_stale =
                source - object.at > object.size || destination != object.to + (source - object.at);
            let index = whereabouts.index(destination).filter(|_| !is_stale && words_left != 0);
            let Some(filled) = index.and_then(|index| whereabouts.regions.get_mut(index)) else { continue };
            if !filled.until.is_null() {
                continue;
            }
            filled.until = destination;
            filled.shadow_offset = shadow_offset;
            // The copy of the object in hand may have overwritten the original.
            if source == object.at && filled.shadow_offset == 0 && object.at - object.to < object.size {
                filled.in_hand = object.to;
                if !has_header(java, object) {
                    filled.until = destination + object.size.min(words_left.saturating_mul(vm.word_size()));
                }
            }
        }
    }
}

fn has_header(java: Java<'_>, object: &Survivor) -> bool {
    let int_at = |offset| java.vm().memory().u32(object.at + offset);
    java.object(object.at).guess().is_some_and(|it| java.size_of(it.class, int_at) == Ok(object.size))
}

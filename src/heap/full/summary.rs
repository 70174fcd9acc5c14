//! How far Parallel's full collection has compacted (psParallelCompact.cpp).
//!
//! An object's new address follows from the mark bitmap and the summary data. Workers fill one destination
//! region at a time, so the two ends of an object may be at different stages. Up to JDK 22 they adjust each
//! object as they copy it. Later releases forward and adjust first, as the other collectors do.

use super::survivors::Survivor;
use crate::heap::{Role, Space};
use crate::oops::Java;
use crate::vm::unexported::parallel_compact::{self, MarkBitmap, MoveClosure, REGION_WORDS};
use crate::vm::{Class, Vm, quirks};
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
    /// Where the next object goes, if a worker is filling the region.
    in_hand: Addr,
    /// Where the worker stops.
    end: Addr,
    is_taken: bool,
    /// It is full, or its shadow is.
    is_finished: bool,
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

/// Whether the collector is in the phases that it has, from JDK 23, between its summary and its compaction.
pub fn is_forwarding(vm: &Vm) -> Result<bool> {
    if !quirks::parallel_forwards_in_marks(vm) {
        return Ok(false);
    }
    let regions = parallel_compact::summary_data(vm)?;
    Ok(regions.iter().any(|region| !region.destination.is_null())
        && !regions.iter().any(|region| region.is_taken))
}

/// In address order. `None` if the collector is marking, or has finished.
pub fn find(java: Java<'_>, spaces: &[Space]) -> Result<Option<(Vec<Survivor>, Whereabouts)>> {
    let vm = java.vm();
    let (sources, mut whereabouts) = read_regions(vm)?;
    let (heap_start, region_size) = (whereabouts.heap_start, whereabouts.region_size);
    let index_of = |at: Addr| ((at - heap_start) / region_size) as usize;
    // From JDK 26 the dense prefix has no destination. Up to 22 the old space's is set first, and cleared first.
    let is_late = quirks::parallel_forwards_in_marks(vm);
    let old = spaces.iter().find(|space| space.role == Role::Old).map_or(0, |old| index_of(old.bottom));
    let telling = if is_late { Some(&sources[..]) } else { sources.get(old..=old) };
    if telling.into_iter().flatten().all(|source| source.destination.is_null()) {
        return Ok(None);
    }

    let MarkBitmap { address: described_at, starts } = parallel_compact::mark_bitmap(vm)?;
    follow_workers(vm, described_at, &mut whereabouts);
    let splits = parallel_compact::splits(vm)?;
    let mut survivors = Vec::new();
    for space in spaces.iter().filter(|space| space.used() > 0) {
        parallel::check_interrupt()?;
        let mut firsts = Vec::new();
        starts.starts(vm.memory(), vm.format.alignment, space.bottom..space.top, &mut firsts)?;
        for in_region in firsts.chunk_by(|&a, &b| index_of(a) == index_of(b)) {
            let index = index_of(in_region[0]);
            // A young space is summarised after the old one.
            let Some(source) = sources.get(index).filter(|source| is_late || !source.destination.is_null())
            else {
                return Ok(None);
            };
            let split = splits.iter().find(|split| index_of(split.point) == index);
            let mut live = source.partial;
            for &at in in_region {
                let to = match split {
                    Some(split) if at < split.point => split.preceding_destination + live,
                    Some(split) => source.destination + live - split.preceding_words * vm.word_size(),
                    None if source.destination.is_null() => at,
                    None if source.is_dense => source.destination + (at - heap_start) % region_size,
                    None => source.destination + live,
                };
                // Without its size, nothing after it in the region can be placed. The trace tells the loss.
                let Some(object) = survivor(java, at, to, &mut whereabouts) else { break };
                live += object.size;
                survivors.push(object);
            }
        }
    }
    Ok(Some((survivors, whereabouts)))
}

/// Reads an object's header wherever it is now.
fn survivor(java: Java<'_>, at: Addr, to: Addr, whereabouts: &mut Whereabouts) -> Option<Survivor> {
    let mut object = Survivor { at, to, size: 0, class: Addr::NULL };
    let index = whereabouts.index(to)?;
    let filled = whereabouts.regions.get_mut(index)?;
    // The copy of the object in hand may have overwritten the original. No older object there reached so far.
    if filled.in_hand == to
        && filled.shadow_offset == 0
        && let Some((_, size)) = header(java, |offset| to + offset)
        && to + size > at
    {
        filled.until = filled.end.min(to + size);
    }
    let (class, size) = header(java, |offset| whereabouts.of(&object, offset))?;
    (object.class, object.size) = (class.address(), size);
    Some(object)
}

/// The class and the size of the object whose bytes `place` finds.
fn header(java: Java<'_>, place: impl Fn(u64) -> Addr) -> Option<(Class<'_>, u64)> {
    let vm = java.vm();
    let stored = match vm.format.size() {
        // A narrow class pointer shares no word with the mark, which may be in another region.
        12 => vm.memory().u32(place(8)).guess()?.into(),
        size => vm.memory().u64(place(size - 8)).guess()? >> vm.format.class_bits_shift(),
    };
    let class = java.classes.at(vm.format.class_address(stored))?;
    Some((class, java.size_of(class, |offset| vm.memory().u32(place(offset))).guess()?))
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
        let is_finished = data.is_completed || data.filled_shadow.is_some();
        let mut filled = Filled { is_taken: data.is_taken, is_finished, ..Filled::default() };
        if is_finished {
            filled.until = heap.start + (index + 1) * region_size;
        }
        if let Some(shadow) = data.filled_shadow {
            filled.shadow_offset = shadow.wrapping_sub(index).wrapping_mul(region_size);
        }
        regions.push(filled);
    }
    Ok((sources, Whereabouts { heap_start: heap.start, region_size, regions }))
}

/// A region that is being filled, or copied back from its shadow, is told of only by its worker.
fn follow_workers(vm: &Vm, bitmap: Addr, whereabouts: &mut Whereabouts) {
    let (heap_start, region_size) = (whereabouts.heap_start, whereabouts.region_size);
    for thread in &vm.target.threads {
        for closure in parallel_compact::move_closures(vm, thread, bitmap) {
            let MoveClosure { words_left, destination, shadow_offset } = closure;
            let end = destination + words_left.wrapping_mul(vm.word_size());
            let index = (end - 1 - heap_start) / region_size;
            let Some(filled) = whereabouts.regions.get_mut(index as usize) else { continue };
            // One with nothing left to do may be from an earlier collection.
            let is_current = if words_left == 0 {
                filled.is_taken && filled.until.is_null()
            } else {
                words_left <= REGION_WORDS && !filled.is_finished
            };
            if is_current {
                *filled = Filled { until: destination, shadow_offset, in_hand: destination, end, ..*filled };
            } else if words_left == 0 && shadow_offset != 0 {
                // A region is marked as completed before it is copied back.
                let shadow = heap_start + index * region_size + shadow_offset;
                if thread.registers.iter().any(|&value| Addr(value) - shadow < region_size) {
                    filled.shadow_offset = shadow_offset;
                }
            }
        }
    }
}

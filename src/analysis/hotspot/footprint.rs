//! The whole process, by what its memory is for.

use crate::heap::Space;
use crate::native::arenas::{CHeap, ChunkState};
use crate::oops::Java;
use crate::target::{OsThread, Ranges, Residency, Target};
use crate::vm::Vm;
use crate::vm::unexported::metaspace::Metaspace;
use crate::{Addr, Harmless, Result};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::path::Path;

const PAGE: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Area {
    Heap,
    Metaspace,
    Code,
    Stacks,
    Collector,
    Malloc,
    MallocFree,
    Libraries,
    Files,
    Other,
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize)]
pub struct AreaUsage {
    pub area: Area,
    /// `None` for malloc's free memory, where the allocator's layout is not known.
    pub resident: Option<u64>,
    pub reserved: Option<u64>,
    pub used: Option<u64>,
    pub limit: Option<u64>,
    /// The flag that sets the limit.
    pub flag: Option<&'static str>,
    /// Whether `resident` is the kernel's own word.
    pub exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocator: Option<&'static str>,
}

/// Where each area is. They do not overlap.
pub struct Footprint<'a> {
    vm: &'a Vm,
    pub residency: Residency,
    ranges: BTreeMap<Area, Ranges>,
    /// `None` with an allocator other than glibc's.
    pub c_heap: Option<CHeap<'a>>,
    pub metaspace: Option<Metaspace>,
}

/// The memory that no file is behind.
fn anonymous(target: &Target) -> Ranges {
    let files =
        target.mappings.iter().filter(|mapping| !mapping.is_anonymous()).map(|mapping| mapping.range.clone());
    // A core has the kernel's page of system calls too, at the very top.
    let own = target.regions.iter().filter(|region| region.start.0 >> 63 == 0);
    own.cloned().collect::<Ranges>().minus(&files.collect())
}

/// Walks glibc's arenas only for their damage, which it reports. Returns how many chunks they have.
pub fn check_c_heap(vm: &Vm) -> Result<Option<u64>> {
    if crate::native::foreign_allocator(&vm.target).is_some() || vm.target.lacks_native_memory() {
        return Ok(None);
    }
    let outside = anonymous(&vm.target).minus(&[vm.heap_range()?].into_iter().collect());
    let heap = CHeap::find(&vm.target, &outside, &Ranges::default())?;
    let mut count = 0;
    for stretch in &heap.stretches {
        vm.problems().report_all(heap.walk(stretch, |_| count += 1)?);
    }
    Ok(Some(count))
}

impl<'a> Footprint<'a> {
    pub fn read(vm: &'a Vm) -> Result<Self> {
        let target = &vm.target;
        let used =
            Space::list(vm)?.into_iter().map(|space| space.bottom..space.bottom + space.used()).collect();
        let residency = target.residency(&used)?;
        let metaspace = vm.problems().tolerate(vm.metaspace());
        let mut own = Self { vm, residency, ranges: BTreeMap::new(), c_heap: None, metaspace };
        let mapped = |test: &dyn Fn(&Path) -> bool| -> Ranges {
            target
                .mappings
                .iter()
                .filter(|mapping| test(&mapping.path))
                .map(|mapping| mapping.range.clone())
                .collect()
        };
        // ZGC may map its heap three times.
        own.add(
            Area::Heap,
            mapped(&|path| path.to_string_lossy().starts_with("/memfd:java_heap"))
                .or(&[vm.heap_range()?].into_iter().collect()),
        );
        let archives = mapped(&|path| {
            path.extension().is_some_and(|extension| extension == "jsa" || extension == "aot")
        });
        own.add(Area::Metaspace, archives.or(&shared_metaspace(vm)?));
        own.add(
            Area::Metaspace,
            own.metaspace.iter().flat_map(|metaspace| metaspace.reserved.iter()).collect(),
        );
        own.add(Area::Code, vm.code_cache()?.reserved().cloned().collect());
        own.add(Area::Stacks, vm.threads()?.iter().map(|thread| thread.stack.clone()).collect());
        let libraries =
            target.mappings.iter().filter(|mapping| mapping.offset == 0 && target.is_library(&mapping.path));
        own.add(
            Area::Libraries,
            libraries
                .filter_map(|it| Some(target.library_at(it.range.start)?.module.range()))
                .map(whole_pages)
                .collect(),
        );
        let modules = mapped(&|path| path.ends_with("lib/modules"));
        if !own.residency.is_exact {
            // The JVM has this file dumped whole, though it has read little of it.
            own.residency.pages = own.residency.pages.minus(&modules);
        }
        own.add(Area::Libraries, modules);
        own.add(
            Area::Files,
            target.mappings.iter().filter(|it| !it.is_anonymous()).map(|it| it.range.clone()).collect(),
        );
        if crate::native::foreign_allocator(target).is_none() {
            let heap = CHeap::find(target, &own.unexplained(), &own.residency.pages)?;
            own.add(Area::Malloc, heap.ranges());
            own.c_heap = Some(heap);
        }
        own.add_native_stacks();
        own.add_collector()?;
        own.add(if own.c_heap.is_some() { Area::Other } else { Area::Malloc }, own.unexplained());
        own.add(Area::Other, own.residency.pages.clone());
        Ok(own)
    }

    /// Adds what no area has yet.
    fn add(&mut self, area: Area, ranges: Ranges) {
        let new = self.ranges.values().fold(ranges, |rest, known| rest.minus(known));
        let known = self.ranges.entry(area).or_default();
        *known = known.or(&new);
    }

    pub fn of(&self, area: Area) -> Ranges {
        self.ranges.get(&area).cloned().unwrap_or_default()
    }

    fn unexplained(&self) -> Ranges {
        self.ranges.values().fold(anonymous(&self.vm.target), |rest, known| rest.minus(known))
    }

    /// Those of threads that run no Java code. A guard page is below each, but another mapping may adjoin its top.
    fn add_native_stacks(&mut self) {
        const MOST_IN_USE: u64 = 256 << 10;
        let target = &self.vm.target;
        let rest = self.unexplained();
        let stack = |thread: &OsThread| {
            let sp = thread.stack_pointer(target.arch)?;
            let area = rest.around(sp)?;
            // The C library keeps a thread's own record in the last page of its stack.
            let record =
                thread.register(target.arch, "fs_base").filter(|record| (sp..area.end).contains(record));
            let top = record.map_or(sp + MOST_IN_USE, |record| record + 1);
            Some(area.start..area.end.min(whole_pages(sp..top).end))
        };
        self.add(Area::Stacks, target.threads.iter().filter_map(stack).collect());
    }

    /// The collector maps its card tables and bitmaps itself, and keeps their addresses near its heap's record.
    fn add_collector(&mut self) -> Result<()> {
        const WORDS: u64 = 256;
        const DEPTH: usize = 3;
        const MOST_OBJECTS: usize = 4000;
        let vm = self.vm;
        let rest = self.unexplained();
        let malloc = if self.c_heap.is_some() { self.of(Area::Malloc) } else { rest.clone() };
        let mut pointers: BTreeSet<_> = vm.variables()?.values().collect();
        let mut seen = FxHashSet::default();
        let mut level = vec![vm.heap()?];
        for _ in 0..DEPTH {
            // An object's size is not known, so its mapping may end first.
            let words_of =
                |&object| vm.slots(object, WORDS).map_while(|slot| vm.memory().pointer(slot).guess());
            let words: Vec<_> = level.iter().flat_map(words_of).collect();
            level = words
                .iter()
                .copied()
                .filter(|&word| malloc.around(word).is_some() && seen.insert(word))
                .take(MOST_OBJECTS)
                .collect();
            pointers.extend(words);
        }
        let table = |at: Addr| {
            let area = rest.around(at).filter(|_| at.0.is_multiple_of(PAGE))?;
            // Another allocator's blocks may start on a page too, but seldom where its mapping does.
            (self.c_heap.is_some() || area.start == at).then_some(area)
        };
        let heap = vm.heap_range()?;
        let tables = pointers
            .into_iter()
            .filter_map(table)
            .filter(|area| self.c_heap.is_some() || area.end - area.start <= (heap.end - heap.start) / 32);
        self.add(Area::Collector, tables.collect());
        Ok(())
    }

    pub fn usage(&self) -> Result<Vec<AreaUsage>> {
        use Area::*;
        let vm = self.vm;
        let pages = &self.residency.pages;
        let limited = |flag: &'static str| {
            vm.flag_number(flag)
                .filter(|limit| (1..1 << 60).contains(limit))
                .map(|limit| (flag, limit as u64))
        };
        let mut rows = Vec::new();
        for area in [Heap, Metaspace, Code, Stacks, Collector, Malloc, MallocFree, Libraries, Files, Other] {
            let ranges = self.of(area);
            let (used, limit) = match area {
                Heap => (Some(crate::analysis::hotspot::snapshot::used_heap(vm)?), limited("MaxHeapSize")),
                Metaspace => (
                    self.metaspace.as_ref().map(|it| it.chunks.iter().map(|chunk| chunk.used).sum()),
                    limited("MaxMetaspaceSize"),
                ),
                Code => (None, limited("ReservedCodeCacheSize")),
                _ => (None, None),
            };
            let is_known = area != MallocFree || self.c_heap.is_some();
            rows.push(AreaUsage {
                area,
                resident: is_known.then(|| pages.and(&ranges).size()),
                reserved: is_known.then(|| ranges.size()),
                used,
                limit: limit.map(|(_, limit)| limit),
                flag: limit.map(|(flag, _)| flag),
                exact: self.residency.is_exact,
                allocator: (area == Malloc)
                    .then(|| crate::native::foreign_allocator(&vm.target).unwrap_or("glibc")),
            });
        }
        if let Some(heap) = &self.c_heap {
            let (free, free_resident) = self.free_in(heap)?;
            let malloc = &mut rows[Malloc as usize];
            malloc.resident = malloc.resident.map(|all| all.saturating_sub(free_resident));
            malloc.reserved = malloc.reserved.map(|all| all.saturating_sub(free));
            malloc.used = malloc.reserved;
            rows[MallocFree as usize].resident = Some(free_resident);
            rows[MallocFree as usize].reserved = Some(free);
        }
        Ok(rows)
    }

    /// The bytes of the arenas that are not in use, and how many of those are resident.
    fn free_in(&self, heap: &CHeap<'_>) -> Result<(u64, u64)> {
        let pages = &self.residency.pages;
        let of_stretch = |stretch: &crate::native::arenas::Stretch| -> Result<(u64, u64)> {
            let mut free = Vec::new();
            let mut end = stretch.range.end;
            let corruptions = heap.walk(stretch, |chunk| {
                end = chunk.range().end;
                if chunk.state == ChunkState::Free {
                    free.push(chunk.range());
                }
            })?;
            self.vm.problems().report_all(corruptions);
            // A heap that has shrunk keeps its pages mapped.
            free.push(end..stretch.range.end);
            Ok((
                free.iter().map(|it| it.end - it.start).sum(),
                free.into_iter().map(|it| pages.size_within(it)).sum(),
            ))
        };
        let parts: Vec<_> = heap
            .stretches
            .par_iter()
            .filter_map(|stretch| self.vm.problems().tolerate(of_stretch(stretch)))
            .collect();
        Ok((parts.iter().map(|(free, _)| free).sum(), parts.iter().map(|(_, resident)| resident).sum()))
    }

    /// What an address outside the heap lies in. It completes "this address is …".
    pub fn explain(&self, java: Java<'_>, at: Addr) -> Result<Option<String>> {
        if let Some(chunk) = self.metaspace.as_ref().and_then(|metaspace| metaspace.chunk_at(at)) {
            let loader =
                self.vm.object_in(chunk.data, self.vm.structs.field("ClassLoaderData::_class_loader")?)?;
            let loader = match java.follow(loader)? {
                Some(loader) => format!("{} {}", loader.class.name()?, loader.address),
                None => "the bootstrap loader".into(),
            };
            return Ok(Some(format!("in Metaspace, in the chunk at {} of {loader}", chunk.range.start)));
        }
        if let Some(chunk) = self.c_heap.as_ref().map(|heap| heap.chunk_at(at)).transpose()?.flatten() {
            let state = if chunk.state == ChunkState::InUse { "in use" } else { "free" };
            let block = chunk.start + crate::native::arenas::HEADER;
            let place =
                if at < block { "the header of".into() } else { format!("{} bytes into", at - block) };
            return Ok(Some(format!(
                "{place} the malloc chunk at {block}, of {} bytes, which is {state}",
                chunk.size
            )));
        }
        let area = self.ranges.iter().find(|(_, ranges)| ranges.around(at).is_some());
        Ok(match area {
            Some((Area::Metaspace, _)) => Some("in Metaspace, outside any loader's chunks".into()),
            Some((Area::Collector, _)) => Some("in one of the collector's tables".into()),
            Some((Area::Stacks, _)) => Some("in the stack of a native thread".into()),
            _ => None,
        })
    }
}

fn whole_pages(range: Range<Addr>) -> Range<Addr> {
    Addr(range.start.0 / PAGE * PAGE)..Addr(range.end.0.next_multiple_of(PAGE))
}

/// The classes of the CDS archives, which the JVM may have read in and not mapped.
fn shared_metaspace(vm: &Vm) -> Result<Ranges> {
    let base = vm.global_pointer("MetaspaceObj::_aot_metaspace_base").if_exported()?;
    let top = vm.global_pointer("MetaspaceObj::_aot_metaspace_top").if_exported()?;
    Ok(base.zip(top).map(|(base, top)| whole_pages(base..top)).into_iter().collect())
}

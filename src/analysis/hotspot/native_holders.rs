//! Who owns the native memory: the Java objects whose `long` fields point at it, the VM, or a library.

use super::footprint::{Area, Footprint};
use crate::analysis::direct_memory;
use crate::analysis::graph::{Graph, Links, Locals, Paths};
use crate::analysis::leaks::{HolderShare, Suspect, SuspectArea};
use crate::layout::{BasicType, Shape};
use crate::model::hotspot::HotSpot;
use crate::model::{ClassSet, Field, Found, Objects, gather};
use crate::native::arenas::ChunkState;
use crate::native::ownership::{Block, NOBODY, Ownership, Pointer, Source};
use crate::target::{Ranges, Target};
use crate::vm::Vm;
use crate::{Addr, Progress, Result, Text};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;

const SHOWN_SIZES: usize = 3;
/// Of the objects that point into one block, a sample of this size decides whose it is.
const MOST_RIVALS: usize = 256;
/// A cleaner keeps the address this many references below itself, at most.
const CLEANER_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OwnerKind {
    Java,
    /// Only unreachable objects point at it.
    Garbage,
    Vm,
    Library,
    /// Nothing points at it.
    Leaked,
    /// With an allocator whose blocks cannot be told apart.
    Unknown,
}

#[derive(Serialize)]
pub struct NativeHolder {
    pub kind: OwnerKind,
    pub holder: String,
    /// Of the Java objects that point at the memory.
    pub class: Option<Text>,
    pub objects: u64,
    pub bytes: u64,
    pub chunks: u64,
    /// Commonest first.
    pub sizes: Vec<ChunkSize>,
    /// One of the objects or, without any, of the chunks.
    pub address: Option<Addr>,
}

#[derive(Serialize)]
pub struct ChunkSize {
    pub size: u64,
    pub count: u64,
}

/// A `long` in the heap that points into a block.
#[derive(Clone, Copy)]
struct Handle {
    pointer: Pointer,
    object: Addr,
    /// The object that really uses the block, if that has not been collected.
    user: Addr,
    /// An array may hold any number, or the addresses of the VM's own Symbols.
    is_element: bool,
}

struct Accountant<'a> {
    ownership: Ownership<'a>,
    rows: Vec<NativeHolder>,
    numbers: FxHashMap<(OwnerKind, String, Option<Text>), u32>,
}

/// Largest first.
pub fn find(
    hotspot: &HotSpot,
    footprint: &Footprint<'_>,
    graph: &Graph<'_>,
    is_live: &dyn Fn(Addr) -> bool,
) -> Result<Vec<NativeHolder>> {
    let vm: &Vm = &hotspot.jvm;
    let target = &vm.target;
    let files = footprint.of(Area::Files);
    // A mapped file's contents are no pointers, and a core leaves them out.
    let touched = footprint.residency.pages.minus(&files).minus(&footprint.of(Area::Heap));
    let touched = if footprint.c_heap.is_some() { touched } else { Ranges::default() };
    let ownership = Ownership::new(vm.memory(), blocks(hotspot, footprint, graph)?, &touched);
    let mut own = Accountant { ownership, rows: Vec::new(), numbers: FxHashMap::default() };
    let mut handles = handles(hotspot, &own.ownership, graph.progress)?;
    handles.par_sort_by_key(|handle| (handle.is_element, handle.pointer.block));
    thin_out(&mut handles);
    let mut goals: Vec<_> =
        handles.iter().map(|handle| handle.object).filter(|&object| is_live(object)).collect();
    let mut room = Vec::new();
    let mut larger_room = Vec::new();
    let to_handles = graph.paths_to(Locals::Fallback, &goals, &mut room)?;
    let links = Links::new(&to_handles, &[]);
    let cleaners = Cleaners::new(graph.objects)?;
    handles
        .par_iter_mut()
        .try_for_each(|handle| cleaners.user(links, handle.object).map(|user| handle.user = user))?;
    let known = goals.len();
    goals.extend(
        handles
            .iter()
            .map(|handle| handle.user)
            .filter(|&user| links.number(user).is_none() && is_live(user)),
    );
    let is_whole = goals.len() == known;
    let (in_fields, in_arrays) = handles.split_at(handles.partition_point(|handle| !handle.is_element));

    let mut paths =
        if is_whole { to_handles } else { graph.paths_to(Locals::Fallback, &goals, &mut larger_room)? };

    let of_fields = own.claim_for_objects(graph, &mut paths, in_fields)?;
    let the_vm = own.owner(OwnerKind::Vm, "the JVM itself", None);
    let vm_memory = vm
        .libjvm
        .data()
        .chain(footprint.metaspace.iter().flat_map(|it| it.chunks.iter().map(|chunk| chunk.range.clone())));
    let vm_memory = vm_memory
        .chain(vm.code_cache()?.reserved().cloned())
        .collect::<Ranges>()
        .or(&footprint.of(Area::Metaspace).minus(&mapped_files(target)));
    own.ownership.follow(vm_memory.iter().map(|range| Source { range, owner: the_vm }).collect())?;
    own.ownership.follow(of_fields)?;
    let of_arrays = own.claim_for_objects(graph, &mut paths, in_arrays)?;
    own.ownership.follow(of_arrays)?;
    for head in
        target.mappings.iter().filter(|mapping| mapping.offset == 0 && target.is_library(&mapping.path))
    {
        if let Some(library) = target.library_at(head.range.start) {
            let owner = own.owner(OwnerKind::Library, &format!("the variables of {}", library.name()), None);
            own.ownership.follow(library.module.data().map(|range| Source { range, owner }).collect())?;
        }
    }
    for (area, holder) in [
        (Area::Stacks, "the stacks of threads"),
        (Area::Collector, "the JVM itself"),
        (Area::Other, "other native memory"),
    ] {
        let owner =
            if area == Area::Collector { the_vm } else { own.owner(OwnerKind::Library, holder, None) };
        let readable: Ranges = target.regions.iter().cloned().collect();
        own.ownership.follow(
            footprint.of(area).and(&readable).iter().map(|range| Source { range, owner }).collect(),
        )?;
    }
    own.ownership.settle()?;
    Ok(own.totals(footprint))
}

/// No holder can have more.
pub fn most_bytes(footprint: &Footprint<'_>) -> u64 {
    footprint.of(Area::Malloc).size()
        + footprint.residency.pages.and(&footprint.of(Area::Files).or(&footprint.of(Area::Other))).size()
}

fn mapped_files(target: &Target) -> Ranges {
    target.mappings.iter().map(|mapping| mapping.range.clone()).collect()
}

/// malloc's chunks, and the mappings that a Java object may have made.
fn blocks(hotspot: &HotSpot, footprint: &Footprint<'_>, graph: &Graph<'_>) -> Result<Vec<Block>> {
    let vm: &Vm = &hotspot.jvm;
    let whole = |range: Range<Addr>| Block { start: range.start, size: range.end - range.start };
    let files = footprint.of(Area::Files);
    let mut blocks: Vec<_> = vm
        .target
        .mappings
        .iter()
        .filter(|it| files.around(it.range.start).is_some())
        .map(|it| whole(it.range.clone()))
        .collect();
    if let Some(heap) = &footprint.c_heap {
        let in_use = |stretch| -> Result<Vec<Block>> {
            let mut blocks = Vec::new();
            vm.problems().report_all(heap.walk(stretch, |chunk| {
                if chunk.state == ChunkState::InUse {
                    // The first word of its header is the last of the chunk before, and the bins point at that.
                    blocks.push(Block { start: chunk.start + 8, size: chunk.size });
                }
            })?);
            if let Some(last) = blocks.last_mut().filter(|last| last.start + last.size > stretch.range.end) {
                last.size -= 8;
            }
            Ok(blocks)
        };
        let parts: Vec<_> =
            heap.stretches.par_iter().filter_map(|stretch| vm.problems().tolerate(in_use(stretch))).collect();
        blocks.extend(parts.into_iter().flatten());
        blocks.extend(footprint.of(Area::Other).iter().map(whole));
    } else {
        let malloc = footprint.of(Area::Malloc);
        let buffers =
            direct_memory::buffers(graph.image, graph.progress)?.into_iter().filter(|buffer| !buffer.is_view);
        blocks.extend(
            buffers
                .filter(|buffer| malloc.around(buffer.range.start).is_some())
                .map(|buffer| whole(buffer.range)),
        );
    }
    blocks.par_sort_unstable_by_key(|block| block.start);
    blocks.dedup_by(|later, first| later.start < first.start + first.size);
    Ok(blocks)
}

/// Where the objects of a class may keep addresses.
#[derive(Default)]
struct Plan {
    offsets: Vec<u64>,
    /// The offset of element 0 of a `long[]`.
    elements: Option<u64>,
}

fn handles(hotspot: &HotSpot, ownership: &Ownership<'_>, progress: &dyn Progress) -> Result<Vec<Handle>> {
    let java = hotspot.jvm.java()?;
    let vm = java.vm();
    let mut plans = Vec::new();
    let mut handles = Vec::new();
    for class in java.classes.iter() {
        // The JDK keeps the addresses of the VM's own records in these.
        let is_long = |field: &Field| {
            field.kind == BasicType::Long
                && !field.is_injected
                && !["eetop", "vmindex", "vmtarget"].contains(&field.name.as_str())
        };
        plans.push(match class.shape() {
            Shape::Array(shape) => Plan {
                elements: (shape.element == BasicType::Long).then(|| shape.offset_of(0)),
                ..Plan::default()
            },
            Shape::Instance { .. } => {
                let fields = class.instance_fields()?.into_iter().filter(|(_, field)| is_long(field));
                Plan { offsets: fields.map(|(_, field)| field.offset).collect(), elements: None }
            }
        });
        for field in class.declared_fields()?.iter().filter(|field| field.is_static && is_long(field)) {
            let object = class.mirror()?;
            let pointer = ownership.pointed_at(Addr(vm.memory().u64(object + field.offset)?));
            handles.extend(pointer.map(|pointer| Handle {
                pointer,
                object,
                user: object,
                is_element: false,
            }));
        }
    }
    let pick = |found: Found<'_>, handles: &mut Vec<Handle>| {
        let plan = &plans[found.class as usize];
        let read =
            |offset| vm.problems().tolerate(vm.memory().uint_in(found.bytes, found.address, offset, 8));
        for &offset in &plan.offsets {
            if let Some(pointer) = read(offset).and_then(|word| ownership.pointed_at(Addr(word))) {
                handles.push(Handle {
                    pointer,
                    object: found.address,
                    user: found.address,
                    is_element: false,
                });
            }
        }
        if let Some(first) = plan.elements {
            let words = (0..found.uint(vm.format.size(), 4)).map_while(|index| read(first + 8 * index));
            let pointers = words
                .filter_map(|word| ownership.pointed_at(Addr(word)))
                .filter(|pointer| pointer.is_to_start);
            handles.extend(pointers.map(|pointer| Handle {
                pointer,
                object: found.address,
                user: found.address,
                is_element: true,
            }));
        }
    };
    gather(hotspot, progress, pick, |some| {
        handles.extend(some);
        Ok(())
    })?;
    Ok(handles)
}

/// Keeps an even sample of the handles of each block.
fn thin_out(handles: &mut Vec<Handle>) {
    let mut kept = Vec::with_capacity(handles.len());
    for rivals in handles.chunk_by(|a, b| (a.is_element, a.pointer.block) == (b.is_element, b.pointer.block))
    {
        let step = rivals.len().div_ceil(MOST_RIVALS);
        kept.extend((0..rivals.len()).map(|index| index % step == 0));
    }
    let mut kept = kept.into_iter();
    handles.retain(|_| kept.next() == Some(true));
}

/// A cleaner has an address too, but only to free it once its referent is garbage.
struct Cleaners<'a> {
    phantoms: ClassSet,
    finalizers: ClassSet,
    referent: &'a Field,
}

impl<'a> Cleaners<'a> {
    fn new(objects: &'a dyn Objects) -> Result<Self> {
        let kind = |name| ClassSet::new(objects, |class| class.extends(name));
        let reference = objects.jdk_class("java.lang.ref.Reference");
        let referent = reference.map(|class| class.find_field("referent", false)).transpose()?.flatten();
        Ok(Self {
            phantoms: kind("java/lang/ref/PhantomReference"),
            finalizers: kind("java/lang/ref/FinalReference"),
            referent: referent
                .ok_or_else(|| crate::error::failure!("java.lang.ref.Reference has no referent"))?
                .1,
        })
    }

    /// The object for whose sake `object` has a handle. Null if that is garbage.
    fn user(&self, links: Links<'_, '_>, object: Addr) -> Result<Addr> {
        let upward = std::iter::successors(links.number(object), |&number| links.referrer(number));
        for number in upward.take(CLEANER_DEPTH) {
            let above = links.object(number)?;
            match above.class.id.index {
                Some(class) if self.phantoms.has(class) => {
                    return Ok(above.read(self.referent)?.reference().unwrap_or_default());
                }
                // A finalizer leads to its object only once that is queued.
                Some(class) if self.finalizers.has(class) => return Ok(Addr::NULL),
                _ => {}
            }
        }
        Ok(object)
    }
}

impl Accountant<'_> {
    fn owner(&mut self, kind: OwnerKind, holder: &str, class: Option<Text>) -> u32 {
        *self.numbers.entry((kind, holder.into(), class.clone())).or_insert_with(|| {
            let holder = holder.into();
            self.rows.push(NativeHolder {
                kind,
                holder,
                class,
                objects: 0,
                bytes: 0,
                chunks: 0,
                sizes: Vec::new(),
                address: None,
            });
            self.rows.len() as u32 - 1
        })
    }

    /// Gives each block to the holder of most of the objects that point at it. The reachable come first.
    fn claim_for_objects<'g>(
        &mut self,
        graph: &Graph<'g>,
        paths: &mut Paths<'g>,
        handles: &[Handle],
    ) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        let counted = graph.image.empty_set()?;
        let mut votes = Vec::new();
        let mut known = FxHashMap::<(Option<Addr>, Addr), u32>::default();
        for rivals in handles.chunk_by(|a, b| a.pointer.block == b.pointer.block) {
            let block = rivals[0].pointer.block;
            if self.ownership.owners[block as usize] != NOBODY {
                continue;
            }
            votes.clear();
            for (index, handle) in rivals.iter().enumerate() {
                let held = match votes.last() {
                    // A buffer and its cleaner are neighbours.
                    Some(&(held, _)) if votes.len() == index && rivals[index - 1].user == handle.user => held,
                    _ => paths.held(handle.user)?,
                };
                // Garbage may still have the address of a block that was freed, and is now part of another.
                if held.is_some() || handle.pointer.is_to_start {
                    votes.push((held, handle.user.non_null().unwrap_or(handle.object)));
                }
            }
            votes.sort_by_key(|(held, _)| *held);
            let parties = votes.chunk_by(|(a, _), (b, _)| a == b);
            let Some(&[(held, object), ..]) = parties.max_by_key(|party| (party[0].0.is_some(), party.len()))
            else {
                continue;
            };
            let object = graph.objects.object(object)?;
            let class = object.mirrored()?;
            let key = (held, class.unwrap_or(object.class).address());
            if let std::collections::hash_map::Entry::Vacant(entry) = known.entry(key) {
                let name = Some(class.unwrap_or(object.class).name()?.clone());
                let owner = match paths.holder(object.address)?.filter(|_| held.is_some()) {
                    Some(_) if let Some(class) = class => {
                        self.owner(OwnerKind::Java, &format!("a static field of {}", class.name()?), name)
                    }
                    Some(holder) => self.owner(OwnerKind::Java, holder, name),
                    None => self.owner(OwnerKind::Garbage, "garbage, which a collection would free", name),
                };
                entry.insert(owner);
            }
            let row = &mut self.rows[known[&key] as usize];
            row.objects += u64::from(counted.insert(object.address) == Some(true));
            row.address.get_or_insert(object.address);
            sources.extend(self.ownership.claim(block, known[&key]));
        }
        sources.sort_by_key(|source| self.rows[source.owner as usize].kind);
        Ok(sources)
    }

    fn totals(mut self, footprint: &Footprint<'_>) -> Vec<NativeHolder> {
        let malloc = footprint.of(Area::Malloc);
        let leaked = self.owner(OwnerKind::Leaked, "nothing: no pointer leads to it, so it has leaked", None);
        let mut sizes = FxHashMap::<(u32, u64), u64>::default();
        let mut explained = 0;
        for (block, &owner) in self.ownership.blocks.iter().zip(&self.ownership.owners) {
            let is_chunk = malloc.around(block.start).is_some();
            let owner = if owner == NOBODY { leaked } else { owner };
            let row = &mut self.rows[owner as usize];
            if !is_chunk && row.kind > OwnerKind::Garbage {
                continue;
            }
            // A mapping costs only what has been touched.
            let bytes = if is_chunk {
                block.size.next_multiple_of(16)
            } else {
                footprint.residency.pages.size_within(block.start..block.start + block.size)
            };
            explained += if is_chunk { bytes } else { 0 };
            row.bytes += bytes;
            row.chunks += 1;
            row.address.get_or_insert(block.start + 8);
            *sizes.entry((owner, bytes)).or_default() += 1;
        }
        for ((owner, size), count) in sizes {
            self.rows[owner as usize].sizes.push(ChunkSize { size, count });
        }
        if footprint.c_heap.is_none() {
            let rest = self.owner(
                OwnerKind::Unknown,
                "the rest of the allocator's memory, whose blocks cannot be told apart",
                None,
            );
            self.rows[rest as usize].bytes =
                footprint.residency.pages.and(&malloc).size().saturating_sub(explained);
        }
        for row in &mut self.rows {
            row.sizes.sort_by_key(|it| Reverse((it.count, it.size)));
            row.sizes.truncate(SHOWN_SIZES);
        }
        self.rows.retain(|row| row.bytes > 0);
        self.rows.sort_by_key(|row| Reverse(row.bytes));
        self.rows
    }
}

/// The holders that are large enough to be leak suspects, with glibc or not.
pub fn suspects(holders: &[NativeHolder]) -> Vec<Suspect> {
    const LEAST_BYTES: u64 = 8 << 20;
    const LEAST_SHARE: u64 = 10;
    let least = (holders.iter().map(|it| it.bytes).sum::<u64>() / LEAST_SHARE).max(LEAST_BYTES);
    let large = holders
        .iter()
        .filter(|it| it.bytes >= least && ![OwnerKind::Vm, OwnerKind::Unknown].contains(&it.kind));
    let suspect = |it: &NativeHolder| Suspect {
        kind: crate::analysis::leaks::Kind::Native,
        class: it.class.clone().unwrap_or("malloc chunk".into()),
        address: it.address.unwrap_or_default(),
        instances: if it.class.is_some() { it.objects } else { it.chunks },
        retained: it.bytes,
        area: SuspectArea::Native,
        holder: it.holder.clone(),
        holders: vec![HolderShare { holder: it.holder.clone(), percent: 100 }],
        metaspace: None,
        source: None,
        collection: None,
        contents: Vec::new(),
    };
    large.map(suspect).collect()
}

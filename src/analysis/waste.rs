//! Memory that could be saved, by the program's field that holds it.

use crate::analysis::graph::{Graph, Link, Links, Locals, reference_fields, zeros};
use crate::analysis::histogram::Count;
use crate::layout::BasicType;
use crate::layout::Packing;

use crate::model::{Class, ClassKind, ClassSet, CountedTable, Found, Object, Objects, gather};
use crate::{Addr, Error, Result, Text};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// A table is sparse if it has this many times the slots that its elements need.
const SPARSENESS: u64 = 4;
/// A shorter array of zeros is not worth a mention.
const LEAST_ZEROS: usize = 16;
/// So many steps up from an object are quicker to take again than to note.
const NEAR: usize = 8;
const OBJECTS_IN_JOB: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WasteKind {
    DuplicateStrings,
    DuplicateArrays,
    EmptyCollections,
    SparseCollections,
    ZeroArrays,
    Boxes,
    CompactHeaders,
}

#[derive(Serialize)]
pub struct Waste {
    pub kind: WasteKind,
    pub holder: String,
    pub class: Option<Text>,
    pub objects: u64,
    pub wasted: u64,
    /// One of the objects.
    pub address: Option<Addr>,
}

#[derive(Clone, Copy)]
struct Wasteful {
    kind: WasteKind,
    object: Addr,
    class: u32,
    bytes: u64,
}

/// What the objects of a class are searched for.
#[derive(Clone, Copy)]
enum Role<'a> {
    Text,
    Primitives(BasicType),
    References,
    Box,
    Counted(CountedTable<'a>),
    Collection,
    None,
}

/// A String or an array, by the hash of what it holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hashed {
    hash: u64,
    class: u32,
    /// A String's array, which its copies may share.
    storage: Addr,
    object: Addr,
}

#[derive(Default)]
struct Findings {
    wasteful: Vec<Wasteful>,
    hashed: Vec<Hashed>,
    /// For each object, whether it is one of the program's own, whose fields are named as holders.
    holders: Vec<bool>,
    /// What compact headers would save.
    headers: Count,
}

struct Inspector<'a> {
    objects: &'a dyn Objects,
    roles: Vec<Role<'a>>,
    /// By class, what an instance would save with a compact header.
    savings: Vec<u64>,
    packing: Packing,
}

/// Largest first.
pub fn find(graph: &Graph<'_>) -> Result<Vec<Waste>> {
    let objects = graph.objects;
    let paths = graph.paths(Locals::Fallback)?;
    let fields = reference_fields(objects)?;
    let links = Links::new(&paths, &fields);
    let inspector = Inspector::new(objects)?;
    let is_own = ClassSet::new(objects, |class| {
        class.kind() == ClassKind::Mirror
            || (!class.is_array()
                && matches!(class.name(), Ok(name) if !crate::vm::is_jdk_name(name.as_str())))
    });
    let mut holders = Vec::with_capacity(links.count());
    let mut all = Findings::default();
    let pick = |object: Found<'_>, findings: &mut Findings| {
        findings.holders.push(is_own.has(object.class));
        if let Some(number) = links.number(object.address) {
            if !matches!(inspector.roles[object.class as usize], Role::None) {
                objects.problems().tolerate(inspector.inspect(links, number, object, findings));
            } else if let saving @ 1.. = inspector.savings[object.class as usize] {
                findings.headers.add(saving);
            }
        }
    };
    gather(graph.image, graph.progress, pick, |some| {
        all.wasteful.extend(some.wasteful);
        all.hashed.extend(some.hashed);
        all.headers += some.headers;
        holders.extend(some.holders);
        Ok(())
    })?;
    if holders.len() != links.count() {
        return Err(crate::analysis::graph::heap_changed());
    }
    all.hashed.par_sort_unstable();
    let copies = all
        .hashed
        .par_chunk_by(|a, b| (a.hash, a.class) == (b.hash, b.class))
        .filter(|alike| alike.len() > 1);
    all.wasteful.par_extend(copies.flat_map_iter(|alike| {
        objects.problems().tolerate(duplicates(objects, alike)).into_iter().flatten()
    }));

    let mut rows = BTreeMap::new();
    for ((kind, class, link), (count, example)) in by_holder(links, &holders, &all.wasteful)? {
        let holder = match link {
            Link::Field { class, field } => {
                format!("{}.{}", objects.class(class).name()?.simple_name(), links.field_name(class, field))
            }
            Link::Named { number } => paths.via(number)?,
            Link::Element => "an array".into(),
        };
        let name = objects.class(class).name()?;
        let row = Waste {
            kind,
            holder: holder.clone(),
            class: Some(name.clone()),
            objects: 0,
            wasted: 0,
            address: Some(example),
        };
        let row = rows.entry((kind, holder, name)).or_insert(row);
        row.objects += count.instances;
        row.wasted += count.bytes;
        row.address = row.address.min(Some(example));
    }
    // The JDK's small boxes are shared, and cost the program nothing.
    let mut rows: Vec<_> = rows
        .into_values()
        .filter(|row| row.kind != WasteKind::Boxes || !row.holder.contains("Cache."))
        .collect();
    if all.headers.bytes > 0 {
        let holder = "all objects, with -XX:+UseCompactObjectHeaders (JDK 25)".into();
        rows.push(Waste {
            kind: WasteKind::CompactHeaders,
            holder,
            class: None,
            objects: all.headers.instances,
            wasted: all.headers.bytes,
            address: None,
        });
    }
    rows.sort_by_key(|row| Reverse(row.wasted));
    Ok(rows)
}

impl<'a> Inspector<'a> {
    fn new(objects: &'a dyn Objects) -> Result<Self> {
        let packing = objects.packing();
        let mut own = Self { objects, roles: Vec::new(), savings: Vec::new(), packing };
        for class in objects.classes() {
            let name = class.name()?.as_str();
            let is_collection = ["AbstractCollection", "AbstractMap", "Hashtable"]
                .iter()
                .any(|base| class.extends(&format!("java/util/{base}")));
            own.roles.push(match class.kind() {
                ClassKind::String => Role::Text,
                ClassKind::Array(BasicType::Reference) => Role::References,
                ClassKind::Array(element) => Role::Primitives(element),
                _ if crate::model::is_box(name) => Role::Box,
                _ if is_collection => class.counted_table()?.map_or(Role::Collection, Role::Counted),
                _ => Role::None,
            });
            own.savings.push(laid_out(class, packing)?.saturating_sub(laid_out(class, packing.compact())?));
        }
        Ok(own)
    }

    #[inline(never)]
    fn inspect(
        &self,
        links: Links<'_, '_>,
        number: u32,
        found: Found<'_>,
        findings: &mut Findings,
    ) -> Result<()> {
        let Found { address, class, size, .. } = found;
        let role = self.roles[class as usize];
        let mut saving = self.savings[class as usize];
        let object = || Object { class: self.objects.class(class), address };
        let compact = self.packing.compact();
        let mut waste =
            |kind, bytes| findings.wasteful.push(Wasteful { kind, object: address, class, bytes });
        let hash = |bytes: &[u8]| rustc_hash::FxBuildHasher.hash_one(bytes);
        match role {
            Role::Text => {
                if let Some(data) = self.objects.string(address, u32::MAX)? {
                    findings.hashed.push(Hashed {
                        hash: hash(&data.bytes),
                        class,
                        storage: data.array,
                        object: address,
                    });
                }
            }
            Role::Primitives(element) => {
                let bytes = self.objects.elements(object(), u32::MAX)?;
                saving = size.saturating_sub(
                    compact.array_size(compact.array(element), (bytes.len() as u64 / element.size(0)) as u32),
                );
                let is_part =
                    |referrer| Ok::<_, Error>(links.object(referrer)?.class.kind() == ClassKind::String);
                if !bytes.is_empty() && links.referrer(number).map(is_part).transpose()? != Some(true) {
                    if bytes.len() >= LEAST_ZEROS && bytes.iter().all(|&byte| byte == 0) {
                        waste(WasteKind::ZeroArrays, size);
                    } else {
                        findings.hashed.push(Hashed {
                            hash: hash(&bytes),
                            class,
                            storage: address,
                            object: address,
                        });
                    }
                }
            }
            Role::References => {
                saving = size.saturating_sub(
                    compact.array_size(compact.array(BasicType::Reference), object().length()?.unwrap_or(0)),
                );
            }
            Role::Box => waste(WasteKind::Boxes, size),
            Role::Counted(fields) => {
                let count = object().read(fields.count)?.integer().unwrap_or(0) as u64;
                let table =
                    self.objects.follow(object().read(fields.table)?.reference().unwrap_or_default())?;
                if let Some((kind, bytes)) = self.slack(count, table, size)? {
                    waste(kind, bytes);
                }
            }
            Role::Collection => {
                if let Some(collection) = object().collection()?.filter(|it| it.is_at(address)) {
                    let table = collection.table()?;
                    // One that keeps no count would have to be gone through.
                    let count = match table {
                        Some(_) => collection.size()?,
                        None => collection.items(1)?.len() as u64,
                    };
                    if let Some((kind, bytes)) = self.slack(count, table, size)? {
                        waste(kind, bytes);
                    }
                }
            }
            Role::None => {}
        }
        if saving > 0 {
            findings.headers.add(saving);
        }
        Ok(())
    }

    /// Of a collection of `size` bytes, which keeps `count` items in `table`.
    fn slack(&self, count: u64, table: Option<Object<'_>>, size: u64) -> Result<Option<(WasteKind, u64)>> {
        let slots = u64::from(table.map(Object::length).transpose()?.flatten().unwrap_or(0));
        if count == 0 {
            // A table without slots is one that all empty collections share.
            let table_size = table.filter(|_| slots > 0).map(Object::size).transpose()?.unwrap_or(0);
            return Ok(Some((WasteKind::EmptyCollections, size + table_size)));
        }
        Ok((slots > SPARSENESS.saturating_mul(count))
            .then(|| (WasteKind::SparseCollections, (slots - count) * self.packing.reference)))
    }
}

/// The size of an instance, going by its fields alone.
fn laid_out(class: Class<'_>, packing: Packing) -> Result<u64> {
    let mut placement = packing.empty();
    for class in class.ancestry().collect::<Vec<_>>().into_iter().rev() {
        placement = packing.extend(
            &placement,
            class.declared_fields()?.iter().filter(|field| !field.is_static).map(|field| field.kind),
        );
    }
    Ok(packing.instance_size(&placement))
}

/// All but the first of some objects that have one hash, if they really are equal to it.
fn duplicates(objects: &dyn Objects, alike: &[Hashed]) -> Result<Vec<Wasteful>> {
    let class = objects.class(alike[0].class);
    let read = |copy: &Hashed| -> Result<(Cow<'_, [u8]>, u64, u64)> {
        let object = Object { class, address: copy.object };
        Ok(match class.kind() {
            ClassKind::String => objects
                .string(copy.object, u32::MAX)?
                .map(|it| (it.bytes, it.own_size, it.array_size))
                .unwrap_or_default(),
            _ => (objects.elements(object, u32::MAX)?, 0, object.size()?),
        })
    };
    let kind = if class.is_array() { WasteKind::DuplicateArrays } else { WasteKind::DuplicateStrings };
    let (first, ..) = read(&alike[0])?;
    let mut found = Vec::new();
    for pair in alike.windows(2) {
        let (contents, own_size, storage_size) = read(&pair[1])?;
        if contents == first {
            let bytes = own_size + if pair[0].storage == pair[1].storage { 0 } else { storage_size };
            found.push(Wasteful { kind, object: pair[1].object, class: pair[1].class, bytes });
        }
    }
    Ok(found)
}

type Totals = FxHashMap<(WasteKind, u32, Link), (Count, Addr)>;

/// Sums by the nearest link on each path that is not inside one of the JDK's own objects.
fn by_holder(links: Links<'_, '_>, holders: &[bool], all: &[Wasteful]) -> Result<Totals> {
    // For an object inside a collection, one more than the number of the object that the holder holds.
    let known: Vec<AtomicU32> = zeros(links.count());
    let add = |totals: &mut Totals, wasteful: &Wasteful| -> Result<()> {
        let Some(mut held) = links.number(wasteful.object) else { return Ok(()) };
        let first = held;
        let mut steps = 0;
        while let Some(referrer) = links.referrer(held).filter(|&referrer| !holders[referrer as usize]) {
            steps += 1;
            if steps > NEAR
                && let Some(found) = known[referrer as usize].load(Relaxed).checked_sub(1)
            {
                held = found;
                break;
            }
            held = referrer;
        }
        let passed = std::iter::successors(links.referrer(first), |&number| links.referrer(number));
        if steps > NEAR {
            passed.take(steps).for_each(|number| known[number as usize].store(held + 1, Relaxed));
        }
        let (count, example) = totals
            .entry((wasteful.kind, wasteful.class, links.link(held)?))
            .or_insert((Count::default(), wasteful.object));
        count.add(wasteful.bytes);
        *example = wasteful.object.min(*example);
        Ok(())
    };
    let sum = |some: &[Wasteful]| {
        let mut totals = Totals::default();
        some.iter().try_for_each(|wasteful| add(&mut totals, wasteful)).map(|()| totals)
    };
    all.par_chunks(OBJECTS_IN_JOB).map(sum).try_reduce(Totals::default, |mut totals, more| {
        for (key, (count, example)) in more {
            let own = totals.entry(key).or_insert((Count::default(), example));
            own.0 += count;
            own.1 = own.1.min(example);
        }
        Ok(totals)
    })
}

//! What keeps objects alive from outside the heap.

use super::{Strength, reachable, thread_roots};
use crate::error::{Fault, failure};
use crate::heap::Heap;
use crate::layout::BasicType;
use crate::model::{Origin, Root};
use crate::vm::{Class, Vm};
use crate::{Addr, Harmless, Problem, Progress, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether what must be null or a reference is neither.
pub(super) fn is_wild(heap: &Heap<'_>, object: Addr) -> bool {
    let java = heap.java;
    let vm = java.vm();
    // Compiled code may keep null as the base that it would be decoded to.
    let is_null = object.is_null() || vm.references.narrow.is_some_and(|narrow| object == narrow.base);
    if is_null || heap.looks_like_object(object) {
        return false;
    }
    // It may be of an archived class that is not loaded yet, or be JDK 7's metadata.
    let class = java.class_address(object).guess();
    let has_class = class.is_some_and(|class| heap.is_metadata(class) || java.classes.at(class).is_some());
    if has_class && heap.space_at(object).is_some() {
        return false;
    }
    // In a pause, the collector updates roots before or after it moves their objects.
    vm.problems().tolerate(vm.is_collecting()) == Some(false)
}

/// The slots of handles that are not free. A free one is null, or links to another, perhaps with bit 0 set.
pub(super) fn occupied(vm: &Vm, slots: &[Addr]) -> Result<Vec<Addr>> {
    let heap = vm.heap_range()?;
    let mut all = None;
    let mut occupied = Vec::new();
    for &slot in slots {
        let link = Addr(vm.memory().word(slot)? & !1);
        let is_free = link.is_null()
            || (!heap.contains(&link)
                && all.get_or_insert_with(|| slots.iter().collect::<FxHashSet<_>>()).contains(&link));
        if !is_free {
            occupied.push(slot);
        }
    }
    Ok(occupied)
}

/// The objects in slots that the collector need not have updated. Each slot must be there, but may lead
/// nowhere.
fn load_stale(vm: &Vm, slots: &[Addr]) -> Result<Vec<Addr>, Fault> {
    let mut objects = Vec::new();
    for &slot in slots {
        match vm.references.current(vm.memory(), vm.memory().pointer(slot)?) {
            Ok(object) => objects.push(object),
            Err(fault) => objects.extend(fault.unless_stale::<Addr>()?),
        }
    }
    Ok(objects)
}

#[derive(Clone, Default)]
pub struct Roots {
    /// The most telling first, then the passing ones, and the guesses last.
    pub strong: Vec<Root>,
    /// Static fields whose object has no sound header.
    pub broken: Vec<Root>,
    /// What the VM knows of but does not keep alive.
    pub weak: Vec<Addr>,
    pub storages: Vec<Text>,
    /// What the VM holds for as long as some mirror or class loader lives.
    pub held_for: FxHashMap<Addr, Vec<Addr>>,
    /// For each class that can be unloaded, its mirror, which its objects keep alive.
    pub mirrors: Vec<Addr>,
    /// The stack chunks that frames are being copied to or from. Their words are roots of last resort.
    pub changing_chunks: Vec<Addr>,
}

impl Roots {
    pub fn find(heap: &Heap<'_>) -> Result<Self> {
        let mut roots = Self::default();
        let stages = [Self::add_classes, Self::add_storages, Self::add_threads];
        for stage in stages {
            if let Err(cause) = stage(&mut roots, heap) {
                heap.java.vm().problems().report(Problem::from(cause).of("some roots are missing"));
            }
        }
        // Handles may be stale or free, and frames may give words that are no references.
        roots.broken = roots.strong.extract_if(.., |root| !heap.looks_like_object(root.object)).collect();
        roots.broken.retain(|root| matches!(root.origin, Origin::Static { .. }) && !root.object.is_null());
        for root in &roots.broken {
            if let Origin::Static { class, .. } = root.origin
                && is_wild(heap, root.object)
            {
                let class = heap.java.classes.by_index(class).source_name()?;
                let cause =
                    failure!("a static field of {class} refers to {}, which is no object", root.object);
                heap.java.vm().problems().report(cause);
            }
        }
        roots.weak.retain(|&object| heap.looks_like_object(object));
        roots.held_for.values_mut().for_each(|held| held.retain(|&object| heap.looks_like_object(object)));
        roots.strong.sort_by_key(|root| root.origin.rank());
        Ok(roots)
    }

    /// Drops each guess whose object is reachable without it, for a reader that cannot tell guesses from
    /// roots.
    pub fn drop_needless_guesses(&mut self, heap: &Heap<'_>, progress: &dyn Progress) -> Result<()> {
        let mut guesses: Vec<_> = self.strong.extract_if(.., |root| root.origin.is_guess()).collect();
        let known: FxHashSet<_> = self.strong.iter().map(|root| root.object).collect();
        guesses.retain(|guess| !known.contains(&guess.object));
        if !guesses.is_empty() {
            let reached = reachable(heap, self, Strength::Strong, progress)?;
            self.strong.extend(guesses.into_iter().filter(|guess| !reached.contains(guess.object)));
        }
        Ok(())
    }

    /// Holds `objects` for as long as `owner` lives, or for good.
    fn hold(&mut self, owner: Option<Addr>, objects: impl IntoIterator<Item = Addr>) {
        let objects = objects.into_iter().filter(|object| !object.is_null());
        match owner {
            Some(owner) => self.held_for.entry(owner).or_default().extend(objects),
            None => self.strong.extend(objects.map(|object| Root { object, origin: Origin::Class })),
        }
    }

    fn add_classes(&mut self, heap: &Heap<'_>) -> Result<()> {
        let java = heap.java;
        let vm = heap.java.vm();
        let data = vm.loader_data()?;
        let solitary: FxHashSet<_> =
            data.iter().filter(|data| data.is_for_one_class).map(|data| data.address).collect();
        let mut owners = FxHashMap::default();
        self.mirrors = vec![Addr::NULL; java.classes.iter().len()];
        for (index, class) in (0..).zip(java.classes.iter()) {
            let mirror = class.mirror()?;
            let loader = class.loader()?;
            let own_data = class.loader_data().if_exported()?.unwrap_or_default();
            let owner = if solitary.contains(&own_data) {
                if class.is_array() {
                    continue;
                }
                mirror.non_null()
            } else if java.model().is_built_in_loader(loader)? {
                None
            } else {
                Some(loader)
            };
            owners.insert(own_data, owner);
            self.weak.push(mirror);
            self.hold(owner, [mirror]);
            if owner.is_some() {
                self.mirrors[index as usize] = mirror;
                self.hold(Some(mirror), [loader]);
            } else {
                self.hold(None, [loader]);
                self.add_statics(class, index, mirror)?;
            }
            if !class.is_array() {
                self.hold(owner.map(|_| mirror), load_stale(vm, &vm.resolved_constants(class.address())?)?);
            }
        }
        for data in data {
            if let Some(&owner) = owners.get(&data.address) {
                self.hold(owner, load_stale(vm, &data.slots)?);
            }
        }
        Ok(())
    }

    fn add_statics(&mut self, class: Class<'_>, index: u32, mirror: Addr) -> Result<()> {
        let vm = class.vm();
        if mirror.is_null() {
            return Ok(());
        }
        for (place, field) in (0..).zip(class.declared_fields()?) {
            if field.is_static && field.kind == BasicType::Reference {
                let object = vm.references.field(vm.memory(), mirror + field.offset)?;
                self.strong.push(Root { object, origin: Origin::Static { class: index, field: place } });
            }
        }
        Ok(())
    }

    fn add_storages(&mut self, heap: &Heap<'_>) -> Result<()> {
        let vm = heap.java.vm();
        for (index, storage) in (0..).zip(vm.storages()?) {
            self.storages.push(storage.name.clone());
            if storage.is_weak {
                self.weak.extend(load_stale(vm, &storage.slots)?);
                continue;
            }
            for slot in occupied(vm, &storage.slots)? {
                let Some(object) = vm.problems().tolerate(vm.references.root(vm.memory(), slot)) else {
                    continue;
                };
                if is_wild(heap, object) {
                    let name = &storage.name;
                    vm.problems().report(failure!(
                        "the {name} handle at {slot} refers to {object}, which is no object"
                    ));
                }
                self.strong.push(Root { object, origin: Origin::Storage(index) });
            }
        }
        Ok(())
    }

    fn add_threads(&mut self, heap: &Heap<'_>) -> Result<()> {
        thread_roots::add(heap, self)
    }
}

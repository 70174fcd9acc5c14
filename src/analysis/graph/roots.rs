//! What keeps objects alive from outside the heap.

use crate::analysis::threads;
use crate::heap::Heap;
use crate::layout::BasicType;
use crate::stack::{Kind, Stacks};
use crate::vm::{Class, ThreadState};
use crate::{Addr, Problem, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
pub struct Root {
    pub object: Addr,
    pub origin: Origin,
}

/// Threads are indexes into [`threads::mounted`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A static field of a class that is never unloaded: the class's index, and the field's in it.
    Static {
        class: u32,
        field: u32,
    },
    Thread,
    VirtualThread,
    /// The index of one of the VM's storages.
    Storage(u32),
    /// A class that is never unloaded, and the class loaders and constants of such classes.
    Class,
    Frame {
        thread: u32,
        frame: u32,
        /// The frame was stopped where the JVM has no map of it, so this may be a stale word.
        is_guess: bool,
    },
    JniLocal {
        thread: u32,
    },
    /// The VM holds it for a thread, as it does an exception that is being thrown.
    ThreadState {
        thread: u32,
    },
}

impl Origin {
    pub fn is_guess(self) -> bool {
        matches!(self, Self::Frame { is_guess: true, .. })
    }

    /// Whether it goes away when the running methods return.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Frame { .. } | Self::JniLocal { .. } | Self::ThreadState { .. })
    }
}

#[derive(Default)]
pub struct Roots {
    /// The most telling first, and the passing ones last.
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
        roots.weak.retain(|&object| heap.looks_like_object(object));
        roots.held_for.values_mut().for_each(|held| held.retain(|&object| heap.looks_like_object(object)));
        roots.add([]);
        Ok(roots)
    }

    pub(super) fn add(&mut self, more: impl IntoIterator<Item = Root>) {
        self.strong.extend(more);
        self.strong.sort_by_key(|root| match root.origin {
            Origin::Static { .. } => 0,
            Origin::Thread | Origin::VirtualThread => 1,
            Origin::Class => 2,
            Origin::Storage(_) => 3,
            _ => 4,
        });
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
        let (java, vm) = (heap.java, heap.java.vm());
        let load = |slots: Vec<Addr>| {
            slots.into_iter().filter_map(|slot| vm.references.root(vm.memory(), slot).ok())
        };
        let data = vm.loader_data()?;
        let solitary: FxHashSet<_> =
            data.iter().filter(|data| data.is_for_one_class).map(|data| data.address).collect();
        let mut owners = FxHashMap::default();
        self.mirrors = vec![Addr::NULL; java.classes.iter().len()];
        for (index, class) in (0..).zip(java.classes.iter()) {
            let (mirror, loader, own_data) =
                (class.mirror()?, class.loader()?, class.loader_data().unwrap_or_default());
            let owner = match solitary.contains(&own_data) {
                true if class.is_array() => continue,
                true => mirror.non_null(),
                false => (!java.is_built_in_loader(loader)).then_some(loader),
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
                self.hold(owner.map(|_| mirror), load(vm.resolved_constants(class.address())?));
            }
        }
        for data in data {
            owners
                .get(&data.address)
                .into_iter()
                .for_each(|&owner| self.hold(owner, load(data.slots.clone())));
        }
        Ok(())
    }

    fn add_statics(&mut self, class: Class<'_>, index: u32, mirror: Addr) -> Result<()> {
        let vm = class.vm();
        for (field, it) in (0..)
            .zip(class.declared_fields()?)
            .filter(|(_, it)| it.is_static && it.kind == BasicType::Reference)
        {
            let object = mirror
                .non_null()
                .map(|mirror| vm.references.field(vm.memory(), mirror + it.offset))
                .transpose()?;
            self.strong
                .extend(object.map(|object| Root { object, origin: Origin::Static { class: index, field } }));
        }
        Ok(())
    }

    fn add_storages(&mut self, heap: &Heap<'_>) -> Result<()> {
        let vm = heap.java.vm();
        for (index, storage) in (0..).zip(vm.storages()?) {
            let objects = storage.slots.iter().filter_map(|&slot| vm.references.root(vm.memory(), slot).ok());
            match storage.is_weak {
                true => self.weak.extend(objects),
                false => {
                    self.strong.extend(objects.map(|object| Root { object, origin: Origin::Storage(index) }))
                }
            }
            self.storages.push(storage.name);
        }
        Ok(())
    }

    fn add_threads(&mut self, heap: &Heap<'_>) -> Result<()> {
        let (vm, stacks) = (heap.java.vm(), Stacks::new(heap.java)?);
        for (thread, it) in (0..).zip(threads::mounted(heap.java)?) {
            let (Some(record), stack) = (it.record, it.stack(&stacks)) else { continue };
            let mut add = |object, origin| self.strong.push(Root { object, origin });
            it.object.inspect(|object| add(object.address, Origin::Thread));
            let (mut problem, mut blocks) =
                (stack.broken, vec![vm.pointer(record.address, "JavaThread::_active_handles")?]);
            let is_running = record.state(vm)? == ThreadState::Java;
            for (frame, own) in (0..).zip(&stack.frames) {
                let origin =
                    Origin::Frame { thread, frame, is_guess: !own.is_exact || (is_running && frame == 0) };
                problem = problem.or(stacks.references(own, |object| add(object, origin)).err());
                // A call into Java sets its caller's handles aside.
                if let Kind::Entry { wrapper: Some(wrapper), .. } = own.kind {
                    blocks.push(vm.memory().pointer_in(wrapper, 1)?);
                }
            }
            // A thread that runs Java code may have the only reference in a register.
            if stack.frames.first().is_some_and(|top| !top.is_exact) {
                let registers = record.os_thread(vm).into_iter().flat_map(|os| &os.registers);
                registers
                    .for_each(|&word| add(Addr(word), Origin::Frame { thread, frame: 0, is_guess: true }));
            }
            for slot in blocks.into_iter().filter_map(|block| vm.handle_blocks(block).ok()).flatten() {
                record
                    .own_reference(vm, slot)
                    .into_iter()
                    .for_each(|object| add(object, Origin::JniLocal { thread }));
            }
            record
                .held_objects(vm)
                .into_iter()
                .for_each(|object| add(object, Origin::ThreadState { thread }));
            if let Some(cause) = problem {
                let what = format!("some locals of \"{}\" are missing from the roots", it.name());
                vm.problems().report(Problem::from(cause).of(what));
            }
        }
        Ok(())
    }
}

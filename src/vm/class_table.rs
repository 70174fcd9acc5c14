//! Finding the loaded classes.

use super::{Field, JavaField, Vm, follow_list, quirks};
use crate::error::{bail, failure};
use crate::layout::Shape;
use crate::{Addr, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::OnceLock;

pub(super) struct Table {
    pub loaded: Vec<Entry>,
    pub by_address: FxHashMap<Addr, u32>,
    /// Classes that are on no list, yet have objects: not loaded from the CDS archive yet, or unloaded.
    pub strays: elsa::sync::FrozenMap<Addr, Box<Entry>>,
    /// The `ClassLoaderData` that have classes, where their lists are exported.
    pub loaders: FxHashSet<Addr>,
    layout_helper: Field,
    init_state: Field,
    loaded_state: i64,
    pub name: Field,
    pub parent: Field,
    pub mirror: Field,
}

pub(super) struct Entry {
    pub address: Addr,
    pub index: Option<u32>,
    pub shape: Shape,
    pub name: OnceLock<Result<Text>>,
    /// The index of its superclass, once that has been read and found to be loaded.
    pub parent: OnceLock<Option<u32>>,
    pub fields: OnceLock<Result<Vec<JavaField>>>,
}

impl Table {
    pub fn read(vm: &Vm) -> Result<Self> {
        let structs = &vm.structs;
        let mut table = Self {
            loaded: Vec::new(),
            by_address: FxHashMap::default(),
            strays: elsa::sync::FrozenMap::new(),
            loaders: FxHashSet::default(),
            layout_helper: structs.field("Klass::_layout_helper")?,
            init_state: structs.field("InstanceKlass::_init_state")?,
            loaded_state: structs.constant("InstanceKlass::loaded")?,
            name: structs.field("Klass::_name")?,
            parent: structs.field("Klass::_super")?,
            mirror: structs.field("Klass::_java_mirror")?,
        };
        if vm.well_known("Class")?.is_null() {
            bail!("the JVM had not loaded its classes yet; if it is running, try again in a moment");
        }
        match structs.field("Klass::_next_link") {
            Ok(next) => table.add_loaders_lists(vm, next)?,
            Err(_) => table.add_hierarchy(vm)?,
        }
        Ok(table)
    }

    fn add_loaders_lists(&mut self, vm: &Vm, next: Field) -> Result<()> {
        let mut listed = Vec::new();
        follow_list(vm.global_pointer("ClassLoaderDataGraph::_head")?, "class loaders", |loader| {
            follow_list(vm.pointer(loader, "ClassLoaderData::_klasses")?, "classes", |class| {
                listed.push(class);
                self.loaders.insert(loader);
                if matches!(vm.pointer(class, "Klass::_class_loader_data"), Ok(own) if own != loader) {
                    vm.problems()
                        .report(failure!("the class at {class} is damaged: it names another loader"));
                }
                Ok(next.pointer(vm.memory(), class)?)
            })?;
            vm.pointer(loader, "ClassLoaderData::_next")
        })?;
        let refinements = self.refinements(vm, &listed)?;
        for class in listed.into_iter().filter(|class| !refinements.contains_key(class)) {
            self.add(vm, class)?;
        }
        for (general, refined) in refinements {
            if let Some(&index) = self.by_address.get(&refined) {
                self.by_address.insert(general, index);
            }
        }
        Ok(())
    }

    /// Before JDK 9 the loaders' lists are not exported. The hierarchy and the array classes give the same.
    fn add_hierarchy(&mut self, vm: &Vm) -> Result<()> {
        let memory = vm.memory();
        let child = vm.structs.field("Klass::_subklass")?;
        let sibling = vm.structs.field("Klass::_next_sibling")?;
        let array = vm.structs.field("InstanceKlass::_array_klasses")?;
        let higher = vm.structs.field("ArrayKlass::_higher_dimension")?;
        let mut pending = vec![vm.well_known("Object")?];
        // JDK 7 leaves the classes of primitive arrays out of the hierarchy.
        for variable in vm.structs.statics() {
            if variable.name.starts_with("Universe::") && variable.name.ends_with("ArrayKlassObj") {
                pending.extend(memory.pointer(variable.address)?.non_null());
            }
        }
        while let Some(class) = pending.pop() {
            let Some(shape) = self.add(vm, class)? else { continue };
            let array_of_it = if matches!(shape, Shape::Array(_)) { higher } else { array };
            for link in [child, sibling, array_of_it] {
                pending.extend(link.pointer(memory, class)?.non_null());
            }
        }
        Ok(())
    }

    /// From JDK 28 an array class is two: the `ObjArrayKlass` that its mirror names, and under that a
    /// `RefArrayKlass` that its objects have. The second stands for both. This maps the first to it.
    fn refinements(&self, vm: &Vm, classes: &[Addr]) -> Result<FxHashMap<Addr, Addr>> {
        let mut refinements = FxHashMap::default();
        let Ok(refined) = vm.structs.constant("Klass::KlassKind::RefArrayKlassKind") else {
            return Ok(refinements);
        };
        let kind = vm.structs.field("Klass::_kind")?;
        for &class in classes {
            if kind.signed(vm.memory(), class)? == refined {
                refinements.insert(self.parent.pointer(vm.memory(), class)?, class);
            }
        }
        Ok(refinements)
    }

    /// The class's shape, unless it is listed already or is still being made.
    fn add(&mut self, vm: &Vm, address: Addr) -> Result<Option<Shape>> {
        let index = self.loaded.len() as u32;
        let Some(entry) = self.entry(vm, address, Some(index))? else {
            // On JDK 7 it may be one of the VM's own.
            if quirks::class_bias(&vm.structs) == 0 {
                vm.problems()
                    .report(failure!("the class at {address} is damaged: it gives its objects no size"));
            }
            return Ok(None);
        };
        if self.by_address.contains_key(&address) {
            return Ok(None);
        }
        // An agent's scratch versions of a class stay on their loader's list, and are never loaded.
        let is_instance = matches!(entry.shape, Shape::Instance { .. });
        if is_instance && !self.is_loaded(vm, address)? {
            let name = self.name.pointer(vm.memory(), address)?;
            if !name.is_null() && vm.symbols.bytes(vm.memory(), name)?.starts_with(b"[") {
                vm.problems().report(failure!("the array class at {address} is damaged: it has no elements"));
            }
            return Ok(None);
        }
        self.by_address.insert(address, index);
        Ok(Some(self.loaded.push_mut(entry).shape))
    }

    fn is_loaded(&self, vm: &Vm, instance_class: Addr) -> Result<bool> {
        Ok(i64::from(vm.memory().u8(self.init_state.at(instance_class))?) >= self.loaded_state)
    }

    pub fn entry(&self, vm: &Vm, address: Addr, index: Option<u32>) -> Result<Option<Entry>> {
        let shape = Shape::from_layout_helper(vm.memory().i32(self.layout_helper.at(address))?);
        Ok(shape.map(|shape| Entry {
            address,
            index,
            shape,
            name: OnceLock::new(),
            parent: OnceLock::new(),
            fields: OnceLock::new(),
        }))
    }
}

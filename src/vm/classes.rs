//! The loaded classes.

use super::fields::JavaField;
use super::names::{binary_name, internal_name, is_filler_name, source_name};
use super::{Field, Vm, follow_list, quirks};
use crate::error::{bail, failure};
use crate::layout::{Lock, Mark, Shape};
use crate::{Addr, Harmless, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::OnceLock;

/// Deeper than any real class hierarchy.
const DEEPEST: usize = 4096;

pub(super) struct Table {
    loaded: Vec<Entry>,
    by_address: FxHashMap<Addr, u32>,
    /// Classes that are on no list, yet have objects: not loaded from the CDS archive yet, or unloaded.
    strays: elsa::sync::FrozenMap<Addr, Box<Entry>>,
    /// The `ClassLoaderData` that have classes, where their lists are exported.
    loaders: FxHashSet<Addr>,
    layout_helper: Field,
    init_state: Field,
    loaded_state: i64,
    name: Field,
    parent: Field,
    mirror: Field,
}

pub(super) struct Entry {
    address: Addr,
    index: Option<u32>,
    shape: Shape,
    name: OnceLock<Result<Text>>,
    pub(super) fields: OnceLock<Result<Vec<JavaField>>>,
}

#[derive(Clone, Copy)]
pub struct Classes<'a> {
    vm: &'a Vm,
    table: &'a Table,
}

#[derive(Clone, Copy)]
pub struct Class<'a> {
    pub classes: Classes<'a>,
    pub(super) entry: &'a Entry,
}

impl Vm {
    pub fn classes(&self) -> Result<Classes<'_>> {
        let table = self.classes.get_or_make(self.problems(), || {
            let table = Table::read(self)?;
            self.problems().tolerate(Classes { vm: self, table: &table }.check_hierarchy());
            Ok(table)
        })?;
        Ok(Classes { vm: self, table })
    }

    /// The address of `java.lang.Object`, `String` or `Class`, by its simple name.
    pub fn well_known(&self, name: &str) -> Result<Addr> {
        self.global_pointer(&format!(
            "vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]|\
             vmClasses::_klasses[SystemDictionary::{name}_klass_knum]"
        ))
    }
}

impl Table {
    fn read(vm: &Vm) -> Result<Self> {
        let (structs, memory) = (&vm.structs, vm.memory());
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
        if let Ok(next) = structs.field("Klass::_next_link") {
            let mut listed = Vec::new();
            follow_list(vm.global_pointer("ClassLoaderDataGraph::_head")?, "class loaders", |loader| {
                follow_list(vm.pointer(loader, "ClassLoaderData::_klasses")?, "classes", |class| {
                    listed.push(class);
                    table.loaders.insert(loader);
                    if matches!(vm.pointer(class, "Klass::_class_loader_data"), Ok(own) if own != loader) {
                        vm.problems()
                            .report(failure!("the class at {class} is damaged: it names another loader"));
                    }
                    Ok(next.pointer(memory, class)?)
                })?;
                vm.pointer(loader, "ClassLoaderData::_next")
            })?;
            let refinements = table.refinements(vm, &listed)?;
            for class in listed.into_iter().filter(|class| !refinements.contains_key(class)) {
                table.add(vm, class)?;
            }
            for (general, refined) in refinements {
                if let Some(&index) = table.by_address.get(&refined) {
                    table.by_address.insert(general, index);
                }
            }
            return Ok(table);
        }

        // Before JDK 9 the loaders' lists are not exported. The hierarchy and the array classes give the same.
        let (child, sibling) = (structs.field("Klass::_subklass")?, structs.field("Klass::_next_sibling")?);
        let (array, higher) = (
            structs.field("InstanceKlass::_array_klasses")?,
            structs.field("ArrayKlass::_higher_dimension")?,
        );
        let mut pending = vec![vm.well_known("Object")?];
        // JDK 7 leaves the classes of primitive arrays out of the hierarchy.
        for (_, _, slot) in structs
            .statics()
            .filter(|(name, ..)| name.starts_with("Universe::") && name.ends_with("ArrayKlassObj"))
        {
            pending.extend(memory.pointer(slot)?.non_null());
        }
        while let Some(class) = pending.pop() {
            let Some(shape) = table.add(vm, class)? else { continue };
            for link in [child, sibling, if matches!(shape, Shape::Array(_)) { higher } else { array }] {
                pending.extend(link.pointer(memory, class)?.non_null());
            }
        }
        Ok(table)
    }

    /// From JDK 28 an array class is two: the `ObjArrayKlass` that its mirror names, and under that a `RefArrayKlass`
    /// that its objects have. The second stands for both. This maps the first to it.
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

    fn entry(&self, vm: &Vm, address: Addr, index: Option<u32>) -> Result<Option<Entry>> {
        let shape = Shape::from_layout_helper(vm.memory().i32(self.layout_helper.at(address))?);
        Ok(shape.map(|shape| Entry { address, index, shape, name: OnceLock::new(), fields: OnceLock::new() }))
    }
}

impl<'a> Classes<'a> {
    pub fn vm(self) -> &'a Vm {
        self.vm
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Class<'a>> + ExactSizeIterator {
        self.table.loaded.iter().map(move |entry| Class { classes: self, entry })
    }

    /// The class with this [`Class::index`].
    #[inline]
    pub fn by_index(self, index: u32) -> Class<'a> {
        Class { classes: self, entry: &self.table.loaded[index as usize] }
    }

    #[inline]
    pub fn loaded_at(self, address: Addr) -> Option<Class<'a>> {
        self.table.by_address.get(&address).map(|&index| self.by_index(index))
    }

    /// The class at `address`, loaded or not.
    pub fn at(self, address: Addr) -> Option<Class<'a>> {
        self.loaded_at(address).or_else(|| Some(Class { classes: self, entry: self.stray(address)? }))
    }

    fn stray(self, address: Addr) -> Option<&'a Entry> {
        let (table, memory) = (self.table, self.vm.memory());
        if !address.0.is_multiple_of(memory.word_size()) {
            return None;
        }
        let entry = table.entry(self.vm, address, None).guess()??;
        if let Some(known) = table.strays.get(&address) {
            return Some(known);
        }
        // A real class has a name, and descends from a loaded one.
        let name = self.vm.symbols.bytes(memory, table.name.pointer(memory, address).guess()?).guess()?;
        let ancestors =
            std::iter::successors(Some(address), |&class| table.parent.pointer(memory, class).guess());
        let is_real = ancestors.take(64).any(|class| self.loaded_at(class).is_some())
            && !name.is_empty()
            && name.iter().all(|&byte| byte >= b' ')
            && name.starts_with(b"[") == matches!(entry.shape, Shape::Array(_));
        is_real.then(|| table.strays.insert(address, Box::new(entry)))
    }

    /// Whether the class at `address` ought to be among the loaded ones, going by its loader.
    pub(super) fn has_live_loader(self, address: Addr) -> Result<bool> {
        let loaders = &self.table.loaders;
        Ok(loaders.is_empty()
            || loaders.contains(&self.vm.pointer(address, "InstanceKlass::_class_loader_data")?))
    }

    pub fn expect(self, address: Addr) -> Result<Class<'a>> {
        self.at(address).ok_or_else(|| failure!("the JVM's data is damaged: there is no class at {address}"))
    }

    pub fn well_known(self, name: &str) -> Result<Class<'a>> {
        self.expect(self.vm.well_known(name)?)
    }

    /// The classes of this name, in any spelling. Each loader may have its own.
    pub fn named(self, name: &str) -> impl Iterator<Item = Class<'a>> + use<'a> {
        let wanted = internal_name(name);
        let stem =
            simd_cesu8::mutf8::encode(wanted.split("$$Lambda").next().unwrap_or_default()).into_owned();
        let stem_length = memchr::memmem::find(&stem, b"/0x").unwrap_or(stem.len());
        // Comparing bytes first spares decoding every name. The JDK's own classes are last in the list.
        self.iter().rev().filter(move |class| {
            self.vm.problems().tolerate(class.symbol_bytes()).is_some_and(|bytes| {
                bytes.starts_with(&stem[..stem_length])
                    && (*bytes == *wanted.as_bytes()
                        || self
                            .vm
                            .problems()
                            .tolerate(class.name())
                            .is_some_and(|it| internal_name(it.as_str()) == wanted))
            })
        })
    }

    /// The JDK's class of this name, if it is loaded.
    pub fn find(self, name: &str) -> Option<Class<'a>> {
        self.named(name).find(|class| self.vm.problems().tolerate(class.loader()) == Some(Addr::NULL))
    }
}

impl PartialEq for Class<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl<'a> Class<'a> {
    #[inline]
    pub fn vm(self) -> &'a Vm {
        self.classes.vm
    }

    #[inline]
    pub fn address(self) -> Addr {
        self.entry.address
    }

    /// Its place among the loaded classes; `None` if it is not loaded.
    #[inline]
    pub fn index(self) -> Option<u32> {
        self.entry.index
    }

    #[inline]
    pub fn shape(self) -> Shape {
        self.entry.shape
    }

    pub fn is_array(self) -> bool {
        matches!(self.shape(), Shape::Array(_))
    }

    /// The Symbol of its name.
    pub fn symbol(self) -> Result<Addr> {
        Ok(self.classes.table.name.pointer(self.vm().memory(), self.address())?)
    }

    /// The name as the JVM spells it, in modified UTF-8.
    pub fn symbol_bytes(self) -> Result<std::borrow::Cow<'a, [u8]>> {
        Ok(self.vm().symbols.bytes(self.vm().memory(), self.symbol()?)?)
    }

    /// The name as `Class.getName()` gives it.
    pub fn name(self) -> Result<&'a Text> {
        let read = || {
            let bytes = self.symbol_bytes()?;
            if bytes.is_empty() || bytes.contains(&0) || bytes.starts_with(b"[") != self.is_array() {
                bail!("the class at {} is damaged: its name is none", self.address());
            }
            let name = binary_name(Text::from_modified_utf8(&bytes).as_str());
            Ok((name + &self.anonymous_suffix()?).into())
        };
        self.entry.name.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Before hidden classes, the JVM told anonymous classes of one name apart by a suffix that it did not store.
    fn anonymous_suffix(self) -> Result<String> {
        let vm = self.vm();
        if vm.structs.has("ClassLoaderData::_has_class_mirror_holder") || self.is_array() {
            return Ok(String::new());
        }
        let is_anonymous = match vm.structs.has("ClassLoaderData::_next") {
            true => self.classes.is_for_one_class(self.loader_data()?)?,
            false => {
                vm.read(self.address(), "InstanceKlass::_misc_flags")? & quirks::JDK7_ANONYMOUS_CLASS != 0
            }
        };
        if !is_anonymous {
            return Ok(String::new());
        }
        if quirks::names_lambdas_by_address(vm) {
            return Ok(format!("/{:#}", self.address()));
        }
        // The JVM makes the hash when it first needs the name.
        let hash = vm.format.mark.decode(vm.memory().word(self.mirror()?)?).hash;
        Ok(hash.map(|hash| format!("/{hash}")).unwrap_or_default())
    }

    /// The name as Java source spells it.
    pub fn source_name(self) -> Result<Text> {
        if self.is_array() {
            Ok(source_name(Text::from_modified_utf8(&self.symbol_bytes()?).as_str()))
        } else {
            self.name().cloned()
        }
    }

    pub fn parent(self) -> Option<Self> {
        self.vm().problems().tolerate(self.read_parent()).flatten()
    }

    fn read_parent(self) -> Result<Option<Self>> {
        let above = |class| -> Result<Option<Self>> {
            let address = self.classes.table.parent.pointer(self.vm().memory(), class)?;
            address.non_null().map(|address| self.classes.expect(address)).transpose()
        };
        match above(self.address())? {
            // A refined array class stands for its own superclass too.
            Some(parent) if parent == self && self.is_array() => {
                above(self.classes.table.parent.pointer(self.vm().memory(), self.address())?)
            }
            Some(parent) if parent == self => {
                bail!("the class at {} is damaged: it extends itself", self.address())
            }
            parent => Ok(parent),
        }
    }

    /// This class, then its superclasses.
    pub fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |class| class.parent()).take(DEEPEST)
    }

    /// Whether it is, or extends, the class that the JVM calls `internal`.
    pub fn extends(self, internal: &str) -> bool {
        self.ancestry().any(|class| class.is(internal))
    }

    pub fn is(self, internal: &str) -> bool {
        self.vm().problems().tolerate(self.symbol_bytes()).is_some_and(|name| *name == *internal.as_bytes())
    }

    pub fn is_filler(self) -> bool {
        self.vm().problems().tolerate(self.name()).is_some_and(|name| is_filler_name(name.as_str()))
    }

    /// Its `java.lang.Class` object, which holds its static fields.
    pub fn mirror(self) -> Result<Addr> {
        let mirror = self.vm().object_in(self.address(), self.classes.table.mirror)?;
        // An array class is listed a moment before it gets one.
        if mirror.is_null() && self.index().is_some() && !self.is_array() {
            bail!("the class at {} is damaged: it has no mirror", self.address());
        }
        Ok(mirror)
    }

    /// The class that an array class's elements, or their elements, have. `None` for primitives.
    fn innermost(self) -> Result<Option<Addr>> {
        Ok(match self.shape() {
            Shape::Array(array) if array.element != crate::layout::BasicType::Reference => None,
            Shape::Array(_) => {
                let bottom = self
                    .classes
                    .expect(self.vm().pointer(self.address(), "ObjArrayKlass::_bottom_klass")?)?;
                (!bottom.is_array()).then_some(bottom.address())
            }
            Shape::Instance { .. } => Some(self.address()),
        })
    }

    /// The VM's record of its loader. JDK 7 has none.
    pub fn loader_data(self) -> Result<Addr> {
        let class = self.innermost()?.map_or_else(|| self.vm().well_known("Object"), Ok)?;
        self.vm().pointer(class, "InstanceKlass::_class_loader_data")
    }

    /// Its `ClassLoader` object; null for the bootstrap loader.
    pub fn loader(self) -> Result<Addr> {
        let vm = self.vm();
        match vm.structs.field("ClassLoaderData::_class_loader") {
            Ok(field) => {
                self.loader_data()?.non_null().map_or(Ok(Addr::NULL), |data| vm.object_in(data, field))
            }
            Err(_) => self
                .innermost()?
                .map_or(Ok(Addr::NULL), |class| vm.pointer(class, "InstanceKlass::_class_loader")),
        }
    }

    /// The mark word that its new objects get.
    pub fn prototype(self) -> Result<Mark> {
        let (vm, format) = (self.vm(), self.vm().format);
        let word = match quirks::prototype_offset(&vm.structs) {
            Some(offset) => vm.memory().word(self.address() + offset)?,
            None => format.mark.fresh(format.stored_class(self.address())),
        };
        let mark = format.mark.decode(word);
        if ![Lock::Unlocked, Lock::Biasable].contains(&mark.lock) || mark.hash.is_some() {
            bail!("the class {} is damaged: its prototype header is {}", self.name()?, Addr(word));
        }
        Ok(mark)
    }
}

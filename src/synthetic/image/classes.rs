//! Classes, their mirrors and their loaders.

use super::fields::{Field, is_reference};
use super::memory::WORD;
use super::{Area, Jvm};

pub const OBJECT: &str = "java/lang/Object";
const CLASS: &str = "java/lang/Class";
/// The room of each Klass, and the unit of a compact header's class pointer.
pub const KLASS_SIZE: u64 = 1024;
const VTABLE_WORDS: u64 = 5;
const ITABLE_WORDS: u64 = 2;
/// The slots of a constant pool, beyond those that fields take.
const SPARE_CONSTANTS: u64 = 64;
/// The descriptors of `T_BOOLEAN`, which is 4, to `T_OBJECT`.
const BASIC_TYPES: &str = "ZCFDBSIJL";

#[derive(Clone, Default)]
pub struct Class {
    pub klass: u64,
    pub mirror: u64,
    pub parent: Option<String>,
    /// Its own, static ones included.
    pub fields: Vec<Field>,
    /// Where the last field of an instance ends.
    pub instance_end: u64,
    static_size: u64,
    pub pool: u64,
    constants: u64,
    pub methods: Vec<u64>,
}

impl Jvm {
    /// Makes `loader` the one that defines classes from now on. Null is the bootstrap loader.
    pub fn use_loader(&mut self, loader: u64) {
        let metaspace = self.new_metaspace();
        self.loader_data = self.malloc("ClassLoaderData", &[("_metaspace", metaspace)]);
        self.push_front(0, "ClassLoaderDataGraph::_head", self.loader_data, "ClassLoaderData::_next");
        if loader != 0 {
            let handle = self.loader_handle(self.loader_data, loader);
            self.put(self.loader_data, "ClassLoaderData::_class_loader", handle);
        }
    }

    pub fn klass(&self, class: &str) -> u64 {
        self.classes[class].klass
    }

    pub fn mirror(&self, class: &str) -> u64 {
        self.classes[class].mirror
    }

    /// Defines a class. [`Field::parse`] has the form of its fields.
    pub fn class(&mut self, name: &str, fields: &[&str]) {
        self.subclass(name, OBJECT, fields);
    }

    pub fn subclass(&mut self, name: &str, parent: &str, fields: &[&str]) {
        let parent = Some(parent).filter(|_| name != OBJECT);
        let mut class = Class { parent: parent.map(String::from), ..Class::default() };
        class.instance_end = parent.map_or(self.header_size(), |parent| self.classes[parent].instance_end);
        for mut field in fields.iter().copied().map(Field::parse) {
            let size = self.size_of(&field.descriptor);
            let end = if field.is_static { &mut class.static_size } else { &mut class.instance_end };
            field.offset = end.next_multiple_of(size);
            *end = field.offset + size;
            if field.is_static {
                field.offset += self.instance_size(CLASS);
            }
            class.fields.push(field);
        }
        let klass = self.create_klass(name, class.instance_end.next_multiple_of(WORD), self.loader_data);
        let pool_size =
            self.structs.size("ConstantPool") + (SPARE_CONSTANTS + 2 * fields.len() as u64) * WORD;
        let pool = self.memory.allocate(Area::CHeap, pool_size);
        self.classes.insert(name.into(), Class { klass, pool, ..class });

        let outer_name = name.rsplit('/').next().unwrap().split('$').next().unwrap();
        let file = self.constant(name, &format!("{outer_name}.java"));
        self.put_all(pool, "ConstantPool", &[("_pool_holder", klass), ("_source_file_name_index", file)]);
        let state = self.structs.constant("InstanceKlass::fully_initialized");
        self.put_all(klass, "InstanceKlass", &[("_constants", pool), ("_init_state", state)]);
        if let Some(parent) = parent {
            self.put(klass, "Klass::_super", self.klass(parent));
            self.push_front(self.klass(parent), "Klass::_subklass", klass, "Klass::_next_sibling");
        }
        self.write_fields(name);
        self.write_oop_map(name);
        self.create_mirrors();
    }

    /// Defines the class of a one-dimensional array, unless it exists.
    pub(super) fn array_class(&mut self, name: &str) {
        if self.classes.contains_key(name) {
            return;
        }
        let element = &name[1..];
        let bottom =
            self.klass(element.strip_prefix('L').map_or(OBJECT, |class| class.trim_end_matches(';')));
        let tag = if is_reference(element) { 0x80 } else { 0xc0 };
        let basic_type = 4 + BASIC_TYPES.find(&element[..1]).unwrap() as u64;
        let log2_size = u64::from(self.size_of(element).ilog2());
        let layout_helper = tag << 24 | self.array_base(element) << 16 | basic_type << 8 | log2_size;
        let klass = self.create_klass(name, layout_helper, self.get(bottom, "Klass::_class_loader_data"));
        self.put(klass, "Klass::_super", self.klass(OBJECT));
        if is_reference(element) {
            self.put(klass, "ObjArrayKlass::_bottom_klass", bottom);
        }
        self.classes.insert(name.into(), Class { klass, ..Class::default() });
        self.create_mirrors();
    }

    fn create_klass(&mut self, name: &str, layout_helper: u64, loader_data: u64) -> u64 {
        let klass = self.memory.allocate(Area::ClassSpace, KLASS_SIZE);
        let name = self.symbol(name);
        let members =
            [("_name", name), ("_layout_helper", layout_helper), ("_class_loader_data", loader_data)];
        self.put_all(klass, "Klass", &members);
        self.push_front(loader_data, "ClassLoaderData::_klasses", klass, "Klass::_next_link");
        klass
    }

    /// Adds a Symbol to a class's constant pool, and gives its index.
    pub(super) fn constant(&mut self, class: &str, text: &str) -> u64 {
        let symbol = self.symbol(text);
        let class = self.classes.get_mut(class).unwrap();
        class.constants += 1;
        assert!(class.constants < SPARE_CONSTANTS + 2 * class.fields.len() as u64);
        self.memory.set_word(class.pool + self.structs.size("ConstantPool") + class.constants * WORD, symbol);
        class.constants
    }

    /// The fields of a class, and then those that it inherits.
    pub fn fields(&self, class: &str) -> impl Iterator<Item = &Field> {
        let parent = |class: &&Class| Some(&self.classes[class.parent.as_ref()?]);
        std::iter::successors(Some(&self.classes[class]), parent).flat_map(|class| &class.fields)
    }

    pub(super) fn instance_size(&self, class: &str) -> u64 {
        self.classes[class].instance_end.next_multiple_of(WORD)
    }

    /// The `OopMapBlock`s, {offset, count}, follow the vtable and the itable.
    fn write_oop_map(&mut self, class: &str) {
        let is_mapped = |field: &&Field| {
            !field.is_static
                && is_reference(&field.descriptor)
                && !["referent", "discovered"].contains(&&*field.name)
        };
        let mut offsets: Vec<_> = self.fields(class).filter(is_mapped).map(|field| field.offset).collect();
        offsets.sort();
        let reference_size = self.size_of("L");
        let runs: Vec<_> = offsets.chunk_by(|a, b| a + reference_size == *b).collect();
        let klass = self.klass(class);
        let start = klass + self.structs.size("InstanceKlass") + (VTABLE_WORDS + ITABLE_WORDS) * WORD;
        for (index, run) in (0..).zip(&runs) {
            self.memory.set_word(start + index * WORD, run[0] | (run.len() as u64) << 32);
        }
        self.put(klass, "Klass::_vtable_len", VTABLE_WORDS);
        self.put(klass, "InstanceKlass::_itable_len", ITABLE_WORDS);
        self.put(klass, "InstanceKlass::_nonstatic_oop_map_size", runs.len() as u64);
    }

    /// Gives a mirror to each class that lacks one, once `java.lang.Class` is loaded.
    fn create_mirrors(&mut self) {
        if !self.classes.contains_key(CLASS) {
            return;
        }
        while let Some((name, class)) = self.classes.iter().find(|(_, class)| class.mirror == 0) {
            let name = name.clone();
            let klass = class.klass;
            let size = self.instance_size(CLASS) + class.static_size.next_multiple_of(WORD);
            let mirror = self.allocate(CLASS, size);
            let loader_data = self.get(klass, "Klass::_class_loader_data");
            let handle = self.loader_handle(loader_data, mirror);
            self.set(mirror, "klass", klass);
            self.set(mirror, "oop_size", size / WORD);
            self.put(klass, "Klass::_java_mirror", handle);
            self.classes.get_mut(&name).unwrap().mirror = mirror;
        }
    }
}

//! A heap that a test builds by hand. It has no memory, no headers and no VM.

use super::{
    Among, Call, Class, ClassId, ClassKind, Field, Found, Gap, Image, Job, Method, Object, ObjectSet,
    Objects, Origin, Reference, References, Relation, Root, RootNames, Sources, Space, Status, Strength,
    StringData, Thread, ThreadScope, ThreadStack, Threads, Value, Via,
};
use crate::error::{bail, cached, failure};
use crate::heap::Contents;
use crate::layout::{BasicType, Packing};
use crate::model::{Backtraces, LockRef, Variable};
use crate::{Addr, Error, Problems, Progress, Result, Text};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

const BOTTOM: Addr = Addr(0x1000_0000);
const HEADER: u64 = 16;
const SLOT: u64 = 8;
const OBJECT: u32 = 0;
const MIRROR: u32 = 1;

struct HandmadeClass {
    name: Text,
    kind: ClassKind,
    superclass: Option<u32>,
    fields: Vec<Field>,
    mirror: Addr,
    instance_size: u64,
}

#[derive(Default)]
struct HandmadeObject {
    class: u32,
    size: u64,
    /// By offset.
    slots: BTreeMap<u64, Value>,
    length: Option<u32>,
    text: String,
}

struct HandmadeThread {
    object: Addr,
    status: Status,
    locks: Vec<(Addr, Relation)>,
}

pub struct Handmade {
    classes: Vec<HandmadeClass>,
    objects: BTreeMap<Addr, HandmadeObject>,
    space: [Space; 1],
    roots: Vec<Root>,
    threads: Vec<HandmadeThread>,
    place: Text,
    live: OnceLock<ObjectSet>,
    problems: Problems,
}

/// Building. All fields but those named `size` hold references; a name that starts with `static ` is a static
/// field.
impl Handmade {
    pub fn new() -> Self {
        let mut heap = Self {
            classes: Vec::new(),
            objects: BTreeMap::new(),
            space: [Space::new(crate::heap::Role::Heap, [BOTTOM; 3], Contents::Objects)],
            roots: Vec::new(),
            threads: Vec::new(),
            place: "Program".into(),
            live: OnceLock::new(),
            problems: Problems::default(),
        };
        heap.define("java.lang.Object", ClassKind::Plain, None, &[]);
        heap.define("java.lang.Class", ClassKind::Mirror, Some(OBJECT), &[]);
        heap.define("java.lang.String", ClassKind::String, Some(OBJECT), &[]);
        heap.define("[B", ClassKind::Array(BasicType::Byte), Some(OBJECT), &[]);
        heap.define("[Ljava.lang.Object;", ClassKind::Array(BasicType::Reference), Some(OBJECT), &[]);
        heap.class("java.lang.ref.Reference", &["referent"]);
        heap.class(
            "java.lang.Thread",
            &["name", "contextClassLoader", "threadLocals", "inheritableThreadLocals"],
        );
        heap.class("java.util.ArrayList", &["elementData", "size"]);
        heap
    }

    pub fn class(&mut self, name: &str, fields: &[&str]) {
        self.define(name, ClassKind::Plain, Some(OBJECT), fields);
    }

    fn define(&mut self, name: &str, kind: ClassKind, superclass: Option<u32>, names: &[&str]) {
        let field = |(index, name): (u64, &&str)| {
            let kind = if *name == "size" { BasicType::Int } else { BasicType::Reference };
            Field {
                name: name.trim_start_matches("static ").into(),
                descriptor: Text::default(),
                kind,
                offset: HEADER + SLOT * index,
                is_static: name.starts_with("static "),
                is_constant: false,
                is_injected: false,
            }
        };
        let fields: Vec<_> = (0..).zip(names).map(field).collect();
        let instance_size = HEADER + SLOT * fields.len() as u64;
        let mirror =
            self.allocate(HandmadeObject { class: MIRROR, size: instance_size, ..Default::default() });
        self.root(mirror, Origin::Class);
        self.classes.push(HandmadeClass {
            name: name.into(),
            kind,
            superclass,
            fields,
            mirror,
            instance_size,
        });
    }

    fn index_of(&self, class: &str) -> u32 {
        self.classes.iter().position(|known| known.name.as_str() == class).expect("a defined class") as u32
    }

    fn allocate(&mut self, object: HandmadeObject) -> Addr {
        let [space] = &mut self.space;
        let address = space.top;
        space.top = address + object.size.next_multiple_of(SLOT);
        space.end = space.top;
        self.objects.insert(address, object);
        address
    }

    /// The references go into its fields in order.
    pub fn instance(&mut self, class: &str, references: &[Addr]) -> Addr {
        let class = self.index_of(class);
        let size = self.classes[class as usize].instance_size;
        self.allocate(HandmadeObject { class, size, slots: slots_of(references), ..Default::default() })
    }

    pub fn array(&mut self, elements: &[Addr]) -> Addr {
        self.allocate(HandmadeObject {
            class: self.index_of("[Ljava.lang.Object;"),
            size: HEADER + SLOT * elements.len() as u64,
            slots: slots_of(elements),
            length: Some(elements.len() as u32),
            text: String::new(),
        })
    }

    pub fn list(&mut self, elements: &[Addr]) -> Addr {
        let array = self.array(elements);
        let list = self.instance("java.util.ArrayList", &[array]);
        self.store(list, HEADER + SLOT, Value::Integer(elements.len() as i64));
        list
    }

    /// A `byte[]` that takes `size` bytes in all.
    pub fn bytes(&mut self, size: u64) -> Addr {
        let length = Some((size - HEADER) as u32);
        self.allocate(HandmadeObject { class: self.index_of("[B"), size, length, ..Default::default() })
    }

    /// It has no array, and takes `HEADER` bytes.
    pub fn text(&mut self, text: &str) -> Addr {
        let class = self.index_of("java.lang.String");
        self.allocate(HandmadeObject { class, size: HEADER, text: text.into(), ..Default::default() })
    }

    fn store(&mut self, object: Addr, offset: u64, value: Value) {
        self.objects.get_mut(&object).expect("an object").slots.insert(offset, value);
    }

    pub fn set_static(&mut self, class: &str, name: &str, object: Addr) {
        let class = self.index_of(class);
        let fields = &self.classes[class as usize].fields;
        let field = fields.iter().position(|field| field.name.as_str() == name).expect("a defined field");
        self.root(object, Origin::Static { class, field: field as u32 });
    }

    pub fn root(&mut self, object: Addr, origin: Origin) {
        self.roots.push(Root { object, origin });
        self.roots.sort_by_key(|root| root.origin.rank());
    }

    /// Gives the thread's index.
    pub fn thread(&mut self, name: &str, status: Status, locks: &[(Addr, Relation)]) -> u32 {
        let name = self.text(name);
        let object = self.instance("java.lang.Thread", &[name]);
        self.root(object, Origin::Thread);
        self.threads.push(HandmadeThread { object, status, locks: locks.to_vec() });
        self.threads.len() as u32 - 1
    }

    fn at(&self, address: Addr) -> Result<&HandmadeObject> {
        self.objects.get(&address).ok_or_else(|| failure!("there is no object at {address}"))
    }

    fn class_with(&self, id: ClassId) -> &HandmadeClass {
        &self.classes[id.address.0 as usize]
    }

    fn slot(&self, object: Addr, offset: u64) -> Result<Value> {
        Ok(self.at(object)?.slots.get(&offset).copied().unwrap_or(Value::Reference(Addr::NULL)))
    }
}

fn slots_of(references: &[Addr]) -> BTreeMap<u64, Value> {
    (0..).zip(references).map(|(index, &target)| (HEADER + SLOT * index, Value::Reference(target))).collect()
}

impl Objects for Handmade {
    fn problems(&self) -> &Problems {
        &self.problems
    }

    fn class_count(&self) -> u32 {
        self.classes.len() as u32
    }

    fn class_id(&self, index: u32) -> ClassId {
        ClassId { address: Addr(index.into()), index: Some(index) }
    }

    fn find_jdk_class(&self, name: &str) -> Option<ClassId> {
        let index = self.classes.iter().position(|class| class.name.as_str() == name)?;
        Some(self.class_id(index as u32))
    }

    fn class_name(&self, class: ClassId) -> Result<&Text> {
        Ok(&self.class_with(class).name)
    }

    fn class_is(&self, class: ClassId, internal_name: &str) -> bool {
        self.class_with(class).name.as_str() == internal_name.replace('/', ".")
    }

    fn class_kind(&self, class: ClassId) -> ClassKind {
        self.class_with(class).kind
    }

    fn superclass(&self, class: ClassId) -> Option<ClassId> {
        self.class_with(class).superclass.map(|index| self.class_id(index))
    }

    fn loader(&self, _: ClassId) -> Result<Addr> {
        Ok(Addr::NULL)
    }

    fn mirror(&self, class: ClassId) -> Result<Addr> {
        Ok(self.class_with(class).mirror)
    }

    fn declared_fields(&self, class: ClassId) -> Result<&[Field]> {
        Ok(&self.class_with(class).fields)
    }

    fn check_fields(&self, _: ClassId) -> Result<()> {
        Ok(())
    }

    fn class_of(&self, object: Addr) -> Result<ClassId> {
        Ok(self.class_id(self.at(object)?.class))
    }

    fn size(&self, object: Object<'_>) -> Result<u64> {
        Ok(self.at(object.address)?.size)
    }

    fn length(&self, object: Object<'_>) -> Result<Option<u32>> {
        Ok(self.at(object.address)?.length)
    }

    fn read(&self, object: Addr, field: &Field) -> Result<Value> {
        self.slot(object, field.offset)
    }

    fn element(&self, array: Object<'_>, index: u32) -> Result<Value> {
        self.slot(array.address, HEADER + SLOT * u64::from(index))
    }

    fn elements(&self, _: Object<'_>, count: u32) -> Result<Cow<'_, [u8]>> {
        Ok(vec![0; count as usize].into())
    }

    fn packing(&self) -> Packing {
        Packing { header: HEADER, reference: SLOT, alignment: SLOT, fills_holes: true, array_start: 1 }
    }

    fn mirrored(&self, mirror: Object<'_>) -> Result<Option<ClassId>> {
        let index = self.classes.iter().position(|class| class.mirror == mirror.address);
        Ok(index.map(|index| self.class_id(index as u32)))
    }

    fn string(&self, string: Addr, limit: u32) -> Result<Option<StringData<'_>>> {
        let text = self.at(string)?.text.as_bytes();
        let bytes = text[..text.len().min(limit as usize)].into();
        let length = text.len() as u32;
        Ok(Some(StringData {
            array: string,
            is_utf16: false,
            bytes,
            length,
            own_size: HEADER,
            array_size: 0,
        }))
    }
}

impl Image for Handmade {
    fn objects(&self) -> Result<&dyn Objects> {
        Ok(self)
    }

    fn empty_set(&self) -> Result<ObjectSet> {
        Ok(ObjectSet::covering(self.space.iter().map(|space| space.bottom..space.top), SLOT))
    }

    fn spaces(&self) -> Result<&[Space]> {
        Ok(&self.space)
    }

    fn walk<'j>(
        &self,
        among: Among<'_>,
        _: &dyn Progress,
        make: &(dyn Fn() -> Box<dyn Job + 'j> + Sync),
        consume: &mut dyn FnMut(Box<dyn Job + 'j>) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        let mut job = make();
        for (&address, object) in &self.objects {
            let is_wanted = match among {
                Among::All | Among::AllAndDead => true,
                Among::Within(runs) => runs.iter().any(|run| run.contains(&address)),
                Among::Only(set) => set.contains(address),
            };
            if is_wanted {
                job.object(Found {
                    address,
                    size: object.size,
                    class: object.class,
                    space: &self.space[0],
                    bytes: &[],
                });
            }
        }
        job.finish();
        consume(job)?;
        Ok(Vec::new())
    }

    fn references(&self) -> Result<Box<dyn References + '_>> {
        Ok(Box::new(self))
    }

    fn roots(&self, _: ThreadScope, _: &dyn Progress) -> Result<Vec<Root>> {
        Ok(self.roots.clone())
    }

    fn reachable(&self, progress: &dyn Progress) -> Result<&ObjectSet> {
        cached(&self.live, || super::reach::trace(self, progress))
    }

    fn backtraces(&self) -> Result<Box<dyn Backtraces + '_>> {
        bail!("a handmade heap has no backtraces")
    }

    fn root_names(&self) -> Result<Box<dyn RootNames + '_>> {
        Ok(Box::new(self))
    }

    fn threads(&self, _: ThreadScope, _: &dyn Progress) -> Result<Box<dyn Threads + '_>> {
        Ok(Box::new(self))
    }
}

impl References for &Handmade {
    fn each(
        &self,
        sources: Sources<'_>,
        strength: Strength,
        visit: &mut dyn FnMut(&[Reference]),
    ) -> Vec<(Addr, Error)> {
        for source in 0..sources.count() as u32 {
            let object = &self.objects[&sources.address(source)];
            if strength == Strength::Strong && object.class == self.index_of("java.lang.ref.Reference") {
                continue;
            }
            let targets = object.slots.values().filter_map(|value| value.reference());
            visit(&targets.map(|target| Reference { source, target }).collect::<Vec<_>>());
        }
        Vec::new()
    }
}

impl RootNames for &Handmade {
    fn storage(&self, index: u32) -> String {
        format!("storage {index}")
    }

    fn thread(&self, index: u32) -> String {
        format!("thread {}", self.name(index as usize))
    }

    fn local(&self, _: u32, frame: u32, _: Addr) -> String {
        format!("a local of frame {frame}")
    }

    fn in_chunk(&self, chunk: Object<'_>, _: Addr) -> Result<Via> {
        bail!("{} is no stack chunk", chunk.address)
    }

    fn holds_for(&self, _: Addr) -> bool {
        false
    }
}

impl Threads for &Handmade {
    fn count(&self) -> usize {
        self.threads.len()
    }

    fn thread(&self, index: usize) -> Thread<'_> {
        let HandmadeThread { object, status, .. } = self.threads[index];
        let class = Class::new(*self, self.class_id(self.index_of("java.lang.Thread")));
        Thread { object: Some(Object { class, address: object }), is_virtual: false, carrier: None, status }
    }

    fn name(&self, index: usize) -> Text {
        Threads::thread(self, index).object.expect("it has one").thread_name().expect("it has one")
    }

    fn stack(&self, index: usize) -> ThreadStack<'_> {
        let call = Call { method: &self.place, bytecode_index: None };
        let locks =
            self.threads[index].locks.iter().map(|&(object, relation)| LockRef { object, relation, call: 0 });
        ThreadStack { calls: vec![call], locks: locks.collect(), problem: None }
    }

    fn locals(&self, _: usize, _: &dyn Fn(usize) -> bool) -> Vec<Variable> {
        Vec::new()
    }

    fn monitor_owner(&self, _: Addr) -> Result<Option<usize>> {
        Ok(None)
    }
}

/// The constructor of the class of this name.
impl Method for Text {
    fn class(&self) -> Addr {
        Addr(OBJECT.into())
    }

    fn class_name(&self) -> &Text {
        self
    }

    fn address(&self) -> Addr {
        Addr::NULL
    }

    fn name(&self) -> &Text {
        self
    }

    fn file(&self) -> Option<&Text> {
        None
    }

    fn is_native(&self) -> bool {
        false
    }

    fn line_at(&self, _: Option<u32>) -> Option<u32> {
        None
    }
}

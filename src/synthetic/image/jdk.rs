//! As much of the JDK's class library as the commands look at.

use super::Jvm;
use super::classes::OBJECT;

/// Each class's name, superclass and fields.
#[rustfmt::skip]
const CLASSES: &[(&str, &str, &[&str])] = &[
    (OBJECT, OBJECT, &[]),
    ("java/lang/Class", OBJECT, &["name Ljava/lang/String;", "injected klass J", "injected oop_size I"]),
    ("java/lang/String", OBJECT, &["coder B", "value [B", "hash I"]),
    ("java/lang/Integer", OBJECT, &["value I"]),
    ("java/lang/ClassLoader", OBJECT, &["parent Ljava/lang/ClassLoader;"]),
    ("java/lang/System", OBJECT, &["static props Ljava/util/Properties;"]),
    ("java/lang/Thread", OBJECT, &[
        "tid J", "name Ljava/lang/String;", "priority I", "daemon Z", "threadStatus I",
        "parkBlocker Ljava/lang/Object;", "threadLocals Ljava/lang/Object;",
        "inheritableThreadLocals Ljava/lang/Object;", "contextClassLoader Ljava/lang/ClassLoader;",
    ]),
    ("java/lang/ref/Reference", OBJECT, &[
        "generic referent Ljava/lang/Object;", "queue Ljava/lang/Object;", "next Ljava/lang/ref/Reference;",
        "discovered Ljava/lang/ref/Reference;",
    ]),
    ("java/lang/ref/SoftReference", "java/lang/ref/Reference", &["timestamp J"]),
    ("java/lang/ref/WeakReference", "java/lang/ref/Reference", &[]),
    ("java/lang/ref/PhantomReference", "java/lang/ref/Reference", &[]),
    ("java/lang/ref/FinalReference", "java/lang/ref/Reference", &[]),
    ("jdk/internal/vm/FillerObject", OBJECT, &[]),
    ("java/util/ArrayList", OBJECT, &["size I", "elementData [Ljava/lang/Object;"]),
    ("java/util/HashMap", OBJECT, &["generic table [Ljava/util/HashMap$Node;", "size I"]),
    ("java/util/HashMap$Node", OBJECT, &[
        "key Ljava/lang/Object;", "value Ljava/lang/Object;", "next Ljava/util/HashMap$Node;",
    ]),
    ("java/util/Properties", OBJECT, &["map Ljava/util/HashMap;", "defaults Ljava/util/Properties;"]),
    (SYNCHRONIZER, OBJECT, &["exclusiveOwnerThread Ljava/lang/Thread;"]),
    ("java/util/concurrent/locks/ReentrantLock$NonfairSync", SYNCHRONIZER, &["state I"]),
];
const SYNCHRONIZER: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";

impl Jvm {
    pub(super) fn load_jdk(&mut self) {
        self.use_loader(0);
        for (name, parent, fields) in CLASSES {
            self.subclass(name, parent, fields);
        }
        for class in ["[B", "[C", "[I", "[J", "[Ljava/lang/Object;"] {
            self.array_class(class);
        }
        for name in ["Object", "String", "Class"] {
            let member = format!("vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]");
            self.put_static(&member, self.klass(&format!("java/lang/{name}")));
        }
        for name in ["klass", "oop_size"] {
            let offset = self.field("java/lang/Class", name).offset;
            self.put_static(&format!("java_lang_Class::_{name}_offset"), offset);
        }
    }

    pub fn string(&mut self, text: &str) -> u64 {
        let is_utf16 = text.chars().any(|character| character > '\u{ff}');
        let bytes: Vec<u64> = if is_utf16 {
            text.encode_utf16().flat_map(u16::to_le_bytes).map(u64::from).collect()
        } else {
            text.chars().map(u64::from).collect()
        };
        let value = self.array_of("[B", &bytes);
        self.object("java/lang/String", &[("value", value), ("coder", is_utf16.into())])
    }

    pub fn list(&mut self, elements: &[u64]) -> u64 {
        let array = self.array_of("[Ljava/lang/Object;", elements);
        self.object("java/util/ArrayList", &[("elementData", array), ("size", elements.len() as u64)])
    }

    /// A `HashMap` with two entries in each bucket.
    pub fn map(&mut self, entries: &[(u64, u64)]) -> u64 {
        let mut buckets = vec![0; entries.len().div_ceil(2)];
        for (index, &(key, value)) in entries.iter().enumerate().rev() {
            let next = buckets[index / 2];
            buckets[index / 2] =
                self.object("java/util/HashMap$Node", &[("key", key), ("value", value), ("next", next)]);
        }
        let table = self.array_of("[Ljava/util/HashMap$Node;", &buckets);
        self.object("java/util/HashMap", &[("table", table), ("size", entries.len() as u64)])
    }

    pub fn set_properties(&mut self, properties: &[(&str, &str)]) {
        let entries: Vec<_> =
            properties.iter().map(|(name, value)| (self.intern(name), self.string(value))).collect();
        let map = self.map(&entries);
        let properties = self.object("java/util/Properties", &[("map", map)]);
        self.set_static("java/lang/System", "props", properties);
    }

    /// A `ReentrantLock`'s synchronizer that the `java.lang.Thread` at `owner` holds.
    pub fn reentrant_lock(&mut self, owner: u64) -> u64 {
        let fields = [("exclusiveOwnerThread", owner), ("state", 1)];
        self.object("java/util/concurrent/locks/ReentrantLock$NonfairSync", &fields)
    }
}

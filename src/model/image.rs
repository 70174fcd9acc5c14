//! The two traits that a source of Java objects implements.

use super::{
    Among, Class, ClassId, ClassKind, Field, Gap, Job, Object, ObjectSet, References, Root, RootNames, Space,
    ThreadScope, Threads, Value,
};
use crate::layout::{ArrayShape, Packing};
use crate::{Addr, Problems, Progress, Result, Text};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

/// Classes, and objects one at a time. [`Class`] and [`Object`] are the convenient way to use it.
pub trait Objects: Sync {
    /// Where a loss is reported.
    fn problems(&self) -> &Problems;

    /// The loaded classes have the indexes below this.
    fn class_count(&self) -> u32;
    fn class_id(&self, index: u32) -> ClassId;
    /// The JDK's class of this name, if it is loaded.
    fn find_jdk_class(&self, name: &str) -> Option<ClassId>;
    /// The classes of this name, in any spelling.
    fn find_classes(&self, name: &str) -> Vec<ClassId> {
        let wanted = crate::vm::internal_name(name);
        let has_it = |&id: &ClassId| matches!(self.class_name(id), Ok(own) if crate::vm::internal_name(own.as_str()) == wanted);
        (0..self.class_count()).map(|index| self.class_id(index)).filter(has_it).collect()
    }

    /// As `Class.getName()` gives it.
    fn class_name(&self, class: ClassId) -> Result<&Text>;
    /// Whether it has this name, spelled as in a class file.
    fn class_is(&self, class: ClassId, internal_name: &str) -> bool;
    fn class_kind(&self, class: ClassId) -> ClassKind;
    fn superclass(&self, class: ClassId) -> Option<ClassId>;
    /// Its `ClassLoader` object; null for the bootstrap loader.
    fn loader(&self, class: ClassId) -> Result<Addr>;
    /// Its `java.lang.Class` object, from which its static fields are read.
    fn mirror(&self, class: ClassId) -> Result<Addr>;
    fn declared_fields(&self, class: ClassId) -> Result<&[Field]>;

    /// Fails if its instance fields, taken together, cannot be right.
    fn check_fields(&self, class: ClassId) -> Result<()>;

    fn class_of(&self, object: Addr) -> Result<ClassId>;
    fn size(&self, object: Object<'_>) -> Result<u64>;
    /// `None` unless it is an array.
    fn length(&self, object: Object<'_>) -> Result<Option<u32>>;
    fn read(&self, object: Addr, field: &Field) -> Result<Value>;
    fn element(&self, array: Object<'_>, index: u32) -> Result<Value>;
    /// The first `count` elements of a primitive array, little-endian.
    fn elements(&self, array: Object<'_>, count: u32) -> Result<Cow<'_, [u8]>>;
    fn packing(&self) -> Packing;

    /// Whether a field's offset is its place in the object.
    fn knows_offsets(&self) -> bool {
        true
    }

    /// Where an array class has its elements, if the image records that.
    fn array_shape(&self, _: ClassId) -> Option<ArrayShape> {
        None
    }

    /// Memory outside the heap, such as a direct buffer's. `None` if the image has none.
    fn native_bytes(&self, _start: Addr, _length: u64) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(None)
    }

    /// The loaded class that a `java.lang.Class` object stands for.
    fn mirrored(&self, mirror: Object<'_>) -> Result<Option<ClassId>>;
    /// Up to `limit` characters of a String; `None` while its constructor has not given it an array.
    fn string(&self, string: Addr, limit: u32) -> Result<Option<StringData<'_>>>;
}

/// A whole JVM at one moment.
pub trait Image: Sync {
    fn objects(&self) -> Result<&dyn Objects>;

    /// An empty set that has room for each of its objects.
    fn empty_set(&self) -> Result<ObjectSet>;

    /// Where its objects lie, in address order.
    fn spaces(&self) -> Result<&[Space]>;

    /// Shows the objects to jobs from `make`, on all cores. `consume` gets the finished
    /// jobs in address order. [`scan`](super::scan) is the convenient way to call it.
    fn walk<'j>(
        &self,
        among: Among<'_>,
        progress: &dyn Progress,
        make: &(dyn Fn() -> Box<dyn Job + 'j> + Sync),
        consume: &mut dyn FnMut(Box<dyn Job + 'j>) -> Result<()>,
    ) -> Result<Vec<Gap>>;

    fn references(&self) -> Result<Box<dyn References + '_>>;

    /// The strong GC roots: the most telling first, then those of running methods, and the guesses last.
    fn roots(&self, scope: ThreadScope, progress: &dyn Progress) -> Result<Vec<Root>>;

    /// The objects that are strongly reachable.
    fn reachable(&self, progress: &dyn Progress) -> Result<&ObjectSet>;
    fn root_names(&self) -> Result<Box<dyn RootNames + '_>>;

    fn threads(&self, scope: ThreadScope, progress: &dyn Progress) -> Result<Box<dyn Threads + '_>>;

    /// By `ClassLoader` object, with null for the bootstrap loader. `None` if the image does not tell.
    fn metaspace_by_loader(&self) -> Result<Option<FxHashMap<Addr, MetaspaceUse>>> {
        Ok(None)
    }

    fn backtraces(&self) -> Result<Box<dyn Backtraces + '_>>;

    /// For each class, how many objects it has and their bytes, if that is known without a walk.
    fn census(&self) -> Option<Vec<(u64, u64)>> {
        None
    }
}

/// In bytes, as `jcmd VM.classloader_stats` has them.
#[derive(Clone, Copy, Default)]
pub struct MetaspaceUse {
    pub chunks: u64,
    pub blocks: u64,
    /// The chunks of its hidden classes, which each have their own.
    pub of_hidden_classes: u64,
}

/// Reads the VM's own record of where a Throwable was made.
pub trait Backtraces: Sync {
    fn lines(&self, backtrace: Object<'_>) -> Result<Vec<Arc<TraceLine>>>;
}

/// What a `StackTraceElement` holds.
#[derive(PartialEq, Eq, Hash)]
pub struct TraceLine {
    pub class: Text,
    pub method: Text,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub is_native: bool,
    /// As in `java.base`.
    pub module: Option<Text>,
}

/// What a String holds.
pub struct StringData<'a> {
    pub array: Addr,
    pub is_utf16: bool,
    pub bytes: Cow<'a, [u8]>,
    /// In characters, whatever the limit was.
    pub length: u32,
    /// The bytes that the String itself takes, and those that its array takes.
    pub own_size: u64,
    pub array_size: u64,
}

impl StringData<'_> {
    pub fn text(&self) -> Text {
        if self.is_utf16 { Text::from_utf16le(&self.bytes) } else { Text::from_latin1(&self.bytes) }
    }
}

impl<'a> dyn Objects + 'a {
    /// The loaded classes, in the order of their indexes.
    pub fn classes(&'a self) -> impl DoubleEndedIterator<Item = Class<'a>> + ExactSizeIterator {
        (0..self.class_count()).map(|index| self.class(index))
    }

    pub fn class(&'a self, index: u32) -> Class<'a> {
        Class::new(self, self.class_id(index))
    }

    pub fn jdk_class(&'a self, name: &str) -> Option<Class<'a>> {
        self.find_jdk_class(name).map(|id| Class::new(self, id))
    }

    pub fn object(&'a self, address: Addr) -> Result<Object<'a>> {
        Ok(Object { class: Class::new(self, self.class_of(address)?), address })
    }

    /// The same, for a reference that may be null.
    pub fn follow(&'a self, address: Addr) -> Result<Option<Object<'a>>> {
        address.non_null().map(|address| self.object(address)).transpose()
    }

    /// What a reference leads to, in a few words, or why that cannot be told.
    pub fn describe(&'a self, value: Value) -> Option<String> {
        let description = self.object(value.reference()?).and_then(Object::describe);
        Some(description.unwrap_or_else(|cause| format!("({cause})")))
    }

    /// The JDK's own class loaders live as long as the JVM. Null stands for the bootstrap loader.
    pub fn is_built_in_loader(&'a self, loader: Addr) -> Result<bool> {
        const PREFIXES: [&str; 2] = ["jdk.internal.loader.ClassLoaders$", "sun.misc.Launcher$"];
        let Some(loader) = self.follow(loader)? else { return Ok(true) };
        let name = loader.class.name()?.as_str();
        Ok(PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
    }
}

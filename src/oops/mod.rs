//! Java objects: fields, arrays, Strings, the StringTable, headers in context. Knows nothing of collectors.

mod archived_strings;
mod chunk;
mod header;
mod monitor;
mod object;
mod string_table;
mod strings;
mod thread;
mod value;

pub use chunk::Chunk;
pub use header::Header;
pub use monitor::{Monitor, Owner};
pub use object::Object;
pub use string_table::{Interned, StringTable};
pub use strings::Characters;
pub use value::Value;

use crate::error::Fault;
use crate::layout::Shape;
use crate::vm::{Class, Classes, Vm};
use crate::{Addr, Result, Text};
use rustc_hash::FxHashMap;
use std::ops::Deref;
use std::sync::OnceLock;

/// A [`Vm`], with what has been learnt of its objects.
pub struct Jvm {
    vm: Vm,
    known: OnceLock<Result<Known>>,
}

impl Deref for Jvm {
    type Target = Vm;

    fn deref(&self) -> &Vm {
        &self.vm
    }
}

impl Jvm {
    pub fn new(vm: Vm) -> Self {
        Self { vm, known: OnceLock::new() }
    }

    pub fn java(&self) -> Result<Java<'_>> {
        let classes = self.vm.classes()?;
        let known = self.known.get_or_init(|| Known::resolve(classes)).as_ref().map_err(Clone::clone)?;
        Ok(Java { jvm: self, classes, known })
    }

    /// Once [`Self::java`] has given it. This is quick enough for each read of a field.
    #[inline]
    pub fn known_java(&self) -> Option<Java<'_>> {
        let Some(Ok(known)) = self.known.get() else { return None };
        Some(Java { jvm: self, classes: self.vm.known_classes()?, known })
    }
}

/// The classes whose objects need special care.
struct Known {
    strings: strings::Layout,
    mirror: Addr,
    /// Offsets in a mirror: its size in words, and the class that it stands for.
    mirror_size: u64,
    mirror_class: u64,
    stack_chunk: Option<chunk::Layout>,
    /// Each object's monitor, where the JVM keeps them in a table.
    monitors: OnceLock<Result<FxHashMap<Addr, Addr>>>,
    modules: crate::AddrCache<Option<Text>>,
}

impl Known {
    fn resolve(classes: Classes<'_>) -> Result<Self> {
        let vm = classes.vm();
        vm.check_objects_are_readable()?;
        let has_virtual_threads = vm.structs.has("JavaThread::_vthread");
        let chunk = if has_virtual_threads { classes.find("jdk.internal.vm.StackChunk") } else { None };
        Ok(Self {
            strings: strings::Layout::resolve(classes)?,
            mirror: vm.well_known("Class")?,
            mirror_size: vm.global("java_lang_Class::_oop_size_offset")?,
            mirror_class: vm.global("java_lang_Class::_klass_offset")?,
            stack_chunk: chunk.map(chunk::Layout::resolve).transpose()?,
            monitors: OnceLock::new(),
            modules: crate::AddrCache::default(),
        })
    }
}

/// The way in to a JVM's objects.
#[derive(Clone, Copy)]
pub struct Java<'a> {
    pub jvm: &'a Jvm,
    pub classes: Classes<'a>,
    known: &'a Known,
}

impl<'a> Java<'a> {
    #[inline]
    pub fn vm(self) -> &'a Vm {
        self.classes.vm()
    }

    #[inline]
    pub fn is_mirror(self, class: Class<'_>) -> bool {
        class.address() == self.known.mirror
    }

    #[inline]
    pub fn is_stack_chunk(self, class: Class<'_>) -> bool {
        self.known.stack_chunk.as_ref().is_some_and(|chunk| chunk.class == class.address())
    }

    /// The size of an object of `class`. `int_at` reads 32 bits at an offset in that object.
    pub fn size_of(self, class: Class<'_>, int_at: impl Fn(u64) -> Result<u32, Fault>) -> Result<u64, Fault> {
        let vm = self.vm();
        let known = self.known;
        let word = vm.word_size();
        Ok(match (class.shape(), &known.stack_chunk) {
            (Shape::Array(array), _) => vm.format.array_size(array, int_at(vm.format.size())?),
            (Shape::Instance { size }, _) if self.is_mirror(class) => {
                vm.format.align((u64::from(int_at(known.mirror_size)?) * word).max(size.into()))
            }
            (Shape::Instance { size }, Some(chunk)) if chunk.class == class.address() => vm.format.align(
                u64::from(size)
                    + crate::layout::chunk_stack_size(int_at(chunk.size)?, word, vm.references.size),
            ),
            (Shape::Instance { size }, _) => vm.format.align(size.into()),
        })
    }
}

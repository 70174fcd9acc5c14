//! One class.

use super::class_table::Entry;
use super::names::{binary_name, is_filler_name, source_name};
use super::{Classes, Vm, quirks};
use crate::error::bail;
use crate::layout::{BasicType, Lock, Mark, Shape};
use crate::{Addr, Result, Text};

/// Deeper than any real class hierarchy.
const DEEPEST: usize = 4096;

#[derive(Clone, Copy)]
pub struct Class<'a> {
    pub classes: Classes<'a>,
    pub(super) entry: &'a Entry,
}

impl PartialEq for Class<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl<'a> Class<'a> {
    #[inline]
    pub fn vm(self) -> &'a Vm {
        self.classes.vm()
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

    /// Before hidden classes, the JVM told anonymous classes of one name apart by a suffix that it did not
    /// store.
    fn anonymous_suffix(self) -> Result<String> {
        let vm = self.vm();
        if vm.structs.has("ClassLoaderData::_has_class_mirror_holder") || self.is_array() {
            return Ok(String::new());
        }
        let is_anonymous = if vm.structs.has("ClassLoaderData::_next") {
            self.classes.is_for_one_class(self.loader_data()?)?
        } else {
            vm.read(self.address(), "InstanceKlass::_misc_flags")? & quirks::JDK7_ANONYMOUS_CLASS != 0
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
        if let Some(known) = self.entry.parent.get() {
            return known.map(|index| self.classes.by_index(index));
        }
        let parent = self.vm().problems().tolerate(self.read_parent())?;
        if parent.is_none_or(|parent| parent.index().is_some()) {
            self.entry.parent.get_or_init(|| parent.and_then(Self::index));
        }
        parent
    }

    fn read_parent(self) -> Result<Option<Self>> {
        let above = |class| -> Result<Option<Self>> {
            let address = self.classes.table.parent.pointer(self.vm().memory(), class)?;
            if address.is_null() { Ok(None) } else { self.classes.expect(address).map(Some) }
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
            Shape::Array(array) if array.element != BasicType::Reference => None,
            Shape::Array(_) => {
                let address = self.vm().pointer(self.address(), "ObjArrayKlass::_bottom_klass")?;
                let bottom = self.classes.expect(address)?;
                if bottom.is_array() { None } else { Some(bottom.address()) }
            }
            Shape::Instance { .. } => Some(self.address()),
        })
    }

    /// The VM's record of its loader. JDK 7 has none.
    pub fn loader_data(self) -> Result<Addr> {
        let class = match self.innermost()? {
            Some(class) => class,
            None => self.vm().well_known("Object")?,
        };
        self.vm().pointer(class, "InstanceKlass::_class_loader_data")
    }

    /// Its `ClassLoader` object; null for the bootstrap loader.
    pub fn loader(self) -> Result<Addr> {
        let vm = self.vm();
        if let Ok(field) = vm.structs.field("ClassLoaderData::_class_loader") {
            let data = self.loader_data()?;
            return if data.is_null() { Ok(Addr::NULL) } else { vm.object_in(data, field) };
        }
        match self.innermost()? {
            Some(class) => vm.pointer(class, "InstanceKlass::_class_loader"),
            None => Ok(Addr::NULL),
        }
    }

    /// The mark word that its new objects get.
    pub fn prototype(self) -> Result<Mark> {
        let vm = self.vm();
        let format = vm.format;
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

//! The loaded classes, by address and by name.

use super::class_table::{Entry, Table};
use super::names::internal_name;
use super::{Class, Vm};
use crate::error::failure;
use crate::layout::Shape;
use crate::{Addr, Harmless, Result};

/// A class that is on no list has a loaded ancestor within this many steps.
const MOST_STRAY_ANCESTORS: usize = 64;

#[derive(Clone, Copy)]
pub struct Classes<'a> {
    vm: &'a Vm,
    pub(super) table: &'a Table,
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

    /// Once [`Self::classes`] has given them.
    #[inline]
    pub fn known_classes(&self) -> Option<Classes<'_>> {
        Some(Classes { vm: self, table: self.classes.peek()? })
    }

    /// The address of `java.lang.Object`, `String` or `Class`, by its simple name.
    pub fn well_known(&self, name: &str) -> Result<Addr> {
        self.global_pointer(&format!(
            "vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]|\
             vmClasses::_klasses[SystemDictionary::{name}_klass_knum]"
        ))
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
    #[inline]
    pub fn at(self, address: Addr) -> Option<Class<'a>> {
        self.loaded_at(address).or_else(|| Some(Class { classes: self, entry: self.stray(address)? }))
    }

    #[cold]
    fn stray(self, address: Addr) -> Option<&'a Entry> {
        let table = self.table;
        let memory = self.vm.memory();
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
        let is_real = ancestors.take(MOST_STRAY_ANCESTORS).any(|class| self.loaded_at(class).is_some())
            && !name.is_empty()
            && name.iter().all(|&byte| byte >= b' ')
            && name.starts_with(b"[") == matches!(entry.shape, Shape::Array(_));
        if is_real { Some(table.strays.insert(address, Box::new(entry))) } else { None }
    }

    /// Whether the class at `address` ought to be among the loaded ones, going by its loader.
    pub(super) fn has_live_loader(self, address: Addr) -> Result<bool> {
        let loaders = &self.table.loaders;
        Ok(loaders.is_empty()
            || loaders.contains(&self.vm.pointer(address, "InstanceKlass::_class_loader_data")?))
    }

    /// Whether a `ClassLoaderData` belongs to one hidden or anonymous class, and not to a loader.
    pub fn is_for_one_class(self, data: Addr) -> Result<bool> {
        let vm = self.vm;
        let flag = "ClassLoaderData::_has_class_mirror_holder|ClassLoaderData::_is_unsafe_anonymous";
        if vm.structs.has(flag) {
            return Ok(vm.read(data, flag)? != 0);
        }
        // JDK 8 exports no flag, but a loader knows which record is its own.
        let loader = vm.pointer(data, "ClassLoaderData::_class_loader")?;
        let own = if loader.is_null() {
            self.well_known("Object")?.loader_data()?
        } else {
            vm.memory().pointer(loader + self.well_known("ClassLoader")?.field("loader_data")?.offset)?
        };
        Ok(own != data)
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
            let problems = self.vm.problems();
            let Some(bytes) = problems.tolerate(class.symbol_bytes()) else { return false };
            if !bytes.starts_with(&stem[..stem_length]) {
                return false;
            }
            *bytes == *wanted.as_bytes()
                || problems.tolerate(class.name()).is_some_and(|name| internal_name(name.as_str()) == wanted)
        })
    }

    /// The JDK's class of this name, if it is loaded.
    pub fn find(self, name: &str) -> Option<Class<'a>> {
        self.named(name).find(|class| self.vm.problems().tolerate(class.loader()) == Some(Addr::NULL))
    }
}

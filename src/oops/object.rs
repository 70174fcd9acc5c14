//! One Java object.

use super::{Java, Value};
use crate::error::{Fault, bail, failure};
use crate::layout::{ArrayShape, Mark, MarkFormat, Shape};
use crate::vm::{Class, JavaField};
use crate::{Addr, Harmless, Result, Text};

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub java: Java<'a>,
    pub class: Class<'a>,
    pub address: Addr,
}

impl<'a> Java<'a> {
    /// The class that the header at `address` names, whether or not there is such a class.
    #[inline(always)]
    pub fn class_address(self, address: Addr) -> Result<Addr, Fault> {
        let format = &self.vm().format;
        let memory = self.vm().memory();
        let offset = format.size() - 8;
        let mut word = memory.u64(address + offset)?;
        if format.mark.class_shift.is_some() && MarkFormat::is_forwarded(word) {
            // A copying collector overwrites all of a compact header. A sliding one spares the class.
            if let Some(copy) = memory.u64(MarkFormat::pointer_in(word) + offset).guess()
                && !MarkFormat::is_forwarded(copy)
                && !MarkFormat::is_self_forwarded(word)
            {
                word = copy;
            }
        }
        Ok(format.class_address(word >> format.class_bits_shift()))
    }

    /// Whether a collector that is at work has copied the object at `address` elsewhere.
    pub fn is_copied(self, address: Addr) -> bool {
        self.vm().problems().tolerate(self.vm().is_collecting()) == Some(true)
            && self.vm().memory().word(address).guess().is_some_and(MarkFormat::is_forwarded)
    }

    /// The object that a reference in the target names.
    #[inline]
    pub fn object(self, address: Addr) -> Result<Object<'a>> {
        let class = self.classes.at(self.class_address(address)?);
        let class = class
            .ok_or_else(|| failure!("there is no object at {address}: its class pointer names no class"))?;
        Ok(Object { java: self, class, address })
    }

    /// The same, for a reference that may be null.
    pub fn follow(self, address: Addr) -> Result<Option<Object<'a>>> {
        if address.is_null() { Ok(None) } else { self.object(address).map(Some) }
    }

    /// The module of the class at `class` as stack traces spell it, `java.base@21`, if that has a name.
    pub fn module_of(self, class: Addr) -> Option<&'a Text> {
        if let Some(known) = self.known.modules.get(class) {
            return known.as_ref();
        }
        let name = self.vm().problems().tolerate(self.read_module_of(class))?;
        self.known.modules.insert(class, name).as_ref()
    }

    fn read_module_of(self, class: Addr) -> Result<Option<Text>> {
        let follow = |start: Object<'a>, path: &[&str]| -> Result<Option<Object<'a>>> {
            let mut object = start;
            for field in path {
                if !object.has(field) {
                    return Ok(None);
                }
                let Some(child) = object.child(field)? else { return Ok(None) };
                object = child;
            }
            Ok(Some(object))
        };
        let mirror = self.object(self.classes.expect(class)?.mirror()?)?;
        let Some(name) = follow(mirror, &["module", "name"])? else { return Ok(None) };
        let name = self.string(name.address)?;
        let version = follow(mirror, &["module", "descriptor", "version", "version"])?
            .or(follow(mirror, &["module", "descriptor", "rawVersionString"])?);
        Ok(Some(match version {
            Some(version) => format!("{}@{}", name.as_str(), self.string(version.address)?.as_str()).into(),
            None => name,
        }))
    }
}

impl<'a> Object<'a> {
    pub fn mark(self) -> Result<Mark, Fault> {
        let vm = self.java.vm();
        Ok(vm.format.mark.decode(vm.memory().word(self.address)?))
    }

    pub fn size(self) -> Result<u64, Fault> {
        self.java.size_of(self.class, |offset| self.java.vm().memory().u32(self.address + offset))
    }

    /// An array's shape and length.
    #[inline]
    pub fn array(self) -> Result<Option<(ArrayShape, u32)>, Fault> {
        let Shape::Array(shape) = self.class.shape() else { return Ok(None) };
        let vm = self.java.vm();
        Ok(Some((shape, vm.memory().u32(self.address + vm.format.size())?)))
    }

    pub fn length(self) -> Result<Option<u32>, Fault> {
        Ok(self.array()?.map(|(_, length)| length))
    }

    pub fn element(self, index: u32) -> Result<Value> {
        match self.array()? {
            Some((shape, length)) if index < length => {
                Ok(self.java.value(self.address + shape.offset_of(index), shape.element)?)
            }
            Some((_, length)) => {
                bail!("index {index} is out of bounds: the array at {} has length {length}", self.address)
            }
            None => bail!("{} is a {}, not an array", self.address, self.class.name()?),
        }
    }

    pub fn read(self, field: &JavaField) -> Result<Value, Fault> {
        self.java.value(self.address + field.offset, field.kind)
    }

    pub fn has(self, name: &str) -> bool {
        self.java.vm().problems().tolerate(self.class.find_field(name, false)).flatten().is_some()
    }

    pub fn get(self, name: &str) -> Result<Value> {
        Ok(self.read(self.class.field(name)?)?)
    }

    /// The object that a field refers to.
    pub fn child(self, name: &str) -> Result<Option<Self>> {
        self.java.follow(self.get(name)?.reference().unwrap_or_default())
    }

    /// The class that a `java.lang.Class` object stands for. `None` for other objects, and for `int.class`.
    pub fn mirrored(self) -> Result<Option<Class<'a>>> {
        if !self.java.is_mirror(self.class) {
            return Ok(None);
        }
        Ok(self.java.classes.loaded_at(self.mirrored_address()?))
    }

    /// Whether this mirror stands for no class, as `int.class` does.
    pub fn is_primitive_mirror(self) -> Result<bool> {
        Ok(self.mirrored_address()?.is_null())
    }

    fn mirrored_address(self) -> Result<Addr, Fault> {
        let vm = self.java.vm();
        let slot = self.address + self.java.known.mirror_class;
        // On JDK 7 a class is an object, so this is a reference.
        match vm.structs.size("klassOopDesc") {
            Ok(_) => vm.references.field(vm.memory(), slot),
            Err(_) => vm.memory().pointer(slot),
        }
    }
}

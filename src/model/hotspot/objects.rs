//! HotSpot's classes and objects as the model's.

use crate::error::bail;
use crate::layout::{ArrayShape, Packing, Shape};
use crate::model::{self, ClassId, ClassKind, Field, Objects, StringData, Value};
use crate::oops::{self, Characters, Java, Jvm};
use crate::vm::Class;
use crate::{Addr, Problems, Result, Text};
use std::borrow::Cow;

impl<'a> Java<'a> {
    pub fn model(self) -> &'a dyn Objects {
        self.jvm
    }

    pub fn model_of(self, class: Class<'_>) -> model::Class<'a> {
        model::Class::new(self.jvm, id_of(class))
    }

    /// HotSpot's own view of one of the model's objects.
    pub fn oop(self, object: model::Object<'_>) -> oops::Object<'a> {
        oops::Object { java: self, class: self.class_with(object.class.id), address: object.address }
    }

    #[inline]
    fn class_with(self, id: ClassId) -> Class<'a> {
        match id.index {
            Some(index) => self.classes.by_index(index),
            None => self.classes.at(id.address).expect("a class that was found once is kept"),
        }
    }
}

impl<'a> oops::Object<'a> {
    pub fn model(self) -> model::Object<'a> {
        model::Object { class: self.java.model_of(self.class), address: self.address }
    }
}

fn id_of(class: Class<'_>) -> ClassId {
    ClassId { address: class.address(), index: class.index() }
}

impl Jvm {
    #[inline]
    fn opened(&self) -> Java<'_> {
        self.known_java().expect("the model is reached only through `Java`")
    }
}

impl Objects for Jvm {
    fn problems(&self) -> &Problems {
        (**self).problems()
    }

    fn class_count(&self) -> u32 {
        self.opened().classes.iter().len() as u32
    }

    fn class_id(&self, index: u32) -> ClassId {
        id_of(self.opened().classes.by_index(index))
    }

    fn find_jdk_class(&self, name: &str) -> Option<ClassId> {
        self.opened().classes.find(name).map(id_of)
    }

    fn find_classes(&self, name: &str) -> Vec<ClassId> {
        self.opened().classes.named(name).map(id_of).collect()
    }

    fn class_name(&self, class: ClassId) -> Result<&Text> {
        self.opened().class_with(class).name()
    }

    fn class_is(&self, class: ClassId, internal_name: &str) -> bool {
        self.opened().class_with(class).is(internal_name)
    }

    fn class_kind(&self, class: ClassId) -> ClassKind {
        let java = self.opened();
        let class = java.class_with(class);
        match class.shape() {
            Shape::Array(array) => ClassKind::Array(array.element),
            _ if java.is_string(class) => ClassKind::String,
            _ if java.is_mirror(class) => ClassKind::Mirror,
            _ if java.is_stack_chunk(class) => ClassKind::StackChunk,
            Shape::Instance { .. } => ClassKind::Plain,
        }
    }

    fn superclass(&self, class: ClassId) -> Option<ClassId> {
        self.opened().class_with(class).parent().map(id_of)
    }

    fn loader(&self, class: ClassId) -> Result<Addr> {
        self.opened().class_with(class).loader()
    }

    fn mirror(&self, class: ClassId) -> Result<Addr> {
        self.opened().class_with(class).mirror()
    }

    fn declared_fields(&self, class: ClassId) -> Result<&[Field]> {
        self.opened().class_with(class).declared_fields()
    }

    fn check_fields(&self, class: ClassId) -> Result<()> {
        self.opened().class_with(class).instance_fields().map(drop)
    }

    fn class_of(&self, object: Addr) -> Result<ClassId> {
        Ok(id_of(self.opened().object(object)?.class))
    }

    fn size(&self, object: model::Object<'_>) -> Result<u64> {
        Ok(self.opened().oop(object).size()?)
    }

    fn length(&self, object: model::Object<'_>) -> Result<Option<u32>> {
        Ok(self.opened().oop(object).length()?)
    }

    fn read(&self, object: Addr, field: &Field) -> Result<Value> {
        Ok(self.opened().value(object + field.offset, field.kind)?)
    }

    fn element(&self, array: model::Object<'_>, index: u32) -> Result<Value> {
        let java = self.opened();
        let Shape::Array(shape) = java.oop(array).class.shape() else {
            bail!("{} is no array", array.address)
        };
        Ok(java.value(array.address + shape.offset_of(index), shape.element)?)
    }

    fn elements(&self, array: model::Object<'_>, count: u32) -> Result<Cow<'_, [u8]>> {
        let Some((shape, length)) = self.opened().oop(array).array()? else {
            bail!("{} is no array", array.address)
        };
        let start = shape.offset_of(0);
        Ok(self.memory().bytes(array.address + start, shape.offset_of(count.min(length)) - start)?)
    }

    fn packing(&self) -> Packing {
        Packing {
            header: self.format.size(),
            reference: self.references.size,
            alignment: self.format.alignment,
            fills_holes: crate::vm::quirks::fields_fill_holes(self.jdk),
            array_start: if crate::vm::quirks::arrays_start_at_a_word(self.jdk) {
                self.word_size()
            } else {
                1
            },
        }
    }

    fn array_shape(&self, class: ClassId) -> Option<ArrayShape> {
        if let Shape::Array(shape) = self.opened().class_with(class).shape() { Some(shape) } else { None }
    }

    fn native_bytes(&self, start: Addr, length: u64) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(Some(self.memory().bytes(start, length)?))
    }

    fn mirrored(&self, mirror: model::Object<'_>) -> Result<Option<ClassId>> {
        Ok(self.opened().oop(mirror).mirrored()?.map(id_of))
    }

    fn string(&self, string: Addr, limit: u32) -> Result<Option<StringData<'_>>> {
        let java = self.opened();
        let Some(array) = java.string_array(string)?.non_null() else { return Ok(None) };
        let all = java.characters(string, array)?;
        let bytes = java.bytes_of(Characters { length: all.length.min(limit), ..all })?;
        let (own_size, array_size) = java.string_sizes(all);
        Ok(Some(StringData {
            array: all.array,
            is_utf16: all.is_utf16,
            bytes,
            length: all.length,
            own_size,
            array_size,
        }))
    }
}

//! One object.

use super::{Class, ClassKind, Field, Objects, Value};
use crate::error::{bail, failure};
use crate::layout::BasicType;
use crate::{Addr, Result, Text};

/// How much of a String a one-line description shows.
const DESCRIBED_CHARACTERS: u32 = 80;
const BOXES: [&str; 8] = ["Boolean", "Character", "Byte", "Short", "Integer", "Long", "Float", "Double"];

pub fn is_box(class_name: &str) -> bool {
    class_name.strip_prefix("java.lang.").is_some_and(|name| BOXES.contains(&name))
}

/// A Java object or array.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Object<'a> {
    /// Its class.
    pub class: Class<'a>,
    /// Where its header is.
    pub address: Addr,
}

impl<'a> Object<'a> {
    pub(crate) fn objects(self) -> &'a dyn Objects {
        self.class.objects
    }

    /// The bytes that it takes itself.
    pub fn size(self) -> Result<u64> {
        self.objects().size(self)
    }

    /// `None` unless it is an array.
    pub fn length(self) -> Result<Option<u32>> {
        self.objects().length(self)
    }

    /// An element of an array.
    pub fn element(self, index: u32) -> Result<Value> {
        match self.length()? {
            Some(length) if index < length => self.objects().element(self, index),
            Some(length) => {
                bail!("index {index} is out of bounds: the array at {} has length {length}", self.address)
            }
            None => bail!("{} is a {}, not an array", self.address, self.class.name()?),
        }
    }

    /// The object that an element refers to.
    pub fn child_at(self, index: u32) -> Result<Option<Self>> {
        self.follow(self.element(index)?)
    }

    /// The value of one of the [`instance_fields`](Class::instance_fields) of its class.
    pub fn read(self, field: &Field) -> Result<Value> {
        self.objects().read(self.address, field)
    }

    pub(crate) fn has(self, name: &str) -> bool {
        self.objects().problems().tolerate(self.class.find_field(name, false)).flatten().is_some()
    }

    /// The value of the instance field of this name.
    pub fn get(self, name: &str) -> Result<Value> {
        match self.class.find_field(name, false)? {
            Some((_, field)) => self.read(field),
            None => bail!("{} has no field {}", self.class.source_name()?, Text::from(name)),
        }
    }

    /// The value of an integer or `boolean` field.
    pub fn integer(self, name: &str) -> Result<i64> {
        self.get(name)?
            .integer()
            .ok_or_else(|| failure!("the field {name} of {} is not an integer", self.address))
    }

    /// The object that a field refers to.
    pub fn child(self, name: &str) -> Result<Option<Self>> {
        self.follow(self.get(name)?)
    }

    /// The object at the end of a path of fields. `None` if one is null, or if its class lacks the field.
    pub(crate) fn descendant(self, path: &[&str]) -> Result<Option<Self>> {
        let mut object = self;
        for name in path {
            let Some((_, field)) = object.class.find_field(name, false)? else { return Ok(None) };
            let Some(child) = object.follow(object.read(field)?)? else { return Ok(None) };
            object = child;
        }
        Ok(Some(object))
    }

    /// The text of the String at the end of such a path.
    pub(crate) fn text_at(self, path: &[&str]) -> Result<Option<Text>> {
        self.descendant(path)?.filter(|it| it.class.kind() == ClassKind::String).map(Self::text).transpose()
    }

    /// The objects in its fields, each with its field.
    pub(crate) fn children(self) -> Result<Vec<(&'a Field, Self)>> {
        let mut children = Vec::new();
        for class in self.class.ancestry() {
            for field in class.declared_fields()? {
                if field.kind == BasicType::Reference
                    && !field.is_static
                    && !field.is_injected
                    && let Some(child) = self.follow(self.read(field)?)?
                {
                    children.push((field, child));
                }
            }
        }
        Ok(children)
    }

    /// The objects in an array.
    pub(crate) fn element_objects(self) -> Result<Vec<Self>> {
        (0..self.length()?.unwrap_or(0)).filter_map(|index| self.child_at(index).transpose()).collect()
    }

    pub(crate) fn follow(self, value: Value) -> Result<Option<Self>> {
        value.reference().map(|address| self.objects().object(address)).transpose()
    }

    /// The class that a `java.lang.Class` object stands for. `None` for other objects, and for `int.class`.
    pub fn mirrored(self) -> Result<Option<Class<'a>>> {
        if self.class.kind() != ClassKind::Mirror {
            return Ok(None);
        }
        Ok(self.objects().mirrored(self)?.map(|id| Class::new(self.objects(), id)))
    }

    /// The text of a String.
    pub fn text(self) -> Result<Text> {
        Ok(self.text_up_to(u32::MAX)?.0)
    }

    /// Up to `limit` characters of a String, and how many it has.
    fn text_up_to(self, limit: u32) -> Result<(Text, u32)> {
        match self.objects().string(self.address, limit)? {
            Some(data) => Ok((data.text(), data.length)),
            None => {
                bail!("the String at {} has no valid array: it is being made, or is damaged", self.address)
            }
        }
    }

    /// What an `Integer` or another box holds.
    pub fn unboxed(self) -> Result<Option<Value>> {
        if is_box(self.class.name()?.as_str()) { self.get("value").map(Some) } else { Ok(None) }
    }

    /// Its class and, for the kinds of object that have one, its value.
    pub fn describe(self) -> Result<String> {
        let class = self.class.source_name()?.to_string();
        Ok(if let Some(length) = self.length()? {
            class.replacen("[]", &format!("[{length}]"), 1)
        } else if self.class.kind() == ClassKind::String {
            match self.text_up_to(DESCRIBED_CHARACTERS)? {
                (text, length) if length > DESCRIBED_CHARACTERS => {
                    format!("\"{text}\"… ({length} characters)")
                }
                (text, _) => format!("\"{text}\""),
            }
        } else if let Some(value) = self.unboxed()? {
            format!("{class} {value}")
        } else if let Some(mirrored) = self.mirrored()? {
            format!("class {}", mirrored.source_name()?)
        } else if self.class.extends("java/lang/Enum") || self.class.extends("java/lang/Thread") {
            format!("{class} {}", self.name()?.quoted(DESCRIBED_CHARACTERS as usize))
        } else if !self.class.extends("java/lang/AbstractStringBuilder")
            && let Some(scalar) = self.scalar()?
        {
            format!(
                "{class} {}",
                scalar.to_string().chars().take(DESCRIBED_CHARACTERS as usize).collect::<String>()
            )
        } else {
            class
        })
    }

    /// The name of a thread or of an enum constant. A subclass's own field of that name is not it.
    pub(crate) fn name(self) -> Result<Text> {
        let Some(name) = self.as_jdk_class().child("name")? else { return Ok(Text::default()) };
        match name.length()? {
            // JDK 7 keeps a thread's name in a char[].
            Some(length) => Ok(Text::from_utf16le(&self.objects().elements(name, length)?)),
            None => name.text(),
        }
    }

    /// This object as an instance of its topmost class below `Object`.
    pub(crate) fn as_jdk_class(self) -> Self {
        let below_object = self.class.ancestry().filter(|class| class.superclass().is_some()).last();
        Self { class: below_object.unwrap_or(self.class), ..self }
    }
}

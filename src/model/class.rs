//! One class.

use super::{Field, Objects, Value};
use crate::error::bail;
use crate::layout::BasicType;
use crate::vm::{is_filler_name, source_name};
use crate::{Addr, Result, Text};
use std::fmt;

/// Deeper than any real class hierarchy.
const DEEPEST: usize = 4096;

/// What an image knows a class by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClassId {
    pub address: Addr,
    /// Its place among the loaded classes; `None` for one that has objects but is not loaded.
    pub index: Option<u32>,
}

/// The kinds of class whose objects are more than their fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClassKind {
    /// Any other class.
    Plain,
    /// An array with such elements.
    Array(BasicType),
    /// `java.lang.String`.
    String,
    /// `java.lang.Class`.
    Mirror,
    /// Its objects hold the frames of virtual threads.
    StackChunk,
}

/// A Java class.
#[derive(Clone, Copy)]
pub struct Class<'a> {
    pub(crate) objects: &'a dyn Objects,
    pub(crate) id: ClassId,
}

impl fmt::Debug for Class<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Ok(name) => write!(f, "{name}"),
            Err(_) => write!(f, "the class at {}", self.address()),
        }
    }
}

impl PartialEq for Class<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<'a> Class<'a> {
    pub(crate) fn new(objects: &'a dyn Objects, id: ClassId) -> Self {
        Self { objects, id }
    }

    /// What the JVM knows it by: its `Klass`.
    pub fn address(self) -> Addr {
        self.id.address
    }

    /// As `Class.getName()` gives it.
    pub fn name(self) -> Result<&'a Text> {
        self.objects.class_name(self.id)
    }

    /// As Java source spells it.
    pub fn source_name(self) -> Result<Text> {
        let name = self.name()?;
        Ok(if self.is_array() { source_name(name.as_str()) } else { name.clone() })
    }

    /// What is special about its objects.
    pub fn kind(self) -> ClassKind {
        self.objects.class_kind(self.id)
    }

    /// Whether its objects are arrays.
    pub fn is_array(self) -> bool {
        matches!(self.kind(), ClassKind::Array(_))
    }

    /// Whether the collector plugs holes with its objects. Before JDK 19 it uses `int[]` and `Object` for
    /// that.
    pub(crate) fn is_filler(self) -> Result<bool> {
        Ok(is_filler_name(self.name()?.as_str()))
    }

    /// `None` for `java.lang.Object`.
    pub fn superclass(self) -> Option<Self> {
        self.objects.superclass(self.id).map(|id| Self::new(self.objects, id))
    }

    /// This class, then its superclasses.
    pub fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |class| class.superclass()).take(DEEPEST)
    }

    /// Whether it has this name, spelled as in a class file: `java/lang/Thread`.
    pub(crate) fn is(self, internal_name: &str) -> bool {
        self.objects.class_is(self.id, internal_name)
    }

    /// Whether it or a superclass has this name.
    pub(crate) fn extends(self, internal_name: &str) -> bool {
        self.ancestry().any(|class| class.is(internal_name))
    }

    /// Its `ClassLoader` object; null for the bootstrap loader.
    pub fn loader(self) -> Result<Addr> {
        self.objects.loader(self.id)
    }

    /// Its `java.lang.Class` object.
    pub fn mirror(self) -> Result<Addr> {
        self.objects.mirror(self.id)
    }

    /// The fields that it declares itself, static ones included.
    pub fn declared_fields(self) -> Result<&'a [Field]> {
        self.objects.declared_fields(self.id)
    }

    /// The fields of an instance by offset, each with the class that declares it.
    pub fn instance_fields(self) -> Result<Vec<(Self, &'a Field)>> {
        self.objects.check_fields(self.id)?;
        let mut fields = Vec::new();
        for class in self.ancestry() {
            let own = class.declared_fields()?.iter().filter(|field| !field.is_static);
            fields.extend(own.map(|field| (class, field)));
        }
        fields.sort_by_key(|(_, field)| field.offset);
        Ok(fields)
    }

    /// The field that `name` means in this class: its own, or the nearest inherited one.
    pub fn find_field(self, name: &str, is_static: bool) -> Result<Option<(Self, &'a Field)>> {
        for class in self.ancestry() {
            if let Some(field) = Field::named(class.declared_fields()?, name, is_static) {
                return Ok(Some((class, field)));
            }
        }
        Ok(None)
    }

    /// The value of a static field that it declares or inherits.
    pub fn static_value(self, name: &str) -> Result<Value> {
        let Some((owner, field)) = self.find_field(name, true)? else {
            bail!("{} has no static field {}", self.source_name()?, Text::from(name));
        };
        self.objects.read(owner.mirror()?, field)
    }
}

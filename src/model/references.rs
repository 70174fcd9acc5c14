//! The references between objects.

use super::{Batch, Class, ClassKind, Found, Object, Value};
use crate::layout::BasicType;
use crate::{Addr, Error, Result, Text};
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    Strong,
    /// The referents of weak, soft and phantom references too.
    Any,
}

/// Some objects whose references are wanted.
#[derive(Clone, Copy)]
pub enum Sources<'s> {
    Walked(Batch<'s>),
    One(Found<'s>),
    At(&'s [Addr]),
}

impl Sources<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Walked(batch) => batch.entries.len(),
            Self::One(_) => 1,
            Self::At(addresses) => addresses.len(),
        }
    }

    pub fn address(self, index: u32) -> Addr {
        match self {
            Self::Walked(batch) => batch.start + batch.entries[index as usize].offset.into(),
            Self::One(object) => object.address,
            Self::At(addresses) => addresses[index as usize],
        }
    }
}

/// One that is not null.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Reference {
    /// The place of its holder among the sources.
    pub source: u32,
    pub target: Addr,
}

pub trait References: Sync {
    /// Gives the references of each source in turn, many at a time. Returns the sources that have more which
    /// cannot be read. That is no loss if they are garbage, so it is for the caller to report.
    #[must_use]
    fn each(
        &self,
        sources: Sources<'_>,
        strength: Strength,
        visit: &mut dyn FnMut(&[Reference]),
    ) -> Vec<(Addr, Error)>;
}

/// How one object refers to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Element(u32),
    Field(Text),
    /// The class's name without its package, and the field's.
    Static {
        class: Text,
        field: Text,
    },
    /// The referent of a weak, soft or phantom reference, or of a finalizer that is not queued.
    WeakReferent,
    /// In a frame of a virtual thread that is not mounted.
    Local(String),
    OwnClass,
    LoadedClass,
    /// The VM keeps it for as long as the holder lives.
    Implied,
}

impl Via {
    pub fn of_static(class: Class<'_>, field: &Text) -> Result<Self> {
        Ok(Self::Static { class: class.name()?.simple_name(), field: field.clone() })
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Element(index) => write!(f, "[{index}]"),
            Self::Field(name) => write!(f, "{name}"),
            Self::Static { class, field } => write!(f, "static {class}.{field}"),
            Self::WeakReferent => f.write_str("referent (not strong)"),
            Self::Local(description) => f.write_str(description),
            Self::OwnClass => f.write_str("(its class)"),
            Self::LoadedClass => f.write_str("(a class that it loaded)"),
            Self::Implied => f.write_str("(held for it by the VM)"),
        }
    }
}

/// How a `java.lang.ref.Reference` holds its referent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Weak,
    /// A `FinalReference` keeps its object only once the collector has made it inactive, by setting `next`. A
    /// backlog of those is a leak like any other.
    OnceInactive,
}

pub(super) const REFERENCE: &str = "java/lang/ref/Reference";

impl Hold {
    pub(super) fn of(class: Class<'_>) -> Option<Self> {
        if class.extends("java/lang/ref/FinalReference") {
            return Some(Self::OnceInactive);
        }
        class.extends(REFERENCE).then_some(Self::Weak)
    }
}

impl Object<'_> {
    fn holds_referent_weakly(self) -> Result<bool> {
        Ok(match Hold::of(self.class) {
            None => false,
            Some(Hold::Weak) => true,
            Some(Hold::OnceInactive) => self.as_jdk_class().get("next")?.reference().is_none(),
        })
    }

    /// Its elements, fields and, if it is a mirror, static fields that refer to `target`.
    pub(crate) fn slots_holding(self, target: Addr) -> Result<Vec<Via>> {
        let wanted = Value::Reference(target);
        let mut slots = Vec::new();
        if self.class.kind() == ClassKind::Array(BasicType::Reference) {
            for index in 0..self.length()?.unwrap_or(0) {
                if self.objects().element(self, index)? == wanted {
                    slots.push(Via::Element(index));
                }
            }
        }
        for (owner, field) in self.class.instance_fields()? {
            if field.kind != BasicType::Reference || self.read(field)? != wanted {
                continue;
            }
            let is_weak =
                field.name.as_str() == "referent" && owner.is(REFERENCE) && self.holds_referent_weakly()?;
            slots.push(if is_weak { Via::WeakReferent } else { Via::Field(field.name.clone()) });
        }
        if let Some(class) = self.mirrored()? {
            for field in class.declared_fields()?.iter().filter(|field| field.is_static) {
                if self.read(field)? == wanted {
                    slots.push(Via::of_static(class, &field.name)?);
                }
            }
        }
        Ok(slots)
    }
}

/// References cross to an analysis this many at a time.
const RUN: usize = 256;

/// References on their way to an analysis.
pub(super) struct Run<'v> {
    references: Vec<Reference>,
    visit: &'v mut dyn FnMut(&[Reference]),
}

impl<'v> Run<'v> {
    pub fn new(visit: &'v mut dyn FnMut(&[Reference])) -> Self {
        Self { references: Vec::with_capacity(RUN), visit }
    }

    #[inline(always)]
    pub fn push(&mut self, source: u32, target: Addr) {
        self.references.push(Reference { source, target });
        if self.references.len() == RUN {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        (self.visit)(&self.references);
        self.references.clear();
    }
}

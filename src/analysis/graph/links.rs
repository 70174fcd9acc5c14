//! The last reference of each shortest path, for work on millions of paths at once.

use super::Paths;
use crate::analysis::graph::Graph;
use crate::layout::BasicType;
use crate::model::{Field, Object, Objects, Value};
use crate::{Addr, Result, Text};
use std::hash::Hash;

/// How an object is reached. Two objects of one collection are reached alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Link {
    /// By the field at this index among the references of a class.
    Field {
        class: u32,
        field: u32,
    },
    Element,
    /// By a root, a static field or the VM. It is named by [`Paths::via`].
    Named {
        number: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Links<'l, 'a> {
    graph: Graph<'a>,
    referrers: &'a [u32],
    /// By class, the fields that hold references.
    fields: &'l [Vec<&'a Field>],
}

pub fn reference_fields(objects: &dyn Objects) -> Result<Vec<Vec<&Field>>> {
    objects
        .classes()
        .map(|own| {
            let mut fields = Vec::new();
            for class in own.ancestry() {
                fields.extend(
                    class
                        .declared_fields()?
                        .iter()
                        .filter(|field| !field.is_static && field.kind == BasicType::Reference),
                );
            }
            Ok(fields)
        })
        .collect()
}

impl<'l, 'a> Links<'l, 'a> {
    pub fn new(paths: &Paths<'a>, fields: &'l [Vec<&'a Field>]) -> Self {
        Self { graph: paths.graph, referrers: paths.referrers, fields }
    }

    pub fn count(self) -> usize {
        self.referrers.len()
    }

    /// `None` for garbage.
    #[inline]
    pub fn number(self, object: Addr) -> Option<u32> {
        self.graph
            .index
            .objects
            .number(object)
            .filter(|&number| self.referrers[number as usize] != super::paths::UNREACHED)
    }

    #[inline]
    pub fn referrer(self, number: u32) -> Option<u32> {
        self.referrers[number as usize].checked_sub(super::paths::FIRST_REFERRER)
    }

    pub fn object(self, number: u32) -> Result<Object<'a>> {
        self.graph.object(number)
    }

    pub fn link(self, number: u32) -> Result<Link> {
        self.link_to(number, self.graph.index.objects.address(number))
    }

    /// The same, where the object's address is at hand.
    pub fn link_to(self, number: u32, address: Addr) -> Result<Link> {
        let Some(referrer) = self.referrer(number) else { return Ok(Link::Named { number }) };
        let source = self.graph.object(referrer)?;
        let Some(class) = source.class.id.index else { return Ok(Link::Named { number }) };
        if source.class.is_array() {
            return Ok(Link::Element);
        }
        let target = Value::Reference(address);
        for (field, own) in (0..).zip(&self.fields[class as usize]) {
            if source.read(own)? == target {
                return Ok(Link::Field { class, field });
            }
        }
        Ok(Link::Named { number })
    }

    pub fn field_name(self, class: u32, field: u32) -> &'a Text {
        &self.fields[class as usize][field as usize].name
    }
}

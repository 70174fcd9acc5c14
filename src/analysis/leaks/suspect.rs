//! A suspect as it is told: with its holder, and the collection in which its objects pile up.

use super::{Lead, SAMPLE};
use crate::analysis::graph::Paths;
use crate::analysis::histogram::Count;
use crate::layout::BasicType;
use crate::model::{ClassKind, Object, Objects};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::collections::BTreeMap;

/// A table, its map, and the set and the wrapper around that.
const DEEPEST_WRAPPING: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Object,
    /// Many objects of one class that no single object dominates.
    Many,
    ClassLoader,
    ThreadLocal,
}

#[derive(Serialize)]
pub struct Suspect {
    pub kind: Kind,
    pub class: Text,
    /// The object or, of several, the largest.
    pub address: Addr,
    pub instances: u64,
    pub retained: u64,
    pub holder: String,
    pub collection: Option<Accumulation>,
    /// The classes that take most of what it retains.
    pub contents: Vec<Share>,
}

/// Where objects pile up.
#[derive(Serialize)]
pub struct Accumulation {
    pub address: Addr,
    pub class: Text,
    pub holder: Option<String>,
    pub entries: Option<u64>,
    pub key_class: Option<Text>,
    pub entry_class: Option<Text>,
}

#[derive(Serialize)]
pub struct Share {
    pub class: Text,
    #[serde(flatten)]
    pub count: Count,
}

impl<'a> Lead<'a> {
    pub(super) fn named(
        &self,
        paths: &mut Paths<'_>,
        point: Object<'a>,
        contents: Vec<Share>,
    ) -> Result<Suspect> {
        let commonest = paths.holders(self.objects.iter().take(SAMPLE).map(|object| object.address))?;
        let holder = commonest.into_iter().find_map(|(holder, _)| holder).unwrap_or_default();
        let holder = match (self.kind, self.key) {
            (Kind::ThreadLocal, Some(key)) => {
                format!("ThreadLocal {}", paths.holder(key)?.unwrap_or_default())
            }
            (Kind::ThreadLocal, None) => format!("ThreadLocal that is itself unreachable, in {holder}"),
            _ => holder,
        };
        let first = self.objects[0];
        let collection =
            if self.kind == Kind::Many { None } else { Accumulation::at(paths, point, &contents)? };
        let Count { instances, bytes: retained } = self.total;
        Ok(Suspect {
            kind: self.kind,
            class: first.class.name()?.clone(),
            address: first.address,
            instances,
            retained,
            holder,
            collection,
            contents,
        })
    }
}

impl Accumulation {
    /// An array or a chain of nodes is told as the collection that it belongs to.
    fn at(paths: &mut Paths<'_>, point: Object<'_>, contents: &[Share]) -> Result<Option<Self>> {
        let objects = point.objects();
        let above = paths.upward(point.address).take(DEEPEST_WRAPPING).collect::<Result<Vec<_>>>()?;
        let collections = above
            .iter()
            .filter_map(|&object| Some((object, objects.problems().tolerate(object.collection())??)));
        // A set is known by its own name, not by that of the map inside it.
        let known = collections.reduce(|(inner, storage), (outer, outer_storage)| {
            if outer_storage.shares_storage_with(storage) { (outer, outer_storage) } else { (inner, storage) }
        });
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut entries = None;
        match (known, point.class.kind()) {
            (Some((_, collection)), _) => {
                for item in collection.items(SAMPLE)? {
                    keys.extend(item.key.and_then(|key| key.reference()));
                    values.extend(item.value.reference());
                }
                entries = Some(collection.size()?);
            }
            (None, ClassKind::Array(BasicType::Reference)) => {
                let mut count = 0;
                for index in 0..point.length()?.unwrap_or(0) {
                    let Some(element) = objects.element(point, index)?.reference() else { continue };
                    count += 1;
                    if values.len() < SAMPLE {
                        values.push(element);
                    }
                }
                entries = Some(count);
            }
            (None, ClassKind::Array(_)) => return Ok(None),
            (None, _) => {
                let name = point.class.name()?;
                if let Some(nodes) = contents.iter().find(|share| share.class == *name) {
                    entries = Some(nodes.count.instances);
                }
            }
        }
        let object = known.map_or(point, |(object, _)| object);
        Ok(Some(Self {
            address: object.address,
            class: object.class.name()?.clone(),
            holder: paths.holder(object.address)?.map(str::to_owned),
            entries,
            key_class: commonest_class(objects, &keys),
            entry_class: commonest_class(objects, &values),
        }))
    }
}

fn commonest_class(objects: &dyn Objects, sample: &[Addr]) -> Option<Text> {
    let mut counts = BTreeMap::<&Text, usize>::new();
    for &address in sample {
        let name = objects.object(address).and_then(|object| object.class.name());
        if let Some(name) = objects.problems().tolerate(name) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(name, _)| name.clone())
}

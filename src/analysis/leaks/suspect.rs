//! A suspect as it is told: with its holder, and the collection in which its objects pile up.

use super::{Lead, SAMPLE};
use crate::analysis::graph::Paths;
use crate::analysis::histogram::Count;
use crate::analysis::leaks::HolderShare;
use crate::layout::BasicType;
use crate::model::{ClassKind, Object, Objects, Sources, Strength};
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
    /// Native memory that Java objects own, or that nothing points at.
    Native,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuspectArea {
    Heap,
    Native,
    Metaspace,
}

#[derive(Serialize)]
pub struct Suspect {
    pub kind: Kind,
    pub class: Text,
    /// The object or, of several, the largest.
    pub address: Addr,
    pub instances: u64,
    pub retained: u64,
    pub area: SuspectArea,
    /// With several, this names the largest and their shares.
    pub holder: String,
    pub holders: Vec<HolderShare>,
    /// For class loaders, what they take beside the heap, and where their code is from.
    pub metaspace: Option<u64>,
    pub source: Option<Text>,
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

impl Suspect {
    /// All that it costs.
    pub fn bytes(&self) -> u64 {
        self.retained + self.metaspace.unwrap_or(0)
    }
}

fn joined(holders: &[HolderShare]) -> String {
    const NAMED: usize = 2;
    let named: Vec<_> =
        holders.iter().take(NAMED).map(|it| format!("{} ({}%)", it.holder, it.percent)).collect();
    match holders {
        [only] => only.holder.clone(),
        [_, _, _, ..] => format!("{} and {} more", named.join(", "), holders.len() - NAMED),
        _ => named.join(" and "),
    }
}

impl<'a> Lead<'a> {
    pub(super) fn named(
        &self,
        paths: &mut Paths<'_>,
        holders: Vec<HolderShare>,
        point: Object<'a>,
        contents: Vec<Share>,
    ) -> Result<Suspect> {
        let holder = match (self.kind, self.key) {
            (Kind::ThreadLocal, Some(key)) => {
                format!("ThreadLocal {}", paths.holder(key)?.unwrap_or_default())
            }
            _ => joined(&holders),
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
            area: if self.metaspace.is_some() { SuspectArea::Metaspace } else { SuspectArea::Heap },
            holder,
            holders,
            metaspace: self.metaspace,
            source: self.source.clone(),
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
                // An array of a class that can be unloaded refers to that class too.
                let mirror = point.class.mirror()?;
                let unread = paths.image().references()?.each(
                    Sources::At(&[point.address]),
                    Strength::Strong,
                    &mut |some| {
                        let elements =
                            some.iter().map(|reference| reference.target).filter(|&target| target != mirror);
                        count += elements.clone().count() as u64;
                        values.extend(elements.take(SAMPLE - values.len()));
                    },
                );
                objects.problems().report_all(unread.into_iter().map(|(_, cause)| cause));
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

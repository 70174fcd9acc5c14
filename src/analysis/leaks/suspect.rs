//! A suspect as it is told: with its holder, and the collection in which its objects pile up.

use super::{Lead, SAMPLE};
use crate::analysis::graph::Paths;
use crate::analysis::histogram::Count;
use crate::oops::Object;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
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
    pub collection: Option<Pile>,
    /// The classes that take most of what it retains.
    pub contents: Vec<Share>,
}

/// Where objects pile up.
#[derive(Serialize)]
pub struct Pile {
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
        pile: Object<'a>,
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
            (self.kind != Kind::Many).then(|| Pile::at(paths, pile, &contents)).transpose()?.flatten();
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

impl Pile {
    /// An array or a chain of nodes is told as the collection that it belongs to.
    fn at(paths: &mut Paths<'_>, pile: Object<'_>, contents: &[Share]) -> Result<Option<Self>> {
        let java = pile.java;
        let problems = java.vm().problems();
        let above = paths.upward(pile.address).take(4).collect::<Result<Vec<_>>>()?;
        let known =
            above.iter().filter_map(|&object| Some((object, problems.tolerate(object.collection())??)));
        // A set is known by its own name, not by that of the map inside it.
        let known =
            known.reduce(|inner, outer| if outer.1.shares_storage_with(inner.1) { outer } else { inner });
        let commonest = |values: Vec<Option<Addr>>| {
            let mut counts = BTreeMap::<&Text, usize>::new();
            values
                .into_iter()
                .filter_map(|it| problems.tolerate(java.object(it?).and_then(|object| object.class.name())))
                .for_each(|name| *counts.entry(name).or_default() += 1);
            counts.into_iter().max_by_key(|&(_, count)| count).map(|(name, _)| name.clone())
        };
        let (address, entries, keys, values) = match (known, pile.length()?) {
            (Some((object, collection)), _) => {
                let (keys, values) = collection
                    .items(SAMPLE)?
                    .iter()
                    .map(|it| (it.key.and_then(|key| key.reference()), it.value.reference()))
                    .unzip();
                (object.address, Some(collection.size()?), keys, values)
            }
            (None, Some(length)) => {
                let elements =
                    (0..length).filter_map(|index| problems.tolerate(pile.element(index))?.reference());
                let is_primitive =
                    length > 0 && !matches!(pile.element(0)?, crate::oops::Value::Reference(_));
                if is_primitive {
                    return Ok(None);
                }
                (
                    pile.address,
                    Some(elements.clone().count() as u64),
                    Vec::new(),
                    elements.take(SAMPLE).map(Some).collect(),
                )
            }
            (None, None) => {
                let name = pile.class.name()?;
                let nodes = contents.iter().find(|share| *name == share.class);
                (pile.address, nodes.map(|share| share.count.instances), Vec::new(), Vec::new())
            }
        };
        let (class, holder) =
            (java.object(address)?.class.name()?.clone(), paths.holder(address)?.map(str::to_owned));
        Ok(Some(Self {
            address,
            class,
            holder,
            entries,
            key_class: commonest(keys),
            entry_class: commonest(values),
        }))
    }
}

//! Who holds a suspect. One holder is named alone only if it dominates the suspect.

use super::{Kind, Lead, SAMPLE};
use crate::analysis::graph::{Dominators, Graph, Paths, referrers};
use crate::analysis::loaders;
use crate::{Addr, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Of the objects that refer to one, so many are asked for their holder.
const MOST_SOURCES: usize = 8;

#[derive(Serialize)]
pub struct HolderShare {
    pub holder: String,
    pub percent: u64,
}

/// The objects outside each suspect's own part of the tree that refer to the top of that part.
pub(super) struct Sharers<'a> {
    tree: Dominators<'a>,
    /// For each object of a suspect, its highest dominator.
    tops: FxHashMap<Addr, Addr>,
    sources: FxHashMap<Addr, Vec<Addr>>,
}

impl<'a> Sharers<'a> {
    pub fn find(graph: &Graph<'_>, tree: Dominators<'a>, leads: &[Lead<'_>]) -> Result<Self> {
        let top_node = |object: Addr| tree.upward(tree.node(object)?).last();
        let shared = leads.iter().filter(|lead| [Kind::Object, Kind::Many].contains(&lead.kind));
        let nodes: FxHashMap<_, _> = shared
            .flat_map(|lead| lead.objects.iter().take(SAMPLE))
            .filter_map(|it| Some((it.address, top_node(it.address)?)))
            .collect();
        let tops: FxHashMap<_, _> =
            nodes.iter().map(|(&object, &node)| (object, tree.address(node))).collect();
        let wanted: FxHashSet<_> = nodes
            .into_values()
            .filter(|&node| tree.may_be_shared(node))
            .map(|node| tree.address(node))
            .collect();
        let mut sources = FxHashMap::<_, Vec<_>>::default();
        if !wanted.is_empty() {
            // What cannot be read of a live object has been reported with the tree.
            for link in referrers(graph.image, |target| wanted.contains(&target), graph.progress)?.found {
                let known = sources.entry(link.target).or_default();
                if known.len() < MOST_SOURCES
                    && tree
                        .node(link.source)
                        .is_some_and(|node| !tree.dominates(tree.node(link.target).unwrap_or_default(), node))
                {
                    known.push(link.source);
                }
            }
        }
        Ok(Self { tree, tops, sources })
    }

    pub fn sources(&self) -> impl Iterator<Item = Addr> {
        self.sources.values().flatten().copied()
    }

    /// Largest share first.
    pub fn holders(&self, paths: &mut Paths<'_>, lead: &Lead<'_>) -> Result<Vec<HolderShare>> {
        let sample = &lead.objects[..lead.objects.len().min(SAMPLE)];
        let mut weights = BTreeMap::<String, f64>::new();
        for object in sample {
            let names = match lead.kind {
                Kind::ClassLoader => loaders::pin(paths, object.address)?.into_iter().collect(),
                _ => self.holders_of(paths, object.address)?,
            };
            for name in &names {
                *weights.entry(name.clone()).or_default() += 100.0 / (names.len() * sample.len()) as f64;
            }
        }
        let mut shares: Vec<_> = weights
            .into_iter()
            .map(|(holder, weight)| HolderShare { holder, percent: weight.round() as u64 })
            .collect();
        shares.sort_by_key(|share| Reverse(share.percent));
        Ok(shares)
    }

    fn holders_of(&self, paths: &mut Paths<'_>, object: Addr) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        if let Some(&top) = self.tops.get(&object) {
            let held = paths.held(object)?.filter(|&held| held != top).and_then(|held| self.tree.node(held));
            if !held.zip(self.tree.node(object)).is_some_and(|(held, own)| self.tree.dominates(held, own)) {
                names.extend(paths.lasting_roots(top)?);
                for &source in self.sources.get(&top).into_iter().flatten() {
                    // A running method shares nothing with a lasting holder.
                    if !paths.is_only_in_use(source) {
                        names.extend(paths.holder_through(source, top)?);
                    }
                }
            }
        }

        if names.len() < 2 {
            names = paths.holder(object)?.map(str::to_owned).into_iter().collect();
        }
        Ok(names)
    }
}

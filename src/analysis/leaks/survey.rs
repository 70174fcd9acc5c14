//! What each suspect retains, by class.

use super::{Finder, Kind, Lead, SAMPLE, Share};
use crate::analysis::graph::{Dominators, Graph, Labels, Node};
use crate::analysis::histogram::Count;
use crate::model::{Among, Batch, Found, Visitor, scan};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The label of what no suspect retains. Suspects are counted from 1.
const NO_SUSPECT: u8 = 0;
const SHOWN_CLASSES: usize = 3;
/// Of the objects at the top of the tree, one in so many of each class is noted.
const SAMPLING_INTERVAL: u64 = 256;

impl<'a> Finder<'a> {
    /// Walks the heap once, for what each suspect retains by class, and for classes whose many objects at the
    /// top of the tree add up to a suspect.
    pub(super) fn survey(&mut self, graph: &Graph<'a>) -> Result<Vec<Vec<Share>>> {
        self.leads.truncate(Labels::MOST.into());
        let labels = self.labels();
        let classes = self.objects.class_count() as usize;
        let rows = self.leads.len() + 1;
        let make = || Survey {
            tree: self.tree,
            labels: &labels,
            explained: &self.explained,
            classes,
            counts: vec![Vec::new(); rows],
            samples: Vec::new(),
        };
        let mut counts = vec![vec![Count::default(); classes]; rows];
        let mut samples = FxHashMap::<u32, Vec<Addr>>::default();
        scan(graph.image, Among::All, graph.progress, make, |survey| {
            for (all, some) in counts.iter_mut().zip(survey.counts) {
                all.iter_mut().zip(some).for_each(|(all, some)| *all += some);
            }
            for (class, object) in survey.samples {
                samples.entry(class).or_default().push(object);
            }
            Ok(())
        })?;

        let mut contents =
            counts[1..].iter().map(|counts| self.largest(counts)).collect::<Result<Vec<_>>>()?;
        for (class, &total) in (0..).zip(&counts[0]).filter(|(_, total)| total.bytes >= self.least) {
            let sample = &samples[&class];
            let spread = sample.iter().step_by(sample.len().div_ceil(SAMPLE));
            let objects = spread.map(|&object| self.objects.object(object)).collect::<Result<_>>()?;
            self.leads.push(Lead {
                kind: Kind::Many,
                objects,
                nodes: Vec::new(),
                total,
                source: None,
                metaspace: None,
                key: None,
            });
            contents.push(Vec::new());
        }
        Ok(contents)
    }

    /// For each node, the suspect that retains it.
    fn labels(&self) -> Labels {
        let labelled = (1..=Labels::MOST).zip(&self.leads);
        self.tree.labels(labelled.flat_map(|(label, lead)| lead.nodes.iter().map(move |&node| (node, label))))
    }

    fn largest(&self, counts: &[Count]) -> Result<Vec<Share>> {
        let mut used: Vec<_> =
            self.objects.classes().zip(counts).filter(|(_, count)| count.instances > 0).collect();
        used.sort_by_key(|(class, count)| (Reverse(count.bytes), class.address()));
        used.truncate(SHOWN_CLASSES);
        used.into_iter().map(|(class, &count)| Ok(Share { class: class.name()?.clone(), count })).collect()
    }
}

struct Survey<'s> {
    tree: Dominators<'s>,
    labels: &'s Labels,
    explained: &'s FxHashMap<Node, u64>,
    classes: usize,
    /// By label and class. `NO_SUSPECT` counts what the other objects at the top of the tree retain.
    counts: Vec<Vec<Count>>,
    samples: Vec<(u32, Addr)>,
}

impl Visitor for Survey<'_> {
    fn object(&mut self, object: Found<'_>) {
        if let Some(node) = self.tree.node(object.address) {
            self.add(object, node);
        }
    }

    fn objects(&mut self, batch: Batch<'_>) {
        let Some(first) = batch.iter().next() else { return };
        let tree = self.tree;
        for (object, node) in batch.iter().zip(tree.nodes_from(first.address)) {
            if let Some(node) = node {
                self.add(object, node);
            }
        }
    }
}

impl Survey<'_> {
    #[inline(always)]
    fn add(&mut self, object: Found<'_>, node: Node) {
        let label = self.labels.of(node);
        if label == NO_SUSPECT
            && (self.tree.parent(node) != Dominators::TOP || self.explained.contains_key(&node))
        {
            return;
        }
        let counts = &mut self.counts[usize::from(label)];
        if counts.is_empty() {
            counts.resize(self.classes, Count::default());
        }
        let count = &mut counts[object.class as usize];
        if label != NO_SUSPECT {
            return count.add(object.size);
        }
        if count.instances.is_multiple_of(SAMPLING_INTERVAL) {
            self.samples.push((object.class, object.address));
        }
        count.add(self.tree.retained(node));
    }
}

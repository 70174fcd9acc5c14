//! What each suspect retains, by class.

use super::{Finder, Kind, Lead, SAMPLE, Share};
use crate::analysis::graph::{Dominators, Graph, Node};
use crate::analysis::histogram::Count;
use crate::analysis::{Among, scan};
use crate::heap::{Found, Visitor};
use crate::target::on_huge_pages;
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

impl<'a> Finder<'a> {
    /// Walks the heap once, for what each suspect retains by class, and for classes whose many objects at the top of
    /// the tree add up to a suspect.
    pub(super) fn survey(&mut self, graph: &Graph<'a>) -> Result<Vec<Vec<Share>>> {
        self.leads.truncate(usize::from(u8::MAX));
        let (tree, classes) = (self.tree, self.java.classes.iter().len());
        let mut labels = on_huge_pages(vec![0u8; tree.nodes().end as usize]);
        for (label, lead) in (1..=u8::MAX).zip(&self.leads) {
            lead.nodes.iter().for_each(|&node| labels[node as usize] = label);
        }
        for node in tree.nodes().filter(|_| !self.leads.is_empty()) {
            labels[node as usize] = Some(labels[node as usize])
                .filter(|&own| own != 0)
                .unwrap_or(labels[tree.parent(node) as usize]);
        }
        let (explained, rows) = (&self.explained, self.leads.len() + 1);
        let make = || Survey {
            tree,
            labels: &labels,
            explained,
            classes,
            counts: vec![Vec::new(); rows],
            samples: Vec::new(),
        };
        let (mut counts, mut samples) =
            (vec![vec![Count::default(); classes]; rows], FxHashMap::<u32, Vec<Addr>>::default());
        scan(&graph.heap, Among::All, graph.progress(), make, |survey| {
            counts
                .iter_mut()
                .zip(survey.counts)
                .for_each(|(all, some)| all.iter_mut().zip(some).for_each(|(all, some)| *all += some));
            survey
                .samples
                .into_iter()
                .for_each(|(class, object)| samples.entry(class).or_default().push(object));
            Ok(())
        })?;

        let shares = |counts: &Vec<Count>| {
            let mut used: Vec<_> =
                self.java.classes.iter().zip(counts).filter(|(_, count)| count.instances > 0).collect();
            used.sort_by_key(|(class, count)| (Reverse(count.bytes), class.address()));
            used.into_iter()
                .take(3)
                .map(|(class, &count)| Ok(Share { class: class.name()?.clone(), count }))
                .collect()
        };
        let mut contents = counts[1..].iter().map(shares).collect::<Result<Vec<_>>>()?;
        for (class, &total) in (0..).zip(&counts[0]).filter(|(_, total)| total.bytes >= self.least) {
            let sample = &samples[&class];
            let spread = sample.iter().step_by(sample.len().div_ceil(SAMPLE));
            let objects = spread.map(|&object| self.java.object(object)).collect::<Result<_>>()?;
            self.leads.push(Lead { kind: Kind::Many, objects, nodes: Vec::new(), total, key: None });
            contents.push(Vec::new());
        }
        Ok(contents)
    }
}

struct Survey<'s> {
    tree: Dominators<'s>,
    /// For each node, the suspect that retains it, counted from 1.
    labels: &'s [u8],
    explained: &'s FxHashMap<Node, u64>,
    classes: usize,
    /// By label and class. Label 0 counts what the other objects at the top of the tree retain.
    counts: Vec<Vec<Count>>,
    samples: Vec<(u32, Addr)>,
}

impl Visitor for Survey<'_> {
    fn object(&mut self, object: Found<'_>) {
        self.objects([object].into_iter());
    }

    #[inline]
    fn objects<'w>(&mut self, objects: impl Iterator<Item = Found<'w>>) {
        let (tree, mut objects) = (self.tree, objects.peekable());
        let nodes = objects.peek().map_or(&[][..], |first| tree.nodes_from(first.address));
        objects
            .zip(nodes)
            .filter(|(_, node)| **node != Dominators::TOP)
            .for_each(|(object, &node)| self.add(object, node));
    }
}

impl Survey<'_> {
    #[inline(always)]
    fn add(&mut self, object: Found<'_>, node: Node) {
        let label = usize::from(self.labels[node as usize]);
        if label == 0 && (self.tree.parent(node) != Dominators::TOP || self.explained.contains_key(&node)) {
            return;
        }
        if self.counts[label].is_empty() {
            self.counts[label].resize(self.classes, Count::default());
        }
        let count = &mut self.counts[label][object.class as usize];
        self.samples.extend(
            (label == 0 && count.instances.is_multiple_of(256)).then_some((object.class, object.address)),
        );
        count.add(if label == 0 { self.tree.retained(node) } else { object.size });
    }
}

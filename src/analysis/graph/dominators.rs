//! Dominators, and so retained sizes.

use super::owners::{Edge, Owners};
use super::tree::{Labels, Sizes, Tree};
use super::{Graph, Locals};
use crate::model::{Among, Batch, Found, ObjectSet, References, Sources, Strength, Visitor, scan};
use crate::{Addr, Error, Result};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// An object's number, plus one.
pub type Node = u32;
/// It stands for all roots together.
pub const TOP: Node = 0;
/// In place of a dominator.
pub(super) const GARBAGE: Node = Node::MAX;

const LARGE_OBJECT: u64 = 1 << 20;
const RECENT: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Dominators<'a> {
    objects: &'a ObjectSet,
    tree: &'a Tree,
}

/// Notes each object's size and references.
struct Reader<'r> {
    references: &'r dyn References,
    numbers: &'r ObjectSet,
    owners: &'r Owners,
    sizes: &'r Sizes,
    edges: Vec<Edge>,
    /// Some references of large objects that have been noted.
    recent: Vec<(Node, Addr)>,
    count: usize,
    unread: Vec<(Addr, Error)>,
}

impl Reader<'_> {
    #[inline]
    fn add(&mut self, sources: Sources<'_>, sizes: impl Iterator<Item = u64>) {
        let Self { numbers, owners, edges, .. } = self;
        // A job that began at a wrong guess meets no object of the index, and is thrown away.
        let first = (sources.count() > 0).then(|| numbers.number(sources.address(0))).flatten();
        let Some(first) = first
            .map(|number| number + 1)
            .filter(|&first| first as usize + sources.count() <= owners.count())
        else {
            return;
        };
        self.count += sources.count();
        let is_large = matches!(sources, Sources::One(object) if object.size > LARGE_OBJECT);
        if is_large {
            self.recent.resize(RECENT, Default::default());
        }
        (first..).zip(sizes).for_each(|(node, size)| self.sizes.set_own(node, size));
        let recent = &mut self.recent;
        self.unread.extend(self.references.each(sources, Strength::Strong, &mut |references| {
            for &reference in references {
                // An array may be filled with a few references.
                let own = (first + reference.source, reference.target);
                if (!is_large || std::mem::replace(&mut recent[(own.1.0 >> 4) as usize % RECENT], own) != own)
                    && let Some(number) = numbers.number(reference.target)
                    && number + 1 != first + reference.source
                {
                    edges.push((first + reference.source, number + 1));
                }
            }
            owners.note(edges);
        }));
    }
}

impl Visitor for Reader<'_> {
    fn object(&mut self, object: Found<'_>) {
        self.add(Sources::One(object), std::iter::once(object.size));
    }

    fn objects(&mut self, batch: Batch<'_>) {
        self.add(Sources::Walked(batch), batch.iter().map(|object| object.size));
    }
}

impl<'a> Graph<'a> {
    pub fn dominators(&self, locals: Locals) -> Result<Dominators<'a>> {
        let tree =
            self.cache.dominators[locals as usize].get_or_make(self.problems(), || self.tree(locals))?;
        Ok(Dominators { objects: &self.index.objects, tree })
    }

    fn tree(&self, locals: Locals) -> Result<Tree> {
        let numbers = &self.index.objects;
        let nodes = self.index.count as usize + 1;
        let owners =
            Owners::new(nodes, self.starts(locals).map(|start| (start.number + 1, start.claim)).collect());
        let sizes = Sizes::new(nodes);
        let references = self.image.references()?;
        let make = || Reader {
            references: &*references,
            numbers,
            owners: &owners,
            sizes: &sizes,
            edges: Vec::new(),
            recent: Vec::new(),
            count: 0,
            unread: Vec::new(),
        };
        let mut count = 0;
        let mut unread = Vec::new();
        scan(self.image, Among::All, self.progress, make, |reader| {
            count += reader.count;
            unread.extend(reader.unread);
            Ok(())
        })?;
        if count != self.index.count as usize {
            return Err(super::heap_changed());
        }
        self.progress.begin("Finding dominators", 1);
        let tree = Tree::new(owners.solve()?, sizes);
        // What cannot be read of garbage is no loss.
        let dominators = Dominators { objects: numbers, tree: &tree };
        self.problems().report_all(
            unread
                .into_iter()
                .filter(|&(object, _)| dominators.node(object).is_some())
                .map(|(_, cause)| cause),
        );
        Ok(tree)
    }
}

impl Dominators<'_> {
    pub const TOP: Node = TOP;

    /// `None` for garbage.
    #[inline]
    pub fn node(&self, object: Addr) -> Option<Node> {
        Some(self.objects.number(object)? + 1).filter(|&node| self.is_live(node))
    }

    #[inline]
    fn is_live(&self, node: Node) -> bool {
        self.parent(node) != GARBAGE
    }

    /// The nodes of this object and of those that a walk meets after it, with `None` for garbage.
    #[inline]
    pub fn nodes_from(self, first: Addr) -> impl Iterator<Item = Option<Node>> {
        let first = self.objects.number(first).map_or(GARBAGE, |number| number + 1);
        (first..self.tree.count()).map(move |node| self.is_live(node).then_some(node))
    }

    pub fn address(self, node: Node) -> Addr {
        self.objects.address(node - 1)
    }

    #[inline]
    pub fn parent(&self, node: Node) -> Node {
        self.tree.parent(node)
    }

    #[inline]
    pub fn retained(&self, node: Node) -> u64 {
        self.tree.retained.of(node)
    }

    /// A node, its dominator, and so on up to the top, which is left out.
    pub fn upward(self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), move |&node| Some(self.parent(node)))
            .take_while(|&node| node != TOP && node != GARBAGE)
    }

    pub fn dominates(self, above: Node, below: Node) -> bool {
        self.upward(below).take_while(|&node| self.retained(node) <= self.retained(above)).last()
            == Some(above)
    }

    /// Whether any object may refer to a node at the top.
    pub fn may_be_shared(self, node: Node) -> bool {
        !self.tree.lone_roots.has(node)
    }

    /// Those of some nodes that none of the others dominates. Together they retain what they do apart.
    pub fn highest(self, nodes: &FxHashSet<Node>) -> Vec<Node> {
        const DEEPEST: usize = 64;
        nodes
            .iter()
            .copied()
            .filter(|&node| !self.upward(node).skip(1).take(DEEPEST).any(|above| nodes.contains(&above)))
            .collect()
    }

    /// Each node gets the label of the nearest one above it that has a label, and otherwise 0.
    pub fn labels(self, given: impl Iterator<Item = (Node, u8)>) -> Labels {
        self.tree.labels(given)
    }

    /// Every node but the top, in address order.
    pub fn nodes(self) -> impl Iterator<Item = Node> {
        (1..self.tree.count()).filter(move |&node| self.is_live(node))
    }

    /// For each node down to `depth`, its children that retain at least `least`.
    pub fn large(&self, least: u64, depth: usize) -> FxHashMap<Node, Vec<(Node, Addr)>> {
        // Along a list, only the first nodes are near enough to the top.
        let is_near = |node| self.upward(node).nth(depth).is_none();

        let mut children = FxHashMap::<_, Vec<_>>::default();
        let large_in =
            |block: Range<Node>| block.filter(|&node| self.retained(node) >= least).collect::<Vec<_>>();
        let large = self.tree.blocks().flat_map_iter(large_in);
        for node in large.filter(|&node| self.is_live(node) && is_near(node)).collect::<Vec<_>>() {
            children.entry(self.parent(node)).or_default().push((node, self.address(node)));
        }
        children
    }

    /// The objects whose nodes pass a test, in address order.
    pub fn select(self, test: impl Fn(Node) -> bool) -> impl Iterator<Item = (Node, Addr)> {
        self.nodes().filter(move |&node| test(node)).map(move |node| (node, self.address(node)))
    }
}

//! Leak suspects: what retains a large share of the heap, where it piles up, and who holds it.

mod sharing;
mod survey;
mod suspect;

pub use sharing::HolderShare;
pub use suspect::{Accumulation, Kind, Share, Suspect, SuspectArea};

use super::graph::{Dominators, Graph, Locals, Node};
use super::histogram::Count;
use crate::analysis::loaders::{self, Loader};
use crate::model::{ClassKind, Object, Objects, ThreadScope, Threads};
use crate::{Addr, Result, Text};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A suspect retains at least this share of the reachable heap, and at least this many bytes.
const LEAST_SHARE: u64 = 20;
const LEAST_BYTES: u64 = 1 << 20;
/// Objects pile up where the large children no longer make up this percentage of their dominator.
const CONCENTRATION: u64 = 70;
const DEEPEST: usize = 64;
/// This many objects stand for a group, and this many entries for a collection.
const SAMPLE: usize = 200;

pub struct Leaks {
    pub reachable: u64,
    /// Largest first.
    pub suspects: Vec<Suspect>,
}

/// A suspect before it has names.
struct Lead<'a> {
    kind: Kind,
    /// Largest first. For `Many`, only a sample.
    objects: Vec<Object<'a>>,
    /// What they retain lies under these.
    nodes: Vec<Node>,
    total: Count,
    /// For class loaders, where their code is from and the Metaspace that they take.
    source: Option<Text>,
    metaspace: Option<u64>,
    /// For a thread-local value, its key if that is still alive.
    key: Option<Addr>,
}

struct Finder<'a> {
    objects: &'a dyn Objects,
    tree: Dominators<'a>,
    least: u64,
    /// The large children of each node near the top.
    large: FxHashMap<Node, Vec<(Node, Addr)>>,
    /// For each node above a suspect, how much of what it retains that suspect explains.
    explained: FxHashMap<Node, u64>,
    /// The mirrors of each loader that is alive but that no thread is using.
    idle: FxHashMap<Addr, Vec<Addr>>,
    leads: Vec<Lead<'a>>,
}

pub fn find(graph: &Graph<'_>) -> Result<Leaks> {
    let tree = graph.dominators(Locals::Fallback)?;
    let threads = graph.image.threads(ThreadScope::Mounted, graph.progress)?;
    let reachable = tree.retained(Dominators::TOP);
    let least = (reachable / LEAST_SHARE).max(LEAST_BYTES);
    let loaders = loaders::list(graph, tree, &*threads)?;
    let is_idle =
        |it: &&Loader| it.reachable && !it.is_built_in && (it.stale || !(it.is_running || it.is_context));
    let mut finder = Finder {
        objects: graph.objects,
        tree,
        least,
        large: tree.large(least, DEEPEST),
        explained: FxHashMap::default(),
        idle: loaders
            .iter()
            .filter(is_idle)
            .filter_map(|it| Some((it.address?, it.mirrors.clone())))
            .collect(),
        leads: Vec::new(),
    };
    finder.add_stale(&loaders)?;
    finder.add_thread_locals(&*threads)?;
    for &(node, address) in finder.large.get(&Dominators::TOP).cloned().iter().flatten() {
        finder.descend(node, address, address)?;
    }
    let contents = finder.survey(graph)?;

    let points =
        finder.leads.iter().map(|lead| finder.accumulation_point(lead)).collect::<Result<Vec<_>>>()?;
    let goals = finder
        .leads
        .iter()
        .flat_map(|lead| lead.objects.iter().take(SAMPLE).map(|it| it.address).chain(lead.key));
    let sharers = sharing::Sharers::find(graph, tree, &finder.leads)?;
    let goals: Vec<_> =
        goals.chain(points.iter().map(|point| point.address)).chain(sharers.sources()).collect();
    let mut suspects = Vec::new();
    if !goals.is_empty() {
        let mut room = Vec::new();
        let mut paths = graph.paths_to(Locals::Fallback, &goals, &mut room)?;
        for ((lead, point), contents) in finder.leads.iter().zip(points).zip(contents) {
            let holders = sharers.holders(&mut paths, lead)?;
            suspects.push(lead.named(&mut paths, holders, point, contents)?);
        }
    }
    let mut leaks = Leaks { reachable, suspects };
    leaks.rank();
    Ok(leaks)
}

impl Leaks {
    /// Adds suspects outside the heap, and drops those that are too small beside them.
    pub fn add(&mut self, suspects: impl IntoIterator<Item = Suspect>) {
        self.suspects.extend(suspects);
        self.rank();
    }

    /// A smaller suspect is nothing beside the largest.
    pub fn least(&self) -> u64 {
        self.suspects.first().map_or(0, |largest| largest.bytes() / LEAST_SHARE)
    }

    fn rank(&mut self) {
        self.suspects.sort_by_key(|suspect| (Reverse(suspect.bytes()), suspect.address));
        let least = self.least();
        // Stale loaders are a fault whatever their size.
        self.suspects.retain(|suspect| suspect.bytes() >= least || suspect.area == SuspectArea::Metaspace);
    }
}

impl<'a> Finder<'a> {
    fn unexplained(&self, node: Node) -> u64 {
        self.tree.retained(node).saturating_sub(self.explained.get(&node).copied().unwrap_or(0))
    }

    fn above(&self, node: Node) -> impl Iterator<Item = Node> + use<'a> {
        self.tree.upward(node).take(DEEPEST)
    }

    /// The nodes that stand for an object. A loader and its classes keep each other alive, so any may be the
    /// highest.
    fn nodes_of(&self, object: Object<'_>) -> Vec<Node> {
        let parts = self.idle.get(&object.address).into_iter().flatten().chain([&object.address]);
        self.tree.highest(&parts.filter_map(|&part| self.tree.node(part)).collect())
    }

    /// Makes one suspect of some objects, if together they retain `least`.
    fn add(&mut self, kind: Kind, mut objects: Vec<Object<'a>>, key: Option<Addr>, least: u64) {
        let retained = |nodes: &[Node]| nodes.iter().map(|&node| self.tree.retained(node)).sum::<u64>();
        objects.sort_by_cached_key(|&object| (Reverse(retained(&self.nodes_of(object))), object.address));
        objects.dedup_by_key(|object| object.address);
        let nodes: Vec<_> = objects.iter().flat_map(|&object| self.nodes_of(object)).collect();
        let total = Count { instances: objects.len() as u64, bytes: retained(&nodes) };
        if total.bytes < least {
            return;
        }
        for &node in &nodes {
            self.above(node)
                .for_each(|above| *self.explained.entry(above).or_default() += self.tree.retained(node));
        }
        self.leads.push(Lead { kind, objects, nodes, total, source: None, metaspace: None, key });
    }

    /// Each thread's share may be small, so values are grouped across threads: by key, and what is left by
    /// class.
    fn add_thread_locals(&mut self, threads: &dyn Threads) -> Result<()> {
        let mut by_key = BTreeMap::<Option<Addr>, Vec<Object<'a>>>::new();
        for thread in (0..threads.count()).filter_map(|index| threads.thread(index).object) {
            for local in self.objects.object(thread.address)?.thread_locals()? {
                let key = local.key.filter(|&key| self.tree.node(key).is_some());
                by_key.entry(key).or_default().push(local.value);
            }
        }
        let mut by_class = BTreeMap::<Addr, (Option<Addr>, Vec<Object<'a>>)>::new();
        for (key, values) in by_key {
            let known = self.leads.len();
            // A value that pins a stale loader is told with that.
            let values: Vec<_> = values
                .into_iter()
                .filter(|value| {
                    self.tree.node(value.address).is_none_or(|node| !self.explained.contains_key(&node))
                })
                .collect();
            self.add(
                Kind::ThreadLocal,
                values.clone(),
                key,
                if key.is_some() { self.least } else { u64::MAX },
            );
            for value in values.into_iter().filter(|_| self.leads.len() == known) {
                by_class.entry(value.class.address()).or_insert((key, Vec::new())).1.push(value);
            }
        }
        by_class.into_values().for_each(|(key, values)| self.add(Kind::ThreadLocal, values, key, self.least));
        Ok(())
    }

    /// Stale loaders of the same code. They cost Metaspace, so size is no test.
    fn add_stale(&mut self, loaders: &[Loader]) -> Result<()> {
        let mut groups = BTreeMap::<usize, Vec<&Loader>>::new();
        for loader in loaders.iter().filter(|loader| loader.stale) {
            groups.entry(loader.group).or_default().push(loader);
        }
        for group in groups.into_values().filter(|group| group.len() > 1) {
            let objects =
                group.iter().filter_map(|loader| loader.address).map(|address| self.objects.object(address));
            self.add(Kind::ClassLoader, objects.collect::<Result<_>>()?, None, 0);
            if let Some(lead) = self.leads.last_mut() {
                lead.source.clone_from(&group[0].source);
                lead.metaspace = Some(
                    group.iter().flat_map(|it| it.metaspace.into_iter().chain(it.metaspace_hidden)).sum(),
                );
            }
        }
        Ok(())
    }

    /// The large children that the search goes on into; none if objects pile up in `object` itself.
    fn large_children(&self, node: Node, object: Object<'a>) -> Vec<(Node, Addr)> {
        let children = self.large.get(&node).map_or(&[][..], Vec::as_slice);
        let is_chain = |&(_, child): &(Node, Addr)| {
            object.class.kind() != ClassKind::Mirror
                && self.objects.problems().tolerate(self.objects.class_of(child)) == Some(object.class.id)
        };
        let bytes: u64 = children.iter().map(|&(child, _)| self.tree.retained(child)).sum();
        let is_spread = bytes * 100 < self.tree.retained(node) * CONCENTRATION;
        // A few large elements are still a pile in their array.
        let is_pile = object.class.is_array() && children.len() > 1;
        if is_spread || is_pile || children.iter().any(is_chain) { Vec::new() } else { children.to_vec() }
    }

    /// Finds the suspects at or under `node`. `head` is the highest object of the line that led here.
    fn descend(&mut self, node: Node, address: Addr, head: Addr) -> Result<()> {
        let object = self.objects.object(address)?;
        let is_loader = object.class.extends("java/lang/ClassLoader");
        if self.unexplained(node) < self.least {
            return Ok(());
        }
        let loader = match object.mirrored()? {
            Some(class) => class.loader()?,
            None => address,
        };
        if self.idle.contains_key(&loader) {
            self.add(Kind::ClassLoader, vec![self.objects.object(loader)?], None, 1);
            return Ok(());
        }
        // A class's statics have nothing to do with each other.
        let is_container =
            is_loader || matches!(object.class.kind(), ClassKind::Mirror | ClassKind::StackChunk);
        let large_children = if is_container {
            self.large.get(&node).cloned().unwrap_or_default()
        } else {
            self.large_children(node, object)
        };
        if large_children.is_empty() {
            self.add(Kind::Object, vec![self.objects.object(head)?], None, 1);
        }
        let starts_line = is_container || large_children.len() > 1;
        large_children.into_iter().try_for_each(|(child, address)| {
            self.descend(child, address, if starts_line { address } else { head })
        })
    }

    /// The object under a suspect in which the rest piles up.
    fn accumulation_point(&self, lead: &Lead<'a>) -> Result<Object<'a>> {
        let first = lead.objects[0].address;
        let parts = self.idle.get(&first).into_iter().flatten().copied().chain([first]);
        let mut object = self.objects.object(
            parts
                .max_by_key(|&part| self.tree.node(part).map(|node| self.tree.retained(node)))
                .unwrap_or(first),
        )?;
        while let Some(node) = self.tree.node(object.address)
            && let Some(&(_, child)) =
                self.large_children(node, object).iter().max_by_key(|&&(child, _)| self.tree.retained(child))
        {
            object = self.objects.object(child)?;
        }
        Ok(object)
    }
}

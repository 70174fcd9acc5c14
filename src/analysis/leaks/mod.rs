//! Leak suspects: what retains a large share of the heap, where it piles up, and who holds it.

mod survey;
mod suspect;

pub use suspect::{Accumulation, Kind, Share, Suspect};

use super::graph::{Dominators, Graph, Locals, Node};
use super::histogram::Count;
use crate::model::{ClassKind, Object, Objects, ThreadScope, Threads};
use crate::{Addr, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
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
    let mut finder = Finder {
        objects: graph.objects,
        tree,
        least,
        large: tree.large(least, DEEPEST),
        explained: FxHashMap::default(),
        idle: idle_loaders(graph.objects, &*threads, tree)?,
        leads: Vec::new(),
    };
    finder.add_thread_locals(&*threads)?;
    finder.add_reloaded()?;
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
    let goals: Vec<_> = goals.chain(points.iter().map(|point| point.address)).collect();
    let mut suspects = Vec::new();
    if !goals.is_empty() {
        let mut room = Vec::new();
        let mut paths = graph.paths_to(Locals::Fallback, &goals, &mut room)?;
        for ((lead, point), contents) in finder.leads.iter().zip(points).zip(contents) {
            suspects.push(lead.named(&mut paths, point, contents)?);
        }
    }
    suspects.sort_by_key(|suspect| (Reverse(suspect.retained), suspect.address));
    Ok(Leaks { reachable, suspects })
}

/// The program's loaders whose code no thread is running and that are no thread's context, with their
/// mirrors.
fn idle_loaders(
    objects: &dyn Objects,
    threads: &dyn Threads,
    tree: Dominators<'_>,
) -> Result<FxHashMap<Addr, Vec<Addr>>> {
    let mut loaders = FxHashSet::default();
    let mut running = FxHashSet::default();
    for index in 0..threads.count() {
        running.extend(threads.stack(index).calls.iter().map(|call| call.method.class()));
        if let Some(thread) = threads.thread(index).object
            && let Some(Some(context)) =
                objects.problems().tolerate(thread.thread_field("contextClassLoader"))
        {
            loaders.extend(context.reference());
        }
    }
    for class in objects.classes().filter(|class| running.contains(&class.address())) {
        loaders.insert(class.loader()?);
    }
    let mut idle = FxHashMap::<Addr, Vec<Addr>>::default();
    for class in objects.classes() {
        let loader = class.loader()?;
        if !loaders.contains(&loader) && tree.node(loader).is_some() && !objects.is_built_in_loader(loader)? {
            idle.entry(loader).or_default().push(class.mirror()?);
        }
    }
    Ok(idle)
}

impl<'a> Finder<'a> {
    fn unexplained(&self, node: Node) -> u64 {
        self.tree.retained(node).saturating_sub(self.explained.get(&node).copied().unwrap_or(0))
    }

    fn above(&self, node: Node) -> impl Iterator<Item = Node> + use<'a> {
        let tree = self.tree;
        std::iter::successors(Some(node), move |&node| Some(tree.parent(node)))
            .take_while(|&node| node != Dominators::TOP)
            .take(DEEPEST)
    }

    /// The nodes that stand for an object. A loader and its classes keep each other alive, so any may be the
    /// highest.
    fn nodes_of(&self, object: Object<'_>) -> Vec<Node> {
        let parts = self.idle.get(&object.address).into_iter().flatten().chain([&object.address]);
        let nodes: FxHashSet<_> = parts.filter_map(|&part| self.tree.node(part)).collect();
        nodes
            .iter()
            .copied()
            .filter(|&node| !self.above(node).skip(1).any(|above| nodes.contains(&above)))
            .collect()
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
        self.leads.push(Lead { kind, objects, nodes, total, key });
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

    /// Idle loaders that have loaded the same classes as another. They cost native memory, so size is no
    /// test.
    fn add_reloaded(&mut self) -> Result<()> {
        let mut by_name = FxHashMap::<&Text, Vec<Addr>>::default();
        for class in self.objects.classes().filter(|class| !class.is_array()) {
            let loader = class.loader()?;
            if self.idle.contains_key(&loader) {
                by_name.entry(class.name()?).or_default().push(loader);
            }
        }
        let mut by_class = BTreeMap::<Addr, Vec<Object<'a>>>::new();
        for loader in
            by_name.into_values().filter(|loaders| loaders.len() > 2).flatten().collect::<FxHashSet<_>>()
        {
            let loader = self.objects.object(loader)?;
            by_class.entry(loader.class.address()).or_default().push(loader);
        }
        by_class.into_values().for_each(|loaders| self.add(Kind::ClassLoader, loaders, None, 1));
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

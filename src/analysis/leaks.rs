//! Leak suspects: what retains a large share of the heap, where it piles up, and who holds it.

use super::graph::{Dominators, Graph, Locals, Node, Paths};
use super::histogram::Count;
use super::{Among, scan, threads};
use crate::heap::{Found, Visitor};
use crate::oops::{Java, Object};
use crate::stack::Stacks;
use crate::target::on_huge_pages;
use crate::{Addr, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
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
    java: Java<'a>,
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
    let (java, tree) = (graph.heap.java, graph.dominators(Locals::Last)?);
    let reachable = tree.retained(Dominators::TOP);
    let least = (reachable / LEAST_SHARE).max(LEAST_BYTES);
    let mut finder = Finder {
        java,
        tree,
        least,
        large: tree.large(least, DEEPEST),
        explained: FxHashMap::default(),
        idle: idle_loaders(java, tree)?,
        leads: Vec::new(),
    };
    finder.add_thread_locals()?;
    finder.add_reloaded()?;
    for &(node, address) in finder.large.get(&Dominators::TOP).cloned().iter().flatten() {
        finder.descend(node, address, address)?;
    }
    let contents = finder.survey(graph)?;

    let piles = finder.leads.iter().map(|lead| finder.pile_under(lead)).collect::<Result<Vec<_>>>()?;
    let goals = finder
        .leads
        .iter()
        .flat_map(|lead| lead.objects.iter().take(SAMPLE).map(|it| it.address).chain(lead.key));
    let goals: Vec<_> = goals.chain(piles.iter().map(|pile| pile.address)).collect();
    let mut suspects = Vec::new();
    if !goals.is_empty() {
        let mut room = Vec::new();
        let mut paths = graph.paths_to(Locals::Last, &goals, &mut room)?;
        for ((lead, pile), contents) in finder.leads.iter().zip(piles).zip(contents) {
            suspects.push(lead.named(&mut paths, pile, contents)?);
        }
    }
    suspects.sort_by_key(|suspect| (Reverse(suspect.retained), suspect.address));
    Ok(Leaks { reachable, suspects })
}

/// The program's loaders whose code no thread is running and that are no thread's context, with their mirrors.
fn idle_loaders(java: Java<'_>, tree: Dominators<'_>) -> Result<FxHashMap<Addr, Vec<Addr>>> {
    let (stacks, mut classes, mut loaders) = (Stacks::new(java)?, FxHashSet::default(), FxHashSet::default());
    for thread in threads::mounted(java)? {
        classes.extend(stacks.calls(&thread.stack(&stacks).frames).0.iter().map(|call| call.method.holder));
        loaders.extend(thread.object.and_then(|it| it.thread_field("contextClassLoader").ok()??.reference()));
    }
    loaders.extend(classes.into_iter().filter_map(|class| java.classes.at(class)?.loader().ok()));
    let mut idle = FxHashMap::<Addr, Vec<Addr>>::default();
    for class in java.classes.iter() {
        let loader = class.loader()?;
        if !loaders.contains(&loader) && tree.node(loader).is_some() && !java.is_built_in_loader(loader) {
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

    /// The nodes that stand for an object. A loader and its classes keep each other alive, so any may be the highest.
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

    /// Each thread's share may be small, so values are grouped across threads: by key, and what is left by class.
    fn add_thread_locals(&mut self) -> Result<()> {
        let mut by_key = BTreeMap::<Option<Addr>, Vec<Object<'a>>>::new();
        for thread in threads::mounted(self.java)?.into_iter().filter_map(|thread| thread.object) {
            for (key, value) in thread.thread_locals()? {
                by_key.entry(key.filter(|&key| self.tree.node(key).is_some())).or_default().push(value);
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

    /// Idle loaders that have loaded the same classes as another. They cost native memory, so size is no test.
    fn add_reloaded(&mut self) -> Result<()> {
        let mut by_name = FxHashMap::<&Text, Vec<Addr>>::default();
        for class in self.java.classes.iter().filter(|class| !class.is_array()) {
            let loader = class.loader()?;
            if self.idle.contains_key(&loader) {
                by_name.entry(class.name()?).or_default().push(loader);
            }
        }
        let mut by_class = BTreeMap::<Addr, Vec<Object<'a>>>::new();
        for loader in
            by_name.into_values().filter(|loaders| loaders.len() > 2).flatten().collect::<FxHashSet<_>>()
        {
            let loader = self.java.object(loader)?;
            by_class.entry(loader.class.address()).or_default().push(loader);
        }
        by_class.into_values().for_each(|loaders| self.add(Kind::ClassLoader, loaders, None, 1));
        Ok(())
    }

    /// The large children that the search goes on into; none if objects pile up in `object` itself.
    fn heirs(&self, node: Node, object: Object<'a>) -> Vec<(Node, Addr)> {
        let children = self.large.get(&node).map_or(&[][..], Vec::as_slice);
        let is_chain = |&(_, child): &(Node, Addr)| {
            self.java.class_address(child) == Ok(object.class.address()) && !self.java.is_mirror(object.class)
        };
        let bytes: u64 = children.iter().map(|&(child, _)| self.tree.retained(child)).sum();
        let is_spread = bytes * 100 < self.tree.retained(node) * CONCENTRATION;
        // A few large elements are still a pile in their array.
        let is_pile = object.class.is_array() && children.len() > 1;
        if is_spread || is_pile || children.iter().any(is_chain) { Vec::new() } else { children.to_vec() }
    }

    /// Finds the suspects at or under `node`. `head` is the highest object of the line that led here.
    fn descend(&mut self, node: Node, address: Addr, head: Addr) -> Result<()> {
        let object = self.java.object(address)?;
        let is_loader = object.class.extends("java/lang/ClassLoader");
        if self.unexplained(node) < self.least {
            return Ok(());
        }
        let loader = object.mirrored()?.map_or(Ok(address), |class| class.loader())?;
        if self.idle.contains_key(&loader) {
            self.add(Kind::ClassLoader, vec![self.java.object(loader)?], None, 1);
            return Ok(());
        }
        // A class's statics have nothing to do with each other.
        let is_container =
            is_loader || self.java.is_mirror(object.class) || self.java.is_stack_chunk(object.class);
        let heirs = if is_container {
            self.large.get(&node).cloned().unwrap_or_default()
        } else {
            self.heirs(node, object)
        };
        if heirs.is_empty() {
            self.add(Kind::Object, vec![self.java.object(head)?], None, 1);
        }
        let starts_line = is_container || heirs.len() > 1;
        heirs.into_iter().try_for_each(|(child, address)| {
            self.descend(child, address, if starts_line { address } else { head })
        })
    }

    /// The object under a suspect in which the rest piles up.
    fn pile_under(&self, lead: &Lead<'a>) -> Result<Object<'a>> {
        let first = lead.objects[0].address;
        let parts = self.idle.get(&first).into_iter().flatten().copied().chain([first]);
        let mut object = self.java.object(
            parts
                .max_by_key(|&part| self.tree.node(part).map(|node| self.tree.retained(node)))
                .unwrap_or(first),
        )?;
        while let Some(node) = self.tree.node(object.address)
            && let Some(&(_, child)) =
                self.heirs(node, object).iter().max_by_key(|&&(child, _)| self.tree.retained(child))
        {
            object = self.java.object(child)?;
        }
        Ok(object)
    }

    /// Walks the heap once, for what each suspect retains by class, and for classes whose many objects at the top of
    /// the tree add up to a suspect.
    fn survey(&mut self, graph: &Graph<'a>) -> Result<Vec<Vec<Share>>> {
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

impl<'a> Lead<'a> {
    fn named(&self, paths: &mut Paths<'_>, pile: Object<'a>, contents: Vec<Share>) -> Result<Suspect> {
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
        let above = paths.upward(pile.address).take(4).collect::<Result<Vec<_>>>()?;
        let known = above.iter().filter_map(|&object| Some((object, object.collection().ok()??)));
        // A set is known by its own name, not by that of the map inside it.
        let known =
            known.reduce(|inner, outer| if outer.1.shares_storage_with(inner.1) { outer } else { inner });
        let commonest = |values: Vec<Option<Addr>>| {
            let mut counts = BTreeMap::<&Text, usize>::new();
            values
                .into_iter()
                .filter_map(|it| java.object(it?).ok()?.class.name().ok())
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
                let elements = (0..length).filter_map(|index| pile.element(index).ok()?.reference());
                let is_primitive =
                    pile.element(0).is_ok_and(|it| !matches!(it, crate::oops::Value::Reference(_)));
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
                let nodes =
                    contents.iter().find(|share| pile.class.name().is_ok_and(|name| *name == share.class));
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

//! The dominator tree in a size that a person can explore. A large object stands alone, with its exact size.
//! The others are grouped by class, and weighed by an even sample of the heap's bytes.

use super::{Dominators, Graph, Locals, Namer, Node};
use crate::model::{Class, Found, Object, Via, gather};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

const SAMPLES: u64 = 50_000;
/// An object stands alone from one part in so many, and a group is shown from one part in so many.
const ALONE_FROM: u64 = 100;
const SHOWN_FROM: u64 = 1000;
const DEEPEST: usize = 16;
/// Along a long list, only one node in so many is remembered.
const REMEMBERED: Node = 64;

pub struct Block {
    /// The root or the field that holds it, or the first of the group.
    pub holder: Option<String>,
    pub class: String,
    /// `None` for a group.
    pub address: Option<Addr>,
    pub retained: u64,
    /// Largest first.
    pub children: Vec<Block>,
}

struct Group<'a> {
    example: Node,
    class: Option<Class<'a>>,
    is_alone: bool,
    parent: usize,
    depth: usize,
    sampled: u64,
    children: Vec<usize>,
}

struct Groups<'a> {
    graph: Graph<'a>,
    tree: Dominators<'a>,
    all: Vec<Group<'a>>,
    /// By the group above, and the address of the object or of the class.
    by_key: FxHashMap<(usize, Addr), usize>,
    by_node: FxHashMap<Node, usize>,
}

impl Graph<'_> {
    /// The blocks at the top, and all that is reachable.
    pub fn treemap(&self) -> Result<(Vec<Block>, u64)> {
        let tree = self.dominators(Locals::Fallback)?;
        let reachable = tree.retained(Dominators::TOP);
        // An odd stride keeps out of step with a loop that allocates.
        let stride = (reachable / SAMPLES) | 1;
        let pick = |object: Found<'_>, picked: &mut Vec<_>| {
            if object.address.0 % stride + object.size >= stride {
                picked.extend(tree.node(object.address).map(|node| (node, object.size.max(stride))));
            }
        };
        let top = Group {
            example: Dominators::TOP,
            class: None,
            is_alone: true,
            parent: 0,
            depth: 0,
            sampled: 0,
            children: Vec::new(),
        };
        let mut groups = Groups {
            graph: *self,
            tree,
            all: vec![top],
            by_key: FxHashMap::default(),
            by_node: FxHashMap::default(),
        };
        gather(self.image, self.progress, pick, |picked| {
            picked.into_iter().try_for_each(|(node, bytes)| groups.add(node, bytes))
        })?;
        for index in (1..groups.all.len()).rev() {
            let Group { parent, sampled, .. } = groups.all[index];
            groups.all[parent].sampled += sampled;
        }
        Ok((groups.blocks_under(0, &Namer::new(self.image, &self.index.roots)?)?, reachable))
    }
}

impl<'a> Groups<'a> {
    fn object(&self, node: Node) -> Result<Object<'a>> {
        self.graph.objects.object(self.tree.address(node))
    }

    fn share(&self, parts: u64) -> u64 {
        self.tree.retained(Dominators::TOP) / parts
    }

    fn add(&mut self, node: Node, bytes: u64) -> Result<()> {
        let line: Vec<_> =
            self.tree.upward(node).take_while(|node| !self.by_node.contains_key(node)).collect();
        let known = line.last().map_or(node, |&highest| self.tree.parent(highest));
        let mut group = self.by_node.get(&known).copied().unwrap_or(0);
        for &node in line.iter().rev() {
            let above = group;
            group = self.under(above, node)?;
            if node % REMEMBERED == 0 || (group != above && self.all[group].is_alone) {
                self.by_node.insert(node, group);
            }
        }
        self.all[group].sampled += bytes;
        Ok(())
    }

    fn under(&mut self, parent: usize, node: Node) -> Result<usize> {
        let object = self.object(node)?;
        let above = &self.all[parent];
        let is_alone = above.is_alone && self.tree.retained(node) >= self.share(ALONE_FROM);
        // The nodes of a list or a tree are one group.
        let is_link = above.class == Some(object.class) && !object.class.is_array();
        if is_link || above.depth == DEEPEST {
            return Ok(parent);
        }
        let (depth, new) = (above.depth + 1, self.all.len());
        let group = *self
            .by_key
            .entry((parent, if is_alone { object.address } else { object.class.address() }))
            .or_insert(new);
        if group == new {
            self.all[parent].children.push(new);
            self.all.push(Group {
                example: node,
                class: Some(object.class),
                is_alone,
                parent,
                depth,
                sampled: 0,
                children: Vec::new(),
            });
        }
        Ok(group)
    }

    fn blocks_under(&self, parent: usize, namer: &Namer<'a>) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        for &index in &self.all[parent].children {
            let Group { example, is_alone, sampled, .. } = self.all[index];
            let retained = if is_alone { self.tree.retained(example) } else { sampled };
            if retained < self.share(SHOWN_FROM) {
                continue;
            }
            let object = self.object(example)?;
            let class = match object.mirrored()?.filter(|_| is_alone) {
                Some(class) => format!("class {}", class.name()?),
                None => object.class.source_name()?.to_string(),
            };
            let holder = match self.tree.parent(example) {
                Dominators::TOP if is_alone && namer.most_telling(object.address).is_some() => {
                    Some(namer.root_of(object.address)?)
                }
                Dominators::TOP => None,
                above => match namer.edge(self.object(above)?, object.address)? {
                    Via::Element(_) if !is_alone => Some("elements".into()),
                    // Its dominator does not refer to it.
                    Via::Implied => None,
                    via => Some(via.to_string()),
                },
            };
            blocks.push(Block {
                holder,
                class,
                address: is_alone.then_some(object.address),
                retained,
                children: self.blocks_under(index, namer)?,
            });
        }
        blocks.sort_by_key(|block| Reverse(block.retained));
        Ok(blocks)
    }
}

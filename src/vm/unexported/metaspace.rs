//! Each loader's `Metachunk`s, in memory/metaspace.
//!
//! `ClassLoaderData::_metaspace` leads to two arenas (`SpaceManager`s up to JDK 15), and those to lists of
//! chunks. From JDK 16 a chunk is {base, used words, committed words, level, state, node, previous, next}.
//! Before, it starts with its own header: {words, next, previous, node, top}. A `VirtualSpaceNode` is {next, …,
//! base, size}. The second facts are that a chunk lies in its node, and each class in a chunk of its loader.

use crate::error::bail;
use crate::target::Ranges;
use crate::vm::{Vm, follow_list, quirks};
use crate::{Addr, Error, Harmless, Result};
use std::collections::BTreeMap;
use std::ops::Range;

/// How many words of each structure on the way are tried.
const DATA_WORDS: u64 = 16;

const ARENA_WORDS: u64 = 10;
const DEEPEST_LEVEL: u64 = 14;
const IN_USE: u64 = 1;
/// A chunk up to the size of a commit granule is committed whole.
const LEAST_GRANULE: u64 = 16 << 10;
const LEAST_ROOT_CHUNK: u64 = 4 << 20;

pub struct Metachunk {
    pub range: Range<Addr>,
    pub used: u64,
    /// The `ClassLoaderData` that it belongs to.
    pub data: Addr,
}

pub struct Metaspace {
    /// In address order.
    pub chunks: Vec<Metachunk>,
    pub reserved: Ranges,
}

struct Found {
    base: Addr,
    /// From JDK 16 this is what is committed, and the size follows from the level.
    size: u64,
    level: Option<u64>,
    used: u64,
    node: Addr,
    next: Addr,
}

impl Vm {
    /// Empty on JDK 7, whose classes are in the heap.
    pub fn metaspace(&self) -> Result<Metaspace> {
        let classes = self.classes()?;
        let mut all = Vec::new();
        if self.structs.has("ClassLoaderData::_next") {
            let boot = classes.well_known("Object")?.loader_data()?;
            let is_member = |&index: &u64| {
                chunks_behind(self, boot + index * self.word_size()).iter().any(|chunk| chunk.used > 0)
            };
            let index =
                (0..DATA_WORDS).find(is_member).ok_or_else(|| Error::Missing("its Metaspace".into()))?;
            follow_list(self.global_pointer("ClassLoaderDataGraph::_head")?, "class loaders", |data| {
                all.extend(
                    chunks_behind(self, data + index * self.word_size())
                        .into_iter()
                        .map(|chunk| (data, chunk)),
                );
                self.pointer(data, "ClassLoaderData::_next")
            })?;
        }
        let whole = all.iter().filter(|(_, chunk)| chunk.size <= LEAST_GRANULE);
        let root =
            whole.filter_map(|(_, chunk)| Some(chunk.size << chunk.level?)).max().unwrap_or(LEAST_ROOT_CHUNK);
        let mut nodes = BTreeMap::new();
        let mut chunks = Vec::new();
        for (data, Found { base, size, level, used, mut node, .. }) in all {
            chunks.push(Metachunk {
                range: base..base + level.map_or(size, |level| size.max(root >> level)),
                used,
                data,
            });
            while !nodes.contains_key(&node)
                && let Some(range) = range_of_node(self, node)
            {
                nodes.insert(node, range);
                node = self.memory().pointer(node)?;
            }
        }
        chunks.sort_by_key(|chunk| chunk.range.start);
        let metaspace = Metaspace { chunks, reserved: nodes.into_values().collect() };
        for class in classes.iter().filter(|class| metaspace.reserved.around(class.address()).is_some()) {
            if metaspace.chunk_at(class.address()).is_none() {
                bail!("Metaspace is damaged or of an unknown layout: {} is in no chunk", class.name()?);
            }
        }
        Ok(metaspace)
    }
}

impl Metaspace {
    pub fn chunk_at(&self, at: Addr) -> Option<&Metachunk> {
        self.chunks
            .get(self.chunks.partition_point(|chunk| chunk.range.end <= at))
            .filter(|chunk| chunk.range.contains(&at))
    }
}

/// The chunks that `member` leads to, if it is `_metaspace`.
fn chunks_behind(vm: &Vm, member: Addr) -> Vec<Found> {
    let words = |object: Addr, count| {
        let words = if crate::native::may_be_address(object) {
            vm.memory().pointers(object, count).guess()
        } else {
            None
        };
        words.unwrap_or_default()
    };
    let metaspace = vm.memory().pointer(member).guess().unwrap_or_default();
    let mut found = BTreeMap::new();
    for mut next in words(metaspace, quirks::words_of_loader_metaspace(vm))
        .into_iter()
        .flat_map(|arena| words(arena, ARENA_WORDS))
    {
        while !found.contains_key(&next)
            && let Some(chunk) = chunk_at(vm, next)
        {
            let address = std::mem::replace(&mut next, chunk.next);
            found.insert(address, chunk);
        }
    }
    found.into_values().collect()
}

fn range_of_node(vm: &Vm, node: Addr) -> Option<Range<Addr>> {
    // Old releases have the same range in words before it.
    let words = vm.memory().pointers(node, 5).guess()?;
    let is_pages = |word: &Addr| !word.is_null() && word.0.is_multiple_of(4096);
    let base = *words[1..].iter().find(|word| is_pages(word))?;
    let size = words[1..]
        .windows(2)
        .filter(|pair| pair[0] == base && is_pages(&pair[1]))
        .map(|pair| pair[1].0)
        .max()?;
    Some(base..base + size)
}

fn chunk_at(vm: &Vm, at: Addr) -> Option<Found> {
    let word = vm.word_size();
    let words = vm.memory().pointers(Some(at).filter(|&at| crate::native::may_be_address(at))?, 7).guess()?;
    let chunk = if quirks::metaspace_is_elastic(vm) {
        let [base, used, committed, Addr(kind), node, _, next] = words[..] else { return None };
        let [level, state, ..] = kind.to_le_bytes().map(u64::from);
        if level > DEEPEST_LEVEL || state != IN_USE {
            return None;
        }
        Found {
            base,
            size: committed.0.checked_mul(word)?,
            level: Some(level),
            used: used.0.checked_mul(word)?,
            node,
            next,
        }
    } else {
        let [size, next, _, node, top, ..] = words[..] else { return None };
        Found { base: at, size: size.0.checked_mul(word)?, level: None, used: top - at, node, next }
    };
    let node = range_of_node(vm, chunk.node)?;
    (node.contains(&chunk.base) && chunk.size <= node.end - chunk.base && chunk.used <= chunk.size)
        .then_some(chunk)
}

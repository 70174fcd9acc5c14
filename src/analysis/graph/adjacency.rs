//! All strong references, as two flat arrays.

use super::{Graph, check_limit};
use crate::model::{
    Among, Batch, Found, GATHERING_JOB, ObjectSet, References, Sources, Strength, Visitor, scan,
};
use crate::target::on_huge_pages;
use crate::{Addr, Error, Result};
use std::ops::Range;

/// Each object's references, as numbers.
#[derive(Default)]
pub(super) struct Adjacency {
    /// Where each object's targets end.
    pub ends: Vec<u32>,
    pub targets: Vec<u32>,
    /// The objects that have more references, and why those are missing. That is a loss only if they are
    /// alive.
    pub unread: Vec<(Addr, Error)>,
}

impl Adjacency {
    pub fn read(graph: &Graph<'_>) -> Result<Self> {
        let references = graph.image.references()?;
        let count = graph.index.count as usize;
        let room = || on_huge_pages(Vec::with_capacity(count));
        let mut all = Self { ends: room(), targets: room(), unread: Vec::new() };
        let make =
            || Reader { references: &*references, numbers: &graph.index.objects, part: Self::default() };
        scan(graph.image, Among::All, graph.progress, make, |reader| all.append(reader.part))?;
        if all.ends.len() != count {
            return Err(super::heap_changed());
        }
        Ok(all)
    }

    /// Of a graph with this many vertices.
    pub fn of_edges(count: usize, edges: Vec<(u32, u32)>) -> Self {
        let mut ends = on_huge_pages(vec![0u32; count]);
        edges.iter().for_each(|&(source, _)| ends[source as usize] += 1);
        // Each vertex starts where those before it end, and advances to its own end.
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut targets = on_huge_pages(vec![0; edges.len()]);
        for (source, target) in edges {
            targets[ends[source as usize] as usize] = target;
            ends[source as usize] += 1;
        }
        Self { ends, targets, unread: Vec::new() }
    }

    fn append(&mut self, part: Self) -> Result<()> {
        let before = self.targets.len();
        check_limit((before + part.targets.len()) as u64, "references")?;
        self.ends.extend(part.ends.iter().map(|end| end + before as u32));
        self.targets.extend_from_slice(&part.targets);
        self.unread.extend(part.unread);
        Ok(())
    }

    /// Reports what cannot be read of the objects that are alive.
    pub fn report_losses(&self, graph: &Graph<'_>, is_live: impl Fn(u32) -> bool) {
        for (object, cause) in &self.unread {
            if graph.index.objects.number(*object).is_some_and(&is_live) {
                graph.problems().report(cause.clone());
            }
        }
    }

    #[inline]
    pub fn targets_of(&self, object: u32) -> &[u32] {
        let range = self.of(object);
        &self.targets[range.start as usize..range.end as usize]
    }

    /// Where an object's references are among the targets.
    #[inline]
    pub fn of(&self, object: u32) -> Range<u32> {
        let start = if object == 0 { 0 } else { self.ends[object as usize - 1] };
        start..self.ends[object as usize]
    }
}

struct Reader<'r> {
    references: &'r dyn References,
    numbers: &'r ObjectSet,
    part: Adjacency,
}

impl Reader<'_> {
    fn add(&mut self, sources: Sources<'_>) {
        let Adjacency { ends, targets, unread } = &mut self.part;
        let first = ends.len();
        ends.resize(first + sources.count(), 0);
        let new_ends = &mut ends[first..];
        let mut reached = targets.len() as u32;
        let mut last = None;
        unread.extend(self.references.each(sources, Strength::Strong, &mut |references| {
            for &reference in references {
                // An array may be filled with one reference.
                if last.replace(reference) != Some(reference)
                    && let Some(number) = self.numbers.number(reference.target)
                {
                    targets.push(number);
                    new_ends[reference.source as usize] = targets.len() as u32;
                }
            }
        }));
        // An object with no references ends where the one before it does.
        for end in new_ends {
            reached = reached.max(*end);
            *end = reached;
        }
    }
}

impl Visitor for Reader<'_> {
    fn job_size(&self) -> u64 {
        GATHERING_JOB
    }

    fn object(&mut self, object: Found<'_>) {
        self.add(Sources::One(object));
    }

    fn objects(&mut self, batch: Batch<'_>) {
        self.add(Sources::Walked(batch));
    }
}

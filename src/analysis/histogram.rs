//! How many objects of each class there are, and their bytes.

use crate::model::{Among, Batch, Class, Found, Image, ObjectSet, Objects, Other, Space, Visitor, scan};
use crate::{Progress, Result, Text};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::{AddAssign, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    pub instances: u64,
    pub bytes: u64,
}

impl Count {
    #[inline]
    pub fn add(&mut self, size: u64) {
        *self += Self { instances: 1, bytes: size };
    }
}

impl AddAssign for Count {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.instances += other.instances;
        self.bytes = self.bytes.wrapping_add(other.bytes);
    }
}

impl Sub for Count {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        Self {
            instances: self.instances.saturating_sub(part.instances),
            bytes: self.bytes.saturating_sub(part.bytes),
        }
    }
}

/// What objects are counted by, beside their class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    All,
    Space(&'static str),
    /// Unknown while the collector has the mark word.
    Age(Option<u8>),
}

#[derive(Default)]
pub struct Histogram {
    /// For each group, a count for each loaded class.
    pub groups: BTreeMap<Group, Vec<Count>>,
    /// What takes room but is no object of a loaded class.
    pub others: BTreeMap<(Group, Other), Count>,
}

/// One class, or one kind of the VM's own data, in one group.
pub struct Line<'a> {
    pub group: Group,
    pub name: Text,
    pub class: Option<Class<'a>>,
    pub count: Count,
    /// False for what only takes room: fillers, and objects that are known to be dead or have no class.
    pub is_program: bool,
}

impl Histogram {
    fn merge(&mut self, other: Self) {
        for (group, counts) in other.groups {
            let own = self.groups.entry(group).or_insert_with(|| vec![Count::default(); counts.len()]);
            own.iter_mut().zip(counts).for_each(|(own, count)| *own += count);
        }
        other.others.into_iter().for_each(|(key, count)| *self.others.entry(key).or_default() += count);
    }

    /// By group, and then largest first.
    pub fn lines<'a>(&self, objects: &'a dyn Objects) -> Result<Vec<Line<'a>>> {
        let mut lines = Vec::new();
        for (&group, counts) in &self.groups {
            for (class, &count) in objects.classes().zip(counts).filter(|(_, count)| count.instances > 0) {
                lines.push(Line {
                    group,
                    name: class.name()?.clone(),
                    class: Some(class),
                    count,
                    is_program: !class.is_filler()?,
                });
            }
        }
        lines.extend(self.others.iter().map(|(&(group, what), &count)| Line {
            group,
            name: what.to_string().into(),
            is_program: matches!(what, Other::Metadata(_)),
            class: None,
            count,
        }));
        lines.sort_by(|a, b| (a.group, b.count.bytes, &a.name).cmp(&(b.group, a.count.bytes, &b.name)));
        Ok(lines)
    }

    pub fn of(&self, group: Group, class: Class<'_>) -> Count {
        self.groups
            .get(&group)
            .zip(class.id.index)
            .map(|(counts, index)| counts[index as usize])
            .unwrap_or_default()
    }

    pub fn bytes_in(&self, space: &'static str) -> u64 {
        let others = self
            .others
            .iter()
            .filter(|((group, _), _)| *group == Group::Space(space))
            .map(|(_, count)| count);
        self.groups
            .get(&Group::Space(space))
            .into_iter()
            .flatten()
            .chain(others)
            .map(|count| count.bytes)
            .sum()
    }
}

/// Gives each object a small number, which stands for its group.
pub trait Grouping: Sync {
    const GROUPS: usize;
    fn number(&self, object: &Found<'_>) -> usize;
    fn group(&self, number: usize) -> Group;

    fn of_other(&self, _space: &Space) -> Group {
        Group::All
    }
}

struct Tally<'g, G> {
    grouping: &'g G,
    classes: usize,
    /// Each is made when its first object is met.
    counts: Vec<Vec<Count>>,
    others: BTreeMap<(Group, Other), Count>,
}

impl<G: Grouping> Visitor for Tally<'_, G> {
    fn objects(&mut self, batch: Batch<'_>) {
        if G::GROUPS > 1 {
            return batch.iter().for_each(|object| self.object(object));
        }
        let counts = self.counts_of(0);
        batch.iter().for_each(|object| counts[object.class as usize].add(object.size));
    }

    #[inline]
    fn object(&mut self, object: Found<'_>) {
        self.counts_of(self.grouping.number(&object))[object.class as usize].add(object.size);
    }

    fn other(&mut self, what: Other, space: &Space, size: u64) {
        self.others.entry((self.grouping.of_other(space), what)).or_default().add(size);
    }
}

impl<G> Tally<'_, G> {
    #[inline]
    fn counts_of(&mut self, group: usize) -> &mut [Count] {
        let counts = &mut self.counts[group];
        if counts.is_empty() {
            counts.resize(self.classes, Count::default());
        }
        counts
    }
}

/// Counts all objects, or only `among`.
pub fn count<G: Grouping>(
    image: &dyn Image,
    among: Option<&ObjectSet>,
    grouping: &G,
    progress: &dyn Progress,
) -> Result<Histogram> {
    let classes = image.objects()?.class_count() as usize;
    let make = || Tally { grouping, classes, counts: vec![Vec::new(); G::GROUPS], others: BTreeMap::new() };
    let mut result = Histogram::default();
    let merge = |tally: Tally<'_, G>| {
        let used = tally.counts.into_iter().enumerate().filter(|(_, counts)| !counts.is_empty());
        let groups = used.map(|(number, counts)| (grouping.group(number), counts)).collect();
        result.merge(Histogram { groups, others: tally.others });
        Ok(())
    };
    scan(image, among.map_or(Among::All, Among::Only), progress, make, merge)?;
    Ok(result)
}

pub fn by_class(image: &dyn Image, among: Option<&ObjectSet>, progress: &dyn Progress) -> Result<Histogram> {
    struct All;

    impl Grouping for All {
        const GROUPS: usize = 1;

        fn number(&self, _: &Found<'_>) -> usize {
            0
        }

        fn group(&self, _: usize) -> Group {
            Group::All
        }
    }

    match image.census().filter(|_| among.is_none()) {
        Some(known) => {
            let counts = known.into_iter().map(|(instances, bytes)| Count { instances, bytes }).collect();
            Ok(Histogram { groups: [(Group::All, counts)].into(), others: BTreeMap::new() })
        }
        None => count(image, among, &All, progress),
    }
}

pub fn by_space(image: &dyn Image, among: Option<&ObjectSet>, progress: &dyn Progress) -> Result<Histogram> {
    struct Spaces<'h>(&'h [Space]);

    impl Grouping for Spaces<'_> {
        const GROUPS: usize = Space::KINDS;

        #[inline]
        fn number(&self, object: &Found<'_>) -> usize {
            object.space.kind
        }

        fn group(&self, number: usize) -> Group {
            self.0.iter().find(|space| space.kind == number).map_or(Group::All, |space| self.of_other(space))
        }

        fn of_other(&self, space: &Space) -> Group {
            Group::Space(space.name)
        }
    }

    count(image, among, &Spaces(image.spaces()?), progress)
}

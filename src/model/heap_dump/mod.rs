//! The model of an HPROF heap dump. Its ids are the addresses that the objects had.

mod classes;
mod edges;
mod index;
mod objects;
mod sizes;
mod threads;

use crate::error::{cached, failure};
use crate::heap::{Contents, Role};
use crate::hprof::{LENGTH_CYCLE, Outline, Part, Reader, Survey};
use crate::layout::Packing;
use crate::model::{
    Among, Backtraces, ClassKind, Gap, Image, Job, ObjectSet, Objects, References, Root, RootNames, Space,
    ThreadScope, Threads, TraceLine,
};
use crate::{Addr, Error, Harmless, Memo, Problem, ProblemKind, Problems, Progress, Result, Text};
use classes::Classes;
use index::Index;
use std::sync::OnceLock;

pub struct HeapDump {
    image: memmap2::Mmap,
    outline: Outline,
    survey: Survey,
    classes: Classes,
    space: [Space; 1],
    /// What is wrong with the file, which every answer from it has.
    pub defects: Vec<Problem>,
    problems: Problems,
    index: OnceLock<Index>,
    roots: OnceLock<Vec<Root>>,
    live: Memo<ObjectSet>,
}

impl HeapDump {
    pub fn open(image: memmap2::Mmap, name: &Text, progress: &dyn Progress) -> Result<Self> {
        let refuse = |cause: Error| failure!("cannot read {name}: {cause}");
        let outline = Outline::read(&image).map_err(refuse)?;
        let survey = Survey::take(&image, &outline, progress)?;
        let classes = Classes::read(Reader { bytes: &image, id_size: outline.id_size }, &outline, &survey)
            .map_err(refuse)?;
        let ranges = survey.ranges();
        Index::check(&ranges, image.len()).map_err(refuse)?;
        let bounds = ranges
            .first()
            .zip(ranges.last())
            .map_or([Addr::NULL; 3], |(first, last)| [first.start, last.end, last.end]);
        let mut defects = Vec::new();
        let mut damage = &survey.damage[..];
        if outline.is_truncated {
            let cause = "a full disk, or a container that was killed while it wrote, is the usual cause";
            defects.push(Problem::new(
                ProblemKind::Absent,
                format!("{name} is truncated, so objects and GC roots are missing; {cause}"),
            ));
            damage =
                damage.strip_suffix(survey.pieces.last().map(|last| last.end).as_slice()).unwrap_or(damage);
        }
        let damaged = |what: String| Problem::new(ProblemKind::Damage, format!("{name} is damaged: {what}"));
        defects.extend(damage.iter().map(|at| {
            damaged(format!("the record at offset {at} makes no sense, and those after it are skipped"))
        }));
        if classes.orphans > 0 {
            defects.push(damaged(format!("{} objects have no class in it", classes.orphans)));
        }
        let space = [Space::new(Role::Heap, bounds, Contents::Objects)];
        Ok(Self {
            image,
            outline,
            survey,
            classes,
            space,
            defects,
            problems: Problems::default(),
            index: OnceLock::new(),
            roots: OnceLock::new(),
            live: Memo::default(),
        })
    }

    /// When it was written.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_second((self.outline.time / 1000) as i64).guess()
    }

    /// A sentence on how the sizes of its objects were worked out.
    pub fn assumptions(&self) -> String {
        let Packing { header, reference, alignment, .. } = self.classes.packing;
        format!(
            "a heap dump records no sizes; these are for headers of {header} bytes, references of {reference}, and alignment to {alignment}"
        )
    }

    #[inline]
    fn reader(&self) -> Reader<'_> {
        Reader { bytes: &self.image, id_size: self.outline.id_size }
    }

    /// It is made when an object is first asked for, which a histogram never does.
    #[inline]
    fn index(&self) -> &Index {
        self.index.get_or_init(|| crate::parallel::apart(|| Index::read(self)))
    }

    #[inline(always)]
    fn part(&self, object: Addr) -> Result<Part<'_>> {
        let part = self.index().offset_of(object).and_then(|offset| self.reader().part(offset));
        part.map(|(part, _)| part).ok_or_else(|| no_object(object))
    }
}

#[cold]
fn no_object(address: Addr) -> Error {
    failure!("the dump has no object at {address}; `objects CLASS` lists the addresses of objects")
}

impl Image for HeapDump {
    fn objects(&self) -> Result<&dyn Objects> {
        Ok(self)
    }

    fn empty_set(&self) -> Result<ObjectSet> {
        Ok(Index::empty_set(&self.survey))
    }

    fn spaces(&self) -> Result<&[Space]> {
        Ok(&self.space)
    }

    fn walk<'j>(
        &self,
        among: Among<'_>,
        progress: &dyn Progress,
        make: &(dyn Fn() -> Box<dyn Job + 'j> + Sync),
        consume: &mut dyn FnMut(Box<dyn Job + 'j>) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        self.index().walk(self, among, progress, make, consume).map(|()| Vec::new())
    }

    fn census(&self) -> Option<Vec<(u64, u64)>> {
        let classes = &self.classes;
        let mut counts = vec![(0, 0); classes.all.len()];
        for (&key, tally) in &self.survey.tallies {
            let Some(index) = classes.index_of(key) else { continue };
            let class = &classes.all[index as usize];
            let bytes = match class.kind {
                ClassKind::StackChunk => return None,
                ClassKind::Array(_) if classes.packing.alignment > LENGTH_CYCLE as u64 => return None,
                ClassKind::Array(element) => {
                    let shape = classes.packing.array(element);
                    let overhead = |rest: u32| {
                        classes.packing.array_size(shape, rest) - (u64::from(rest) << shape.log2_element_size)
                    };
                    (tally.lengths << shape.log2_element_size)
                        + (0..).zip(&tally.rests).map(|(rest, count)| count * overhead(rest)).sum::<u64>()
                }
                _ => tally.count * class.instance_size,
            };
            counts[index as usize] = (tally.count, bytes);
        }
        let (count, bytes) = &mut counts[classes.mirror as usize];
        *count += classes.by_id.len() as u64;
        *bytes += classes.all.iter().map(|class| class.mirror_size).sum::<u64>();
        Some(counts)
    }

    fn references(&self) -> Result<Box<dyn References + '_>> {
        Ok(Box::new(edges::Edges::new(self)?))
    }

    fn roots(&self, _: ThreadScope, _: &dyn Progress) -> Result<Vec<Root>> {
        cached(&self.roots, || edges::roots(self)).cloned()
    }

    fn reachable(&self, progress: &dyn Progress) -> Result<&ObjectSet> {
        self.live.get_or_make(&self.problems, || super::reach::trace(self, progress))
    }

    fn root_names(&self) -> Result<Box<dyn RootNames + '_>> {
        Ok(Box::new(threads::ThreadList::new(self)))
    }

    fn threads(&self, _: ThreadScope, _: &dyn Progress) -> Result<Box<dyn Threads + '_>> {
        Ok(Box::new(threads::ThreadList::new(self)))
    }

    fn backtraces(&self) -> Result<Box<dyn Backtraces + '_>> {
        // A backtrace names its methods by numbers, which only the VM's metadata explains.
        Ok(Box::new(super::backtraces::Reader::new(|site: super::backtraces::Site| {
            let objects: &dyn Objects = self;
            let class =
                objects.object(site.holder)?.mirrored()?.map(|class| class.name().cloned()).transpose()?;
            let method = "<unknown>".into();
            Ok(TraceLine {
                class: class.unwrap_or_default(),
                method,
                file: None,
                line: None,
                is_native: false,
                module: None,
            })
        })))
    }
}

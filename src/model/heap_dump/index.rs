//! Where each object's record is, and the walk in address order. A dump need not be in that order.

use super::HeapDump;
use crate::error::bail;
use crate::heap::Entry;
use crate::hprof::{Part, Survey};
use crate::model::{Among, Batch, Found, Job, ObjectSet};
use crate::target::{on_huge_pages, prefetch};
use crate::{Addr, Progress, Result, parallel};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

const OBJECTS_IN_JOB: usize = 1 << 16;
const OBJECTS_IN_BATCH: usize = 1024;
/// No heap is wider. The set of objects takes this much for each megabyte that has one.
const WIDEST_HEAP: u64 = 1 << 46;
const BYTES_FOR_MEGABYTE: usize = 32 << 10;

pub struct Index {
    objects: ObjectSet,
    /// By number, the lower and the upper bits of the offset of each object's record.
    lows: Vec<AtomicU32>,
    highs: Vec<AtomicU8>,
}

impl Index {
    /// Refuses ids that are not the addresses of one heap, for which the index would be huge.
    pub fn check(ranges: &[Range<Addr>], file_size: usize) -> Result<()> {
        let is_narrow = ranges
            .first()
            .zip(ranges.last())
            .is_none_or(|(first, last)| last.end.0 > last.start.0 && last.end - first.start <= WIDEST_HEAP);
        if !is_narrow || ranges.len() * BYTES_FOR_MEGABYTE > (128 << 20) + 4 * file_size {
            bail!("its ids are not the addresses of one heap: it is damaged, or HotSpot did not write it");
        }
        Ok(())
    }

    pub fn empty_set(survey: &Survey) -> ObjectSet {
        ObjectSet::covering(survey.ranges().into_iter(), 1 << survey.id_bits.trailing_zeros().clamp(2, 8))
    }

    pub fn read(dump: &HeapDump) -> Self {
        let mut objects = Self::empty_set(&dump.survey);
        let reader = dump.reader();
        let is_whole = dump.classes.orphans == 0;
        // The id and the place of each object.
        let of_piece = |piece: &Range<usize>| {
            let Range { start: mut at, end } = *piece;
            std::iter::from_fn(move || {
                while at < end {
                    if let Some(later) = reader.bytes.get(at + 1024) {
                        prefetch(later);
                    }
                    let (part, next) = reader.part(at)?;
                    let start = std::mem::replace(&mut at, next);
                    match part {
                        Part::Root { .. } => {}
                        _ if !is_whole && dump.class_of_part(part).is_none() => {}
                        Part::Instance { id, .. } | Part::Array { id, .. } | Part::Class { id } => {
                            return Some((id, start));
                        }
                    }
                }
                None
            })
        };
        dump.survey.pieces.par_iter().for_each(|piece| objects.extend(of_piece(piece).map(|(id, _)| id)));
        let count = objects.rank() as usize;
        let mut lows = on_huge_pages(Vec::with_capacity(count));
        lows.par_extend((0..count).into_par_iter().map(|_| AtomicU32::new(0)));
        let highs: Vec<_> = (0..if reader.bytes.len() >> u32::BITS > 0 { count } else { 0 })
            .into_par_iter()
            .map(|_| AtomicU8::new(0))
            .collect();
        dump.survey.pieces.par_iter().for_each(|piece| {
            for (number, offset) in
                of_piece(piece).filter_map(|(id, offset)| Some((objects.number(id)? as usize, offset)))
            {
                lows[number].store(offset as u32, Relaxed);
                if let Some(high) = highs.get(number) {
                    high.store((offset >> u32::BITS) as u8, Relaxed);
                }
            }
        });
        Self { objects, lows, highs }
    }

    #[inline(always)]
    fn offset(&self, number: usize) -> usize {
        let high = self.highs.get(number).map_or(0, |high| usize::from(high.load(Relaxed)));
        high << u32::BITS | self.lows[number].load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn offset_of(&self, object: Addr) -> Option<usize> {
        Some(self.offset(self.objects.number(object)? as usize))
    }

    #[inline]
    pub fn has(&self, object: Addr) -> bool {
        self.objects.contains(object)
    }

    pub fn walk<'j>(
        &self,
        dump: &HeapDump,
        among: Among<'_>,
        progress: &dyn Progress,
        make: &(dyn Fn() -> Box<dyn Job + 'j> + Sync),
        consume: &mut dyn FnMut(Box<dyn Job + 'j>) -> Result<()>,
    ) -> Result<()> {
        let count = self.lows.len();
        progress.begin("Walking the heap", count as u64);
        let run = |first: usize| {
            let mut job = make();
            self.show(dump, first..count.min(first + OBJECTS_IN_JOB), among, &mut *job);
            job.finish();
            job
        };
        parallel::in_order((0..count).step_by(OBJECTS_IN_JOB), run, |job| {
            progress.advance(OBJECTS_IN_JOB as u64);
            consume(job)
        })
    }

    fn show(&self, dump: &HeapDump, numbers: Range<usize>, among: Among<'_>, job: &mut dyn Job) {
        const LOOKAHEAD: usize = 16;
        let space = &dump.space[0];
        let reader = dump.reader();
        let mut entries = Vec::with_capacity(OBJECTS_IN_BATCH);
        let mut start = Addr::NULL;
        for number in numbers.clone() {
            if number + LOOKAHEAD < numbers.end {
                prefetch(&reader.bytes[self.offset(number + LOOKAHEAD)]);
            }
            let Some((address, class, size)) =
                reader.part(self.offset(number)).and_then(|(part, _)| dump.measure(part))
            else {
                continue;
            };
            match among {
                Among::Only(set) if !set.contains(address) => continue,
                Among::Within(runs) if !runs.iter().any(|run| run.contains(&address)) => continue,
                _ => {}
            }
            if entries.len() == OBJECTS_IN_BATCH || ((address - start) | size) >> u32::BITS > 0 {
                job.objects(Batch { start, bytes: &[], entries: &entries, space });
                entries.clear();
                start = address;
            }
            match u32::try_from(size) {
                Ok(size) => entries.push(Entry { offset: (address - start) as u32, size, class }),
                Err(_) => job.object(Found { address, size, class, space, bytes: &[] }),
            }
        }
        job.objects(Batch { start, bytes: &[], entries: &entries, space });
    }
}

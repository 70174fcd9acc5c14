//! The first pass over the heap segments, on all cores.
//!
//! Old releases write segments of a gigabyte, so those are cut into pieces. A piece guesses where its first
//! record starts, and is read again if the piece before it ends elsewhere.

use super::{Outline, Part, Reader, RootKind};
use crate::layout::BasicType;
use crate::target::prefetch;
use crate::{Addr, Progress, Result, parallel};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;

const PIECE: usize = 8 << 20;
/// A guess is believed if this many objects follow from it, and is looked for this far.
const RUN: usize = 16;
const SEARCH: usize = 16 << 10;
const MEGABYTE_SHIFT: u32 = 20;
/// The size of an array depends only on the rest of its length by this, up to as large an alignment.
pub const LENGTH_CYCLE: usize = 32;
const ARRAY_SAMPLES: usize = 64;

/// From an object to the one that follows it in the dump, which is most often its size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub bytes: u64,
    pub after: Addr,
}

/// The objects of one class.
#[derive(Clone)]
pub struct Tally {
    pub count: u64,
    pub least_gap: Gap,
    /// For arrays, the sum of their lengths, and how many have each rest.
    pub lengths: u64,
    pub rests: Vec<u64>,
}

/// The id of a class, or else the type of a primitive array's elements.
pub type Key = (Addr, BasicType);

#[derive(Default)]
pub struct Survey {
    /// Runs of whole records.
    pub pieces: Vec<Range<usize>>,
    pub tallies: FxHashMap<Key, Tally>,
    /// Where the record of each class is.
    pub classes: Vec<usize>,
    pub roots: Vec<(Addr, RootKind)>,
    /// The megabytes in which objects start, and all their ids, or-ed.
    pub megabytes: FxHashSet<u64>,
    pub id_bits: u64,
    /// The elements, the length and the gap of some arrays.
    pub arrays: Vec<(BasicType, u32, u64)>,
    /// The places in the file at which a record makes no sense.
    pub damage: Vec<usize>,
}

struct Piece {
    segment: Range<usize>,
    from: usize,
    until: usize,
}

impl Survey {
    pub fn take(bytes: &[u8], outline: &Outline, progress: &dyn Progress) -> Result<Self> {
        progress.begin("Reading the dump", bytes.len() as u64);
        let pieces = outline.segments.iter().flat_map(|segment| {
            segment.clone().step_by(PIECE).map(|from| Piece {
                segment: segment.clone(),
                from,
                until: segment.end.min(from + PIECE),
            })
        });
        let reader = |piece: &Piece| Reader { bytes: &bytes[..piece.segment.end], id_size: outline.id_size };
        let read = |piece: Piece| {
            let start = if piece.from == piece.segment.start {
                Some(piece.from)
            } else {
                guess_start(reader(&piece), outline, piece.from)
            };
            let own = start.map(|start| Self::of_piece(reader(&piece), start..piece.until));
            (piece, own)
        };
        let mut all = Self::default();
        let mut reached = 0;
        let mut is_lost = false;
        parallel::in_order(pieces, read, |(piece, mut own)| {
            progress.advance((piece.until - piece.from) as u64);
            // After damage there is nothing better than the guess.
            if piece.from != piece.segment.start
                && !is_lost
                && own.as_ref().is_none_or(|own| own.pieces[0].start != reached)
            {
                own = Some(Self::of_piece(reader(&piece), reached..piece.until));
            }
            if let Some(own) = own {
                reached = own.pieces[0].end;
                is_lost = !own.damage.is_empty();
                all.merge(own);
            }
            Ok(())
        })?;
        Ok(all)
    }

    fn of_piece(reader: Reader<'_>, starts: Range<usize>) -> Self {
        /// Most classes are found in this table, by some bits of their id.
        const RECENT: usize = 512;
        let mut own = Self::default();
        let mut tallies = Vec::<Tally>::new();
        let mut places = FxHashMap::<Key, usize>::default();
        let mut recent = [((Addr::NULL, BasicType::Reference), usize::MAX); RECENT];
        let mut last = None::<(usize, Addr, Option<(BasicType, u32)>)>;
        let mut megabyte = u64::MAX;
        let mut at = starts.start;
        while at < starts.end {
            if let Some(later) = reader.bytes.get(at + 1024) {
                prefetch(later);
            }
            let Some((part, next)) = reader.part(at) else {
                own.damage.push(at);
                break;
            };
            let start = std::mem::replace(&mut at, next);
            let (id, key, array) = match part {
                Part::Instance { id, class, .. } => (id, (class, BasicType::Reference), None),
                Part::Array { id, class, element, length, .. } => {
                    (id, (class, element), Some((element, length)))
                }
                Part::Class { id } => {
                    own.classes.push(start);
                    own.megabytes.insert(id.0 >> MEGABYTE_SHIFT);
                    own.id_bits |= id.0;
                    continue;
                }
                Part::Root { id, kind } => {
                    own.roots.push((id, kind));
                    continue;
                }
            };
            let slot = &mut recent[((key.0.0 >> 3 ^ key.0.0 >> 12) as usize + key.1 as usize) % RECENT];
            if slot.0 != key || slot.1 == usize::MAX {
                let place = *places.entry(key).or_insert_with(|| {
                    tallies.push(Tally {
                        count: 0,
                        least_gap: Gap { bytes: u64::MAX, after: id },
                        lengths: 0,
                        rests: Vec::new(),
                    });
                    tallies.len() - 1
                });
                *slot = (key, place);
            }
            let tally = &mut tallies[slot.1];
            tally.count += 1;
            if let Some((_, length)) = array {
                tally.lengths += u64::from(length);
                tally.rests.resize(LENGTH_CYCLE, 0);
                tally.rests[length as usize % LENGTH_CYCLE] += 1;
            }
            if let Some((place, before, array)) = last.replace((slot.1, id, array)) {
                let bytes = id - before;
                if bytes < tallies[place].least_gap.bytes {
                    tallies[place].least_gap = Gap { bytes, after: before };
                }
                if own.arrays.len() < ARRAY_SAMPLES
                    && let Some((element, length)) = array
                {
                    own.arrays.push((element, length, bytes));
                }
            }
            own.id_bits |= id.0;
            if id.0 >> MEGABYTE_SHIFT != megabyte {
                megabyte = id.0 >> MEGABYTE_SHIFT;
                own.megabytes.insert(megabyte);
            }
        }
        own.pieces.push(starts.start..at);
        own.tallies = places.into_iter().map(|(key, place)| (key, tallies[place].clone())).collect();
        own
    }

    fn merge(&mut self, other: Self) {
        for (key, tally) in other.tallies {
            let own =
                self.tallies.entry(key).or_insert(Tally { count: 0, lengths: 0, rests: Vec::new(), ..tally });
            own.count += tally.count;
            own.lengths += tally.lengths;
            own.least_gap = own.least_gap.min(tally.least_gap);
            own.rests.resize(own.rests.len().max(tally.rests.len()), 0);
            own.rests.iter_mut().zip(&tally.rests).for_each(|(own, count)| *own += count);
        }
        self.pieces.extend(other.pieces);
        self.classes.extend(other.classes);
        self.roots.extend(other.roots);
        self.megabytes.extend(other.megabytes);
        self.id_bits |= other.id_bits;
        self.damage.extend(other.damage);
        if self.arrays.len() < 16 * ARRAY_SAMPLES {
            self.arrays.extend(other.arrays);
        }
    }

    /// The addresses at which objects may start, in order.
    pub fn ranges(&self) -> Vec<Range<Addr>> {
        let sorted: BTreeSet<_> =
            self.megabytes.iter().map(|megabyte| Addr(megabyte << MEGABYTE_SHIFT)).collect();
        sorted.into_iter().map(|start| start..start + (1 << MEGABYTE_SHIFT)).collect()
    }
}

fn guess_start(reader: Reader<'_>, outline: &Outline, from: usize) -> Option<usize> {
    let next_object = |at: usize| match reader.part(at)? {
        (Part::Instance { class, .. }, next) if outline.class_names.contains_key(&class) => Some(next),
        (Part::Array { id, .. }, next) if id.0.is_multiple_of(8) => Some(next),
        _ => None,
    };
    let is_object = |at: usize| {
        reader.bytes.get(at).is_some_and(|tag| (super::INSTANCE..=super::PRIMITIVE_ARRAY).contains(tag))
    };
    (from..from + SEARCH).find(|&start| {
        (0..RUN).try_fold(start, |at, _| next_object(Some(at).filter(|&at| is_object(at))?)).is_some()
    })
}

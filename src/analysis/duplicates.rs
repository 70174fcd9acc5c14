//! Strings that are equal.

use super::{Among, gather_with};
use crate::heap::{Found, Heap, ObjectSet};
use crate::oops::{Characters, Java};
use crate::{Addr, Progress, Result};
use rayon::prelude::*;
use std::borrow::Cow;
use std::hash::BuildHasher;

pub struct Duplicate {
    pub example: Addr,
    pub copies: u64,
    /// The bytes of all copies but one. An array that several share counts once.
    pub wasted: u64,
}

/// The characters of a String and their bytes; `None` while its constructor has not given it an array.
fn contents(java: Java<'_>, string: Addr) -> Result<Option<(Characters, Cow<'_, [u8]>)>> {
    let Some(array) = java.string_array(string)?.non_null() else { return Ok(None) };
    let characters = java.characters(string, array)?;
    Ok(Some((characters, java.bytes_of(characters)?)))
}

/// The equal Strings among `live`, most wasteful first.
pub fn find(heap: &Heap<'_>, live: &ObjectSet, progress: &dyn Progress) -> Result<Vec<Duplicate>> {
    let (java, class, mut strings) = (heap.java, heap.java.classes.well_known("String")?.index(), Vec::new());
    let problems = java.vm().problems();
    let pick = |object: Found<'_>, found: &mut Vec<(u64, Addr)>| {
        if Some(object.class) == class
            && let Some((_, bytes)) = problems.tolerate(contents(java, object.address)).flatten()
        {
            found.push((rustc_hash::FxBuildHasher.hash_one(bytes), object.address));
        }
    };
    gather_with(heap, Among::Only(live), progress, (pick, |found| found), |found| {
        strings.extend(found);
        Ok(())
    })?;
    strings.par_sort_unstable();

    let groups =
        strings.par_chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1).flat_map_iter(|group| {
            let read = |&(_, string): &(u64, Addr)| {
                let (characters, bytes) = problems.tolerate(contents(java, string))??;
                Some(((characters.is_utf16, bytes), characters, string))
            };
            let mut copies: Vec<_> = group.iter().filter_map(read).collect();
            copies.sort_by(|a, b| (&a.0, a.1.array).cmp(&(&b.0, b.1.array)));
            let duplicate = |equal: &[(_, Characters, Addr)]| {
                let (arrays, (own, array)) = (
                    equal.chunk_by(|a, b| a.1.array == b.1.array).count() as u64,
                    java.string_sizes(equal[0].1),
                );
                let copies = equal.len() as u64;
                Duplicate { example: equal[0].2, copies, wasted: (copies - 1) * own + (arrays - 1) * array }
            };
            copies
                .chunk_by(|a, b| a.0 == b.0)
                .filter(|equal| equal.len() > 1)
                .map(duplicate)
                .collect::<Vec<_>>()
        });
    let mut result: Vec<_> = groups.collect();
    result.par_sort_unstable_by_key(|duplicate| (std::cmp::Reverse(duplicate.wasted), duplicate.example));
    Ok(result)
}

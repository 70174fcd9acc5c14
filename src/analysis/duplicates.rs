//! Strings that are equal.

use crate::model::{Among, ClassKind, ClassSet, Found, Image, ObjectSet, Objects, StringData, gather_with};
use crate::{Addr, Progress, Result};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::hash::BuildHasher;

pub struct Duplicate {
    pub example: Addr,
    pub copies: u64,
    /// The bytes of all copies but one. An array that several share counts once.
    pub wasted: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hashed {
    hash: u64,
    string: Addr,
}

struct Copy<'a> {
    string: Addr,
    data: StringData<'a>,
}

impl<'a> Copy<'a> {
    fn read(objects: &'a dyn Objects, string: Addr) -> Option<Self> {
        let data = objects.problems().tolerate(objects.string(string, u32::MAX))??;
        Some(Self { string, data })
    }

    fn contents(&self) -> (bool, &[u8]) {
        (self.data.is_utf16, &self.data.bytes)
    }
}

/// The equal Strings among `live`, most wasteful first.
pub fn find(image: &dyn Image, live: &ObjectSet, progress: &dyn Progress) -> Result<Vec<Duplicate>> {
    let objects = image.objects()?;
    let classes = ClassSet::new(objects, |class| class.kind() == ClassKind::String);
    // A thread's register may point at a String whose fields it has yet to clear, or at a dead one.
    let roots = image.roots(crate::model::ThreadScope::Mounted, progress)?;
    let guessed: rustc_hash::FxHashSet<_> =
        roots.iter().filter(|root| root.origin.is_guess()).map(|root| root.object).collect();
    let is_unfinished = |string| guessed.contains(&string) && objects.string(string, 0).is_err();
    let pick = |object: Found<'_>, found: &mut Vec<Hashed>| {
        if classes.has(object.class)
            && !is_unfinished(object.address)
            && let Some(copy) = Copy::read(objects, object.address)
        {
            found.push(Hashed {
                hash: rustc_hash::FxBuildHasher.hash_one(copy.data.bytes),
                string: copy.string,
            });
        }
    };
    let mut strings = Vec::new();
    let keep = |found| {
        strings.extend(found);
        Ok(())
    };
    gather_with(image, Among::Only(live), progress, pick, |found| found, keep)?;
    strings.par_sort_unstable();

    let groups = strings.par_chunk_by(|a, b| a.hash == b.hash).filter(|group| group.len() > 1);
    let mut duplicates: Vec<_> = groups.flat_map_iter(|group| among(objects, group)).collect();
    duplicates.par_sort_unstable_by_key(|duplicate| (Reverse(duplicate.wasted), duplicate.example));
    Ok(duplicates)
}

/// The duplicates among Strings that have one hash.
fn among(objects: &dyn Objects, group: &[Hashed]) -> Vec<Duplicate> {
    let mut copies: Vec<_> = group.iter().filter_map(|hashed| Copy::read(objects, hashed.string)).collect();
    copies.sort_by(|a, b| (a.contents(), a.data.array).cmp(&(b.contents(), b.data.array)));
    let duplicate = |equal: &[Copy<'_>]| {
        let first = &equal[0];
        let copies = equal.len() as u64;
        let arrays = equal.chunk_by(|a, b| a.data.array == b.data.array).count() as u64;
        let wasted = (copies - 1) * first.data.own_size + (arrays - 1) * first.data.array_size;
        Duplicate { example: first.string, copies, wasted }
    };
    copies
        .chunk_by(|a, b| a.contents() == b.contents())
        .filter(|equal| equal.len() > 1)
        .map(duplicate)
        .collect()
}

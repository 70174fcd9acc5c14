//! A census of the heap's headers: lock states, hashes and ages, by class.

use crate::error::Fault;
use crate::layout::{Lock, MarkFormat};
use crate::model::hotspot::HotSpot;
use crate::model::{Among, Found, Visitor, gather, scan};
use crate::oops::Java;
use crate::{Addr, Progress, Result};
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Census {
    /// By [`Lock`].
    locks: [u64; Lock::ALL.len()],
    pub hashed: u64,
    pub ages: [u64; 16],
}

impl Census {
    pub fn with(&self, lock: Lock) -> u64 {
        self.locks[lock as usize]
    }

    pub fn instances(&self) -> u64 {
        self.locks.iter().sum()
    }

    pub fn merge(&mut self, other: &Self) {
        let own = self.locks.iter_mut().chain(&mut self.ages);
        own.zip(other.locks.iter().chain(&other.ages)).for_each(|(own, count)| *own += count);
        self.hashed += other.hashed;
    }
}

struct Taker<'a> {
    java: Java<'a>,
    format: MarkFormat,
    /// Nearly all objects are unlocked and have no hash, so those are only counted by class and age.
    plain: Vec<[u32; 16]>,
    others: FxHashMap<u32, Census>,
    lost: Vec<Fault>,
}

impl Visitor for Taker<'_> {
    #[inline]
    fn object(&mut self, object: Found<'_>) {
        if let Some(age) = self.format.plain_age(object.mark_word(&self.format)) {
            self.plain[object.class as usize][usize::from(age & 15)] += 1;
            return;
        }
        let mark = object.mark(&self.format);
        let census = self.others.entry(object.class).or_default();
        census.locks[mark.lock as usize] += 1;
        match self.java.original_mark(mark) {
            Ok(Some(original)) => {
                census.hashed += u64::from(original.hash.is_some());
                census.ages[usize::from(original.age.unwrap_or(0) & 15)] += 1;
            }
            Ok(None) => {}
            Err(fault) => self.lost.push(fault),
        }
    }
}

/// The census of each loaded class.
pub fn take(hotspot: &HotSpot, progress: &dyn Progress) -> Result<Vec<Census>> {
    let java = hotspot.jvm.java()?;
    let classes = java.classes.iter().len();
    let make = || Taker {
        java,
        format: java.vm().format.mark,
        plain: vec![[0; 16]; classes],
        others: FxHashMap::default(),
        lost: Vec::new(),
    };
    let mut result = vec![Census::default(); classes];
    scan(hotspot, Among::All, progress, make, |taker| {
        for (census, ages) in result.iter_mut().zip(&taker.plain).filter(|(_, ages)| **ages != [0; 16]) {
            census.locks[Lock::Unlocked as usize] += ages.iter().copied().map(u64::from).sum::<u64>();
            census.ages.iter_mut().zip(ages).for_each(|(own, &count)| *own += u64::from(count));
        }
        java.vm().problems().report_all(taker.lost);
        taker.others.iter().for_each(|(&class, census)| result[class as usize].merge(census));
        Ok(())
    })?;
    Ok(result)
}

/// The objects that have this identity hash.
pub fn with_hash(hotspot: &HotSpot, hash: u32, progress: &dyn Progress) -> Result<Vec<Addr>> {
    let java = hotspot.jvm.java()?;
    let format = java.vm().format.mark;
    let mut result = Vec::new();
    let pick = |object: Found<'_>, found: &mut Vec<Result<Addr, Fault>>| {
        if format.plain_age(object.mark_word(&format)).is_some() {
            return;
        }
        match java.original_mark(object.mark(&format)) {
            Ok(original) if original.and_then(|it| it.hash) == Some(hash) => found.push(Ok(object.address)),
            Ok(_) => {}
            Err(fault) => found.push(Err(fault)),
        }
    };
    gather(hotspot, progress, pick, |found| {
        result.extend(found.into_iter().filter_map(|it| java.vm().problems().tolerate(it)));
        Ok(())
    })?;
    Ok(result)
}

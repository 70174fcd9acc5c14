//! How the counts of each class differ between two heaps.

use super::histogram::{Count, Histogram};
use crate::model::Objects;
use crate::{Result, Text};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The program's objects, by names that another run gives its classes too.
#[derive(Default)]
pub struct CountsByName(BTreeMap<Text, Count>);

#[derive(Serialize)]
pub struct Growth {
    pub class: Text,
    pub instances: i64,
    pub bytes: i64,
    pub before: Count,
    pub after: Count,
}

impl CountsByName {
    pub fn new(objects: &dyn Objects, histogram: &Histogram) -> Result<Self> {
        let mut counts = BTreeMap::<Text, Count>::new();
        for line in histogram.lines(objects)?.into_iter().filter(|line| line.is_program) {
            // The suffix of a hidden class's name differs from run to run.
            let name = line.name.as_str().split('/').next().unwrap_or_default();
            *counts.entry(name.into()).or_default() += line.count;
        }
        Ok(Self(counts))
    }
}

/// The classes whose counts differ, those that grew most first.
pub fn between(CountsByName(earlier): CountsByName, CountsByName(mut later): CountsByName) -> Vec<Growth> {
    for class in earlier.keys() {
        later.entry(class.clone()).or_default();
    }
    let mut changes = Vec::new();
    for (class, after) in later {
        let before = earlier.get(&class).copied().unwrap_or_default();
        if before != after {
            let instances = after.instances.wrapping_sub(before.instances) as i64;
            let bytes = after.bytes.wrapping_sub(before.bytes) as i64;
            changes.push(Growth { class, instances, bytes, before, after });
        }
    }
    changes.sort_by_key(|growth| Reverse(growth.bytes));
    changes
}

//! The headers of one class's objects as a row.

use crate::analysis::hotspot::census::Census;
use crate::layout::Lock;
use crate::oops::Java;
use crate::{Result, Text};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::cmp::Reverse;
use std::fmt;

pub struct CensusRow<'a> {
    pub class: &'a Text,
    pub census: &'a Census,
    /// The states that the text has a column for.
    pub columns: &'a [Lock],
}

impl<'a> CensusRow<'a> {
    /// A row for each class that has objects. Those with locked objects come first, then those with hashes.
    pub fn all(java: Java<'a>, by_class: &'a [Census], columns: &'a [Lock]) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        for (class, census) in java.classes.iter().zip(by_class) {
            if census.instances() > 0 {
                rows.push(Self { class: class.name()?, census, columns });
            }
        }
        rows.sort_by_key(|row| {
            (Reverse((row.locked(), row.census.hashed, row.census.instances())), row.class)
        });
        Ok(rows)
    }

    pub fn locked(&self) -> u64 {
        self.census.instances() - self.census.with(Lock::Unlocked) - self.census.with(Lock::Biasable)
    }

    fn age_span(&self) -> String {
        let ages = &self.census.ages;
        let youngest = ages.iter().position(|&count| count > 0);
        let oldest = ages.iter().rposition(|&count| count > 0);
        match (youngest, oldest) {
            (Some(youngest), Some(oldest)) if youngest < oldest => format!("{youngest}-{oldest}"),
            (Some(only), _) => only.to_string(),
            (None, _) => String::new(),
        }
    }
}

impl Serialize for CensusRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("class", self.class)?;
        map.serialize_entry("instances", &self.census.instances())?;
        for lock in Lock::ALL {
            map.serialize_entry(&lock, &self.census.with(lock))?;
        }
        map.serialize_entry("hashed", &self.census.hashed)?;
        map.serialize_entry("ages", &self.census.ages)?;
        map.end()
    }
}

impl fmt::Display for CensusRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &lock in self.columns {
            write!(f, "{:>12}\t", self.census.with(lock))?;
        }
        write!(f, "{:>12}\t{}\t{}", self.census.hashed, self.age_span(), self.class)
    }
}

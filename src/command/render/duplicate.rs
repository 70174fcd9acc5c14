//! The copies of one text as a row.

use crate::analysis::duplicates::Duplicate;
use crate::model::{Object, Objects};
use crate::{Addr, Text};
use serde::Serialize;
use std::fmt;

const SHOWN_CHARACTERS: usize = 80;

#[derive(Serialize)]
pub struct DuplicateRow {
    pub value: Text,
    pub copies: u64,
    pub wasted: u64,
    /// One of the copies.
    address: Addr,
}

impl DuplicateRow {
    pub fn new(objects: &dyn Objects, duplicate: &Duplicate) -> Self {
        Self {
            value: objects
                .problems()
                .tolerate(objects.object(duplicate.example).and_then(Object::text))
                .unwrap_or_default(),
            copies: duplicate.copies,
            wasted: duplicate.wasted,
            address: duplicate.example,
        }
    }
}

impl fmt::Display for DuplicateRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.quoted(SHOWN_CHARACTERS);
        write!(f, "{:>12}\t{:>10}\t{}\t{value}", self.wasted, self.copies, self.address)
    }
}

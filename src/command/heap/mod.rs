//! Commands that go through all objects.

pub mod diff;
pub mod duplicates;
pub mod exceptions;
pub mod find;
pub mod hashes;
pub mod headers;
pub mod histo;
pub mod objects;
pub mod sql;
pub mod universe;
pub mod waste;

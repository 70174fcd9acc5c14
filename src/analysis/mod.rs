//! Answers that take more than one object to find, as typed results. Nothing here prints.
//!
//! These see a JVM through the [model](crate::model). Those under [`hotspot`] ask about what only HotSpot's
//! own memory has: headers, addresses outside the heap, and the crash.

pub mod class_names;

pub mod direct_memory;
pub mod duplicates;
pub mod exceptions;
pub mod field_path;
pub mod graph;
pub mod growth;
pub mod hangs;
pub mod histogram;
pub mod hotspot;
pub mod leaks;
pub mod loaders;
pub mod locks;
pub mod properties;
pub mod retained;
#[cfg(feature = "cli")]
pub mod sql;
#[cfg(test)]
mod tests;
pub mod values;
pub mod waste;

//! Answers that take more than one object to find, as typed results. Nothing here prints.
//!
//! These see a JVM through the [model](crate::model). Those under [`hotspot`] ask about what only HotSpot's own memory
//! has: headers, addresses outside the heap, and the crash.

pub mod duplicates;
pub mod graph;
pub mod histogram;
pub mod hotspot;
pub mod leaks;
pub mod locks;
#[cfg(test)]
mod tests;

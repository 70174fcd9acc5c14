//! Analyses of what only HotSpot's own memory has.

pub mod ages;
pub mod census;
pub mod crash;
pub mod hprof;
pub mod search;
pub mod snapshot;
pub mod verify;
pub mod whatis;

//! Commands that write a file.

pub mod hprof;
pub mod report;
pub mod snapshot;

//! Commands that say what went wrong.

pub mod check;
pub mod crash;
pub mod memory;
pub mod summary;

//! Commands on who holds what.

pub mod leaks;
pub mod path;
pub mod refs;
pub mod retained;

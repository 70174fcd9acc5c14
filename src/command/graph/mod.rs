//! Commands on who holds what.

pub mod leaks;
pub mod loaders;
pub mod path;
pub mod refs;
pub mod retained;

//! Commands on threads and locks.

pub mod deadlocks;
pub mod locks;
pub mod stack;
pub mod threads;

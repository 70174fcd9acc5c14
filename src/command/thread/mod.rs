//! Commands on threads and locks.

pub mod deadlocks;
pub mod hangs;
pub mod locks;
pub mod stack;
pub mod threads;

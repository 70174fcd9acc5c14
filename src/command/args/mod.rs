//! The arguments that several commands share.

pub mod destination;
pub mod holders;
pub mod input;
pub mod size;

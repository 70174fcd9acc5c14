//! The arguments that several commands share.

pub mod address;
pub mod class_name;
pub mod destination;
pub mod grep;
pub mod holders;
pub mod input;
pub mod size;

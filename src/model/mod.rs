//! What analyses see of a JVM.

pub mod collections;
pub mod hotspot;

//! One adapter for each collector.

pub mod g1;
pub mod generations;
pub mod shenandoah;
pub mod zgc;

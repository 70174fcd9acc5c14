//! Analyses of what only HotSpot's own memory has.

pub mod ages;
pub mod bias;
pub mod census;
pub mod crash;
pub mod diagnosis;
pub mod footprint;
pub mod hprof;
pub mod info;
pub mod interned;
pub mod native_holders;
pub mod search;
pub mod snapshot;
pub mod soundness;
pub mod stack_slots;
pub mod stalls;
pub mod table_stats;
pub mod thread_dump;
pub mod usage;
pub mod verify;
pub mod whatis;

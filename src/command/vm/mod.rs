//! Commands on the VM's own structures.

pub mod classes;
pub mod counters;
pub mod events;
pub mod flags;
pub mod info;
pub mod layout;
mod listing;
pub mod mem;
pub mod properties;
pub mod strings;
pub mod symbols;
pub mod whatis;

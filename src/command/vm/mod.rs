//! Commands on the VM's own structures.

pub mod classes;
pub mod flags;
pub mod info;
pub mod interned;
pub mod layout;
pub mod mem;
pub mod properties;
pub mod strings;
pub mod symbols;
pub mod whatis;

//! Commands on one object.

pub mod decode;
pub mod header;
pub mod inspect;
pub mod print;

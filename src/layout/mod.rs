//! The layout core: what the bits of an object header mean. Pure functions; nothing here reads memory.

mod explain;
mod fields;
mod hash;
mod header;
mod mark;
#[cfg(test)]
mod tests;

pub use explain::BitField;
pub(crate) use fields::{Packing, Placement, chunk_stack_size};
pub(crate) use hash::{HashStrategy, Xorshift, next_random};
pub use header::BasicType;
pub(crate) use header::{ArrayShape, ClassPointer, HeaderFormat, Narrow, Shape};
pub(crate) use mark::tag;
pub use mark::{Lock, Locking, Mark, MarkFormat, NEWEST_JDK, OLDEST_JDK};

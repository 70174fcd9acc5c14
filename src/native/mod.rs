//! The C heap, and the library variables that lead into it. Knows nothing of Java.

pub mod arenas;
mod libc;
pub mod ownership;
mod pointers;
mod variables;

pub use libc::{abort_message, foreign_allocator};
pub use pointers::{may_be_address, may_be_malloced, may_point_outside};
pub use variables::Variables;

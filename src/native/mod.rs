//! The C heap, and the library variables that lead into it. Knows nothing of Java.

mod libc;
mod pointers;
mod variables;

pub use libc::abort_message;
pub use pointers::{may_be_address, may_be_malloced, may_point_outside};
pub use variables::Variables;

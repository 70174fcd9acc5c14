//! The other end of the Python shims in `gdb/`.

mod backtrace;
mod host;
mod install;
mod server;

pub use install::{GDB, Install, LLDB};
pub use server::serve;

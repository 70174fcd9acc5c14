//! The other end of the Python shims in `gdb/`.

mod backtrace;
mod functions;
mod host;
mod install;
mod request;
mod server;
mod unwinder;

pub use install::{GDB, Install, LLDB};
pub use server::serve;

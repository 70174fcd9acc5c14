//! Reads a HotSpot JVM's core dump or live memory, without a JDK.

mod addr;
mod analysis;
mod command;
mod error;
mod heap;
mod layout;
mod oops;
mod parallel;
mod progress;
mod stack;
mod target;
mod text;
mod vm;

pub use addr::Addr;
#[doc(hidden)]
pub use command::main;
pub use error::{Error, Result};
use progress::Progress;
pub use text::Text;

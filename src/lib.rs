//! Reads a HotSpot JVM's core dump or live memory, without a JDK.
//!
//! The library opens a core with [`Dump`]. All else is in the `hsinspect` program, which prints JSON Lines on request.
//!
//! ```no_run
//! let histogram = hsinspect::Dump::open("core.1234", None)?.histogram()?;
//! assert!(histogram.problems.is_empty());
//! println!("{} objects", histogram.rows.iter().map(|row| row.instances).sum::<u64>());
//! # Ok::<(), hsinspect::Error>(())
//! ```

mod addr;
mod analysis;
mod command;
mod dump;
mod error;
mod front;
mod heap;
mod json;
mod layout;
mod model;
mod oops;
mod parallel;
mod problem;
mod progress;
mod session;
mod stack;
#[cfg(test)]
mod synthetic;
mod target;
mod text;
mod vm;

pub use addr::Addr;
pub use dump::{Answer, ClassCount, Dump};
pub use error::{Absence, Error, Fault, Result};
#[doc(hidden)]
pub use front::cli::main;
use problem::{Harmless, Memo, Problems};
pub use problem::{Problem, ProblemKind};
use progress::Progress;
#[doc(hidden)]
pub use target::Allocator;
pub use text::Text;

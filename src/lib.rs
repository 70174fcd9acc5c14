//! Reads a HotSpot JVM's core dump or live memory, without a JDK.
//!
//! A [`Dump`] is a core file, or the copy of a running JVM. It lists classes, objects, interned strings and
//! threads. Each answer is [`Checked`]: it comes with the [`Problem`]s that may make it incomplete.
//!
//! ```no_run
//! let dump = hsinspect::Dump::open("core.1234", None)?;
//! for map in dump.instances("java.util.HashMap")?.exact()? {
//!     println!("{}: {} entries", map.address, map.integer("size")?);
//! }
//! for thread in dump.threads()?.despite(|problem| eprintln!("incomplete: {problem}")) {
//!     println!("{} is {}", thread.name, thread.status.state());
//! }
//! # Ok::<(), hsinspect::Error>(())
//! ```
//!
//! [`Dump::histogram`] gives its problems as text:
//!
//! ```no_run
//! let histogram = hsinspect::Dump::open("core.1234", None)?.histogram()?;
//! assert!(histogram.problems.is_empty());
//! println!("{} objects", histogram.rows.iter().map(|row| row.instances).sum::<u64>());
//! # Ok::<(), hsinspect::Error>(())
//! ```
//!
//! [`layout`] decodes a mark word that comes from anywhere else:
//!
//! ```
//! use hsinspect::layout::{Lock, MarkFormat};
//!
//! let mark = MarkFormat::of_jdk(21, 64, false)?.decode(0x1b_6d35_8619);
//! assert_eq!((mark.lock, mark.hash, mark.age), (Lock::Unlocked, Some(0x1b6d_3586), Some(3)));
//! # Ok::<(), hsinspect::Error>(())
//! ```
//!
//! The default feature `cli` builds the `hsinspect` program. The library does not need it.

#![warn(missing_docs)]
// Much is there only for commands. The build with them finds what is unused altogether.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod addr;
mod addr_cache;
mod analysis;
mod bytes;
#[cfg(feature = "cli")]
mod command;
mod dump;
mod error;
#[cfg(feature = "cli")]
mod front;
mod heap;
mod hprof;
mod json;
pub mod layout;
mod model;
mod native;
mod oops;
mod parallel;
mod problem;
mod progress;
mod session;
mod stack;
#[cfg(all(test, feature = "cli"))]
mod synthetic;
mod target;
mod text;
mod vm;

pub use addr::Addr;
use addr_cache::AddrCache;
use bytes::HumanBytes;
pub use dump::{
    Answer, Checked, ClassCount, Dump, Header, InternedString, ThreadTrace, TracedCall, search_heap_dump,
};
pub use error::{Absence, Error, Fault, Result};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use front::cli::main;
pub use model::{Class, ClassKind, Field, Object, Status, Value, Wait};
use problem::{Harmless, Memo, Problems};
pub use problem::{Problem, ProblemKind};
use progress::Progress;
#[doc(hidden)]
pub use target::Allocator;
pub use text::Text;

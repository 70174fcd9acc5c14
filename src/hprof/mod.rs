//! The HPROF format, as the JVM's `heapDumper.cpp` writes it. Knows nothing of analyses.

mod outline;
mod record;
mod survey;
mod tag;

pub use outline::Outline;
pub use record::{ClassDump, Part, Reader, RootKind};
pub use survey::{LENGTH_CYCLE, Survey};
pub use tag::*;

//! What analyses see of a JVM: classes, objects, fields, references, roots and threads.
//!
//! An [`Image`] supplies them. A HotSpot process or core is one, an HPROF heap dump is another, and so is a
//! heap that a test builds by hand. The work that grows with the heap crosses this seam a batch at a time.

mod backtraces;
mod class;
mod collections;

#[cfg(test)]
pub mod handmade;
pub mod heap_dump;
pub mod hotspot;
mod image;
mod object;
mod reach;
mod references;
mod roots;
mod scalars;
mod storage;
mod threads;
mod walk;

pub use crate::heap::{Batch, Found, Gap, ObjectSet, Other, Space, Visitor};
pub use crate::oops::Value;
pub use crate::vm::JavaField as Field;
pub use class::{Class, ClassId, ClassKind};
pub use collections::{CountedTable, Item};
pub use image::{Backtraces, Image, MetaspaceUse, Objects, StringData, TraceLine};
pub use object::{Object, is_box};
pub use references::{Reference, References, Sources, Strength, Via};
pub use roots::{Origin, Root, RootNames};
pub use scalars::Scalar;
pub use threads::{
    Call, Initialization, LockRef, Method, Relation, Status, Thread, ThreadScope, ThreadStack, Threads,
    Variable, Wait,
};
pub use walk::{Among, ClassSet, GATHERING_JOB, Job, gather, gather_with, instances, map_all, scan};

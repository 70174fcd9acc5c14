//! The model of a HotSpot process or core.

pub mod edges;
pub mod owners;
pub mod roots;
pub mod thread_roots;
pub mod threads;
pub mod trace;

pub use edges::{Edges, Strength};
pub use roots::{Origin, Root, Roots};
pub use trace::reachable;

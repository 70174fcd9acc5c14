//! Tests that need no JVM. `image` writes the core of an imaginary HotSpot, and `tests` run commands on it.
//!
//! The writer uses nothing of the reader, or both could be wrong together. Real JVMs remain the judge.

mod image;
mod run;
mod tests;

//! Tests that need no JVM. `image` writes the core of an imaginary HotSpot, and `tests` run commands on it.
//!
//! The writer uses nothing of the reader, or both could be wrong together. Real JVMs remain the judge.

mod image;
mod run;
mod tests;

use proptest::test_runner::{Config, RngSeed};

/// Properties are tried on the same cases in each run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), cases: 4096, failure_persistence: None, ..Config::default() }
}

//! Starts real JVMs, dumps them, and runs hsinspect on them.

mod jvm;
mod matrix;
mod target;
mod terminal;

pub use jvm::{Jvm, kernel_dumps_here};
pub use matrix::{Setup, Suite};
pub use target::{BINARY, Outcome, Target, hsinspect};
pub use terminal::Terminal;

use serde_json::Value;

/// Reads of JSON rows that fail the test if the key is missing or of another type.
pub trait Row {
    fn text(&self, key: &str) -> &str;
    fn number(&self, key: &str) -> u64;
    fn address(&self, key: &str) -> u64;
    fn list(&self, key: &str) -> &[Value];
}

impl Row for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_else(|| panic!("no text {key} in {self}"))
    }

    fn number(&self, key: &str) -> u64 {
        self[key].as_u64().unwrap_or_else(|| panic!("no number {key} in {self}"))
    }

    fn address(&self, key: &str) -> u64 {
        u64::from_str_radix(self.text(key).strip_prefix("0x").unwrap(), 16).unwrap()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().unwrap_or_else(|| panic!("no list {key} in {self}"))
    }
}

/// The one row whose `key` is `value`.
#[track_caller]
pub fn only<'a>(rows: &'a [Value], key: &str, value: &str) -> &'a Value {
    let found: Vec<_> = rows.iter().filter(|row| row[key] == value).collect();
    assert_eq!(found.len(), 1, "rows whose {key} is {value:?}: {found:?}");
    found[0]
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Fails with the first few differences, where printing both sides would be too long.
#[track_caller]
pub fn assert_same<T: Ord + std::fmt::Debug>(mut ours: Vec<T>, mut theirs: Vec<T>) {
    ours.sort();
    theirs.sort();
    let extra = |a: &[T], b: &[T]| {
        format!("{:?}", a.iter().filter(|it| b.binary_search(it).is_err()).take(8).collect::<Vec<_>>())
    };
    let (extra, missing) = (extra(&ours, &theirs), extra(&theirs, &ours));
    assert!(
        ours == theirs,
        "{} against {}\nonly ours: {extra}\nonly theirs: {missing}",
        ours.len(),
        theirs.len()
    );
}

pub const KERNEL_CORES: &str = "a core_pattern of `core`";

pub fn is_root() -> bool {
    std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0
}

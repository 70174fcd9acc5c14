//! What the commands say of imaginary JVMs.

mod damage;
mod graph;
mod library;
mod locks;
mod output;
mod roots;
mod shop;
mod streams;
mod tables;
mod walker;

use super::image::{Headers, Jvm, Release};
use super::run::Core;
use serde_json::Value;
use std::collections::BTreeMap;

const ALL_HEADERS: [Headers; 3] = [Headers::Plain, Headers::Compressed, Headers::Compact];
const ALL_RELEASES: [Release; 2] = [Release::Jdk14, Release::Jdk25];
const NODE: &str = "app/Node";

/// A JVM with a class to make graphs of, and one to hold them.
fn app(release: Release, headers: Headers) -> Jvm {
    let mut jvm = Jvm::new(release, headers);
    jvm.class(NODE, &["left Ljava/lang/Object;", "id I", "right Ljava/lang/Object;"]);
    jvm.class("app/Main", &["static ROOT Ljava/lang/Object;"]);
    jvm
}

fn usual_app() -> Jvm {
    app(Release::Jdk25, Headers::Compressed)
}

#[derive(Debug, Default, PartialEq)]
struct Count {
    instances: u64,
    bytes: u64,
}

impl Jvm {
    fn core(&self) -> Core {
        Core::new(&self.dump())
    }

    fn node(&mut self, left: u64, right: u64) -> u64 {
        self.object(NODE, &[("left", left), ("right", right)])
    }

    fn leaf(&mut self) -> u64 {
        self.node(0, 0)
    }

    /// What `histo` must say.
    fn census(&self) -> BTreeMap<String, Count> {
        let mut census = BTreeMap::<_, Count>::new();
        for allocation in self.allocations.values() {
            let count = census.entry(allocation.class.replace('/', ".")).or_default();
            count.instances += 1;
            count.bytes += allocation.size;
        }
        census
    }
}

/// The rows of `histo`.
fn census_of(rows: &[Value]) -> BTreeMap<String, Count> {
    let count = |row: &Value| Count { instances: number(&row["instances"]), bytes: number(&row["bytes"]) };
    rows.iter().map(|row| (text(&row["class"]).into(), count(row))).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A number or an address.
#[track_caller]
fn number(value: &Value) -> u64 {
    match value.as_str() {
        Some(address) => u64::from_str_radix(&address[2..], 16).unwrap(),
        None => value.as_u64().unwrap(),
    }
}

fn texts<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| text(&row[key])).collect()
}

fn numbers(rows: &[Value], key: &str) -> Vec<u64> {
    rows.iter().map(|row| number(&row[key])).collect()
}

fn is_reachable(core: &Core, object: u64) -> bool {
    core.rows(&format!("retained {object:#x}"))[0]["reachable"].as_bool().unwrap()
}

/// SplitMix64, so that a seed means the same for ever.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % limit
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}

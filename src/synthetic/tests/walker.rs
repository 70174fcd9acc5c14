//! The walk of the heap meets each object once, and nothing else.

use super::{ALL_HEADERS, NODE, Random, app, census_of, number, numbers, text, usual_app};
use crate::synthetic::image::{Area, Headers, Jvm, Release};
use std::collections::BTreeMap;

/// The least that the walker gives to one worker.
const JOB: u64 = 1 << 20;

fn add_small_objects(jvm: &mut Jvm, random: &mut Random, bytes: u64) {
    let end = jvm.memory.top(jvm.space) + bytes;
    while jvm.memory.top(jvm.space) < end {
        match random.below(3) {
            0 => jvm.leaf(),
            1 => jvm.object("java/lang/Object", &[]),
            _ => jvm.array(random.pick(&["[B", "[C", "[I", "[J", "[Ljava/lang/Object;"]), random.below(200)),
        };
    }
}

/// An array whose elements look like a chain of objects, to mislead a worker that starts inside it.
fn add_decoy(jvm: &mut Jvm, bytes: u64) {
    let node = jvm.leaf();
    let size = jvm.allocations[&node].size;
    let ghosts = jvm.memory.bytes(node, size).repeat((bytes / size) as usize);
    let array = jvm.array("[J", bytes / 8);
    jvm.memory.write_bytes(array + jvm.array_base("J"), &ghosts);
}

/// Several jobs' worth. Some start in a decoy, and one lies wholly in an array.
fn crowded(headers: Headers) -> Jvm {
    let mut jvm = app(Release::Jdk25, headers);
    let random = &mut Random(1);
    add_small_objects(&mut jvm, random, JOB - 50_000);
    add_decoy(&mut jvm, 200_000);
    add_small_objects(&mut jvm, random, JOB);
    add_decoy(&mut jvm, 2 * JOB);
    add_small_objects(&mut jvm, random, 10_000);
    jvm.space = Area::From;
    add_small_objects(&mut jvm, random, 10_000);
    jvm.space = Area::Eden;
    for name in ["first", "second", "third"] {
        let thread = jvm.thread(name);
        jvm.in_tlab(thread.address, |jvm| add_small_objects(jvm, random, 5000));
    }
    jvm
}

fn nodes(jvm: &Jvm) -> Vec<u64> {
    jvm.allocations.iter().filter(|(_, it)| it.class == NODE).map(|(&address, _)| address).collect()
}

#[test]
fn every_object_is_met_once_with_any_header() {
    for headers in ALL_HEADERS {
        let jvm = crowded(headers);
        let core = jvm.core();
        assert_eq!(census_of(&core.rows("histo")), jvm.census(), "{headers:?}");
        assert_eq!(numbers(&core.rows("objects app.Node"), "address"), nodes(&jvm), "{headers:?}");
    }
}

#[test]
fn the_number_of_workers_changes_nothing() {
    let core = crowded(Headers::Compact).core();
    let answers = |workers: usize| {
        // The command itself takes one of the pool's threads.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers + 1).build().unwrap();
        pool.install(|| {
            ["histo", "objects app.Node", "headers", "check", "retained"].map(|line| core.text(line))
        })
    };
    assert_eq!(answers(1), answers(7));
}

#[test]
fn objects_are_counted_in_their_own_space() {
    let mut jvm = usual_app();
    for (space, count) in [(Area::Eden, 1), (Area::From, 2), (Area::To, 3), (Area::Old, 4)] {
        jvm.space = space;
        for _ in 0..count {
            jvm.leaf();
        }
    }
    let rows = jvm.core().rows("histo --by space");
    let of_nodes = rows.iter().filter(|row| row["class"] == "app.Node");
    let counts: BTreeMap<_, _> =
        of_nodes.map(|row| (text(&row["space"]), number(&row["instances"]))).collect();
    assert_eq!(counts, [("eden", 1), ("from", 2), ("to", 3), ("old", 4)].into());
}

#[test]
fn stale_bytes_in_a_tlab_or_an_array_are_no_objects() {
    let mut jvm = usual_app();
    let thread = jvm.thread("main");
    let node = jvm.in_tlab(thread.address, Jvm::leaf);
    let size = jvm.allocations[&node].size;
    add_decoy(&mut jvm, 4096);
    let array = *jvm.allocations.keys().last().unwrap();
    let core = jvm.core();
    let kind = |address: u64| core.rows(&format!("whatis {address:#x}"))[0]["kind"].clone();
    assert_eq!(kind(node), "object");
    assert_eq!(kind(node + size), "free");
    assert_eq!(kind(array + jvm.array_base("J") + 100 * size), "inside");
}

#[test]
fn an_object_without_a_header_is_damage_unless_its_thread_is_building_it() {
    let mut jvm = usual_app();
    let thread = jvm.thread("main");
    let last = jvm.in_tlab(thread.address, |jvm| [jvm.leaf(), jvm.leaf()])[1];
    jvm.memory.write_bytes(last, &[0; 12]);
    jvm.allocations.remove(&last);
    jvm.core().rows_despite("histo", 3, "names no class");
    jvm.set_state(&thread, "_thread_in_vm");
    assert_eq!(census_of(&jvm.core().rows("histo")), jvm.census());
}

#[test]
fn text_is_found_anywhere_in_a_large_array() {
    let mut jvm = usual_app();
    // These straddle each power of two at which the array may be read in parts.
    let offsets: Vec<u64> = (12..=19).map(|log2| (1 << log2) - 3).collect();
    for &offset in &offsets {
        let array = jvm.array("[B", offset + 100);
        jvm.memory.write_bytes(array + jvm.array_base("B") + offset, b"needle");
    }
    assert_eq!(numbers(&jvm.core().rows("find needle"), "offset"), offsets);
}

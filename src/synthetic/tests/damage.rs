//! A damaged core gives what is left of the answer and says so. It never makes a panic or a hang.

use super::shop::Shop;
use super::{ALL_HEADERS, ALL_RELEASES, NODE, Random, app, census_of, number, numbers, texts, usual_app};
use crate::synthetic::image::{Area, Call, Headers, Jvm, Release};
use crate::synthetic::run::Core;
use serde_json::Value;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Between them, these read all that the image has.
const COMMANDS: [&str; 16] = [
    "summary",
    "check",
    "properties",
    "strings --stats",
    "symbols",
    "histo --live",
    "headers",
    "hashes",
    "find tea",
    "duplicates",
    "threads --locals --native",
    "stack main",
    "inspect shop.Main.PRICES",
    "path shop.Main.ORDERS.elementData[3]",
    "retained",
    "hprof ./heap.hprof",
];

/// A rooted list of a hundred nodes. Gives the one in the middle.
fn linked_nodes(jvm: &mut Jvm) -> u64 {
    jvm.thread("main");
    let mut nodes = vec![0];
    for index in 0..100 {
        nodes.push(jvm.node(nodes[index], 0));
    }
    jvm.set_static("app/Main", "ROOT", nodes[100]);
    nodes[50]
}

fn findings(jvm: &Jvm, complaint: &str) -> Vec<Value> {
    jvm.core().rows_despite("check", 3, complaint)[0]["findings"].as_array().unwrap().clone()
}

#[test]
fn a_bad_header_costs_one_object_and_is_shown_with_its_neighbours() {
    for headers in ALL_HEADERS {
        let mut jvm = app(Release::Jdk25, headers);
        let victim = linked_nodes(&mut jvm);
        jvm.memory.write_bytes(victim, &vec![b'A'; jvm.header_size() as usize]);
        let size = jvm.allocations.remove(&victim).unwrap().size;
        let complaint = format!("skipped {size} bytes at {victim:#x}");
        assert_eq!(census_of(&jvm.core().rows_despite("histo", 3, &complaint)), jvm.census());

        let findings = findings(&jvm, &complaint);
        assert_eq!(numbers(&findings, "address"), [victim]);
        assert_eq!(number(&findings[0]["before"]["address"]), victim - size);
        assert_eq!(numbers(findings[0]["referrers"].as_array().unwrap(), "address"), [victim + size]);
    }
}

#[test]
fn an_array_that_is_longer_than_its_space_costs_only_itself() {
    let mut jvm = usual_app();
    let array = jvm.array("[J", 10);
    linked_nodes(&mut jvm);
    jvm.memory.write(array + jvm.header_size(), 4, i32::MAX as u64);
    jvm.allocations.remove(&array);
    assert_eq!(census_of(&jvm.core().rows_despite("histo", 3, "does not fit")), jvm.census());
}

#[test]
fn a_stray_reference_is_damage_only_in_a_live_object() {
    let mut jvm = usual_app();
    let live = linked_nodes(&mut jvm);
    jvm.node(live + 8, 0);
    assert_eq!(jvm.core().rows("check")[0]["complete"], true);
    jvm.set(live, "right", live + 8);
    let findings = findings(&jvm, "which is no object");
    assert_eq!(texts(&findings, "kind"), ["reference"]);
    assert_eq!(numbers(&findings, "address"), [live]);
}

#[test]
fn stray_bits_in_a_mark_word_are_found() {
    let mut jvm = usual_app();
    let victim = linked_nodes(&mut jvm);
    jvm.memory.set_word(victim, 1 << 60 | 1);
    assert_eq!(numbers(&findings(&jvm, "in no valid state"), "address"), [victim]);
}

#[test]
fn damaged_classes_are_noticed() {
    let sound = usual_app();
    let node = sound.klass(NODE);
    for (member, value, line, status, complaint) in [
        ("Klass::_next_link", node, "classes", 1, "loops"),
        ("Klass::_super", sound.klass("java/lang/String"), "classes", 3, "its superclass is not"),
        ("InstanceKlass::_nonstatic_oop_map_size", 1, "layout app.Node", 1, "oop map"),
        ("Klass::_layout_helper", 16, "layout app.Node", 1, "its size"),
    ] {
        let mut jvm = sound.clone();
        jvm.put(node, member, value);
        jvm.core().rows_despite(line, status, complaint);
    }
    let mut jvm = sound;
    jvm.put(jvm.klass("app/Main"), "Klass::_next_link", jvm.get(node, "Klass::_next_link"));
    jvm.core().rows_despite("classes", 3, "it lacks app.Node");
}

#[test]
fn a_search_without_the_class_of_an_array_fails() {
    let mut jvm = usual_app();
    // The list is newest first, so this drops `char[]`.
    jvm.put(jvm.klass("[I"), "Klass::_next_link", jvm.klass("[B"));
    jvm.core().rows_despite("find text", 1, "list of classes is damaged");
}

#[test]
fn a_stack_that_loops_keeps_its_top_and_spares_other_threads() {
    let mut jvm = usual_app();
    let threads = ["broken", "sound"].map(|name| jvm.thread(name));
    for thread in &threads {
        jvm.run(thread, &[Call::new("app/Main.outer", 10), Call::new("app/Main.inner", 20)]);
    }
    let fp = jvm.last_java_fp(&threads[0]);
    jvm.memory.set_word(fp, fp);
    let rows = jvm.core().rows_despite("threads", 3, "\"broken\"");
    let methods: Vec<_> = rows.iter().map(|row| texts(row["frames"].as_array().unwrap(), "method")).collect();
    assert_eq!(methods, [&["inner"][..], &["inner", "outer"]]);
}

#[test]
fn a_truncated_heap_gives_the_objects_before_the_cut() {
    let mut jvm = usual_app();
    jvm.space = Area::Eden;
    let nodes = [(); 1000].map(|()| jvm.leaf());
    let bytes = jvm.dump();
    // Eden ends the core.
    let eden = bytes.len() - jvm.memory.mapped_size(Area::Eden) as usize;
    let core = Core::new(&bytes[..eden + (nodes[600] - nodes[0]) as usize]);
    assert_eq!(numbers(&core.rows_despite("objects app.Node", 3, "truncated"), "address"), nodes[..600]);
}

#[test]
fn no_truncated_core_passes_for_whole() {
    let bytes = Shop::new(Release::Jdk25, Headers::Compressed).jvm.dump();
    let lengths = [0, 3, 40, 100, 700, 1500].into_iter().chain((1..30).map(|page| page * 4096 + 1000));
    for (length, commands) in
        lengths.chain([bytes.len() / 2, bytes.len() - 1]).zip(COMMANDS.chunks(4).cycle())
    {
        let core = Core::new(&bytes[..length]);
        for line in commands {
            let output = core.run(line);
            assert!(
                [1, 3].contains(&output.status) && !output.stderr.is_empty(),
                "{length}, {line}: {output:?}"
            );
        }
    }
}

/// Changes a few of the words that are in use, as stray writes would.
fn mutate(bytes: &[u8], used: &[usize], random: &mut Random) -> Vec<u8> {
    let mut mutant = bytes.to_vec();
    let words = mutant.as_chunks_mut::<8>().0;
    for _ in 0..8 {
        let place = random.pick(used);
        let old = u64::from_le_bytes(words[place]);
        let new = match random.below(6) {
            0 => 0,
            1 => u64::MAX >> random.below(64),
            2 => random.below(u64::MAX),
            3 => old ^ 1 << random.below(64),
            4 => old.wrapping_add(8 * random.below(9)).wrapping_sub(32),
            _ => u64::from_le_bytes(words[random.pick(used)]),
        };
        words[place] = new.to_le_bytes();
    }
    mutant
}

/// `HSINSPECT_MUTANTS` sets how many are made of each image.
#[test]
fn mutated_cores_make_no_panic() {
    let count: u64 = std::env::var("HSINSPECT_MUTANTS").map_or_else(|_| 20, |count| count.parse().unwrap());
    let mut failures = Vec::new();
    for (release, headers) in ALL_RELEASES.into_iter().cycle().zip(ALL_HEADERS) {
        let bytes = Shop::new(release, headers).jvm.dump();
        let words = bytes.as_chunks::<8>().0;
        let used: Vec<_> = (0..words.len()).filter(|&index| words[index] != [0; 8]).collect();
        for (seed, commands) in (0..count).zip(COMMANDS.chunks(4).cycle()) {
            let core = Core::new(&mutate(&bytes, &used, &mut Random(seed)));
            for line in commands {
                let outcome = catch_unwind(AssertUnwindSafe(|| core.run(line)));
                if !matches!(outcome, Ok(output) if output.status == 0 || !output.stderr.is_empty()) {
                    failures.push(format!("{headers:?}, seed {seed}: {line}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

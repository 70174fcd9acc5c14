//! Paths, retained sizes and leaks.

use super::{ALL_HEADERS, Random, app, is_reachable, number, numbers, text, texts, usual_app};
use crate::synthetic::image::{Call, Jvm, Release, Storage};
use std::collections::{BTreeMap, VecDeque};

/// A random graph, and the plainest algorithms to judge the fast ones by.
struct Graph {
    roots: [u64; 2],
    edges: BTreeMap<u64, [u64; 2]>,
}

impl Graph {
    fn build(jvm: &mut Jvm, random: &mut Random) -> Self {
        let nodes = [(); 24].map(|()| jvm.leaf());
        let mut edges = BTreeMap::new();
        for (index, &node) in nodes.iter().enumerate() {
            // Short steps forward make deep dominators, and the rest make cycles.
            let near = nodes.get(index + 1 + random.below(2) as usize).copied().unwrap_or(0);
            let far = if random.below(2) == 0 { random.pick(&nodes) } else { 0 };
            jvm.set(node, "left", near);
            jvm.set(node, "right", far);
            edges.insert(node, [near, far]);
        }
        let roots = [nodes[0], random.pick(&nodes)];
        jvm.set_static("app/Main", "ROOT", roots[0]);
        jvm.handle(Storage::JniGlobal, roots[1]);
        Self { roots, edges }
    }

    /// The length of the shortest path to each node that is reachable without `removed`.
    fn depths(&self, removed: u64) -> BTreeMap<u64, usize> {
        let mut depths = BTreeMap::new();
        let mut pending = VecDeque::from(self.roots.map(|root| (root, 1)));
        while let Some((node, depth)) = pending.pop_front() {
            if node != 0 && node != removed && !depths.contains_key(&node) {
                depths.insert(node, depth);
                pending.extend(self.edges[&node].map(|next| (next, depth + 1)));
            }
        }
        depths
    }
}

#[test]
fn random_graphs_give_the_sizes_and_paths_of_the_definitions() {
    for (seed, headers) in (0..).zip(ALL_HEADERS) {
        let mut jvm = app(Release::Jdk25, headers);
        let graph = Graph::build(&mut jvm, &mut Random(seed));
        let depths = graph.depths(0);
        let core = jvm.core();
        for &node in graph.edges.keys() {
            let freed = (depths.len() - graph.depths(node).len()) as u64;
            let retained = core.rows(&format!("retained {node:#x}"));
            assert_eq!(numbers(&retained, "retained"), [freed * jvm.allocations[&node].size]);

            let path = numbers(&core.rows(&format!("path {node:#x}")), "address");
            assert_eq!(path.len(), depths.get(&node).copied().unwrap_or(0));
            assert!(path.is_empty() || (graph.roots.contains(&path[0]) && path.ends_with(&[node])));
            assert!(path.windows(2).all(|step| graph.edges[&step[0]].contains(&step[1])));
        }
    }
}

#[test]
fn a_long_list_and_a_wide_array_are_retained_whole() {
    let mut jvm = usual_app();
    let head = (0..50_000).fold(0, |next, _| jvm.node(next, 0));
    let mut elements: Vec<_> = (0..50_000).map(|_| jvm.leaf()).collect();
    elements.push(head);
    let array = jvm.array_of("[Ljava/lang/Object;", &elements);
    jvm.set_static("app/Main", "ROOT", array);
    let expected = jvm.census()["app.Node"].bytes + jvm.allocations[&array].size;
    assert_eq!(numbers(&jvm.core().rows("retained app.Main.ROOT"), "retained"), [expected]);
}

#[test]
fn a_referent_is_strong_only_in_a_final_reference_that_is_queued() {
    for (kind, is_queued, is_strong) in [
        ("Soft", false, false),
        ("Weak", false, false),
        ("Weak", true, false),
        ("Phantom", false, false),
        ("Final", false, false),
        ("Final", true, true),
    ] {
        let mut jvm = usual_app();
        let [referent, queue] = [jvm.leaf(), jvm.leaf()];
        let class = format!("java/lang/ref/{kind}Reference");
        let reference = jvm.object(&class, &[("referent", referent), ("queue", queue)]);
        if is_queued {
            jvm.set(reference, "next", reference);
        }
        jvm.set_static("app/Main", "ROOT", reference);
        let core = jvm.core();
        assert!(is_reachable(&core, queue));
        assert_eq!(is_reachable(&core, referent), is_strong, "{kind}, queued: {is_queued}");
        assert_eq!(numbers(&core.rows(&format!("refs {referent:#x}")), "address"), [reference]);
    }
}

#[test]
fn a_path_takes_the_long_way_round_a_weak_reference() {
    let mut jvm = usual_app();
    let goal = jvm.leaf();
    let weak = jvm.object("java/lang/ref/WeakReference", &[("referent", goal)]);
    let list = jvm.list(&[0, goal]);
    let root = jvm.node(weak, list);
    jvm.set_static("app/Main", "ROOT", root);
    let path = jvm.core().rows(&format!("path {goal:#x}"));
    assert_eq!(texts(&path, "via"), ["static Main.ROOT", "right", "elementData", "[1]"]);
}

/// A map of two megabytes.
fn cache(jvm: &mut Jvm) -> u64 {
    let entries: Vec<_> =
        (0..200).map(|key| (jvm.string(&key.to_string()), jvm.array("[B", 10_000))).collect();
    jvm.map(&entries)
}

#[test]
fn a_leak_is_blamed_on_a_local_only_if_nothing_else_holds_it() {
    let mut jvm = usual_app();
    let before = jvm.memory.top(jvm.space);
    let map = cache(&mut jvm);
    let is_part = |class: &str| class != "java/lang/Class";
    let size: u64 =
        jvm.allocations.range(before..).filter(|(_, it)| is_part(&it.class)).map(|(_, it)| it.size).sum();
    let thread = jvm.thread("main");
    jvm.run(&thread, &[Call::new("app/Main.run", 10).local("cache Ljava/util/Map;", map)]);
    for (root, holder) in [(0, "`cache` in Main.run"), (map, "static Main.ROOT")] {
        jvm.set_static("app/Main", "ROOT", root);
        let suspects = jvm.core().rows("leaks");
        assert_eq!(numbers(&suspects, "address"), [map]);
        assert_eq!(number(&suspects[0]["retained"]), size);
        assert_eq!(suspects[0]["collection"]["entries"], 200);
        assert!(text(&suspects[0]["holder"]).contains(holder), "{}", suspects[0]);
    }
}

#[test]
fn garbage_and_what_is_softly_held_are_no_leak() {
    let mut jvm = usual_app();
    cache(&mut jvm);
    let map = cache(&mut jvm);
    let soft = jvm.object("java/lang/ref/SoftReference", &[("referent", map)]);
    jvm.set_static("app/Main", "ROOT", soft);
    assert_eq!(jvm.core().text("leaks --json"), "");
}

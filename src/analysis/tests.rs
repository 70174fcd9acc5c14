//! The analyses on heaps built by hand, which shows that they need nothing but the model.

use super::graph::{Cache, Dominators, Graph, Locals, Namer, referrers};
use super::{duplicates, histogram, leaks};
use crate::Addr;
use crate::analysis::hangs::WaitGraph;
use crate::model::handmade::Handmade;
use crate::model::{Image, Objects, Origin, Relation, Status, ThreadScope, Via, Wait};

const MEGABYTE: u64 = 1 << 20;

fn shop() -> Handmade {
    let mut heap = Handmade::new();
    heap.class("shop.Shop", &["static ORDERS", "static CACHE"]);
    heap.class("shop.Pair", &["left", "right"]);
    heap
}

fn retained(heap: &Handmade, locals: Locals, object: Addr) -> Option<u64> {
    let cache = Cache::default();
    let tree: Dominators<'_> = Graph::new(heap, &cache, &()).unwrap().dominators(locals).unwrap();
    tree.node(object).map(|node| tree.retained(node))
}

fn path(heap: &Handmade, object: Addr) -> Vec<String> {
    let cache = Cache::default();
    let paths = Graph::new(heap, &cache, &()).unwrap().paths(Locals::Equal).unwrap();
    paths.steps(object).map(|step| step.unwrap().via).collect()
}

#[test]
fn the_histogram_counts_garbage_too() {
    let mut heap = shop();
    heap.bytes(104);
    heap.bytes(4000);
    let lines = histogram::by_class(&heap, None, &()).unwrap().lines(&heap).unwrap();
    assert_eq!(lines[0].name.as_str(), "[B");
    assert_eq!(lines[0].count, histogram::Count { instances: 2, bytes: 4104 });
}

#[test]
fn what_two_objects_share_is_retained_by_their_owner() {
    let mut heap = shop();
    let shared = heap.bytes(1000);
    let left = heap.instance("shop.Pair", &[shared]);
    let right = heap.instance("shop.Pair", &[Addr::NULL, shared]);
    let top = heap.instance("shop.Pair", &[left, right]);
    heap.set_static("shop.Shop", "ORDERS", top);
    assert_eq!(retained(&heap, Locals::Equal, left), Some(32));
    assert_eq!(retained(&heap, Locals::Equal, top), Some(3 * 32 + 1000));
    assert_eq!(path(&heap, shared), ["static Shop.ORDERS", "left", "left"]);
}

#[test]
fn a_weak_reference_is_a_referrer_and_keeps_nothing() {
    let mut heap = shop();
    let cached = heap.bytes(1000);
    let reference = heap.instance("java.lang.ref.Reference", &[cached]);
    heap.set_static("shop.Shop", "CACHE", reference);
    assert_eq!(retained(&heap, Locals::Equal, cached), None);
    assert!(path(&heap, cached).is_empty());

    let found = referrers(&heap, |target| target == cached, &()).unwrap().found;
    assert_eq!(found.iter().map(|referrer| referrer.source).collect::<Vec<_>>(), [reference]);
    let source = heap.objects().unwrap().object(reference).unwrap();
    assert_eq!(Namer::new(&heap, &[]).unwrap().edges(source, cached).unwrap(), [Via::WeakReferent]);
}

#[test]
fn a_local_shares_an_object_only_if_locals_count_equally() {
    let mut heap = shop();
    let order = heap.bytes(1000);
    let orders = heap.instance("shop.Pair", &[order]);
    heap.set_static("shop.Shop", "ORDERS", orders);
    let thread = heap.thread("cashier", Status::Runnable, &[]);
    heap.root(order, Origin::Frame { thread, frame: 0, is_guess: false });
    assert_eq!(retained(&heap, Locals::Equal, orders), Some(32));
    assert_eq!(retained(&heap, Locals::Fallback, orders), Some(1032));
    assert_eq!(path(&heap, order), ["a local of frame 0, thread cashier"]);
}

#[test]
fn a_leak_is_named_by_its_holder_and_its_collection() {
    let mut heap = shop();
    let orders: Vec<_> = (0..100).map(|_| heap.bytes(MEGABYTE / 10 / 8 * 8)).collect();
    let list = heap.list(&orders);
    heap.set_static("shop.Shop", "ORDERS", list);
    heap.thread("main", Status::Runnable, &[]);
    let cache = Cache::default();
    let found = leaks::find(&Graph::new(&heap, &cache, &()).unwrap()).unwrap();
    let [suspect] = &found.suspects[..] else { panic!("{} suspects", found.suspects.len()) };
    assert_eq!((suspect.address, suspect.holder.as_str()), (list, "static Shop.ORDERS"));
    let collection = suspect.collection.as_ref().unwrap();
    assert_eq!((collection.address, collection.entries), (list, Some(100)));
    assert_eq!(collection.entry_class.as_ref().unwrap().as_str(), "[B");
    assert!(heap.problems().is_empty());
}

#[test]
fn only_the_given_strings_are_duplicates() {
    let mut heap = shop();
    let strings = ["EUR", "USD", "EUR", "EUR", "USD"].map(|text| heap.text(text));
    let live = heap.empty_set().unwrap();
    live.extend(strings[..4].iter().copied());
    let found = duplicates::find(&heap, &live, &()).unwrap();
    let found: Vec<_> = found.iter().map(|it| (it.example, it.copies, it.wasted)).collect();
    assert_eq!(found, [(strings[0], 3, 32)]);
}

#[test]
fn a_deadlock_leaves_out_the_threads_that_only_queue_behind_it() {
    let mut heap = shop();
    let [first, second, third] = [(); 3].map(|()| heap.instance("java.lang.Object", &[]));
    heap.thread("behind", Status::Blocked, &[(first, Relation::Blocked)]);
    heap.thread("one", Status::Blocked, &[(second, Relation::Blocked), (first, Relation::Locked)]);
    heap.thread("two", Status::Blocked, &[(first, Relation::Blocked), (second, Relation::Locked)]);
    let waiting = Status::Waiting { how: Wait::Monitor, is_timed: false };
    heap.thread("idle", waiting, &[(third, Relation::Waiting), (third, Relation::Locked)]);
    let threads = heap.threads(ThreadScope::All, &()).unwrap();
    let graph = WaitGraph::read(&heap, &*threads).unwrap();
    let cycles = graph.deadlocks().unwrap();
    let [cycle] = &cycles[..] else { panic!("{} cycles", cycles.len()) };
    assert_eq!(cycle.threads, ["one".into(), "two".into()]);
    assert_eq!(super::hangs::find(&graph).unwrap()[0].threads, ["one".into(), "two".into(), "behind".into()]);
    let locks = graph.locks;
    assert_eq!(locks.all[&(third, super::locks::Kind::Monitor)].owner, None);
}

//! Owners of locks, and deadlocks.

use super::{ALL_HEADERS, app, usual_app};
use crate::synthetic::image::{Call, Jvm, Release, Thread};
use serde_json::{Value, json};

fn holder(jvm: &mut Jvm, name: &str, lock: u64) -> Thread {
    let thread = jvm.thread(name);
    jvm.run(&thread, &[Call::new("app/Main.run", 10).locking(lock), Call::new("app/Main.work", 20)]);
    thread
}

fn cycles(jvm: &Jvm) -> Value {
    jvm.core().rows("deadlocks").iter().map(|row| row["threads"].clone()).collect()
}

#[test]
fn each_ring_is_one_deadlock_without_those_who_queue_behind_it() {
    for headers in ALL_HEADERS {
        let mut jvm = app(Release::Jdk25, headers);
        let locks = [(); 6].map(|()| jvm.leaf());
        let wishes = [("behind", 1), ("a", 2), ("b", 3), ("c", 1), ("x", 5), ("y", 4)];
        for (held, (name, wanted)) in locks.into_iter().zip(wishes) {
            let thread = holder(&mut jvm, name, held);
            jvm.block(&thread, locks[wanted]);
        }
        assert_eq!(cycles(&jvm), json!([["a", "b", "c"], ["x", "y"]]), "{headers:?}");
    }
}

#[test]
fn a_queue_behind_a_running_thread_is_no_deadlock() {
    for headers in ALL_HEADERS {
        let mut jvm = app(Release::Jdk25, headers);
        let [first, second] = [jvm.leaf(), jvm.leaf()];
        holder(&mut jvm, "running", first);
        let blocked = holder(&mut jvm, "blocked", second);
        jvm.block(&blocked, first);
        assert_eq!(cycles(&jvm), json!([]));
        let core = jvm.core();
        for (lock, state, owner) in [(first, "inflated", "running"), (second, "fast-locked", "blocked")] {
            let header = &core.rows(&format!("header {lock:#x}"))[0];
            assert_eq!([&header["lock"], &header["owner"]], [state, owner], "{headers:?}");
        }
    }
}

#[test]
fn a_thread_in_wait_has_given_its_lock_up() {
    let mut jvm = usual_app();
    let [lock, other] = [jvm.leaf(), jvm.leaf()];
    let waiter = holder(&mut jvm, "waiter", lock);
    jvm.wait(&waiter, lock);
    holder(&mut jvm, "owner", lock);
    let late = holder(&mut jvm, "late", other);
    jvm.block(&late, lock);
    assert_eq!(cycles(&jvm), json!([]));
    let row = &jvm.core().rows("locks")[0];
    assert_eq!(json!([row["owner"], row["blocked"], row["waiting"]]), json!(["owner", ["late"], ["waiter"]]));
}

#[test]
fn parking_is_a_deadlock_only_on_a_lock_that_is_held() {
    let mut jvm = usual_app();
    let monitor = jvm.leaf();
    let parked = holder(&mut jvm, "parked", monitor);
    let blocked = jvm.thread("blocked");
    jvm.run(&blocked, &[Call::new("app/Main.run", 10)]);
    jvm.block(&blocked, monitor);
    let blockers = [
        (jvm.leaf(), json!([])),
        (jvm.reentrant_lock(0), json!([])),
        (jvm.reentrant_lock(blocked.object), json!([["parked", "blocked"]])),
        (jvm.reentrant_lock(parked.object), json!([["parked"]])),
    ];
    for (blocker, expected) in blockers {
        jvm.park(&parked, blocker);
        assert_eq!(cycles(&jvm), expected);
    }
}

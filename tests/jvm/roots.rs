//! Objects that something other than a plain field keeps alive.

use crate::harness::*;
use crate::heaps::{ours, theirs};
use serde_json::json;

pub fn add(suite: &mut Suite) {
    suite.on("8,17,27", "roots::finalizable_objects", finalizable_objects);
    suite.on("7,8,17,27", "roots::nested_jni_frames", nested_jni_frames);
    suite.on("8-11,27", "roots::a_borrowed_loader", a_borrowed_loader);
    for line in ["24-28 -Xint", "24-28 -Xbatch", "25,27 -XX:+UseZGC -Xbatch -XX:TieredStopAtLevel=1"] {
        suite.on(line, "roots::preempted_virtual_threads", preempted_virtual_threads);
    }
}

fn live_instances(target: &Target, class: &str) -> u64 {
    ours(&target.rows(&["histo", "--live"])).get(class).map_or(0, |count| count.0)
}

fn finalizable_objects(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Holders finalizable");
    assert!(jvm.live().row(&["retained", "Holders.OPEN"]).number("retained") > 2000 * 10_000);
    assert_eq!(jvm.live().rows(&["leaks"])[0]["holder"], "static Holders.OPEN");
    // Now only their finalizers hold them, and the first of those never returns.
    jvm.tell("drop");
    assert_eq!(live_instances(&jvm.live(), "Holders$Connection"), 2000);
}

fn nested_jni_frames(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libholders.so");
    setup.compile_c("holders.c", &["-shared", "-fPIC"], &library);
    let jvm = Jvm::start(setup, &format!("Holders jni {}", library.display()));
    assert_eq!(theirs(&jvm.jcmd("GC.class_histogram"))["Holders$Token"].0, 3);
    for token in jvm.live().rows(&["objects", "Holders$Token"]) {
        assert_eq!(
            jvm.live().row(&["path", token.text("address")])["via"],
            "JNI local reference, thread main"
        );
    }
    assert_eq!(live_instances(&jvm.live(), "Holders$Token"), 3);
}

fn a_borrowed_loader(setup: &Setup) {
    let jvm = Jvm::start(setup, "Holders borrowed");
    assert_eq!(theirs(&jvm.jcmd("GC.class_histogram"))["java.net.URLClassLoader"].0, 1);
    assert_eq!(jvm.live().rows(&["path", "Holders$Library.TABLE"])[0]["via"], "static Holders.client");
}

fn preempted_virtual_threads(setup: &Setup) {
    // Before JDK 26 a thread that waits for a class keeps its carrier.
    let latecomers = if setup.jdk >= 26 { 20 } else { 0 };
    let jvm = Jvm::start(setup, &format!("Preempted {latecomers}"));
    let counts =
        |target: &Target| ["Preempted$Local", "Preempted$Operand"].map(|it| live_instances(target, it));
    assert_eq!(counts(&jvm.live()), [50, latecomers]);
    let blocked = jvm.live().rows(&["threads", "--grep", "^blocked$"]);
    assert_eq!(blocked.len(), 50);
    let top = &blocked[0]["frames"][0];
    assert_eq!(json!([top["method"], top["locks"][0]["relation"]]), json!(["enter", "waiting to lock"]));
    // A collection gives each chunk a bitmap.
    jvm.jcmd("GC.run");
    assert_eq!(counts(&jvm.live()), [50, latecomers]);
}

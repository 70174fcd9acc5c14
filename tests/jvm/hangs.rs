//! JVMs that really hang, and healthy ones that only look idle.

use crate::harness::{Jvm, Row, Setup, Suite, Target, assert_has, only};
use serde_json::Value;
use std::time::Duration;

pub const TOMCAT: &[&str] =
    &["tomcat10-embed-core", "tomcat10-annotations-api", "HikariCP", "h2", "slf4j-api", "slf4j-nop"];

pub fn add(suite: &mut Suite) {
    suite.on_most("7-28", "hangs::have_their_cause", have_their_cause);
    suite.on_most(
        "21-28 -Djdk.virtualThreadScheduler.parallelism=2",
        "hangs::of_newer_kinds",
        of_newer_kinds,
    );
    suite.on_most("8-28 -XX:+UseSerialGC", "hangs::at_a_safepoint", at_a_safepoint);
    suite.on_most("8-28 -XX:+UseSerialGC", "hangs::in_the_collector", in_the_collector);
    suite.on_most("17-28 -XX:+UseG1GC", "hangs::in_the_collector", in_the_collector);
    suite.on("25 -XX:+UseSerialGC", "hangs::without_event_logs", without_event_logs);
    suite.on("17,27", "hangs::in_tomcat", in_tomcat);
}

/// A mode of the program, the kind of hang, the stuck threads, the culprits, and a part of the description.
type Case = [&'static str; 5];

const CASES: [Case; 15] = [
    ["dead-owner", "dead-owner", "writer-0 writer-1 writer-2", "departed", "static Hangs.GATE"],
    [
        "dead-reader",
        "dead-owner",
        "writer-0 writer-1 writer-2",
        "departed",
        "write lock of static Hangs.TABLE",
    ],
    [
        "read-lock",
        "deadlock",
        "clerk reader writer",
        "clerk reader writer",
        "read lock of static Hangs.TABLE",
    ],
    ["upgrade", "deadlock", "upgrader", "upgrader", "waits for itself"],
    ["class-init", "deadlock", "first second", "first second", "initialisation of class Hangs$Derived"],
    ["join", "deadlock", "child parent", "child parent", "the end of thread \"child\""],
    ["future", "deadlock", "asker billing-0", "asker billing-0", "Hangs.act(Hangs.java:"],
    ["starved-pool", "starved-pool", "billing-0 billing-1", "billing-0 billing-1", "2 tasks queued"],
    ["starved-latch", "starved-pool", "billing-0 billing-1", "billing-0 billing-1", "static Hangs.BILLING"],
    ["starved-pair", "starved-pool", "billing-0 billing-1", "billing-0 billing-1", "another starved pool"],
    ["monitor", "queue", "teller-0 teller-1 teller-2", "sleeper", "\"sleeper\" sleeps"],
    ["leaked-lock", "queue", "late", "billing-0", "idle in its pool"],
    ["semaphore", "queue", "guest-0 guest-1 guest-2", "served", "static Hangs.TICKETS"],
    ["full-queue", "queue", "producer-0 producer-1 producer-2", "", "static Hangs.OUTBOX"],
    ["finalizer", "collector", "Finalizer", "Finalizer", "Hangs$Handle.finalize"],
];

fn names(row: &Value, key: &str) -> String {
    let mut names: Vec<_> = row.list(key).iter().map(|name| name.as_str().unwrap()).collect();
    names.sort();
    names.join(" ")
}

fn check(jvm: Jvm, [mode, kind, stuck, culprits, part]: Case) {
    let assert_told = |target: &Target| {
        let rows = target.rows(&["hangs"]);
        assert_eq!(rows.len(), if mode == "starved-pair" { 2 } else { 1 }, "{mode}: {rows:#?}");
        let told = [rows[0].text("kind").into(), names(&rows[0], "threads"), names(&rows[0], "culprits")];
        assert_eq!(told, [kind, stuck, culprits], "{mode}: {rows:#?}");
        assert_has(rows[0].text("description"), part);
        let cycles: Vec<_> = target.rows(&["deadlocks"]).iter().map(|row| names(row, "threads")).collect();
        assert_eq!(cycles.concat(), if kind == "deadlock" { culprits } else { "" }, "{mode}");
    };
    assert_told(&jvm.live());
    if mode == "dead-owner" {
        assert_eq!(only(&jvm.live().rows(&["locks"]), "owner", "departed")["owner_has_ended"], true);
    }
    assert_told(&jvm.snapshot());
}

fn have_their_cause(setup: &Setup) {
    for case in CASES {
        check(Jvm::start(setup, &format!("Hangs {}", case[0])), case);
    }
    assert_eq!(Jvm::start(setup, "Hangs idle").core().rows(&["hangs"]), [] as [Value; 0]);
}

fn of_newer_kinds(setup: &Setup) {
    for case in [
        ["pinned", "pinned", "holder pinned-0 pinned-1", "pinned-0 pinned-1", "Tangles$First.<clinit>"],
        ["dead-owner", "dead-owner", "late", "departed", "static Tangles.LOG"],
        ["completable", "deadlock", "asker async-0", "asker async-0", "CompletableFuture"],
        ["all-of", "starved-pool", "async-0", "async-0", "2 tasks queued"],
    ] {
        check(Jvm::start(setup, &format!("Tangles {}", case[0])), case);
    }
}

fn at_a_safepoint(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with(&["-Xbatch"]), "Hangs safepoint");
    jvm.send("go");
    std::thread::sleep(Duration::from_millis(2500));
    for target in [jvm.live(), jvm.whole_core()] {
        let rows = target.rows(&["hangs"]);
        assert_eq!(names(only(&rows, "kind", "safepoint"), "culprits"), "grinder");
        assert_has(rows[0].text("description"), "Hangs.grind(");
    }
}

fn without_event_logs(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with(&["-XX:+UnlockDiagnosticVMOptions", "-XX:-LogEvents"]), "Thrash");
    jvm.tell("go");
    std::thread::sleep(Duration::from_secs(2));
    let outcome = jvm.live().run(&["hangs"]).expect(3);
    assert_has(&outcome.stderr, "whether the collector runs back to back is unknown");
    assert!(!outcome.stdout.contains("No hang among"), "{}", outcome.stdout);
}

fn in_the_collector(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with(&["-Xmx64m", "-XX:-UseGCOverheadLimit"]), "Thrash");
    jvm.tell("go");
    std::thread::sleep(Duration::from_secs(2));
    let rows = jvm.live().run(&["hangs", "--json"]).rows();
    assert_has(only(&rows, "kind", "collector").text("description"), "back to back");
}

fn in_tomcat(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with_real("WebShop", TOMCAT), "WebShop");
    assert_eq!(jvm.live().rows(&["hangs"]), [] as [Value; 0]);
    jvm.tell("leak");
    for target in [jvm.live(), jvm.snapshot()] {
        let row = target.row(&["hangs"]);
        assert_eq!((row.text("kind"), row.list("threads").len()), ("queue", 6));
        for part in ["HikariPool", "all 4 of its connections are out", "never closes", "WebShop$Orders.doGet"]
        {
            assert_has(row.text("description"), part);
        }
    }
}

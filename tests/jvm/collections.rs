//! JVMs that are stopped inside a collection. Their own log tells which phase that is.

use crate::harness::*;
use crate::heaps::ours;
use nix::sys::signal::Signal;
use std::fs;
use std::time::{Duration, Instant};

pub fn add(suite: &mut Suite) {
    suite.on("17,25,27 -XX:+UseG1GC", "collections::in_each_phase", in_each_phase);
    suite.on("17 -XX:+UseSerialGC", "collections::in_each_phase", in_each_phase);
    suite.on("21 -XX:+UseParallelGC", "collections::in_each_phase", in_each_phase);
    suite.on("11 -XX:+UseConcMarkSweepGC", "collections::in_each_phase", in_each_phase);
    suite.on("21 -XX:+UseShenandoahGC", "collections::in_each_phase", in_each_phase);
    suite.on("17,25,27 -XX:+UseZGC", "collections::in_each_phase", in_each_phase);
}

/// Each phase as the log names it, and as we do if no exact answer can be had in it.
fn phases(setup: &Setup) -> Vec<(&'static str, Option<&'static str>)> {
    let (young, full) =
        (("Pause Young", Some("a young collection")), ("Pause Full", Some("a full collection")));
    let (either, evacuation) =
        (Some("a young or mixed collection"), Some("the evacuation of a concurrent collection"));
    match &setup.flags[0][8..] {
        "G1GC" => vec![
            ("Pause Young (Concurrent Start)", either),
            ("Pause Young (Mixed)", either),
            ("Concurrent Mark From Roots", None),
            full,
        ],
        "ConcMarkSweepGC" => vec![young, ("Concurrent Mark", None), ("Concurrent Sweep", None), full],
        "ShenandoahGC" => vec![("Concurrent marking", None), ("Concurrent evacuation", evacuation)],
        "ZGC" => vec![("Concurrent Mark", None), ("Concurrent Relocate", evacuation)],
        _ => vec![young, full],
    }
}

/// Whether the last line about a phase is its start. The line for its end has a time.
fn is_in(jvm: &Jvm, phase: &str) -> bool {
    let log = fs::read_to_string(jvm.path("gc.log")).unwrap();
    log.lines().rfind(|line| line.contains(phase)).is_some_and(|line| !line.ends_with("ms"))
}

fn in_each_phase(setup: &Setup) {
    let often = [
        "-Xlog:gc,gc+start,gc+marking,gc+phases,gc+phases+start=debug:gc.log:none:filecount=0",
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:InitiatingHeapOccupancyPercent=0",
        "-XX:-G1UseAdaptiveIHOP",
        "-XX:G1MixedGCLiveThresholdPercent=100",
        "-XX:G1HeapWastePercent=0",
        "-XX:CMSInitiatingOccupancyFraction=0",
        "-XX:+UseCMSInitiatingOccupancyOnly",
    ];
    let mut jvm = Jvm::start(&setup.with(&often), "Churn");
    for (phase, told) in phases(setup) {
        if phase == "Pause Full" {
            jvm.tell("collect");
        }
        let deadline = Instant::now() + Duration::from_secs(120);
        for wait in (100..3000).step_by(370).cycle() {
            assert!(Instant::now() < deadline, "{phase} was never caught");
            jvm.signal(Signal::SIGCONT);
            std::thread::sleep(Duration::from_micros(wait));
            jvm.stop();
            // The log's lines are a little outside the phase itself, and a pause may come inside a concurrent phase.
            if is_in(&jvm, phase) && what_is_told(&jvm.live()).as_deref() == told {
                break;
            }
        }
        let core = jvm.live().sibling("moment");
        jvm.live().run(&["snapshot", &core.name, "--force"]).expect(if told.is_some() { 3 } else { 0 });
        assert_eq!(what_is_told(&core).as_deref(), told);
        // Only a pause disturbs the commands that read single objects.
        let single = ["strings", "threads"].into_iter().filter(|_| phase.starts_with("Pause"));
        for command in ["leaks", "check", "duplicates", "headers"].into_iter().chain(single) {
            let outcome = core.run(&[command]);
            match told {
                Some(told) => {
                    assert!([1, 3].contains(&outcome.status) && outcome.stderr.contains(told), "{outcome:?}")
                }
                None => _ = outcome.expect(0),
            }
        }
        jvm.signal(Signal::SIGCONT);
    }
}

/// The phase that `histo` warns of. If it names none, its counts must be right.
fn what_is_told(target: &Target) -> Option<String> {
    let outcome = target.run(&["histo", "--json"]);
    if let Some((_, rest)) = outcome.stderr.split_once("the JVM was in ") {
        assert_ne!(outcome.status, 0);
        return rest.split(',').next().map(str::to_owned);
    }
    assert_eq!(ours(&outcome.expect(0).rows())["Population$Node"].0, 50_000);
    None
}

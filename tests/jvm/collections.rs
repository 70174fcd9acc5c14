//! JVMs that are stopped inside a collection. Their own log tells which phase that is.

use crate::harness::*;
use crate::heaps::ours;
use nix::sys::signal::Signal;
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

pub fn add(suite: &mut Suite) {
    suite.on("17,25,27 -XX:+UseG1GC", "collections::in_each_phase", in_each_phase);
    suite.on("17 -XX:+UseSerialGC", "collections::in_each_phase", in_each_phase);
    suite.on("21 -XX:+UseParallelGC", "collections::in_each_phase", in_each_phase);
    suite.on("11 -XX:+UseConcMarkSweepGC", "collections::in_each_phase", in_each_phase);
    suite.on("21 -XX:+UseShenandoahGC", "collections::in_each_phase", in_each_phase);
    suite.on("17,25,27 -XX:+UseZGC", "collections::in_each_phase", in_each_phase);
    for setup in
        ["21,27 -XX:+UseG1GC", "21,27 -XX:+UseParallelGC", "25 -XX:+UseSerialGC", "25 -XX:+UseShenandoahGC"]
    {
        suite.on(setup, "collections::while_thrashing", while_thrashing);
    }
    if std::env::var_os("HSINSPECT_ALL_JDKS").is_some() {
        for setup in [
            "8,11,17,25 -XX:+UseG1GC",
            "21 -XX:+UseG1GC -XX:-UsePerfData -XX:-UseCompressedOops",
            "8,11,17,25 -XX:+UseParallelGC",
            "8,21,27 -XX:+UseSerialGC",
            "8,11 -XX:+UseConcMarkSweepGC",
            "17,21,27 -XX:+UseShenandoahGC",
        ] {
            suite.on(setup, "collections::while_thrashing", while_thrashing);
        }
    }
}

/// The leaks of `Thrash`: how many objects each has, and what its holder retains.
fn leaks_of_thrash(target: &Target) -> (Vec<(String, u64)>, String) {
    let (histo, leaks) = (target.run(&["histo", "--json"]), target.run(&["leaks", "--json"]));
    assert!(
        [0, 3].contains(&histo.status) && [0, 3].contains(&leaks.status),
        "{}{}",
        histo.stderr,
        leaks.stderr
    );
    let histogram = ours(&histo.rows());
    let counts = ["Thrash$Parcel", "Thrash$Order"]
        .map(|class| (class.into(), histogram.get(class).map_or(0, |it| it.0)));
    let suspects = leaks.rows().into_iter().map(|row| (row.text("holder").into(), row.number("retained")));
    (counts.into_iter().chain(suspects).collect(), leaks.stderr)
}

/// In each phase of a full collection, the answers are those of the quiet JVM.
fn while_thrashing(setup: &Setup) {
    let moving = [
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-Xlog:gc,gc+start,gc+phases,gc+phases+start:gc.log:none:filecount=0",
        "-XX:MarkSweepDeadRatio=0",
        "-XX:-ExplicitGCInvokesConcurrent",
        "-XX:ParallelGCThreads=3",
    ];
    let mut jvm = Jvm::start(&setup.with(&moving), "Thrash");
    let (quiet, _) = leaks_of_thrash(&jvm.live());
    assert_eq!((quiet[0].1, quiet[1].1, quiet[2].0.as_str()), (200_000, 50_000, "static Thrash.parcels"));
    jvm.tell("thrash");

    let each: usize =
        std::env::var("HSINSPECT_MOMENTS").map(|count| count.parse().unwrap()).unwrap_or_else(|_| 1);
    let mut visits = BTreeMap::<String, usize>::new();
    let mut has_moved = false;
    for moment in 0.. {
        if moment >= 60 * each && has_moved {
            break;
        }
        assert!(moment < 3000 * each, "it was never caught moving objects: {visits:?}");
        jvm.signal(Signal::SIGCONT);
        std::thread::sleep(Duration::from_micros(1000 + moment as u64 * 3701 % 17_000));
        jvm.stop();
        // JDK 8 logs no phases.
        let phase = match fs::read_to_string(jvm.path("gc.log")) {
            Ok(log) => {
                log.lines().last().and_then(|line| line.split_once(") ")).map_or("", |it| it.1).to_owned()
            }
            Err(_) => format!("Phase {}", moment % 4),
        };
        let is_phase =
            ["Phase", "Adjust", "Forward"].iter().any(|it| phase.contains(it)) && !phase.ends_with("ms");
        let seen = visits.entry(phase.clone()).or_default();
        if !is_phase || (*seen >= each && (has_moved || moment < 60 * each)) {
            continue;
        }
        *seen += 1;
        let (found, told) = leaks_of_thrash(&jvm.live());
        let is_near = |(a, b): (&(String, u64), &(String, u64))| a.0 == b.0 && a.1.abs_diff(b.1) * 50 <= b.1;
        assert!(
            found.len() == quiet.len() && found.iter().zip(&quiet).all(is_near),
            "{phase}: {found:?}\n{told}"
        );
        has_moved |= told.contains("would have had afterwards");
    }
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
            // The log's lines are a little outside the phase itself, and a pause may come inside a concurrent
            // phase.
            // A thread that is between frames or inside malloc gives status 3 as well, so that moment is passed over.
            let has_calm_threads =
                || told.is_some() || !jvm.live().run(&["check"]).stderr.contains(" was stopped ");
            if is_in(&jvm, phase) && what_is_told(&jvm.live()).as_deref() == told && has_calm_threads() {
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

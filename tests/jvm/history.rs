//! What happened before the end: exceptions, events and counters, each against the JVM's own word.

use crate::harness::{Jvm, Row, Setup, Suite, assert_has, assert_same, only};
use regex::Regex;
use std::fs;

pub fn add(suite: &mut Suite) {
    suite.on("7-28", "history::exceptions", exceptions);
    suite.on("7-28", "history::events", events);
    suite.on("7-28", "history::counters", counters);
}

fn exceptions(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-Xmn64m", "-XX:+UseSerialGC"]), "Throwers");
    let printed = fs::read_to_string(jvm.path("trace.txt")).unwrap();
    for target in [jvm.live(), jvm.snapshot()] {
        let text = target.text(&["exceptions", "--grep", "settle"]);
        assert!(text.starts_with("3 like 0x"), "{text}");
        assert_eq!(text.split_once('\n').unwrap().1.trim_end(), printed.trim_end());
        let rows = target.rows(&["exceptions"]);
        let swallowed = only(&rows, "class", "java.lang.NumberFormatException");
        assert_eq!(swallowed["reachable"], false);
        assert_eq!(swallowed.list("frames").last().unwrap()["method"], "run");
        let kept = rows.iter().find(|row| row["message"] == "cannot settle").unwrap();
        assert_eq!(only(&rows, "address", kept.text("cause"))["message"], "ledger.db");
        assert!(rows.iter().all(|row| !row.list("frames").is_empty()), "{rows:?}");
    }
}

fn events(setup: &Setup) {
    let core = crate::crashes::crashed(setup, "interpreted");
    let mut files = fs::read_dir(core.path("")).unwrap().map(|file| file.unwrap().path());
    let report = fs::read(files.find(|file| file.to_string_lossy().contains("hs_err")).unwrap()).unwrap();
    let report = String::from_utf8_lossy(&report);
    let ours = core.rows(&["events"]);
    let ours: Vec<_> = ours
        .iter()
        .map(|row| (format!("{:.3}", row["time"].as_f64().unwrap()), row.text("message")))
        .collect();
    let line = Regex::new(r"(?m)^Event: (\d+\.\d+) (?:Thread 0x\w+ )?(.*)$").unwrap();
    let is_ours = |found: &regex::Captures<'_>| {
        let text = found[2].trim();
        // The heap's history has a heading that is not in its record.
        ours.iter().any(|(time, message)| {
            *time == found[1] && (message.contains(text) || text.starts_with("GC heap "))
        })
    };
    // The compilers run on while the report is written, and push a few events out.
    let missing: Vec<_> = line
        .captures_iter(&report)
        .filter(|found| !is_ours(found) && !found[2].contains("nmethod") && !found[2].contains("::"))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
    assert!(ours.len() >= line.find_iter(&report).count() && ours.len() > 10);
}

fn counters(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hello");
    let printed = jvm.jcmd("PerfCounter.print");
    let name = Regex::new(r"(?m)^([a-z]+\.[\w.]+)=").unwrap();
    for target in [jvm.live(), jvm.snapshot()] {
        let rows = target.rows(&["counters"]);
        assert_same(
            rows.iter().map(|row| row.text("name")).collect(),
            name.captures_iter(&printed).map(|it| it.get(1).unwrap().as_str()).collect(),
        );
        for steady in ["sun.rt.createVmBeginTime", "java.threads.started", "java.property.java.home"] {
            assert_has(&printed, &format!("{steady}={}\n", only(&rows, "name", steady)["value"]));
        }
    }
}

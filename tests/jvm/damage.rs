//! Damaged cores, and live JVMs that must come to no harm.

use crate::harness::*;
use nix::sys::signal::Signal;
use std::fs;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::Duration;

pub fn add(suite: &mut Suite) {
    suite.on("8,17", "damage::truncated", truncated);
    suite.on("8,25 -XX:+UseParallelGC", "damage::stray_writes_are_traced", stray_writes_are_traced);
    suite.on("8,25 -XX:+UseG1GC", "damage::mutated_cores", mutated_cores);
    suite.on("17", "damage::a_live_jvm_runs_on", a_live_jvm_runs_on);
}

fn truncated(setup: &Setup) {
    let jvm = Jvm::start(setup, "Leaks map");
    let expected = jvm.live().rows(&["histo"]);
    for core in [jvm.gcore(), jvm.core()] {
        let file = fs::File::options().write(true).open(&core.name).unwrap();
        // gcore ends with a table of sections, whose loss costs nothing.
        let length = core.segments().iter().map(|[_, offset, _, _, held, ..]| offset + held).max().unwrap();
        for kept in [length - 2000, length / 100 * 99, length / 100 * 90, length / 2] {
            file.set_len(kept).unwrap();
            for command in ["info", "histo", "strings", "threads", "check", "summary"] {
                let outcome = core.run(&[command, "--json"]);
                assert!(
                    [1, 3].contains(&outcome.status)
                        && outcome.stderr.contains("truncated: it lacks the last"),
                    "{command}: {}",
                    outcome.stderr
                );
                if command == "histo" && kept == length - 2000 {
                    assert!(outcome.expect(3).rows() == expected);
                }
            }
            let report = core.run(&["check", "--json"]).expect(3).rows().remove(0);
            assert_eq!(report["complete"], false);
            assert_has(&report["problems"].to_string(), "truncated: it lacks the last");
            only(report.list("parts"), "part", "Heap");
            // The young generation may be in the second half.
            let found = core.run(&["find", "hunter2-swordfish", "--json"]).expect(3).rows();
            assert!(!found.is_empty() || kept == length / 2);
        }
    }
}

fn stray_writes_are_traced(setup: &Setup) {
    let core = Jvm::start(setup, "Leaks none").core();
    assert_eq!(core.row(&["check"])["complete"], true);
    let at = |path| core.row(&["header", path]).address("address");
    let (header, holder, mark) = (at("Leaks.DIAMOND.right"), at("Leaks.WEAK"), at("Leaks.SHARED"));
    let queue = only(core.row(&["inspect", "Leaks.WEAK"]).list("fields"), "name", "queue").number("offset");
    core.poke(header + 8, &0x4141_4141_u32.to_le_bytes());
    core.poke(holder + queue, &(mark as u32 + 24).to_le_bytes());
    core.poke(mark, &[0x41; 8]);

    let report = core.run(&["check", "--json"]).expect(3).rows().remove(0);
    let findings = report.list("findings");
    assert_eq!(
        findings.iter().map(|it| (it.text("kind"), it.address("address"))).collect::<Vec<_>>(),
        [("header", header), ("mark", mark), ("reference", holder)]
    );
    assert_eq!(
        [&findings[0]["before"]["description"], &findings[0]["referrers"][0]["description"]],
        ["Leaks$Pair", "right of Leaks$Pair"]
    );
    assert_has(findings[2].text("description"), "queue of java.lang.ref.WeakReference");
    assert_eq!(
        (&findings[2]["referrers"][0]["description"], &report["complete"]),
        (&"static Leaks.WEAK".into(), &false.into())
    );
}

/// Overwrites words of a real core, with a seeded generator, and runs commands under caps on memory and time.
/// `HSINSPECT_MUTATIONS` asks for a longer run.
fn mutated_cores(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-Xbatch"]), "Stacks");
    let core = jvm.live().sibling("small");
    jvm.live().text(&["snapshot", &core.name]);
    drop(jvm);
    let (file, original) =
        (fs::File::options().write(true).open(&core.name).unwrap(), fs::read(&core.name).unwrap());
    let word = |at: usize| u64::from_le_bytes(original[at..][..8].try_into().unwrap());
    let used: Vec<usize> = (0..original.len() - 8).step_by(8).filter(|&at| word(at) != 0).collect();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    };
    let output = core.sibling("out").name;
    let commands: [&[&str]; 12] = [
        &["summary"],
        &["check"],
        &["strings", "--stats"],
        &["symbols"],
        &["threads", "--native", "--locals"],
        &["locks"],
        &["headers"],
        &["hprof", &output, "--force"],
        &["inspect", "Stacks.LOCK.sync"],
        &["stack", "hot"],
        &["properties"],
        &["snapshot", &output, "--force"],
    ];
    let mut refused = 0;
    for round in 0..std::env::var("HSINSPECT_MUTATIONS").map_or(60, |count| count.parse().unwrap()) {
        // One round in five hits the headers and notes, which are at the start.
        let (range, count) = if round % 5 == 0 { (2000, 4) } else { (used.len(), 1 << (6 + random(9))) };
        let places: Vec<_> = (0..count).map(|_| used[random(range)]).collect();
        for &at in &places {
            let values = [
                0,
                u64::MAX,
                word(at) ^ 1 << random(64),
                word(used[random(used.len())]),
                word(at).wrapping_add(8),
                0x7fff_ffff,
            ];
            file.write_all_at(&values[random(values.len())].to_le_bytes(), at as u64).unwrap();
        }
        for command in [commands[round % 12], commands[random(12)]] {
            let mut capped = Command::new("/bin/sh");
            let outcome = Outcome::of(capped.args(["-c", "ulimit -c 0; ulimit -f 2000000; ulimit -d 1000000; exec timeout 20 \"$@\" >/dev/null", "sh", BINARY, &core.name]).args(command));
            assert!(
                [0, 1, 3].contains(&outcome.status),
                "round {round}, {command:?}: {} {}",
                outcome.status,
                outcome.stderr
            );
            refused += usize::from(outcome.status != 0);
        }
        places.iter().for_each(|&at| file.write_all_at(&original[at..][..8], at as u64).unwrap());
    }
    assert!(refused > 0);
}

fn a_live_jvm_runs_on(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Restless");
    let pid = jvm.pid().to_string();
    let start = |command: &str| {
        Command::new(BINARY)
            .args([&pid, command])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for moment in 0..60 {
        let mut reader = start(["symbols", "threads", "leaks"][moment % 3]);
        std::thread::sleep(Duration::from_micros(moment as u64 * 500));
        reader.kill().and_then(|()| reader.wait()).unwrap();
        jvm.tell("still there?");
    }
    // Nobody reads this output, which is more than a pipe holds.
    let mut blocked = start("symbols");
    std::thread::sleep(Duration::from_millis(500));
    jvm.tell("still there?");
    assert!(blocked.try_wait().unwrap().is_none());
    blocked.kill().and_then(|()| blocked.wait()).unwrap();
    for _ in 0..50 {
        assert_has(&jvm.live().run(&["threads"]).stdout, "\"starter\"");
    }

    jvm.stop();
    assert_eq!(jvm.live().row(&["header", "Restless.ODD"])["class"], "Restless$Größe世");
    std::thread::sleep(Duration::from_millis(100));
    assert_has(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), "T (stopped)");
    jvm.signal(Signal::SIGCONT);
    jvm.tell("still there?");

    let reader = start("leaks");
    while fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("TracerPid:\t0\n") {}
    jvm.signal(Signal::SIGKILL);
    assert_has(&Outcome::from(reader.wait_with_output().unwrap()).error(1), "exited");
}

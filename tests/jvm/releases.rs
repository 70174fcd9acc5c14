//! What differs between releases and set-ups, and the checks that keep a new release from being wrong in
//! silence.

use crate::harness::*;
use crate::heaps::{assert_equal_but_for_fillers, ours, theirs};
use serde_json::json;
use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

pub fn add(suite: &mut Suite) {
    suite.on("8,17,25,27,28", "releases::field_offsets", field_offsets);
    suite.on("8,11,17,27", "releases::under_an_agent", under_an_agent);
    suite.on("7-11", "releases::anonymous_classes", anonymous_classes);
    suite.on("17,25,27", "releases::the_summarys_figures", the_summarys_figures);
    suite.on("27", "releases::from_the_future", from_the_future);
    suite.on("27 -XX:+UseZGC", "releases::without_a_member", without_a_member);
    suite.on("28 --enable-preview", "releases::with_value_objects", with_value_objects);
}

fn field_offsets(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Offsets");
    let classes = jvm.live().rows(&["classes"]);
    let of_the_jdk = classes.iter().filter(|row| row["loader"].is_null()).map(|row| row.text("class"));
    let names: Vec<_> = of_the_jdk.filter(|name| !name.contains(['[', '/'])).collect();
    assert!(names.len() > 700, "{}", names.len());
    jvm.tell(&names.join(" "));

    let script = jvm.path("script");
    let mut file = fs::File::create(&script).unwrap();
    names.iter().for_each(|name| writeln!(file, "layout '{name}'").unwrap());
    let (facts, core) = (jvm.facts.clone(), jvm.core());
    let mut shell = Command::new(BINARY);
    shell.args([&core.name, "shell", "--json"]).stdin(fs::File::open(script).unwrap());
    let mut offsets = HashMap::new();
    for layout in Outcome::of(&mut shell).expect(0).rows() {
        for field in layout.list("fields").iter().chain(layout.list("statics")) {
            offsets.insert(
                format!("{}#{}", field.text("declared_in"), field.text("name")),
                field["offset"].to_string(),
            );
        }
    }
    let known: Vec<_> = facts.iter().filter(|(name, _)| name.contains('#')).collect();
    assert!(known.len() > 2000);
    known.into_iter().for_each(|(field, offset)| assert_eq!(offsets.get(field), Some(offset), "{field}"));
}

fn under_an_agent(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let class_path = "/usr/share/java/byte-buddy.jar";
    // This release of Byte Buddy reads only class files that are not newer than itself.
    let mut javac = Setup::new(8, &[]).tool("javac");
    javac.args(["-g", "-nowarn", "-cp", class_path, "-d", &path("")]);
    Outcome::of(javac.args(["corpora/programs/agent/Monitored.java", "corpora/programs/Fixture.java"]))
        .expect(0);
    fs::write(path("manifest"), "Premain-Class: Monitored\nCan-Retransform-Classes: true\n").unwrap();
    Outcome::of(setup.tool("jar").args([
        "cfm",
        &path("agent.jar"),
        &path("manifest"),
        "-C",
        &path(""),
        "Monitored.class",
    ]))
    .expect(0);
    let agent = format!("-javaagent:{}", path("agent.jar"));
    let class_path = format!("{}:{class_path}", path(""));
    let jvm = Jvm::start(
        &setup.with(&[&agent, "-cp", &class_path, "-Dnet.bytebuddy.experimental=true"]),
        "Monitored",
    );
    assert_eq!(jvm.number("calls"), 3);

    let printed = jvm.jcmd("GC.class_histogram -all");
    let core = jvm.core();
    assert_equal_but_for_fillers(setup, ours(&core.rows(&["histo"])), theirs(&printed));
    let classes = core.rows(&["classes"]);
    for name in ["Monitored", "java.lang.Thread"] {
        only(&classes, "class", name);
    }
    assert_has(&core.text(&["inspect", "Monitored.GREETING"]), "\"still here\"");
    for thread in ["^old code$", "^new code$"] {
        let frames = core.row(&["threads", "--locals", "--grep", thread]);
        let held = only(only(frames.list("frames"), "method", "work").list("locals"), "name", "held");
        assert_has(core.row(&["path", held.text("value")]).text("via"), "local `held` in Monitored.work");
    }
    assert_eq!(core.row(&["check"])["complete"], true);
}

fn anonymous_classes(setup: &Setup) {
    let jvm = Jvm::start(setup, "Adapters");
    let classes = jvm.live().rows(&["classes"]);
    for (_, name) in jvm.facts.iter().filter(|(fact, _)| fact.starts_with("class")) {
        only(&classes, "class", name);
    }
}

fn the_summarys_figures(setup: &Setup) {
    let began = Instant::now();
    let jvm = Jvm::start(&setup.with(&["-XX:+UseG1GC"]), "Holders queue");
    std::thread::sleep(Duration::from_secs(2));
    let core = jvm.core();
    let (summary, lifetime) = (core.row(&[]), began.elapsed().as_secs());
    assert!((1..=lifetime + 5).contains(&summary.number("uptime")), "{summary}");
    let counted = &summary["strings"];
    assert!(counted.number("shared") > 1000);
    assert_eq!(counted.number("entries") + counted.number("shared"), core.rows(&["strings"]).len() as u64);

    assert_eq!(core.rows(&["locks"])[0].list("waiting").len(), 3);
    let by_frame = core.rows(&["threads", "--grep", "FutureTask.get"]);
    assert_eq!(
        by_frame.iter().map(|it| it.text("name")).collect::<Vec<_>>(),
        ["customer 0", "customer 1", "customer 2"]
    );
}

/// The addresses of libjvm's private variables whose mangled names hold `part`.
pub fn variables(jvm: &Jvm, part: &str) -> Vec<u64> {
    let maps = fs::read_to_string(format!("/proc/{}/maps", jvm.pid())).unwrap();
    let first = maps.lines().find(|line| line.ends_with("/libjvm.so")).unwrap();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
    let base = hex(first.split('-').next().unwrap());
    let symbols = Outcome::of(Command::new("nm").arg(&first[first.find('/').unwrap()..])).expect(0).stdout;
    symbols.lines().filter(|line| line.contains(part)).map(|line| base + hex(&line[..16])).collect()
}

/// Each structure that is found by scanning is made to look as a new release might.
fn from_the_future(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-XX:+UseG1GC"]), "Interned 5000");
    let [version, shared, storages] = ["_vm_major_version", "_ZL13_shared_table", "OopStorageSet9_storages"]
        .map(|part| variables(&jvm, part));
    let core = jvm.core();
    let expected = core.rows(&["strings"]);
    let word = |at: u64| core.row(&["mem", &format!("{at:#x}"), "8", "--words"]).address("value");
    let while_poked = |at: u64, value: u64, command: &[&str]| {
        let original = word(at);
        core.poke(at, &value.to_le_bytes());
        let outcome = core.run(command);
        core.poke(at, &original.to_le_bytes());
        outcome
    };

    core.poke(version[0], &29u32.to_le_bytes());
    let outcome = core.run(&["strings", "--json"]).expect(0);
    assert!(outcome.rows() == expected);
    assert_has(&outcome.stderr, "never tested on JDK 29");

    // Without its pointer to the buckets, an archive's table is not recognised.
    let losses =
        shared.iter().flat_map(|&table| ["strings", "symbols"].map(|it| while_poked(table + 16, 0, &[it])));
    let errors: String = losses.filter(|outcome| outcome.status != 0).map(|outcome| outcome.stderr).collect();
    assert_has(
        &errors,
        "the StringTable is damaged or of an unknown layout: it lacks the JDK's own constants",
    );
    assert_has(&errors, "table of symbols is damaged or has an unknown layout");

    let strong = (0..5).map(|index| word(storages[0] + 8 * index));
    let losses: Vec<_> = strong.map(|storage| while_poked(storage + 8, 0, &["histo", "--live"])).collect();
    assert!(losses.iter().any(|it| it.status == 3 && it.stderr.contains("they lack those of")), "{losses:?}");
}

/// A member that the collector's barrier needs is renamed. What does not read objects must still work.
fn without_a_member(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hello");
    let core = jvm.live().sibling("small");
    jvm.live().text(&["snapshot", &core.name]);
    let mut bytes = fs::read(&core.name).unwrap();
    let places: Vec<_> = memchr::memmem::find_iter(&bytes, b"_object_alignment_shift\0").collect();
    places.into_iter().for_each(|at| bytes[at] = b'?');
    fs::write(&core.name, bytes).unwrap();
    assert_eq!(core.row(&["info"])["collector"], "ZGC");
    assert!(!core.rows(&["flags"]).is_empty() && !core.rows(&["symbols"]).is_empty());
    for command in ["strings", "histo", "universe"] {
        assert_has(&core.run(&[command]).error(1), "ZForwarding::_object_alignment_shift");
    }
}

fn with_value_objects(setup: &Setup) {
    let jvm = Jvm::start(setup, "Stacks");
    assert_eq!(jvm.live().row(&["info"])["java_version"], 28);
    let error = jvm.live().run(&["histo"]).error(1);
    assert_has(&error, "flattens value objects");

    let remedy: Vec<_> = error.split_whitespace().filter(|word| word.starts_with("-XX:")).collect();
    let jvm = Jvm::start(&setup.with(&remedy), "Stacks");
    let printed = jvm.jcmd("GC.class_histogram -all");
    let core = jvm.core();
    assert_equal_but_for_fillers(setup, ours(&core.rows(&["histo"])), theirs(&printed));
    let header = core.row(&["header", "Stacks.boxed"]);
    assert_eq!(only(header.list("bits"), "name", "value object")["value"], json!("0x1"));
    assert_eq!(core.row(&["check"])["complete"], true);
}

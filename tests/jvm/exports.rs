//! The files that hsinspect writes, read by programs that nobody here wrote.

use crate::harness::{Jvm, Outcome, Setup, assert_has, *};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    suite.on("17", "exports::through_the_library", through_the_library);
    suite.on("8,17,25,27 -XX:+UseG1GC", "exports::hprof_equals_the_jvms_own", hprof_equals_the_jvms_own);
    suite.on("25,27 -XX:+UseZGC", "exports::hprof_equals_the_jvms_own", hprof_equals_the_jvms_own);
    suite.on("25,27", "exports::hprof_options_and_failures", hprof_options_and_failures);
    suite.on(
        "25 -Xmx5g -XX:+UseSerialGC -Xmn16m",
        "exports::an_array_too_large_for_hprof",
        an_array_too_large_for_hprof,
    );
    suite.on("7-28", "exports::snapshots_answer_the_same", snapshots_answer_the_same);
    suite.on("17-28 -XX:+UseZGC", "exports::snapshots_answer_the_same", snapshots_answer_the_same);
    suite.on("21", "exports::a_compressed_snapshot_is_seekable", a_compressed_snapshot_is_seekable);
    suite.on("17", "exports::summary_and_report", summary_and_report);
    suite.on("17", "exports::growth_between_two_moments", growth_between_two_moments);
}

fn visualvm(dump: &str) -> Vec<String> {
    let library = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";
    let output =
        Outcome::of(Command::new("java").args(["-cp", library, "corpora/peers/ReadDump.java", dump]))
            .expect(0);
    let mut lines: Vec<_> = output.stdout.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// The rows of a peer's report that count the program's own classes.
fn peer(name: &str, arguments: &[&str]) -> Vec<String> {
    let output =
        Outcome::of(Command::new(Setup::cache().join("tools/bin").join(name)).args(arguments)).expect(0);
    let rows = output
        .stdout
        .lines()
        .filter(|line| line.starts_with('|') && line.contains("Leaks$Session") && !line.contains('%'));
    rows.map(|row| row.split_whitespace().collect()).collect()
}

fn hprof_equals_the_jvms_own(setup: &Setup) {
    let jvm = Jvm::start(setup, "Leaks map");
    let [own, ours] = ["own.hprof", "ours.hprof"].map(|name| jvm.path(name).display().to_string());
    jvm.jcmd(&format!("GC.heap_dump {own}"));
    let core = jvm.core();
    core.text(&["hprof", &ours]);
    let (read, expected) = (visualvm(&ours), visualvm(&own));
    // JDK 8's own dump lacks its anonymous classes.
    let is_comparable = |line: &&String| setup.jdk > 8 || !line.contains("Lambda");
    assert_same(read.iter().filter(is_comparable).collect(), expected.iter().filter(is_comparable).collect());
    for line in ["instances Leaks$Session 20000", "order 1234605616436508552 true"] {
        assert!(read.iter().any(|it| it == line), "{read:?}");
    }
    let peers: &[&str] = if std::env::var_os("HSINSPECT_ALL_JDKS").is_some() {
        &["hprof-slurp", "hprof-analyzer"]
    } else {
        &["hprof-slurp"]
    };
    for name in peers {
        assert!(
            !peer(name, &[&ours]).is_empty() && peer(name, &[&ours]) == peer(name, &[&own]),
            "{name}: {:?}",
            [&ours, &own].map(|it| peer(name, &[it]))
        );
    }
}

fn hprof_options_and_failures(setup: &Setup) {
    let jvm = Jvm::start(setup, "Leaks map");
    let (live, name) = (jvm.live(), |name: &str| jvm.path(name).display().to_string());
    let holds = |file: &str, text: &[u8]| memchr::memmem::find(&fs::read(file).unwrap(), text).is_some();
    live.text(&["hprof", &name("plain")]);
    live.text(&["hprof", &name("blank.gz"), "--redact"]);
    Outcome::of(Command::new("gunzip").arg(name("blank.gz"))).expect(0);
    for secret in [&b"hunter2-swordfish"[..], b"session-1999", &0x1122_3344_5566_7788_u64.to_be_bytes()] {
        assert!(holds(&name("plain"), secret) && !holds(&name("blank"), secret));
    }
    // VisualVM takes the size of a reference from a system property, so its sizes are values too.
    let without_values = |file| {
        visualvm(&name(file))
            .into_iter()
            .filter(|line| !line.starts_with("order") && !line.starts_with("retained"))
            .collect::<Vec<_>>()
    };
    assert!(holds(&name("blank"), b"cashier"));
    assert_same(without_values("blank"), without_values("plain"));

    assert_eq!(fs::metadata(name("plain")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&live.run(&["hprof", &name("plain")]).error(1), "--force");
    assert_has(&live.run(&["hprof", "/dev/null", "--force"]).error(1), "not a regular file");
    let (core, folder) = (jvm.whole_core(), tempfile::tempdir().unwrap());
    assert_has(&core.run(&["snapshot", &core.name, "--force"]).error(1), "being read");
    // A limit on the size of files fails a write as a full disk does.
    for command in ["hprof", "snapshot"] {
        let mut limited = Command::new("/bin/sh");
        limited
            .args(["-c", "trap '' XFSZ; ulimit -f 2000; exec \"$@\"", "sh", BINARY, &core.name, command])
            .arg(folder.path().join("out"));
        assert_has(&Outcome::of(&mut limited).error(1), "no file was left");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

fn an_array_too_large_for_hprof(setup: &Setup) {
    let jvm = Jvm::start(setup, "Giant");
    let outcome = jvm.live().run(&["hprof", &jvm.path("giant.gz").display().to_string()]).expect(3);
    assert_has(&outcome.stderr, "HPROF holds only 536870909 of the 540000000 elements");
}

/// The commands whose answers depend on nothing but the JVM's memory.
pub const COMMANDS: [&[&str]; 14] = [
    &["info"],
    &["flags"],
    &["properties"],
    &["strings"],
    &["symbols"],
    &["classes"],
    &["universe"],
    &["histo", "--live"],
    &["headers"],
    &["hashes"],
    &["threads", "--locals"],
    &["locks"],
    &["leaks"],
    &["find", "the same text"],
];

fn snapshots_answer_the_same(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-XX:hashCode=5"]), "Leaks map");
    let name = |name: &str| jvm.path(name).display().to_string();
    let (of_live, of_core) = (name("live.zst"), name("small"));
    assert_has(&jvm.live().run(&["snapshot", &of_live]).expect(0).stderr, "paused for");
    let core = jvm.core();
    core.text(&["snapshot", &of_core]);
    let small = core.sibling("small");
    for command in COMMANDS {
        let [small, whole] = [&small, &core].map(|target| target.text(&[command, &["--json"]].concat()));
        assert_same(small.lines().enumerate().collect(), whole.lines().enumerate().collect());
    }
    assert_eq!(
        core.sibling("live.zst").rows(&["leaks"])[0]["retained"],
        core.rows(&["leaks"])[0]["retained"]
    );
    assert_eq!(small.row(&["check"])["complete"], true);
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-ex", "thread apply all bt"]).arg(setup.home.join("bin/java")).arg(&of_core);
    assert_has(&Outcome::of(&mut gdb).stdout, "VMThread::run");

    let mut bytes = fs::read(&of_core).unwrap();
    let version = memchr::memmem::find(&bytes, b"HSINSPECT\0").unwrap() + 12;
    assert_eq!(bytes[version..][..4], 1u32.to_le_bytes());
    bytes[version] = 2;
    fs::write(&of_core, bytes).unwrap();
    assert_has(&small.run(&["info"]).error(1), "newer than this hsinspect");
}

fn a_compressed_snapshot_is_seekable(setup: &Setup) {
    let plain = Jvm::start(setup, "Leaks map").snapshot();
    let (packed, unpacked) = (plain.sibling("packed.zst"), plain.sibling("packed"));
    plain.text(&["snapshot", &packed.name]);
    Outcome::of(Command::new("zstd").args(["-dq", &packed.name])).expect(0);
    for command in ["info", "threads", "histo", "leaks", "memory"] {
        assert_eq!(packed.rows(&[command]), plain.rows(&[command]), "{command}");
        assert_eq!(unpacked.rows(&[command]), plain.rows(&[command]), "{command}");
    }

    // The heap has the lowest addresses, so it follows the frame with the headers.
    let mut bytes = fs::read(&packed.name).unwrap();
    let starts: Vec<_> = memchr::memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd").collect();
    starts[1..40].iter().for_each(|start| bytes[start + 12] ^= 0x55);
    fs::write(&packed.name, bytes).unwrap();
    assert_eq!(packed.row(&["info"]), plain.row(&["info"]));
    let outcome = packed.run(&["histo"]);
    assert_ne!(outcome.status, 0);
    assert_has(&outcome.stderr, "the compressed core is damaged");
}

/// The page as a real browser has drawn it.
pub fn drawn(page: &str) -> String {
    let (profile, mut browser) = (tempfile::tempdir().unwrap(), Command::new("chromium"));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser
        .args(["--disable-component-update", "--disable-sync", "--dump-dom"])
        .arg(format!("--user-data-dir={}", profile.path().display()));
    // It will not start as root otherwise.
    browser.args(is_root().then_some("--no-sandbox")).arg(format!("file://{page}"));
    let dom = Outcome::of(&mut browser).expect(0).stdout;
    assert_has(&dom, "<title>hsinspect report: ");
    dom.split_once("<body").unwrap().1.split_once("<script>").unwrap().0.into()
}

fn summary_and_report(setup: &Setup) {
    let setup = setup.with(&["-Dpassword=correct-horse"]);
    let jvm = Jvm::start(&setup, "Leaks map");
    assert_has(&jvm.live().text(&[]), "summary --full");
    let core = jvm.core();
    let (text, page) = (core.text(&[]), core.path("page.html").display().to_string());
    assert!(
        text.lines().count() <= 24
            && text.contains("static Leaks$Cache.ENTRIES")
            && !text.contains("correct-horse"),
        "{text}"
    );
    assert_eq!(
        json!([core.row(&[])["java_version"], core.row(&[])["leak"]["class"]]),
        json!([17, "java.util.HashMap"])
    );
    for is_sensitive in [false, true] {
        core.text(&[&["report", &page, "--force"], &["--sensitive"][..usize::from(is_sensitive)]].concat());
        let source = fs::read_to_string(&page).unwrap();
        assert_eq!(
            ["correct-horse", "the same text"].map(|secret| source.contains(secret)),
            [is_sensitive; 2]
        );
        assert!(!source.contains("session-") && !source.contains("hunter2"));
        let dom = drawn(&page);
        for part in [
            "Leaks$Cache.ENTRIES",
            "class=\"treemap\"><span",
            "each Leaks$Session, about",
            "byte[]",
            "Leaks$Session",
            "Leaks.checkout",
            "StringTable",
            "Memory map",
        ] {
            assert_has(&dom, part);
        }
    }

    let jvm = Jvm::start(&setup, "Restless");
    assert_eq!(jvm.live().row(&[])["direct_memory"]["bytes"].as_u64().unwrap() >> 20, 3);
    jvm.live().run(&["report", &page, "--force"]);
    let dom = drawn(&page);
    assert!(
        dom.contains("&lt;/script&gt;&lt;img") && dom.contains("Restless$Größe世") && !dom.contains("<img")
    );
    let jvm = Jvm::start(&setup, "Stacks");
    assert_has(&jvm.live().text(&[]), "2 DEADLOCK");
    jvm.live().text(&["report", &page, "--force"]);
    assert_eq!(drawn(&page).matches("class=\"wanted\"").count(), 4);
}

fn growth_between_two_moments(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Interned 10");
    let before = jvm.live().sibling("before");
    jvm.live().text(&["snapshot", &before.name]);
    jvm.tell("grow");
    let rows = before.rows(&["diff", &jvm.pid().to_string(), "--live"]);
    assert!(rows.is_sorted_by_key(|row| -row["bytes"].as_i64().unwrap()));
    assert!((400_000..400_100).contains(&only(&rows, "class", "java.lang.String").number("instances")));
    assert_eq!(before.rows(&["diff", &before.name]).len(), 0);
}

fn through_the_library(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Population");
    let copy = hsinspect::Dump::of_process(jvm.pid()).unwrap();
    // The JVM runs on, and the copy outlives it.
    jvm.tell("anything");
    let core = jvm.core();
    let dump = hsinspect::Dump::open(&core.name, None).unwrap();
    assert!(copy.paused_for().is_some() && dump.paused_for().is_none());
    assert_is_population(&copy);
    assert_is_population(&dump);

    let histogram = dump.histogram().unwrap();
    let rows = histogram.rows.iter().map(|row| json!([row.class, row.instances, row.bytes]));
    let expected = core.rows(&["histo"]);
    assert!(rows.eq(expected.iter().map(|row| json!([row["class"], row["instances"], row["bytes"]]))));
    assert!(dump.jdk() == setup.jdk && histogram.problems.is_empty());
    let strings = dump.interned_strings().unwrap().exact().unwrap();
    assert_eq!(strings.len(), core.rows(&["strings"]).len());
}

fn assert_is_population(dump: &hsinspect::Dump) {
    let classes = dump.classes().unwrap().exact().unwrap();
    let main = classes.iter().find(|class| class.name().unwrap().as_str() == "Population").unwrap();
    let chain = main.static_value("chain").unwrap().reference().unwrap();
    let nodes = dump.instances("Population$Node").unwrap().exact().unwrap();
    assert!(nodes.iter().any(|node| node.address == chain));
    assert_eq!(nodes.iter().map(|node| node.integer("id").unwrap()).max(), Some(199_999));
    let header = dump.header(chain).unwrap().exact().unwrap();
    assert_eq!((header.mark.lock, header.mark.hash), (hsinspect::layout::Lock::Unlocked, None));

    let strings = dump.interned_strings().unwrap().exact().unwrap();
    assert!(strings.iter().any(|string| string.text.as_str() == "ready"));
    let threads = dump.threads().unwrap().exact().unwrap();
    let main = threads.iter().find(|thread| thread.name.as_str() == "main").unwrap();
    assert_eq!(main.status, hsinspect::Status::Runnable);
    assert!(main.calls.last().unwrap().place.starts_with("Population.main(Population.java:"));
}

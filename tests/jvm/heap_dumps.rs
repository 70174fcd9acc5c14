//! HPROF files as targets, against the JVM's histogram and a snapshot of the same moment.

use crate::harness::{BINARY, Jvm, Outcome, Row, Setup, Suite, Target, assert_has, only};
use serde_json::Value;
use std::fs;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    for line in [
        "7-28",
        "8,25 -XX:-UseCompressedOops",
        "17 -XX:-UseCompressedClassPointers",
        "25 -XX:+UseCompactObjectHeaders",
        "21 -XX:ObjectAlignmentInBytes=16",
        "25 -XX:+UseZGC",
    ] {
        suite.on(line, "heap_dumps::have_the_jvms_sizes", have_the_jvms_sizes);
    }
    suite.foreign("i386", "heap_dumps::have_the_jvms_sizes", |setup| {
        let root = setup.home.ancestors().nth(4).unwrap().display();
        let libraries =
            format!("{root}/lib/i386-linux-gnu:{root}/usr/lib/i386-linux-gnu:{}/lib", setup.home.display());
        let mut jvm = Jvm::launch(
            setup,
            &[&format!("{root}/lib/i386-linux-gnu/ld-linux.so.2"), "--library-path", &libraries],
            "Tenants",
        );
        jvm.wait();
        assert_sizes(&jvm);
    });
    suite.on("8,17,27", "heap_dumps::answer_queries", |setup| {
        crate::queries::assert_answers(&dump(&Jvm::start(setup, "Tenants"), ""))
    });
    suite.on("8,21,27", "heap_dumps::agree_with_a_core", agree_with_a_core);
    suite.on("21", "heap_dumps::of_tomcat", of_tomcat);
    suite.on("25", "heap_dumps::with_virtual_threads", with_virtual_threads);
    suite.on("8,25", "heap_dumps::damaged", damaged);
    suite.on("21", "heap_dumps::a_crash_log_is_none", a_crash_log_is_none);
}

pub fn dump(jvm: &Jvm, options: &str) -> Target {
    let name = format!("heap{}.hprof", options.len());
    jvm.jcmd(&format!("GC.heap_dump {options} {}", jvm.path(&name).display()).replace("  ", " "));
    jvm.live().sibling(&name)
}

fn have_the_jvms_sizes(setup: &Setup) {
    let jvm = Jvm::start(setup, "Tenants");
    let sessions = assert_sizes(&jvm);
    let redacted = jvm.live().sibling("redacted.hprof.gz");
    jvm.live().text(&["hprof", &redacted.name, "--redact"]);
    assert_eq!(crate::heaps::ours(&redacted.rows(&["histo", "--live"]))["Tenants$Session"], sessions);
}

/// Gives the JVM's count and bytes of one class.
fn assert_sizes(jvm: &Jvm) -> (u64, u64) {
    jvm.jcmd("GC.class_histogram");
    let target = dump(jvm, "");
    let theirs = crate::heaps::theirs(&jvm.jcmd("GC.class_histogram"));
    let ours = crate::heaps::ours(&target.rows(&["histo"]));
    let mut compared = 0;
    // Archived mirrors are in no dump, and a command leaves a few objects behind.
    // Only a compacted heap shows how much padding `@Contended` has added.
    let is_compacted = !jvm.setup.flags.iter().any(|flag| flag.contains("ZGC"));
    let is_known =
        |class: &str| class != "java.lang.Class" && (is_compacted || !class.contains("ForkJoinPool"));
    for (class, &(instances, bytes)) in ours.iter().filter(|(class, _)| is_known(class)) {
        if let Some(&(_, their_bytes)) = theirs.get(class).filter(|(theirs, _)| *theirs == instances) {
            assert_eq!(bytes, their_bytes, "{instances} of {class}");
            compared += 1;
        }
    }
    assert!(compared * 10 > ours.len() * 9, "{compared} of {}", ours.len());
    theirs["Tenants$Session"]
}

fn agree_with_a_core(setup: &Setup) {
    for kind in ["map", "many", "thread-local"] {
        let jvm = Jvm::start(setup, &format!("Leaks {kind}"));
        let target = dump(&jvm, if setup.jdk >= 17 { "-gz=1" } else { "" });
        let core = jvm.snapshot();
        let [ours, cores] = [&target, &core].map(|target| {
            let leak = target.rows(&["leaks"]).remove(0);
            let path: Vec<_> =
                target.rows(&["path", "Leaks.DIAMOND.left"]).iter().map(|step| step["via"].clone()).collect();
            let retained = target.row(&["retained", "Leaks.DIAMOND"])["retained"].clone();
            let copies = target.rows(&["duplicates", "--grep", "the same text"])[0]["copies"].clone();
            let found = target
                .rows(&["find", "hunter2-swordfish"])
                .into_iter()
                .find(|row| row["kind"] == "string")
                .unwrap();
            [
                leak["holder"].clone(),
                leak["retained"].clone(),
                path.into(),
                retained,
                copies,
                found["holder"].clone(),
            ]
        });
        assert_eq!(ours, cores, "{kind}");
        assert!(target.rows(&["diff", &core.name, "--live", "--grep", "^Leaks"]).is_empty());
        let cashier = target.row(&["threads", "--locals", "--grep", "^cashier$"]);
        assert_eq!(
            only(cashier.list("frames"), "method", "checkout")["locals"][0]["description"],
            "Leaks$Order"
        );
        assert_eq!(target.row(&["summary"])["leak"]["holder"], cores[0]);
        target.text(&["report", target.path("report.html").to_str().unwrap()]);
        for command in ["strings", "memory", "headers", "hangs"] {
            assert_has(&target.run(&[command]).error(1), "hsinspect %p snapshot FILE");
        }
    }
}

fn of_tomcat(setup: &Setup) {
    let jvm = Jvm::start(&setup.with_real("Redeploys", crate::hangs::TOMCAT), "Redeploys");
    let [ours, cores] = [dump(&jvm, ""), jvm.snapshot()].map(|target| {
        let mut stale: Vec<_> =
            target.rows(&["loaders"]).into_iter().filter(|row| row["stale"] == true).collect();
        stale.sort_by_key(|row| row.address("address"));
        stale
    });
    assert_eq!((ours.len(), cores.len()), (16, 16));
    for (ours, cores) in ours.iter().zip(&cores) {
        assert_eq!([&ours["address"], &ours["source"]], [&cores["address"], &cores["source"]]);
        // A dump lacks what only a mirror's own fields hold, such as reflection's caches.
        assert!(
            ours.number("retained").abs_diff(cores.number("retained")) * 20 < cores.number("retained"),
            "{ours} {cores}"
        );
    }
}

fn with_virtual_threads(setup: &Setup) {
    let jvm = Jvm::start(setup, "Virtuals 300");
    let target = dump(&jvm, "");
    let threads = target.rows(&["threads", "--grep", "^parked "]);
    assert!(
        threads.len() == 300
            && threads.iter().all(|thread| thread["virtual"] == true && thread["state"] == "WAITING")
    );
    let chunks = "jdk.internal.vm.StackChunk";
    assert_eq!(
        crate::heaps::ours(&target.rows(&["histo"]))[chunks],
        crate::heaps::theirs(&jvm.jcmd("GC.class_histogram -all"))[chunks]
    );
}

/// A truncated dump gives what it holds, and no damage gives a panic, a hang or an abort.
fn damaged(setup: &Setup) {
    let target = dump(&Jvm::start(setup, "Leaks map"), "");
    let whole = fs::read(&target.name).unwrap();
    let broken = target.sibling("broken.hprof");
    fs::write(&broken.name, &whole[..whole.len() * 3 / 4]).unwrap();
    for command in ["histo", "leaks", "threads", "summary"] {
        assert_has(&broken.run(&[command]).expect(3).stderr, "is truncated");
    }
    let sessions = |rows: Vec<Value>| only(&rows, "class", "Leaks$Session").number("instances");
    assert!((5000..20_000).contains(&sessions(broken.run(&["histo", "--json"]).rows())));

    let whole = fs::read(&dump(&Jvm::start(setup, "Hello"), "").name).unwrap();
    let mut seed = 1u64;
    let mut random = |limit: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % limit
    };
    let rounds = std::env::var("HSINSPECT_MUTATIONS").map_or(60, |count| count.parse().unwrap());
    for round in 0..rounds {
        let mut bytes = whole.clone();
        // The names come first, and are the least of its structure.
        for _ in 0..1 << (round % 8) {
            bytes[whole.len() - 1 - random(whole.len() / 2)] = [0, 0xff, 0x21, random(256) as u8][random(4)];
        }
        fs::write(&broken.name, bytes).unwrap();
        let command =
            ["summary", "waste", "exceptions", "loaders", "threads --locals", "histo --live", "duplicates"]
                [round % 7];
        let script = format!("ulimit -d 2000000; exec timeout 60 \"$0\" \"$1\" {command}");
        let outcome = Outcome::of(Command::new("sh").args(["-c", &script, BINARY, &broken.name]));
        assert!([0, 1, 3].contains(&outcome.status), "round {round}, {command}: {}", outcome.stderr);
    }
}

fn a_crash_log_is_none(setup: &Setup) {
    let core = crate::crashes::crashed(setup, "segv");
    let mut files =
        fs::read_dir(core.path("")).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let told = core.sibling(&files.find(|name| name.starts_with("hs_err")).unwrap()).run(&[]).error(1);
    for part in ["hs_err", "SIGSEGV", "scribble", "ore dump"] {
        assert_has(&told, part);
    }
}

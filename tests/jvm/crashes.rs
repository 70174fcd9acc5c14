//! JVMs that really crash.

use crate::harness::{Jvm, Row, Setup, assert_has, *};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

pub fn add(suite: &mut Suite) {
    suite.on("7-28", "crashes::in_native_code", in_native_code);
    suite.provided(kernel_dumps_here(), KERNEL_CORES, |suite| {
        suite.on("7-28", "crashes::by_abort", by_abort);
        suite.on("8-28", "crashes::by_another_process", by_another_process);
    });
    suite.on("7-28", "crashes::in_unsafe", in_unsafe);
    suite.provided(kernel_dumps_here(), KERNEL_CORES, |suite| {
        suite.on("8-28", "crashes::have_a_diagnosis", have_a_diagnosis);
        suite.on("8,17,25 -XX:+UseSerialGC", "crashes::at_a_bad_reference", at_a_bad_reference);
        suite.on("8-28 -XX:+UseG1GC", "crashes::at_a_bad_reference", at_a_bad_reference);
        suite.on("25-28", "crashes::in_a_compiler", in_a_compiler);
    });
    suite.on("8-28", "crashes::out_of_memory", out_of_memory);
    suite.on("8-28", "crashes::of_other_kinds", of_other_kinds);
    suite.on("8,25", "crashes::dumped_by_on_error", |setup| {
        assert_eq!(crash(&by_gcore(setup), "interpreted")["fault_address"], "0x1234")
    });
}

fn by_gcore(setup: &Setup) -> Setup {
    setup.with(&["-XX:OnError=gcore -o core %p; kill -9 %p"])
}

pub fn crashed(setup: &Setup, how: &str) -> Target {
    let setup = if kernel_dumps_here() { setup.clone() } else { by_gcore(setup) };
    // The library must outlive this function, since its symbols are read from the file.
    let library = setup.classes().join(format!("libcrashes-{how}.so"));
    if ["segv", "abort"].contains(&how) {
        setup.compile_c("crashes.c", &["-shared", "-fPIC"], &library);
    }
    let mut jvm = Jvm::start(&setup, &format!("Crashes {how} {}", library.display()));
    jvm.send("go");
    jvm.dead_core()
}

fn crash(setup: &Setup, how: &str) -> Value {
    crashed(setup, how).row(&["crash"])
}

fn methods(report: &Value) -> Vec<&str> {
    report.list("frames").iter().map(|frame| frame["method"].as_str().unwrap_or("")).collect()
}

fn assert_fault(report: &Value) {
    let facts = json!([report["cause"], report["signal"], report["fault_address"], report["thread"]]);
    assert_eq!(facts, json!(["signal", "SIGSEGV", "0x1234", "victim"]));
    assert!(report.list("registers").iter().any(|register| register["value"] == "0x1234"));
    assert!(report.list("registers").iter().any(|register| register["kind"] == "stack"));
}

fn in_native_code(setup: &Setup) {
    let report = crash(setup, "segv");
    assert_fault(&report);
    assert_eq!(methods(&report)[..4], ["scribble", "Java_Crashes_inNative", "inNative", "run"]);
    assert_eq!(json!([report["frames"][0]["file"], report["frames"][0]["line"]]), json!(["crashes.c", 7]));
    assert_eq!(report["frames"][2]["locals"][0]["description"], "\"segv\"");
}

fn by_abort(setup: &Setup) {
    let report = crash(setup, "abort");
    assert_eq!(
        json!([report["cause"], report["signal"], report["thread"]]),
        json!(["abort", "SIGABRT", "victim"])
    );
    assert!(methods(&report).contains(&"Java_Crashes_inNative"));
}

fn in_unsafe(setup: &Setup) {
    let report = crash(setup, "interpreted");
    assert_fault(&report);
    assert_eq!(
        only(only(report.list("frames"), "method", "relay").list("locals"), "name", "note")["description"],
        "\"last words\""
    );

    let report = crash(
        &setup.with(&[
            "-Xbatch",
            "-XX:-TieredCompilation",
            "-XX:+DebugNonSafepoints",
            "-XX:-UseOnStackReplacement",
        ]),
        "compiled",
    );
    assert_fault(&report);
    let (poke, relay) =
        (only(report.list("frames"), "method", "poke"), only(report.list("frames"), "method", "relay"));
    assert_eq!(
        json!([poke["kind"], poke["line"], relay["kind"], relay["approximate"]]),
        json!(["inlined", 13, "compiled", true])
    );
    assert!(methods(&report).contains(&"run"));
}

fn of_other_kinds(setup: &Setup) {
    let report = crash(&setup.with(&["-XX:+CrashOnOutOfMemoryError"]), "heap");
    let facts = json!([report["cause"], report["message"], report["thread"], report["fault_address"]]);
    assert_eq!(
        facts,
        json!(["out-of-memory", "java.lang.OutOfMemoryError: Java heap space", "victim", null])
    );
    assert!(methods(&report).contains(&"run"));

    if setup.jdk >= 9 {
        let report = crash(&setup.with(&["-XX:AbortVMOnException=java.lang.OutOfMemoryError"]), "heap");
        assert_eq!(report["cause"], "internal-error");
        assert_has(report.text("message"), "Saw java.lang.OutOfMemoryError");
    }

    let jvm = Jvm::start(setup, "Hello");
    for target in [jvm.live(), jvm.gcore()] {
        let report = target.row(&["crash"]);
        assert_eq!(json!([report["cause"], report["signal"]]), json!(["none", null]));
    }
}

fn by_another_process(setup: &Setup) {
    for signal in [Signal::SIGABRT, Signal::SIGSEGV] {
        let jvm = Jvm::start(setup, "Hello");
        jvm.signal(signal);
        let report = jvm.dead_core().row(&["crash"]);
        assert_eq!(
            json!([report["cause"], report["signal"], report["sender"]]),
            json!(["killed", signal.as_str(), std::process::id()])
        );
    }
}

fn death(setup: &Setup, how: &str, diagnosis: &str, part: &str) -> Value {
    let mut jvm = Jvm::launch(setup, &[], &format!("Deaths {how} /proc/self/cwd/libdeaths.so"));
    setup.compile_c("deaths.c", &["-shared", "-fPIC"], &jvm.path("libdeaths.so"));
    jvm.wait();
    jvm.send("go");
    let report = jvm.dead_core().run(&["crash", "--json"]).rows().remove(0);
    assert_eq!(report["diagnosis"], diagnosis, "{report}");
    assert_has(report.text("explanation"), part);
    report
}

fn have_a_diagnosis(setup: &Setup) {
    let report = death(setup, "overflow", "stack-overflow", "-Xss");
    assert!(report.list("frames").len() < 30 && methods(&report).contains(&"descend"), "{report}");
    assert!(report.list("frames").iter().any(|frame| frame["repeats"]["times"].as_u64() > Some(500)));
    death(setup, "double-free", "malloc-corruption", "double free");
    death(setup, "shrunken-file", "shrunken-file", "segment.dat was used past its end, at offset 8192");
    death(
        &setup.with(&["-XX:+CrashOnOutOfMemoryError"]),
        "heap",
        "out-of-memory",
        "the Java heap, whose limit is 160",
    );
}

fn at_a_bad_reference(setup: &Setup) {
    death(setup, "bad-reference", "bad-reference", "customer of Deaths$Order");
}

fn in_a_compiler(setup: &Setup) {
    let setup = setup.with(&["-XX:CompileCommand=MemLimit,*.*,4m~crash"]);
    let report = death(&setup, "compiler", "compiler", "-XX:CompileCommand=exclude,");
    assert!(report.text("compiling").starts_with("j"), "{report}");
}

fn out_of_memory(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with(&["-XX:MaxDirectMemorySize=16m"]), "Deaths direct");
    jvm.tell("go");
    for target in [jvm.live(), jvm.snapshot()] {
        assert_eq!(
            target.row(&["crash"])["exhausted"],
            json!({"area": "direct buffer memory", "flag": "MaxDirectMemorySize", "limit": 16 << 20})
        );
    }
    let command = format!("-XX:OnOutOfMemoryError={} %p snapshot caught", crate::harness::BINARY);
    let mut jvm = Jvm::start(&setup.with(&[&command]), "Deaths heap");
    jvm.tell("go");
    let report = jvm.live().sibling("caught").row(&["crash"]);
    for part in ["-XX:OnOutOfMemoryError in thread \"main\"", "the Java heap", "Deaths.main(Deaths.java:"] {
        assert_has(report.text("explanation"), part);
    }
}

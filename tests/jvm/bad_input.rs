//! Each mistake gets one line with its cause and remedy, and each way of pasting gets the same answer.

use crate::harness::*;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

pub fn add(suite: &mut Suite) {
    suite.plain("bad_input::targets_that_are_no_jvm", targets_that_are_no_jvm);
    suite.on("17", "bad_input::addresses_and_names", addresses_and_names);
    suite.provided(is_root(), "root, to become another user", |suite| {
        suite.on("17", "bad_input::a_pid_that_may_not_be_traced", a_pid_that_may_not_be_traced);
    });
}

fn targets_that_are_no_jvm() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, contents: &str| {
        fs::write(folder.path().join(name), contents).unwrap();
        folder.path().join(name).display().to_string()
    };
    let mut other = Command::new("sleep").arg("600").spawn().unwrap();
    let (pid, prefix) = (other.id().to_string(), folder.path().join("core").display().to_string());
    Outcome::of(Command::new("gcore").args(["-o", &prefix, &pid])).expect(0);
    let cases = [
        ("no/such/core".into(), "No such file"),
        (folder.path().display().to_string(), "not a regular file"),
        (file("empty", ""), "ulimit -c"),
        (
            file("text", "# A fatal error has been detected by the Java Runtime Environment"),
            "not a core file",
        ),
        (file("heap.hprof", "JAVA PROFILE 1.0.2\0"), "HPROF"),
        (file("a.crash", "ProblemType: Crash\nSignal: 6\n"), "no CoreDump"),
        (file("core.zip", "PK\x03\x04"), "unzip -p"),
        ("-".into(), "nothing came from standard input"),
        (BINARY.into(), "a program or library"),
        (format!("{prefix}.{pid}"), "not a HotSpot JVM"),
        (pid, "not a HotSpot JVM"),
        ("4194305".into(), "there is no process"),
    ];
    let errors = cases.map(|(target, cause)| (hsinspect(&[&target, "strings"]), cause));
    other.kill().and_then(|()| other.wait()).unwrap();
    errors.into_iter().for_each(|(outcome, cause)| assert_has(&outcome.error(1), cause));
    assert_has(&hsinspect(&["strings"]).error(2), "core file or a pid");
}

fn addresses_and_names(setup: &Setup) {
    let core = Jvm::start(&setup.with(&["-Xmx6g", "-XX:+UseSerialGC"]), "Headers").core();
    let header = core.row(&["header", "Headers.mixed"]);
    let at = header.address("address");
    for pasted in [
        format!("{at:#x}"),
        format!("{at:X}"),
        format!("{at}"),
        format!("{at}L"),
        format!("<{at:#018x}>"),
        format!("- locked <{at:#018x}> (a Headers$Mixed)"),
        format!("Oop for Headers$Mixed @ {at:#018x}"),
        format!("\u{feff}\u{a0}\"{at:#x}\",\r\n"),
    ] {
        assert_eq!(core.row(&["header", &pasted]), header, "{pasted}");
    }
    assert_eq!(core.row(&["header", "@", header.text("address")]), header);
    for name in ["Headers$Mixed", "Headers.Mixed", "Mixed", "LHeaders$Mixed;", " class Headers$Mixed\n"] {
        assert_eq!(core.row(&["layout", name])["class"], "Headers$Mixed");
    }
    for name in ["java.lang.String[]", "[Ljava/lang/String;", "[Ljava.lang.String;", "String[]"] {
        assert_eq!(core.row(&["layout", name])["class"], "[Ljava.lang.String;");
    }

    let eden_end = only(&core.rows(&["universe"]), "name", "eden").address("end");
    for (typed, cause) in [
        (format!("{:#x}", at + 8), format!("give its start, {at:#x}")),
        (format!("{:#x}", at >> 3), format!("as a compressed reference it means {at:#x}")),
        (format!("{:#x}", eden_end - 64), "unused room".into()),
        ("0".into(), "not mapped".into()),
        (header.text("class_address").into(), "the VM's class Headers$Mixed".into()),
        ("java.lang.Object@1b6d3586".into(), "headers --hash 0x1b6d3586".into()),
        ("Headers.nothing".into(), "no static field nothing".into()),
        ("Headers.mixed.generic.size".into(), "Headers.mixed.generic is null".into()),
        ("Headers.mixed.anInt".into(), "the primitive 123456".into()),
        ("Headers.three[3]".into(), "out of bounds".into()),
        ("com.acme.Missing.FIELD".into(), "no loaded class".into()),
    ] {
        assert_has(&core.run(&["header", &typed]).error(1), &cause);
    }
    assert_has(&core.run(&["header", "what?"]).error(2), "neither an address");
    assert_has(&core.run(&["strings", "--bucket", "99999999"]).error(2), "no bucket");
    assert_has(&core.run(&["mem", "0x10"]).error(1), "nothing is mapped");
    assert_has(&core.text(&["mem", "Headers.mixed.text.value", "32"]), "field text");
    assert_has(&core.text(&["mem", "Headers.mixed", "64", "--words"]), "\"field text\"");

    let mut reader = Command::new(BINARY)
        .args([&core.name, "symbols"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(reader.stdout.take());
    let output = reader.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

fn a_pid_that_may_not_be_traced(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hello");
    let pid = jvm.pid().to_string();
    // Another user must be able to run the binary, wherever it was built.
    let folder = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap();
    Outcome::of(Command::new("cp").arg(BINARY).arg(folder.path())).expect(0);
    let mut stranger = Command::new(folder.path().join("hsinspect"));
    assert_has(&Outcome::of(stranger.args([&pid, "strings"]).uid(65534)).error(1), "CAP_SYS_PTRACE");
    let command = format!("shell {BINARY} {pid} strings 2>&1");
    assert_has(
        &Outcome::of(Command::new("gdb").args(["-batch", "-nx", "-p", &pid, "-ex", &command])).stdout,
        "already traced",
    );
}

//! The systems that JVMs run on in production, and the programs that read hsinspect's output there.

use crate::exports::COMMANDS;
use crate::harness::*;
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    // Debian's newer JDKs come with a glibc that uses lightweight guard pages, and whose `abort()` ends PID
    // 1.
    suite.on("26", "systems::with_guard_pages", with_guard_pages);
    suite.provided(kernel_dumps_here(), KERNEL_CORES, |suite| suite.on("26", "systems::as_pid_1", as_pid_1));
    suite.on("8,21", "systems::with_large_pages", with_large_pages);
    suite.on("8,17", "systems::a_container_dumped_from_the_host", a_container_dumped_from_the_host);
    suite.on("17", "systems::through_code_of_musl", through_code_of_musl);
    suite.provided(is_root(), "root, to mount a file", |suite| {
        suite.on("17", "systems::with_an_odd_status_file", with_an_odd_status_file)
    });
    suite.on("17", "systems::on_a_full_network_volume", on_a_full_network_volume);
    suite.on("17", "systems::jq_and_duckdb_read_any_text", jq_and_duckdb_read_any_text);
    suite.on("17", "systems::duckdb_reads_a_long_listing", duckdb_reads_a_long_listing);
}

/// Runs the JVM as the first process of a namespace. Only it may dump a core, since `unshare` passes its
/// signal on.
const AS_PID_1: [&str; 9] = [
    "prlimit",
    "--core=0:",
    "unshare",
    "--map-root-user",
    "--pid",
    "--mount-proc",
    "--kill-child",
    "prlimit",
    "--core=4000000000:",
];

fn library(setup: &Setup, source: &str, more: &[&str]) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::with_suffix(".so").unwrap().into_temp_path();
    setup.compile_c(source, &[&["-shared", "-fPIC"], more].concat(), &path);
    path
}

/// Each thread's name and frames, native ones too.
fn stacks(outcome: Outcome) -> Vec<String> {
    let stack = |thread: &Value| {
        let frames: Vec<_> = thread.list("frames").iter().map(|frame| &frame["method"]).collect();
        json!([thread["name"], frames]).to_string()
    };
    // The other threads wake now and then.
    let is_still =
        |thread: &&Value| ["left", "right", "GC Thread#0", "VM Thread"].contains(&thread.text("name"));
    let mut stacks: Vec<_> = outcome.rows().iter().filter(is_still).map(stack).collect();
    stacks.sort();
    stacks
}

const NATIVE_THREADS: &[&str] = &["threads", "--native", "--json"];

fn with_guard_pages(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-XX:+UseG1GC"]), "Stacks");
    let expected = stacks(jvm.live().run(NATIVE_THREADS).expect(0));
    assert_eq!(expected.len(), 4);
    assert_eq!(jvm.live().row(&["check"])["complete"], true);
    let snapshot = jvm.live().sibling("small");
    jvm.live().text(&["snapshot", &snapshot.name]);
    // Many a gcore leaves zeros for a stack above a guard page. That must not pass for the stack.
    let by_gcore = jvm.gcore().run(NATIVE_THREADS);
    if by_gcore.status == 3 {
        assert_has(&by_gcore.stderr, "the core leaves that memory out");
    } else {
        assert_eq!(stacks(by_gcore.expect(0)), expected);
    }
    for target in [snapshot, jvm.core()] {
        assert_eq!(stacks(target.run(NATIVE_THREADS).expect(0)), expected);
    }
}

fn with_large_pages(setup: &Setup) {
    let mock = library(setup, "shared_memory.c", &[]);
    let preload = format!("LD_PRELOAD={}", mock.display());
    let mut jvm = Jvm::launch(&setup.with(&["-Xbatch"]), &["env", &preload], "Stacks");
    jvm.wait();
    let maps = fs::read_to_string(format!("/proc/{}/maps", jvm.pid())).unwrap();
    for name in ["/dev/zero", "/SYSV", "/memfd:"] {
        assert_has(&maps, name);
    }
    let dump = jvm.jcmd("Thread.print -l");
    let live = jvm.live();
    live.text(&["snapshot", &live.sibling("of live").name]);
    let core = jvm.core();
    core.text(&["snapshot", &live.sibling("of core").name]);
    for target in [core, live.sibling("of live"), live.sibling("of core")] {
        crate::stacks::assert_equal_dumps(&target.text(&["threads"]), &dump);
        assert_eq!(target.row(&["check"])["complete"], true);
    }
}

fn verdict(target: &Target) -> Value {
    let report = target.row(&["crash"]);
    json!([report["cause"], report["signal"], report["fault_address"], report["thread"]])
}

fn as_pid_1(setup: &Setup) {
    let native = library(setup, "crashes.c", &[]);
    for (how, expected) in [
        ("abort", json!(["abort", "SIGABRT", null, "victim"])),
        ("heap", json!(["out-of-memory", "SIGABRT", null, "victim"])),
        ("segv", json!(["signal", "SIGSEGV", "0x1234", "victim"])),
    ] {
        let program = format!("Crashes {how} {}", native.display());
        let mut jvm = Jvm::launch(&setup.with(&["-XX:+CrashOnOutOfMemoryError"]), &AS_PID_1, &program);
        jvm.wait();
        jvm.send("go");
        assert_eq!(verdict(&jvm.dead_core()), expected);
    }
}

fn a_container_dumped_from_the_host(setup: &Setup) {
    let waiting = setup.with(&["-XX:OnError=echo ready; sleep 600", "-XX:+UseG1GC"]);
    let mut jvm = Jvm::launch(&waiting, &AS_PID_1, "Crashes interpreted");
    jvm.wait();
    jvm.tell("go");
    let pid =
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", jvm.pid())).unwrap().trim().to_owned();
    let live = Target::new(pid.clone(), jvm.folder.clone());
    Outcome::of(Command::new("gcore").arg("-o").arg(jvm.path("host")).arg(&pid)).expect(0);
    for target in [live.sibling(&format!("host.{pid}")), live] {
        assert_eq!(verdict(&target), json!(["signal", "SIGSEGV", "0x1234", "victim"]));
        only(&target.rows(&["threads", "--native"]), "name", "VM Thread");
    }
}

fn through_code_of_musl(setup: &Setup) {
    let archive = "/usr/lib/x86_64-linux-musl/libc.a";
    let native = library(setup, "in_musl.c", &["-Wl,--undefined=qsort,--exclude-libs=ALL", archive]);
    let dumping = setup.with(&["-XX:OnError=gcore -o core %p; kill -9 %p"]);
    let mut jvm = Jvm::start(&dumping, &format!("Crashes sort {}", native.display()));
    jvm.send("go");
    let report = jvm.dead_core().row(&["crash"]);
    let methods: Vec<_> = report.list("frames").iter().filter_map(|frame| frame["method"].as_str()).collect();
    assert_eq!(methods[0], "compare");
    assert_has(&methods.join(" "), "qsort_r Java_Crashes_inNative inNative run");
}

fn with_an_odd_status_file(setup: &Setup) {
    let jvm = Jvm::start(setup, "Awkward");
    let tasks = fs::read_dir(format!("/proc/{}/task", jvm.pid())).unwrap().map(Result::unwrap);
    let mut halved = tasks.filter(|task| fs::read_to_string(task.path().join("comm")).is_err());
    let tid = halved.next().unwrap().file_name();
    assert_eq!(hsinspect(&[tid.to_str().unwrap(), "deadlocks", "--json"]).expect(0).rows().len(), 1);

    // A sandbox's file has far fewer lines. The mount is seen only by this one command.
    let brief =
        format!("Name:\tjava\nState:\tS (sleeping)\nTgid:\t{0}\nPid:\t{0}\nTracerPid:\t0\n", jvm.pid());
    fs::write(jvm.path("status"), brief).unwrap();
    let script = "mount --bind \"$1\" /proc/$2/status && exec \"$0\" $2 info --json";
    let mut sandboxed = Command::new("unshare");
    sandboxed.args(["--mount", "/bin/sh", "-c", script, BINARY]).arg(jvm.path("status"));
    assert_eq!(Outcome::of(sandboxed.arg(jvm.pid().to_string())).expect(0).rows()[0]["pid"], jvm.pid());
}

fn on_a_full_network_volume(setup: &Setup) {
    let mock = library(setup, "full_volume.c", &[]);
    let jvm = Jvm::start(setup, "Hello");
    let volume = tempfile::tempdir().unwrap();
    for command in [["snapshot", "s"], ["snapshot", "s.zst"], ["hprof", "h"], ["report", "r.html"]] {
        let mut writer = Command::new(BINARY);
        writer.arg(jvm.pid().to_string()).args(command).current_dir(volume.path());
        writer.env("LD_PRELOAD", &mock).env("WATCHED", format!("/proc/{}/status", jvm.pid()));
        assert_has(&Outcome::of(&mut writer).error(1), "No space left on device");
        assert_eq!(fs::read_dir(volume.path()).unwrap().count(), 0);
    }
}

/// Saves a command's JSON, and checks that jq reads every row.
fn saved(target: &Target, command: &[&str]) -> PathBuf {
    let json = target.text(&[command, &["--json"]].concat());
    let path = target.path(&format!("{}.json", command.join(" ")));
    fs::write(&path, &json).unwrap();
    let read = Outcome::of(Command::new("jq").args(["-c", "."]).arg(&path)).expect(0);
    assert_eq!(read.stdout.lines().count(), json.lines().count());
    path
}

/// Loads each file whole, and then gives the last one's answer to `query`.
fn duckdb(files: &[PathBuf], query: &str) -> String {
    let script = "import duckdb, sys\n\
        for file in sys.argv[2:]: duckdb.execute('create or replace table t as from read_json(?)', [file])\n\
        print(duckdb.sql(sys.argv[1]).fetchall())";
    let mut python = Command::new(Setup::cache().join("duckdb/bin/python"));
    Outcome::of(python.args(["-c", script, query]).args(files)).expect(0).stdout
}

fn jq_and_duckdb_read_any_text(setup: &Setup) {
    let core = Jvm::start(setup, "Awkward").core();
    let more: [&[&str]; 7] = [
        &["summary", "--sensitive"],
        &["deadlocks"],
        &["inspect", "Awkward.UNITS"],
        &["objects", "Awkward", "--fields"],
        &["header", "Awkward.UNITS"],
        &["properties"],
        &["threads", "--locals"],
    ];
    let files: Vec<_> = COMMANDS.iter().chain(&more).map(|command| saved(&core, command)).collect();
    let names = duckdb(&files, "select name, name_utf16 from t where name_utf16 is not null");
    assert_eq!(names, "[('half \u{fffd}', [104, 97, 108, 102, 32, 55357])]\n");

    let exact = json!([104, 97, 108, 102, 32, 0xd83d]);
    let properties = core.rows(&["properties"]);
    let property = only(&properties, "name", "half \u{fffd}");
    assert_eq!([&property["name_utf16"], &property["value_utf16"]], [&exact; 2]);
    let object = core.row(&["objects", "Awkward", "--fields"]);
    assert_eq!(only(object.list("fields"), "name", "unit")["value_utf16"], json!([0xdc00]));
    assert_has(&core.text(&["summary"]), r"half \ud83d");
    core.text(&["report", &core.sibling("page.html").name, "--sensitive"]);
    assert_has(&fs::read_to_string(core.path("page.html")).unwrap(), r"half \ud83d");
}

fn duckdb_reads_a_long_listing(setup: &Setup) {
    const SAMPLED_ROWS: usize = 20_480;
    let jvm = Jvm::start(setup, "Interned 100000");
    let file = saved(&jvm.live(), &["strings"]);
    let row = fs::read_to_string(&file).unwrap().lines().position(|row| row.contains(",55296,"));
    assert!(row.unwrap() > SAMPLED_ROWS);
    let found = duckdb(&[file], "select value from t where 55296 in value_utf16");
    assert_eq!(found, "[('odd:\u{fffd} alone',)]\n");
}

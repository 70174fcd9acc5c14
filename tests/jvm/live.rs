//! A light touch on a running JVM: what is copied, how much memory that takes, and that it is always let go.

use crate::harness::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub fn add(suite: &mut Suite) {
    for line in
        ["8,21 -XX:+UseG1GC -XX:G1HeapRegionSize=1m", "17 -XX:NativeMemoryTracking=summary", "25 -XX:+UseZGC"]
    {
        suite.on(line, "live::a_copy_leaves_native_memory_out", a_copy_leaves_native_memory_out);
    }
    suite.on("21", "live::a_long_listing_goes_on_from_a_copy", a_long_listing_goes_on_from_a_copy);
    suite.on("21 -Xmx400m", "live::memory_is_limited", memory_is_limited);
    suite.on("21", "live::job_control_lets_the_jvm_go", job_control_lets_the_jvm_go);
    suite.on("21", "live::readers_take_turns", readers_take_turns);
}

fn reader(jvm: &Jvm, line: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.arg(jvm.pid().to_string()).args(line.split(' ')).current_dir(jvm.folder.path());
    command
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Outcome {
    child.wait_with_output().unwrap().into()
}

/// Stops the JVM, so that it stays what its snapshot is.
fn frozen_snapshot(jvm: &Jvm) -> Target {
    jvm.stop();
    Outcome::of(&mut reader(jvm, "snapshot whole --force")).expect(0);
    jvm.live().sibling("whole")
}

/// Small buffers are in malloc's arenas among the JVM's own structures, and large ones have their own
/// mappings.
fn a_copy_leaves_native_memory_out(setup: &Setup) {
    for size in [3000, 1 << 20, 200 << 20] {
        let jvm = Jvm::start(&setup.with(&["-XX:MaxDirectMemorySize=1g"]), &format!("Native 200 {size}"));
        let whole = frozen_snapshot(&jvm);
        assert!(fs::metadata(&whole.name).unwrap().len() > 220 << 20);
        for line in ["leaks --grep ArrayList", "check", "locks", "objects java.lang.Thread --fields"] {
            let mut limited = reader(&jvm, &format!("{line} --memory 220M"));
            let from_copy = Outcome::of(limited.env("TMPDIR", jvm.path("missing"))).expect(0).stdout;
            // `check` says that it has not seen what was left out.
            let of_java = |text: &str| {
                text.lines().filter(|line| !line.starts_with("C heap")).collect::<Vec<_>>().join("\n")
            };
            assert_eq!(
                of_java(&from_copy),
                of_java(&whole.text(&line.split(' ').collect::<Vec<_>>())),
                "{line}, buffers of {size}"
            );
        }
    }
}

fn a_long_listing_goes_on_from_a_copy(setup: &Setup) {
    let jvm = Jvm::start(setup, "Interned 300000");
    let whole = frozen_snapshot(&jvm);
    for command in ["strings", "symbols", "classes"] {
        assert!(jvm.live().text(&[command, "--json"]) == whole.text(&[command, "--json"]), "{command}");
    }
}

fn memory_is_limited(setup: &Setup) {
    let jvm = Jvm::start(setup, "Service 3 10");
    let whole = frozen_snapshot(&jvm);
    let expected = whole.text(&["leaks"]);
    let under = |ulimit: &str, line: &str| {
        let script = format!("trap '' XFSZ; ulimit {ulimit}; exec \"$0\" {} {line}", jvm.pid());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, BINARY]).env("RAYON_NUM_THREADS", "2");
        Outcome::of(shell.env("TMPDIR", jvm.folder.path()))
    };
    // `ulimit -d` counts private memory, and not a scratch file's.
    assert_eq!(under("-d 70000", "leaks").expect(0).stdout, expected);
    assert_eq!(whole.text(&["leaks", "--memory", "40M"]), expected);
    assert_has(&under("-v 120000", "leaks").error(1), "ulimit -");
    // A limit on the size of files stands for a full disk.
    assert_has(&under("-f 100", "leaks --memory 60M").error(1), "set TMPDIR");

    let mut in_memory = Command::new(BINARY);
    in_memory.args([&whole.name, "leaks", "--memory", "40M"]).env("TMPDIR", "/dev/shm");
    assert_has(&Outcome::of(&mut in_memory).error(1), "that folder is in memory too");
    assert_has(&jvm.live().run(&["leaks", "--memory", "5M"]).error(1), "take a `snapshot`");
    Outcome::of(&mut reader(&jvm, "snapshot small --memory 5M")).expect(0);
    assert_eq!(whole.sibling("small").text(&["leaks"]), expected);

    let script = "printf 'leaks\\nleaks --memory 1G\\n' | \"$0\" \"$1\" shell --memory 5M";
    let shell = Outcome::of(Command::new("/bin/sh").args(["-c", script, BINARY, &whole.name])).expect(1);
    assert_has(&shell.stderr, "raise --memory");
    assert_eq!(shell.stdout, expected);
}

fn status_has(pid: u32, line: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains(line)
}

fn job_control_lets_the_jvm_go(setup: &Setup) {
    let jvm = Jvm::start(setup, "Service 2 10");
    let is_held = || !status_has(jvm.pid(), "TracerPid:\t0\n");
    for signal in [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGSTOP] {
        let child = loop {
            // The kernel does not suspend a process group that is orphaned, as that of the tests may be.
            let mut child = start(reader(&jvm, "leaks").process_group(0));
            while !is_held() && child.try_wait().unwrap().is_none() {}
            if child.try_wait().unwrap().is_none() {
                break child;
            }
        };
        let id = Pid::from_raw(child.id() as i32);
        kill(id, signal).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        // Any other signal than SIGSTOP still suspends it, once the JVM is free.
        let is_settled = || !is_held() && (signal == Signal::SIGSTOP || status_has(child.id(), "State:\tT"));
        while !is_settled() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let has_settled = is_settled();
        kill(id, Signal::SIGCONT).unwrap();
        finish(child).expect(0);
        assert!(has_settled, "{signal}");
    }
}

fn readers_take_turns(setup: &Setup) {
    let jvm = Jvm::start(setup, "Service 1 10");
    let lines = ["histo", "threads", "snapshot out", "info", "leaks", "histo"];
    for child in lines.map(|line| start(&mut reader(&jvm, line))) {
        finish(child).expect(0);
    }
}

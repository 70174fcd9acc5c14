//! Real gdb and lldb, and the shell, against the command line's answers.

use crate::harness::*;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub fn add(suite: &mut Suite) {
    suite.on("8,17,25,27 -Xbatch", "debuggers::commands_in_both", commands_in_both);
    suite.on("8,17,25,27 -Xbatch", "debuggers::java_in_gdbs_backtraces", |setup| {
        java_in_gdbs_backtraces(setup, Gdb)
    });
    suite.on("17", "debuggers::fresh_after_each_continue", fresh_after_each_continue);
    suite.on("17", "debuggers::through_gdbserver", |setup| through_gdbserver(setup, Gdb));
    suite.on("17", "debuggers::a_remote_pid_that_is_local_too", a_remote_pid_that_is_local_too);
    suite.on("17", "debuggers::one_core_after_another", one_core_after_another);
    suite.needing(&other_gdb(8), 17, "debuggers::in_gdb_8", |setup| in_other_gdb(setup, 8));
    suite.needing(&other_gdb(10), 17, "debuggers::in_gdb_10_on_python_3_6", |setup| {
        in_other_gdb(setup, 10);
        lldbs_shim_compiles_on_python_3_6();
    });
    suite.needing(&other_gdb(18), 17, "debuggers::in_gdb_18", |setup| in_other_gdb(setup, 18));
    suite.on("17", "debuggers::the_shell", the_shell);
    suite.on("17", "debuggers::at_the_prompt_of_gdb", |setup| at_the_prompt(setup, Gdb));
    suite.on("17", "debuggers::at_the_prompt_of_lldb", |setup| at_the_prompt(setup, Lldb));
    suite.needing(&Setup::new_lldb(), 17, "debuggers::in_a_newer_lldb", |setup| {
        commands_in(setup, &[NewLldb]);
        at_the_prompt(setup, NewLldb);
    });
    suite.plain("debuggers::without_a_jvm", without_a_jvm);
}

/// Debian's two, and those that `scripts/setup-debuggers` installs.
#[derive(Clone, Copy, PartialEq)]
enum Debugger {
    Gdb,
    Lldb,
    NewLldb,
    OtherGdb(u32),
}

use Debugger::*;

const CANNOT_UNWIND: &str = "hsinspect: this gdb's own bt cannot unwind Java frames; use hs-bt";

fn other_gdb(release: u32) -> PathBuf {
    Setup::cache().join(format!("gdb/{release}/bin/gdb"))
}

impl Debugger {
    fn is_gdb(self) -> bool {
        matches!(self, Gdb | OtherGdb(_))
    }

    fn unwinds_java(self) -> bool {
        matches!(self, Gdb | OtherGdb(10..))
    }

    /// Its command, with a home folder of its own in which the shim has been installed twice.
    fn installed(self) -> (Command, TempDir) {
        let (name, home) = (
            if self.is_gdb() { "gdb" } else { "lldb" },
            tempfile::Builder::new().prefix("a home ").tempdir().unwrap(),
        );
        let in_home = |program: &Path| {
            let mut command = Command::new(program);
            command
                .env("HOME", home.path())
                .env_remove("XDG_CONFIG_HOME")
                .env_remove("XDG_DATA_HOME")
                .env("DEBUGINFOD_URLS", "");
            command
        };
        for _ in 0..2 {
            Outcome::of(in_home(BINARY.as_ref()).args([&format!("{name}-init"), "--install"])).expect(0);
        }
        assert_eq!(fs::read_to_string(home.path().join(format!(".{name}init"))).unwrap().lines().count(), 1);
        let mut command = in_home("/bin/sh".as_ref());
        command.args(["-c", "ulimit -c 0; exec $WRAPPER \"$@\" 2>&1", "sh"]).env_remove("WRAPPER");
        if let OtherGdb(release) = self {
            command.arg(other_gdb(release));
            return (command, home);
        }
        if self == NewLldb {
            command.arg(Setup::new_lldb());
            return (command, home);
        }
        // Debian 12's lldb does not find its own Python module.
        let folders = fs::read_dir("/usr/lib")
            .unwrap()
            .map(|it| it.unwrap().path())
            .filter(|it| it.to_string_lossy().contains("llvm-"));
        let modules = folders
            .filter_map(|it| fs::read_dir(it.join("lib")).ok())
            .flatten()
            .map(|it| it.unwrap().path().join("dist-packages"));
        command.arg(name).env("PYTHONPATH", std::env::join_paths(modules.filter(|it| it.exists())).unwrap());
        (command, home)
    }
}

fn debug(debugger: Debugger, arguments: &[&str], commands: &[&str]) -> String {
    let (command, _home) = debugger.installed();
    run_batch(debugger, command, arguments, commands)
}

fn run_batch(debugger: Debugger, mut command: Command, arguments: &[&str], commands: &[&str]) -> String {
    let is_gdb = debugger.is_gdb();
    command.arg(if is_gdb { "-batch" } else { "--batch" }).args(arguments);
    commands.iter().for_each(|line| _ = command.args([if is_gdb { "-ex" } else { "-o" }, line]));
    let output = Outcome::of(command.stdin(Stdio::null())).stdout;
    assert!(!output.contains("Traceback") && !output.contains("Python Exception"), "{output}");
    let is_too_old = is_gdb && !debugger.unwinds_java();
    assert_eq!(output.matches(CANNOT_UNWIND).count(), usize::from(is_too_old), "{output}");
    output
}

fn in_other_gdb(setup: &Setup, release: u32) {
    let gdb = OtherGdb(release);
    commands_in(setup, &[gdb]);
    through_gdbserver(setup, gdb);
    if gdb.unwinds_java() {
        java_in_gdbs_backtraces(&setup.with(&["-Xbatch"]), gdb);
    }
}

/// conda-forge has no lldb with Python 3.6.
fn lldbs_shim_compiles_on_python_3_6() {
    let check =
        "import sys; assert sys.version_info[:2] == (3, 6); compile(sys.stdin.buffer.read(), 'shim', 'exec')";
    let mut python = Command::new(other_gdb(10).with_file_name("python3"));
    typed(python.args(["-c", check]), &hsinspect(&["lldb-init"]).expect(0).stdout).expect(0);
}

fn stacks(setup: &Setup) -> Jvm {
    Jvm::start(
        &setup.with(&["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stacks::rest"]),
        "Stacks",
    )
}

fn java(setup: &Setup) -> String {
    setup.home.join("bin/java").display().to_string()
}

fn commands_in_both(setup: &Setup) {
    commands_in(setup, &[Gdb, Lldb]);
}

fn commands_in(setup: &Setup, debuggers: &[Debugger]) {
    let jvm = stacks(setup);
    let (core, pid, java) = (jvm.whole_core(), jvm.pid().to_string(), java(setup));
    let address = core.row(&["header", "Stacks.FIRST"]).address("address");
    let (plain, calculated) =
        (format!("hs-header {address:#x}"), format!("hs-inspect {:#x} + 8", address - 8));
    let commands = [
        &plain,
        &calculated,
        "hs-strings --grep ^order",
        "hs-histo --json",
        "hs-deadlocks",
        "hs-path Stacks.LOCK.sync",
        "hs-bt",
        "help hs-find",
        "hs-header 0x18",
    ];
    let at = format!("{address:#x}");
    let lines: [&[&str]; 6] = [
        &["header", &at],
        &["inspect", &at],
        &["strings", "--grep", "^order"],
        &["histo", "--json"],
        &["deadlocks"],
        &["path", "Stacks.LOCK.sync"],
    ];
    let expected = lines.map(|line| core.text(line));
    let targets = |debugger: Debugger| {
        [[&java, "-c", &core.name], [if debugger.is_gdb() { "-q" } else { "-X" }, "-p", &pid]]
    };
    for (debugger, target) in debuggers.iter().flat_map(|&it| targets(it).map(|target| (it, target))) {
        let expressions = expressions(debugger, address);
        let mut all: Vec<_> = expressions.iter().map(|it| it.typed.as_str()).collect();
        all.extend(commands);
        let output = debug(debugger, &target, &all);
        for Expression { plain, .. } in &expressions {
            assert_has(&output, &core.text(&plain.split(' ').collect::<Vec<_>>()));
        }
        expected.iter().for_each(|text| assert_has(&output, text));
        for part in
            ["JLI_Launch", "Every copy of a text", "Usage: hs-find", "hsinspect: 0x18 is not an object"]
        {
            assert_has(&output, part);
        }
    }
}

struct Expression {
    typed: String,
    /// The same on the command line.
    plain: String,
}

/// Addresses with quotes, spaces and operators. No two have the same answer.
fn expressions(debugger: Debugger, address: u64) -> Vec<Expression> {
    let case = |typed: String, plain: String| Expression { typed, plain };
    let mut all = vec![
        case(format!("hs-mem {:#x} + sizeof(\"a  --b\") 24", address - 7), format!("mem {address:#x} 24")),
        case(format!("hs-whatis --json {:#x} + ' '", address - 32), format!("whatis {address:#x} --json")),
        case(format!("hs-mem {:#x} << 1 16 --json", address / 2), format!("mem {address:#x} 16 --json")),
        case(format!("hs-mem '{:#x} + 8' 8 --json", address - 8), format!("mem {address:#x} 8 --json")),
    ];
    if debugger.is_gdb() {
        let typed = "hs-refs --limit 1 $hs_field(\"Stacks.QUIET\", \"sync\")";
        all.push(case(typed.into(), "refs --limit 1 Stacks.QUIET.sync".into()));
        all.push(case(
            format!("hs-header {:#x} -8 --json", address + 8),
            format!("header {address:#x} --json"),
        ));
    }
    all
}

/// A command that selects the thread with this name, wherever gdb has numbered it.
fn select(target: &Target, name: &str) -> String {
    let tid = only(&target.rows(&["threads"]), "name", name).number("tid");
    format!("python [t.switch() for t in gdb.selected_inferior().threads() if t.ptid[1] == {tid}]")
}

fn java_in_gdbs_backtraces(setup: &Setup, gdb: Debugger) {
    let jvm = stacks(setup);
    let (core, pid, java) = (jvm.whole_core(), jvm.pid().to_string(), java(setup));
    let threads = core.rows(&["threads"]);
    let narrow = "p/x $hs_oop($hs_field(\"Stacks.boxed\", \"value\") * 0)";
    for target in [[&java, "-c", &core.name], ["-q", "-p", &pid]] {
        let all = debug(gdb, &target, &["thread apply all bt"]);
        for thread in threads.iter().filter(|thread| !thread.list("frames").is_empty()) {
            let own = all
                .split("\nThread ")
                .find(|block| {
                    // Without a libthread_db that fits, gdb gives the name inside the brackets.
                    let title = block.lines().next().unwrap().replace(')', " ");
                    title.contains(&format!("(LWP {} ", thread["tid"])) && block.contains("#0")
                })
                .unwrap();
            let mut lines = own.lines();
            for frame in thread.list("frames") {
                let (function, place) = (
                    format!(" in {}.{} ", frame.text("class"), frame.text("method")),
                    format!(":{}", frame["line"]),
                );
                assert!(
                    lines.any(|line| line.contains(&function)
                        && (frame["line"].is_null() || line.ends_with(&place))),
                    "{frame} in {own}"
                );
            }
            // A stripped libc does not name the function that a thread starts in.
            let oldest = lines.rfind(|line| line.starts_with('#')).unwrap();
            assert!(["start_thread", "clone", "libc.so"].iter().any(|end| oldest.contains(end)), "{own}");
        }
        let up = "python\nwhile 'order' not in gdb.execute('hs-locals', to_string=True): gdb.execute('up-silently')".replace("python\n", "python ");
        let functions = [
            "p $hs_class(\"Stacks.boxed\")",
            "p $hs_field(\"Stacks.boxed\", \"value\") + 1",
            "p $_streq($hs_string(\"java.io.File.separator\"), \"/\")",
            narrow,
        ];
        let commands = [
            &select(&core, "hot"),
            "bt",
            &up,
            "hs-locals",
            "down",
            "complete hs-layout Stacks$Po",
            "echo OFF\\n",
            "set hs-backtraces off",
            "bt",
        ];
        let output = debug(gdb, &target, &[&functions[..], &commands].concat());
        let (on, off) = output.split_once("OFF\n").unwrap();
        for part in [
            "= \"java.lang.Integer\"",
            "= 1235",
            "$3 = 1",
            "$4 = 0x0",
            "\"order-7\", total=1099511627776, rate=2.5",
            "double rate = 2.5",
            "hs-layout Stacks$Point",
        ] {
            assert_has(on, part);
        }
        assert!(off.contains("?? ()") && !off.contains("Stacks."), "{off}");
    }
    moves_name_java_frames(gdb, &core, &java);
}

/// Each move prints what `bt` has for the frame. gdb's own errors, subcommands and the user's hook stay.
fn moves_name_java_frames(gdb: Debugger, core: &Target, java: &str) {
    let hook = "python gdb.execute('define hookpost-frame\\necho own hook\\\\n\\nend')";
    let thread = select(core, "left");
    let output = debug(gdb, &[java, "-c", &core.name], &[&thread, "bt"]);
    let frame = |function: &str| output.lines().find(|line| line.contains(function)).unwrap();
    let take = frame(" in Stacks.take (");
    let work = frame(" in Stacks$2.work (");
    let level: u32 = take[1..].split(' ').next().unwrap().parse().unwrap();
    let moves = [
        (format!("up {level}"), take),
        ("up".into(), work),
        ("dow".into(), take),
        ("down -1".into(), work),
        (format!("f {level}"), take),
        ("f".into(), take),
        (format!("frame {}", level + 1), work),
        (format!("frame level {level}"), take),
        ("fr".into(), take),
        ("f 0".into(), "own hook"),
        ("down".into(), "Bottom (innermost) frame selected"),
        ("f apply 1 -q p 6 * 7".into(), "= 42"),
    ];
    let mut commands = vec![thread.as_str()];
    for (command, _) in &moves {
        commands.extend(["echo MOVE\\n", command]);
    }
    let output = debug(gdb, &["-iex", hook, java, "-c", &core.name], &commands);
    let answers: Vec<_> = output.split("MOVE\n").skip(1).collect();
    assert_eq!(answers.len(), moves.len(), "{output}");
    for ((command, expected), answer) in moves.iter().zip(answers) {
        assert_has(answer, expected);
        let is_java = [take, work].contains(expected);
        assert!(command.starts_with("fr") || !is_java || !answer.contains("?? ()"), "{command}: {answer}");
    }
}

/// Both have the same pid.
fn one_core_after_another(setup: &Setup) {
    let mut jvm = stacks(setup);
    let first = jvm.path("first").display().to_string();
    fs::rename(&jvm.gcore().name, &first).unwrap();
    jvm.tell("Stacks$Square");
    let second = format!("core-file {}", jvm.gcore().name);
    let layout = "hs-layout Stacks$Square --json";
    let output = debug(Gdb, &[&java(setup), "-c", &first], &[layout, &second, layout]);
    let (before, after) = output.rsplit_once("Core was generated").unwrap();
    assert_has(before, "no class called Stacks$Square is loaded");
    assert_has(after, "\"class\":\"Stacks$Square\"");
}

fn fresh_after_each_continue(setup: &Setup) {
    let (classes, java) = (setup.classes().display().to_string(), java(setup));
    let commands = [
        "handle SIGSEGV nostop noprint pass",
        "set breakpoint pending on",
        "hs-info",
        "break JVM_InternString",
        "ignore 1 2000",
        "run",
        "hs-strings --stats --json",
        "ignore 1 99",
        "python link.child.kill(); link.child.wait()",
        "continue",
        "hs-strings --stats --json",
        "bt",
        "python import threading, os; threading.Timer(0.3, lambda: os.kill(os.getpid(), 2)).start()",
        "python link.child.send_signal(19)",
        "hs-info",
        "hs-info",
    ];
    // Everything after --args is the program's, so the arguments are set by a command.
    let output = debug(
        Gdb,
        &[&java],
        &[&[format!("set args -Xmx64m -cp {classes} Interned 5000 exit").as_str()], &commands[..]].concat(),
    );
    let rows = output.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let entries: Vec<_> = rows.map(|stats| stats.number("entries")).collect();
    assert_eq!(entries[1] - entries[0], 100, "{output}");
    assert!(!output.contains("registers are not known"), "{output}");
    for part in [
        "hsinspect: there is no core and no process",
        "in Interned.intern (count=5000) at Interned.java:",
        "hsinspect: interrupted\nJDK ",
    ] {
        assert_has(&output, part);
    }
}

fn free_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn through_gdbserver(setup: &Setup, gdb: Debugger) {
    let jvm = stacks(setup);
    let expected = [jvm.live().text(&["header", "Stacks.FIRST"]), jvm.live().text(&["deadlocks"])];
    let server = match gdb {
        OtherGdb(release) => other_gdb(release).with_file_name("gdbserver"),
        _ => "gdbserver".into(),
    };
    // On a pipe, since gdbserver listens on every address whichever it is given.
    let connect = format!("target remote | '{}' --once --attach - {}", server.display(), jvm.pid());
    let commands = [
        "set sysroot /",
        &connect,
        "hs-header Stacks.FIRST",
        "hs-deadlocks",
        "thread apply all bt",
        "detach",
    ];
    let output = debug(gdb, &[&java(setup)], &commands);
    expected.iter().for_each(|text| assert_has(&output, text));
    assert_eq!(output.contains("in Stacks.take ("), gdb.unwinds_java(), "{output}");
}

/// The JVM is process 1 of its namespace, and lldb is process 1 of another.
fn a_remote_pid_that_is_local_too(setup: &Setup) {
    let unshare = ["unshare", "-rpf", "--mount-proc", "--kill-child"];
    let mut jvm = Jvm::launch(setup, &unshare, "Stacks");
    jvm.wait();
    let port = free_port();
    let namespaces = format!("/proc/{}/ns", jvm.pid());
    let mut server = Command::new("nsenter")
        .arg(format!("--user={namespaces}/user"))
        .arg(format!("--mount={namespaces}/mnt"))
        .arg(format!("--pid={namespaces}/pid_for_children"))
        .args(["--preserve-credentials", "lldb-server", "gdbserver", &port, "--attach", "1"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let (mut lldb, _home) = Lldb.installed();
    lldb.env("WRAPPER", unshare.join(" "));
    let commands = [&format!("gdb-remote {port}"), "hs-inspect Stacks.boxed", "hs-deadlocks", "detach"];
    let output = run_batch(Lldb, lldb, &[&java(setup)], &commands);
    // The server ends with the JVM's namespace.
    drop(jvm);
    server.wait().unwrap();
    assert_has(&output, "1234");
    assert_has(&output, "at Stacks.take(");
}

fn without_a_jvm() {
    let commands = ["starti", "hs-info", "bt", "info frame-filter", "info unwinder"];
    let output = debug(Gdb, &["/bin/true"], &commands);
    assert_has(&output, "is not a HotSpot JVM");
    assert_eq!(output.matches("hsinspect").count(), 1, "{output}");
    assert!(Path::new(BINARY).is_absolute() && hsinspect(&["gdb-init"]).expect(0).stdout.contains(BINARY));
}

fn typed(command: &mut Command, keys: &str) -> Outcome {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(keys.as_bytes()).unwrap();
    Outcome::from(child.wait_with_output().unwrap())
}

fn the_shell(setup: &Setup) {
    let jvm = Jvm::start(setup, "Leaks map");
    let script = "\u{feff}leaks\r\n\n# a remark\nheader nowhere.x\nfind 'the same text' --limit 1\nretained Leaks.DIAMOND --json\n";
    for target in [jvm.live(), jvm.gcore()] {
        let lines: [&[&str]; 3] = [
            &["leaks"],
            &["find", "the same text", "--limit", "1"],
            &["retained", "Leaks.DIAMOND", "--json"],
        ];
        let outcome = typed(Command::new(BINARY).args([&target.name, "shell"]), script).expect(1);
        assert_eq!(outcome.stdout, lines.map(|line| target.text(line)).concat());
        assert_has(&outcome.stderr, "no loaded class starts the path nowhere.x");
    }

    // Completion of a command and of a class, then the line again from the history.
    let terminal = Terminal::start(Command::new(BINARY).args([&jvm.pid().to_string(), "shell"]));
    for (prompt, keys) in (1..).zip([&["lay", "Tab", " Leaks$Pa", "Tab", "Enter"][..], &["Up", "Enter"]]) {
        terminal.wait_for("hs>", prompt);
        terminal.send(keys, "Leaks$Pair.right");
    }
    terminal.wait_for("hs>", 3);
}

/// Completion, and Ctrl-C during a command that would never end.
fn at_the_prompt(setup: &Setup, debugger: Debugger) {
    let (core, (mut command, _home)) = (stacks(setup).gcore(), debugger.installed());
    let (prompt, link) =
        if debugger == Gdb { ("(gdb)", "python link") } else { ("(lldb)", "script hsinspect_lldb.link") };
    let terminal = Terminal::start(command.args([&java(setup), "-c", &core.name]));
    terminal.wait_for(if debugger == Gdb { prompt } else { "was loaded" }, 1);
    terminal.send(&["hs-layo", "Tab"], "hs-layout");
    // lldb 14 gives a script no way to complete arguments.
    let rest: &[&str] =
        if debugger == Lldb { &["Stacks$Point --json"] } else { &["Stacks$Po", "Tab", "--js", "Tab"] };
    terminal.send(rest, "hs-layout Stacks$Point --json");
    terminal.send(&["Enter"], "\"class\":\"Stacks$Point\"");
    terminal
        .send(&[&format!("{link}.child.send_signal(19); print('stop' + 'ped it')"), "Enter"], "stopped it");
    terminal.send(&["hs-histo", "Enter"], "hs-histo");
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.send(&["C-c"], if debugger == Lldb { "... Interrupted." } else { "hsinspect: interrupted" });
    terminal.send(&["hs-info", "Enter"], "JDK ");
}

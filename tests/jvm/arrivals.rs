//! Cores as they really arrive: from elsewhere, compressed, from other processors.

use crate::exports::COMMANDS;
use crate::harness::*;
use serde_json::json;
use std::fs;
use std::path::Path;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    suite.provided(kernel_dumps_here(), KERNEL_CORES, |suite| {
        suite.on("8,11,25", "arrivals::without_its_jdk", without_its_jdk);
        suite.on(
            "17 -XX:-DumpPrivateMappingsInCore -XX:-DumpSharedMappingsInCore -XX:ArchiveRelocationMode=0",
            "arrivals::without_its_jdk",
            without_its_jdk,
        );
        suite.on("8,17", "arrivals::from_a_container", from_a_container);
    });
    suite.on("21", "arrivals::from_a_linked_runtime", from_a_linked_runtime);
    suite.on("17", "arrivals::compressed", compressed);
    suite.on("17", "arrivals::wrapped_or_piped", wrapped_or_piped);
    suite.on("8,25", "arrivals::embedded_in_another_program", embedded_in_another_program);
    suite.on("17", "arrivals::with_very_many_segments", with_very_many_segments);
    suite.on("17-28", "arrivals::from_a_real_server", from_a_real_server);
    suite.foreign("i386", "arrivals::from_another_processor", from_another_processor);
    suite.foreign("arm64", "arrivals::from_another_processor", from_another_processor);
}

fn run(program: &str, arguments: &[&dyn AsRef<std::ffi::OsStr>]) {
    Outcome::of(Command::new(program).args(arguments)).expect(0);
}

fn libjvm(home: &Path) -> std::path::PathBuf {
    let found =
        Outcome::of(Command::new("find").arg(home.join("")).args(["-path", "*/server/libjvm.so"])).stdout;
    found.lines().next().unwrap().into()
}

/// The JDK is stripped, runs from an awkward path, is replaced by another build while it runs, and is then
/// moved.
fn without_its_jdk(setup: &Setup) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (home, moved) = (folder.path().join("où est le jdk"), folder.path().join("moved"));
    run("cp", &[&"-a", &setup.home.join("."), &home]);
    run("strip", &[&"--strip-all", &libjvm(&home)]);
    setup.classes();
    let jvm = Jvm::start(&Setup { home: home.clone(), ..setup.clone() }, "Leaks map");
    let (path, expected) = (libjvm(&home), jvm.live().rows(&["strings"]));
    fs::rename(&home, &moved).unwrap();
    // The kernel names a file by where it was last.
    let path = moved.join(path.strip_prefix(&home).unwrap());
    run("cp", &[&"-a", &moved, &folder.path().join("kept")]);
    fs::remove_dir_all(&moved).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::copy(libjvm(&Setup::new(21, &[]).home), &path).unwrap();
    assert!(jvm.live().rows(&["strings"]) == expected);

    let (core, kept) = (jvm.core(), folder.path().join("kept").display().to_string());
    let is_whole = setup.jdk >= 11 && setup.flags.is_empty();
    let helped = |command: &[&str]| core.rows(&[command, &["--java-home", &kept]].concat());
    assert!(helped(&["strings"]) == expected);
    if is_whole {
        COMMANDS.iter().for_each(|command| assert!(core.rows(command) == helped(command), "{command:?}"));
        return assert_has(&core.text(&["threads", "--native"]), "libjvm.so+0x");
    }
    let (error, version) = (core.run(&["strings"]).error(1), helped(&["info"]).remove(0));
    ["--java-home", "is not the build", version.text("vm_version")]
        .into_iter()
        .for_each(|part| assert_has(&error, part));
    helped(&["snapshot", &core.sibling("small").name]);
    let root = folder.path().join("root");
    let inside = root.join(moved.strip_prefix("/").unwrap());
    fs::create_dir_all(inside.parent().unwrap()).unwrap();
    fs::rename(&kept, &inside).unwrap();
    assert!(core.rows(&["strings", "--sysroot", &root.display().to_string()]) == expected);
    assert!(core.sibling("small").rows(&["strings"]) == expected);
    // A FIFO in the library's place must not even be opened.
    fs::remove_file(&path).unwrap();
    run("mkfifo", &[&path]);
    assert_ne!(
        Outcome::of(Command::new("timeout").args(["20", BINARY, &core.name, "threads", "--native"])).status,
        124
    );
}

fn from_a_linked_runtime(setup: &Setup) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let home = folder.path().join("runtime");
    Outcome::of(
        setup
            .tool("jlink")
            .args(["--add-modules", "java.base,jdk.unsupported", "--strip-debug", "--output"])
            .arg(&home),
    )
    .expect(0);
    let core = Jvm::start(&Setup { home: home.clone(), ..setup.clone() }, "Leaks map").core();
    fs::remove_dir_all(home).unwrap();
    assert_eq!(core.rows(&["leaks"])[0]["holder"], "static Leaks$Cache.ENTRIES");
    assert_has(&core.text(&["threads"]), "Unknown Source");
}

fn compressed(setup: &Setup) {
    let core = Jvm::start(setup, "Hello").core();
    let (expected, scratch) = (core.rows(&["histo"]), tempfile::tempdir().unwrap());
    let small = core.sibling("small");
    core.text(&["snapshot", &small.name]);
    for (tool, source) in [("zstd", &core), ("lz4", &core), ("gzip", &small), ("xz", &small)] {
        let packed = core.sibling(&format!("packed by {tool}"));
        run("/bin/sh", &[&"-c", &"\"$0\" -1 -c <\"$1\" >\"$2\"", &tool, &source.name, &packed.name]);
        let outcome = Outcome::of(
            Command::new(BINARY).args([&packed.name, "histo", "--json"]).env("TMPDIR", scratch.path()),
        )
        .expect(0);
        assert!(outcome.rows() == expected && fs::read_dir(scratch.path()).unwrap().count() == 0, "{tool}");
        let mut limited = Command::new("/bin/sh");
        assert_has(
            &Outcome::of(limited.args([
                "-c",
                "trap '' XFSZ; ulimit -f 2000; exec \"$@\"",
                "sh",
                BINARY,
                &packed.name,
                "info",
            ]))
            .error(1),
            "TMPDIR",
        );
        let file = fs::File::options().write(true).open(&packed.name).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        let outcome = packed.run(&["histo"]);
        assert!(
            [1, 3].contains(&outcome.status) && outcome.stderr.contains("truncated"),
            "{tool}: {}",
            outcome.stderr
        );
    }
}

/// Writes its input as apport does: compressed, in indented lines that are each encoded by itself.
const AS_APPORT: &str = r#"apport() {
    printf 'ProblemType: Crash\nProcMaps:\n 1000-2000 r--p\nCoreDump: base64\n'
    "$1" -1 | split -b "$2" --filter 'printf " "; base64 -w0; echo'
    echo 'Signal: 6'
}"#;

fn wrapped_or_piped(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hello");
    let core = jvm.live().sibling("core");
    jvm.live().text(&["snapshot", &core.name]);
    drop(jvm);
    let shell = |line: &str| {
        let script = format!("{AS_APPORT}\nrm -f in; {line}");
        Outcome::of(Command::new("bash").args(["-c", &script, BINARY]).current_dir(core.path("")))
    };
    shell(
        "gzip -1k core; zstd -q core; echo log >hs_err.log; cp /bin/sh libjvm.so; head -c 99 core.gz >log.gz",
    )
    .expect(0);
    let expected = core.text(&["histo"]);
    for line in [
        "cat core | $0 - histo",
        "$0 --histo - <core",
        "cat core.zst | $0 /dev/stdin histo",
        "echo histo | $0 <(zcat core.gz) shell",
        "mkfifo in; cat core >in & $0 in histo",
        "split -b 4M --filter 'lz4 -c' core >in; $0 in histo",
        "tar -c hs_err.log libjvm.so log.gz core | gzip -1 >in; $0 in histo",
        "tar -cf in core.zst hs_err.log; $0 in histo",
        "cp --sparse=always core holes; tar -cS holes | $0 - histo",
        "apport zstd 100000 <core >in; $0 in histo",
        "apport gzip 2000000 <core | sed 's/$/\\r/' >in; $0 in histo",
    ] {
        let outcome = shell(line);
        assert!(outcome.status == 0 && outcome.stdout == expected, "{line}: {}", outcome.stderr);
    }
    for (line, status, cause) in [
        ("tar -c core core.zst | $0 - histo", 1, "several cores, such as core and core.zst"),
        ("tar -c hs_err.log libjvm.so | $0 - histo", 1, "found no core in the archive"),
        ("yes | $0 - histo", 1, "not a core file"),
        ("$0 - shell <core", 2, "<(COMMAND)"),
    ] {
        assert_has(&shell(line).error(status), cause);
    }
    for line in
        ["head -c 9000000 core", "tar -c core | head -c 9000000", "apport zstd 9999 <core | head -n 99"]
    {
        assert_has(&shell(&format!("{line} | $0 - check")).expect(3).stderr, "truncated");
    }
}

/// In its own namespaces, the JVM has another pid, and a JDK at a path that is empty outside.
fn from_a_container(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let (inside, home) = (folder.path().display().to_string(), setup.home.display().to_string());
    // A shell is the first process, since the kernel shields that one from signals.
    let script = "mount --bind \"$0\" \"$1\" && shift && { \"$@\"; exit; }";
    let wrapper = [
        "unshare",
        "--map-root-user",
        "--mount",
        "--pid",
        "--mount-proc",
        "--kill-child",
        "/bin/sh",
        "-c",
        script,
        &home,
        &inside,
    ];
    setup.classes();
    let mut jvm = Jvm::launch(&Setup { home: folder.path().into(), ..setup.clone() }, &wrapper, "Stacks");
    jvm.wait();
    let child = |pid: String| {
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().trim().to_owned()
    };
    let live = Target::new(child(child(jvm.pid().to_string())), jvm.folder.clone());
    let check = |target: &Target, more: &[&str]| {
        assert_eq!(target.rows(&[&["deadlocks"], more].concat()).len(), 2);
        assert_has(
            &target.text(&[&["threads", "--native", "--grep", "^left$"], more].concat()),
            "ObjectMonitor::",
        );
    };
    check(&live, &[]);
    live.text(&["snapshot", &live.sibling("small").name]);
    check(&live.sibling("small"), &["--java-home", &home]);
    run("kill", &[&"-ABRT", &live.name]);
    check(&jvm.dead_core(), &["--java-home", &home]);
}

fn embedded_in_another_program(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("host");
    setup.compile_c("embed.c", &[], &program);
    // The shell drops the `java` command that follows the wrapper.
    let words = [
        program.display().to_string(),
        libjvm(&setup.home).display().to_string(),
        format!("-Djava.class.path={}", setup.classes().display()),
    ];
    let mut jvm = Jvm::launch(
        setup,
        &["/bin/sh", "-c", "exec \"$0\" \"$1\" \"$2\"", &words[0], &words[1], &words[2]],
        "Hello",
    );
    jvm.wait();
    let core = jvm.core();
    assert_eq!(core.row(&["info"])["command"], json!(null));
    assert_eq!(core.row(&["strings", "--grep", "^Hello,World.$"])["shared"], false);
    assert_has(&core.text(&["threads", "--native", "--grep", "^main$"]), "main at embed.c:");
}

/// Linux allows a process too few mappings by default, so a real core's segments are split.
fn with_very_many_segments(setup: &Setup) {
    use std::os::unix::fs::FileExt;
    let core = Jvm::start(setup, "Hello").core();
    let (expected, file) =
        (core.rows(&["histo"]), fs::File::options().read(true).write(true).open(&core.name).unwrap());
    let mut headers = Vec::new();
    for [kind, offset, address, _, held, mapped, align] in core.segments() {
        let step = if kind as u32 == 1 && held == mapped && held < 64 << 20 { 1024 } else { held.max(1) };
        for start in (0..held.max(1)).step_by(step as usize) {
            let sizes = if step == 1024 { [step; 2] } else { [held, mapped] };
            headers.extend(
                [kind, offset + start, address + start, 0, sizes[0], sizes[1], align]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
        }
    }
    let (end, count) = (file.metadata().unwrap().len(), (headers.len() / 56) as u32);
    assert!(count > 65_535);
    let section = [&[0; 44][..], &count.to_le_bytes(), &[0; 16]].concat();
    for (bytes, at) in [
        (&section, end),
        (&headers, end + 64),
        (&[end + 64, end].map(u64::to_le_bytes).concat(), 32),
        (&vec![0xff, 0xff, 64, 0, 1, 0], 56),
    ] {
        file.write_all_at(bytes, at).unwrap();
    }
    assert!(core.rows(&["histo"]) == expected);
}

fn from_a_real_server(setup: &Setup) {
    let path = format!("{}:/usr/share/java/h2.jar", setup.classes().display());
    let mut jvm = Jvm::start(
        &setup.with(&["-cp", &path, "-Dh2.bindAddress=127.0.0.1", "-XX:+UseParallelGC"]),
        "Server",
    );
    // Under load no two dumps are alike, but each stack must go down to where the JVM's own does.
    let bottoms = |dump: &str| {
        crate::stacks::parse_dump(dump)
            .into_iter()
            .map(|(name, lines)| (name, lines.into_iter().rfind(|line| line.starts_with("at "))))
            .collect::<Vec<_>>()
    };
    let expected = bottoms(&jvm.jcmd("Thread.print"));
    for _ in 0..30 {
        assert_eq!(bottoms(&jvm.live().text(&["threads"])), expected);
    }
    jvm.tell("rest");
    let (threads, histogram) = (jvm.jcmd("Thread.print -l"), jvm.jcmd("GC.class_histogram -all"));
    let core = jvm.core();
    crate::stacks::assert_equal_dumps(&core.text(&["threads"]), &threads);
    crate::heaps::assert_equal_but_for_fillers(
        setup,
        crate::heaps::ours(&core.rows(&["histo"])),
        crate::heaps::theirs(&histogram),
    );
    assert_eq!(core.row(&["check"])["complete"], true);
}

fn from_another_processor(setup: &Setup) {
    let root = setup.home.ancestors().nth(4).unwrap().display().to_string();
    let libraries =
        format!("{root}/lib/i386-linux-gnu:{root}/usr/lib/i386-linux-gnu:{}/lib", setup.home.display());
    let is_x86 = root.ends_with("i386");
    let (loader, qemu) =
        (format!("{root}/lib/i386-linux-gnu/ld-linux.so.2"), format!("{root}/usr/bin/qemu-aarch64-static"));
    let wrapper = if is_x86 { [&loader, "--library-path", &libraries] } else { [&qemu, "-L", &root] };
    let setup = setup.with(&[
        "-Xbatch",
        "-XX:+UseSerialGC",
        "-XX:+UseBiasedLocking",
        "-XX:+IgnoreUnrecognizedVMOptions",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=dontinline,Stacks::rest",
    ]);
    let dump = |program: &str, commands: &[&str]| {
        let mut jvm = Jvm::launch(&setup, &wrapper, program);
        jvm.wait();
        let (answers, facts) =
            (commands.iter().map(|command| jvm.jcmd(command)).collect::<Vec<_>>(), jvm.facts.clone());
        (if is_x86 { jvm.core() } else { jvm.guest_core() }.with(&["--sysroot", &root]), answers, facts)
    };

    let (core, _, facts) = dump("Headers", &[]);
    assert_eq!(core.row(&["info"])["architecture"], if is_x86 { "x86" } else { "aarch64" });
    for (name, lock, owner) in [
        ("plain", "biasable", None),
        ("hashed", "unlocked", None),
        ("held", "biased", Some("holder")),
        ("hashedHeld", "stack-locked", Some("hash holder")),
        ("contended", "inflated", Some("winner")),
    ] {
        let header = core.row(&["header", &format!("Headers.{name}")]);
        assert_eq!(
            json!([header["mark"], header["lock"], header["owner"]]),
            json!([facts[&format!("mark.{name}")], lock, owner])
        );
        assert_eq!(
            header["hash"].as_u64().map(|hash| hash.to_string()).as_ref(),
            facts.get(&format!("hash.{name}"))
        );
    }

    let (core, answers, _) = dump(
        "Stacks",
        &["VM.version", "Thread.print -l", "GC.class_histogram -all", "VM.stringtable -verbose"],
    );
    let dump = if is_x86 {
        answers[1]
            .replace("<0x", "<0x00000000")
            .replace("monitor 0x", "monitor 0x00000000")
            .replace("object 0x", "object 0x00000000")
    } else {
        answers[1].clone()
    };
    crate::stacks::assert_equal_dumps(&core.text(&["threads"]), &dump);
    crate::heaps::assert_equal_but_for_fillers(
        &setup,
        crate::heaps::ours(&core.rows(&["histo"])),
        crate::heaps::theirs(&answers[2]),
    );
    crate::tables::assert_equal_dump(&setup, &core.rows(&["strings"]), &answers[3]);
    assert_has(
        &core.text(&["threads", "--locals", "--grep", "^hot$"]),
        "long total = 1099511627776\n\t    double rate = 2.5",
    );
    assert_has(&core.text(&["threads", "--native", "--grep", "^left$"]), "libjvm.so");
    assert_eq!(core.row(&["check"])["complete"], true);
    core.text(&["snapshot", &core.sibling("small").name]);
    core.text(&["hprof", &core.sibling("dump").name]);
    COMMANDS.iter().for_each(|command| {
        assert!(core.rows(command) == core.sibling("small").rows(command), "{command:?}")
    });
}

//! Threads and locks, against `jcmd Thread.print`.

use crate::harness::*;
use regex::Regex;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub fn add(suite: &mut Suite) {
    suite.matrix("stacks", "stacks::equal_the_jvms_own", equal_the_jvms_own);
    suite.matrix("virtual", "stacks::virtual_threads", virtual_threads);
    suite.on("7-28", "stacks::at_random_moments", at_random_moments);
    for line in [
        "17-28 -XX:+UseZGC",
        "21-22 -XX:+UseZGC -XX:+ZGenerational",
        "25 -XX:+UseZGC -XX:TieredStopAtLevel=1",
    ] {
        suite.on(line, "stacks::after_objects_have_moved", after_objects_have_moved);
    }
    suite.on("22-28 --enable-native-access=ALL-UNNAMED", "stacks::through_an_upcall", through_an_upcall);
    suite.on("7 -XX:+UseParallelGC", "stacks::slots_of_hello_world", slots_of_hello_world);
}

/// Each thread's state, frames and locks, by name.
pub fn parse_dump(dump: &str) -> BTreeMap<String, Vec<String>> {
    let dump = dump.split("\nFound ").next().unwrap();
    let thread = |block: &str| {
        let lines =
            block.lines().skip(1).filter(|line| line.starts_with('\t') || line.contains("Thread.State"));
        // The JVM cannot name the object of a compiled wait(), and JDK 11 says "re-lock" of any lock in
        // wait().
        let lines = lines
            .filter(|line| !line.contains("- waiting on") && line.trim() != "- None")
            .map(|line| line.replace("waiting to re-lock in wait()", "locked"));
        let mut lines: Vec<_> = lines.map(|line| line.trim().to_owned()).collect();
        // Ownable synchronizers come in the order in which the collector meets them.
        let first = lines.iter().position(|line| line.starts_with("- <")).unwrap_or(lines.len());
        lines[first..].sort();
        Some((block.split_once('"')?.0.replace("\\u001b", "\x1b"), lines))
            .filter(|(_, lines)| lines.len() > 1)
    };
    dump.split("\n\"").skip(1).filter_map(thread).collect()
}

pub fn assert_equal_dumps(ours: &str, theirs: &str) {
    let (ours, theirs) = (parse_dump(ours), parse_dump(theirs));
    assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
    for (name, lines) in theirs {
        assert!(
            ours[&name] == lines,
            "{name}\nours:\n{}\ntheirs:\n{}",
            ours[&name].join("\n"),
            lines.join("\n")
        );
    }
}

fn cycles(target: &Target) -> Vec<Vec<String>> {
    let names = |cycle: &Value| {
        let mut names: Vec<String> = serde_json::from_value(cycle["threads"].clone()).unwrap();
        names.sort();
        names
    };
    let mut cycles: Vec<_> = target.rows(&["deadlocks"]).iter().map(names).collect();
    cycles.sort();
    cycles
}

fn equal_the_jvms_own(setup: &Setup) {
    let mut jvm = Jvm::start(
        &setup.with(&["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Stacks::rest"]),
        "Stacks",
    );
    jvm.jcmd("VM.version");
    assert_equal_dumps(&jvm.live().text(&["threads", "-l"]), &jvm.jcmd("Thread.print -l"));
    let before = jvm.live().rows(&["threads", "--locals"]);
    jvm.tell("Stacks$Square");
    let printed = jvm.jcmd("Thread.print -l");
    let core = jvm.core();
    assert_equal_dumps(&core.text(&["threads", "-l"]), &printed);

    let after = core.rows(&["threads", "--locals"]);
    for (threads, is_undone) in [(&before, false), (&after, true)] {
        let frames = only(threads, "name", "hot").list("frames");
        let (inner, outer) = (only(frames, "method", "inner"), only(frames, "method", "outer"));
        let local = |frame: &Value, name| only(frame.list("locals"), "name", name).clone();
        assert_eq!(inner["kind"] == "interpreted", setup.has("-Xint"), "{inner}");
        assert_eq!(
            outer["compiler"].as_str().is_some_and(|it| it.contains("deoptimised")),
            is_undone && !setup.has("-Xint"),
            "{outer}"
        );
        assert_eq!(
            [&local(inner, "total")["value"], &local(inner, "rate")["value"]],
            [&json!(1u64 << 40), &json!(2.5)]
        );
        assert_eq!(
            [&local(inner, "order")["description"], &local(outer, "boxed")["description"]],
            ["\"order-7\"", "java.lang.Integer 1234"]
        );
        assert_eq!(local(inner, "order")["type"], "java.lang.String");
        let spent = if setup.has("-Xint") { json!(["live", -1207111304]) } else { json!(["dead", null]) };
        assert_eq!(json!([local(inner, "spent")["status"], local(inner, "spent")["value"]]), spent);
    }

    assert_eq!(cycles(&core), [["has lock", "has monitor"], ["left", "right"]]);
    let locks = core.rows(&["locks"]);
    let lock = |path| only(&locks, "address", core.row(&["header", path]).text("address")).clone();
    assert_eq!(
        json!([lock("Stacks.FIRST")["owner"], lock("Stacks.FIRST")["blocked"]]),
        json!(["left", ["right"]])
    );
    assert_eq!(
        json!([lock("Stacks.MONITOR")["owner"], lock("Stacks.MONITOR")["waiting"]]),
        json!([null, ["waiter \x1b[31m"]])
    );
    assert_eq!(lock("Stacks.QUIET.sync")["owner"], "waiter \x1b[31m");
    assert_eq!(
        only(&core.rows(&["threads", "--group"]), "name", "deep 0")["threads"],
        json!(["deep 0", "deep 1", "deep 2"])
    );

    let mixed = core.rows(&["threads", "--native"]);
    let functions: Vec<_> = only(&mixed, "name", "initializer")
        .list("frames")
        .iter()
        .map(|it| it["method"].as_str().unwrap_or(""))
        .collect();
    let mut rest = functions.iter();
    for part in
        ["Parker::park", "<clinit>", "JavaCalls::call_helper", "initialize", "work", "JavaCalls::call_helper"]
    {
        assert!(rest.any(|function| function.contains(part)), "{part} in {functions:#?}");
    }
    assert!(
        mixed.iter().any(
            |thread| thread["name"] == "VM Thread" && thread["frames"].to_string().contains("VMThread::")
        )
    );
    let compiled = only(only(&after, "name", "hot").list("frames"), "method", "outer");
    let code = core.row(&["whatis", compiled.text("pc")]);
    assert_has(
        code.text("description"),
        if setup.has("-Xint") { "interpreter" } else { "the compiled code of Stacks" },
    );
}

fn virtual_threads(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with(&["-Djdk.virtualThreadScheduler.parallelism=2"]), "Virtuals 3000");
    if !setup.has("ZGC") {
        let printed = jvm.jcmd("GC.class_histogram -all");
        let ours = crate::heaps::ours(&jvm.live().rows(&["histo"]));
        assert!(ours["jdk.internal.vm.StackChunk"].0 >= 3000);
        crate::heaps::assert_equal_but_for_fillers(setup, ours, crate::heaps::theirs(&printed));
    }
    let check = |target: &Target| {
        let threads = target.rows(&["threads", "--locals"]);
        for number in 0..3000 {
            let thread =
                threads.iter().find(|thread| thread["name"] == format!("parked {number}").as_str()).unwrap();
            assert_eq!(json!([thread["virtual"], thread["state"]]), json!([true, "WAITING"]));
            let calls: Vec<_> =
                thread.list("frames").iter().filter(|frame| frame["method"] == "await").collect();
            assert_eq!((calls.len(), thread.list("frames").last().unwrap().text("method")), (4, "enter"));
            let parcel = only(calls[0].list("locals"), "name", "parcel");
            assert!(parcel["description"] == "Virtuals$Parcel" || parcel["status"] == "dead", "{parcel}");
            if number % 1000 == 0 && parcel["status"] == "live" {
                assert_eq!(target.row(&["inspect", parcel.text("value")])["fields"][0]["value"], number);
            }
        }
        threads
    };
    check(&jvm.live());
    jvm.tell("spin");
    let core = jvm.core();
    let threads = check(&core);
    let spinner = only(&threads, "name", "spinner");
    assert_eq!(spinner.list("frames").iter().filter(|frame| frame["method"] == "spin").count(), 31);
    let carrier = only(&threads, "name", spinner.text("carrier")).list("frames");
    assert_eq!(
        [&carrier[0]["class"], &carrier.last().unwrap()["method"]],
        ["jdk.internal.vm.Continuation", "run"]
    );

    if setup.jdk < 24 {
        return assert_eq!(cycles(&core), [["one", "two"]]);
    }
    assert_eq!(cycles(&core), [["left", "right"], ["one", "two"]]);
    assert_eq!(
        [&core.row(&["header", "Virtuals.LEFT"])["owner"], &core.row(&["header", "Virtuals.HELD"])["owner"]],
        ["left", "holder"]
    );
    assert_has(&core.text(&["threads", "--grep", "^holder$"]), "- waiting on <");
}

/// ZGC leaves an idle thread's frames stale. A thread dump makes the JVM itself bring them up to date.
fn after_objects_have_moved(setup: &Setup) {
    let mut jvm = Jvm::start(
        &setup.with(&[
            "-XX:ZFragmentationLimit=0",
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Stacks::rest",
        ]),
        "Stacks",
    );
    let answers = |live: Target| {
        let shape = live.row(&["objects", "Stacks$Shape"]);
        let text = [
            ["threads", "--locals"],
            ["locks", "--json"],
            ["header", shape.text("address")],
            ["path", shape.text("address")],
        ];
        assert_eq!(live.row(&["check"])["complete"], true);
        text.map(|line| live.text(&line)).concat()
    };
    let mut has_seen_stale = false;
    for wakes in [false, true, false] {
        jvm.jcmd("GC.run");
        if wakes {
            // Only the frames that it returns to are brought up to date.
            jvm.tell("Stacks");
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        has_seen_stale |= jvm.live().text(&["stack", "hot"]).contains("moved to");
        let (dump, stale) = (jvm.live().text(&["threads", "-l"]), answers(jvm.live()));
        assert_equal_dumps(&dump, &jvm.jcmd("Thread.print -l"));
        assert_same(stale.lines().collect(), answers(jvm.live()).lines().collect());
        assert_has(&stale, "\"order-7\"");
    }
    assert!(has_seen_stale || !(setup.jdk >= 23 || setup.has("ZGenerational")));
}

/// With status 0, every stack must reach its thread's entry point, by calls that the program really makes. A
/// live JVM must give that status in 95% of runs.
fn at_random_moments(setup: &Setup) {
    let jvm = Jvm::start(
        &setup.with(&["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Busy::slow"]),
        "Busy",
    );
    let moments = crate::moments::count(200);
    let mut whole = 0;
    let possible = Regex::new(r"^(\S+ )*?(fibonacci )*(slow )?(take )?spin work run run (runWith run )?$|^(\S+ )*spin work run (run |runWith )+$").unwrap();
    for moment in 0..moments {
        std::thread::sleep(std::time::Duration::from_micros(moment * 137 % 3000));
        let outcome = jvm.live().run(&["threads", "--json", "--grep", "^busy"]);
        if outcome.status != 0 {
            eprintln!("{}", outcome.expect(3).stderr);
            continue;
        }
        let threads = outcome.rows();
        assert_eq!(threads.len(), 2);
        for thread in threads {
            let calls: String =
                thread.list("frames").iter().map(|frame| format!("{} ", frame.text("method"))).collect();
            let skips_a_call = calls.contains("fibonacci spin") || calls.contains("slow spin");
            assert!(possible.is_match(&calls) && !skips_a_call, "{calls}");
        }
        whole += 1;
    }
    eprintln!("JDK {}: status 0 in {whole} of {moments} runs", setup.jdk);
    assert!(whole * 100 >= moments * 95);
}

fn through_an_upcall(setup: &Setup) {
    let jvm = Jvm::start(setup, "Upcall");
    jvm.jcmd("VM.version");
    assert_equal_dumps(&jvm.live().text(&["threads", "-l"]), &jvm.jcmd("Thread.print -l"));
    let mixed = jvm.live().text(&["threads", "--native", "--grep", "^main$"]);
    assert!(Regex::new("(?s)Upcall.compare.*libc.so.*Upcall.main").unwrap().is_match(&mixed), "{mixed}");
}

fn slots_of_hello_world(setup: &Setup) {
    let core = Jvm::start(setup, "Hello").core();
    let (slots, main) =
        (core.rows(&["stack", "main"]), core.row(&["threads", "--locals", "--grep", "^main$"]));
    let locals = only(main.list("frames"), "method", "main").list("locals");
    let [s1, s2, sb, s3, s4] = ["s1", "s2", "sb", "s3", "s4"].map(|name| {
        let value = only(locals, "name", name).text("value");
        assert_eq!(only(&slots, "role", &format!("{name} of main"))["value"], value);
        value
    });
    assert!(s1 == s2 && s1 == s4 && s3 != s1 && sb != s1 && sb != s3);
    assert_eq!(core.row(&["strings", "--grep", "^Hello,World\\.$"])["address"], s1);
    // The JDK's own classes have no table of variables.
    let reading = main.list("frames").iter().find(|frame| frame["method"] == "readLine").unwrap();
    assert_eq!([&reading["locals"][0]["name"], &reading["locals"][1]["name"]], ["this", "slot 1"]);
    let method = "the method Hello.main([Ljava/lang/String;)V";
    assert!(slots.iter().any(|slot| slot["description"] == method && slot["role"] == "method"));
}

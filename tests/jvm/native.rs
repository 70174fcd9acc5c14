//! Memory outside the heap, against the kernel, glibc and `jcmd`.

use crate::harness::{Jvm, Row, Setup, Suite, assert_has, only};
use regex::Regex;
use serde_json::Value;

const MIB: u64 = 1 << 20;
pub const NETTY: &[&str] = &["netty-buffer", "netty-common", "jctools-core"];
pub const WITHOUT_CLEANERS: &[&str] = &[
    "-XX:+IgnoreUnrecognizedVMOptions",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "-Dio.netty.tryReflectionSetAccessible=true",
];

pub fn add(suite: &mut Suite) {
    for line in ["7-28", "17,25 -XX:+UseG1GC", "8,25 -XX:+UseParallelGC", "17,25 -XX:+UseZGC"] {
        suite.on(line, "native::areas_add_up", areas_add_up);
    }
    suite.on_most("8-28 -XX:+UseSerialGC -Xmn64m", "native::has_its_holders", has_its_holders);
    suite.on_most("8-28 -XX:NativeMemoryTracking=summary -Xint", "native::tracking", tracking);
    suite.on_most("8-28", "native::loaders", loaders);
    suite.on("8,25", "native::corrupt_chunk", corrupt_chunk);
    suite.on("17", "native::with_jemalloc", |setup| with_allocator(setup, "jemalloc", "libjemalloc.so.2"));
    suite.on("21", "native::with_tcmalloc", |setup| {
        with_allocator(setup, "tcmalloc", "libtcmalloc_minimal.so.4")
    });
    suite.on_most("8,17,21,25,27", "native::in_netty", in_netty);
    suite.on("17,27", "native::in_tomcat", in_tomcat);
}

#[track_caller]
fn assert_near(ours: u64, theirs: u64, percent: u64) {
    assert!(ours.abs_diff(theirs) * 100 <= theirs * percent, "{ours} is not within {percent}% of {theirs}");
}

fn numbers(text: &str, pattern: &str) -> Vec<u64> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].parse().unwrap()).collect()
}

fn areas_add_up(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hoards native");
    let info = (setup.jdk >= 21).then(|| jvm.jcmd("System.native_heap_info"));
    let resident = || {
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", jvm.pid())).unwrap();
        1024 * numbers(&rollup, r"(?m)^Rss: +(\d+)")[0]
    };
    let check = |rows: &[Value], resident: u64| {
        let total: u64 = rows.iter().map(|row| row.number("resident")).sum();
        assert_near(total, resident, 2);
        assert!(
            only(rows, "area", "other").number("resident") * 20 < total,
            "{}",
            Value::from_iter(rows.iter().map(|row| row["resident"].clone()))
        );
    };
    let before = resident();
    let rows = jvm.live().rows(&["memory"]);
    check(&rows, before);
    let before = resident();
    check(&jvm.snapshot().rows(&["memory"]), before);
    if let Some(info) = info {
        let last = |pattern| *numbers(&info, pattern).last().unwrap();
        // glibc 2.43 has no fast bins.
        let free = numbers(&info, r#"total type="fast" count="\d+" size="(\d+)""#).last().unwrap_or(&0)
            + last(r#"total type="rest" count="\d+" size="(\d+)""#);
        let in_use = last(r#"system type="current" size="(\d+)""#) - free
            + last(r#"type="mmap" count="\d+" size="(\d+)""#);
        assert_near(only(&rows, "area", "malloc").number("used"), in_use, 1);
    }
    if !setup.has("ZGC") {
        let estimate = jvm.core().rows(&["memory"]);
        assert_near(
            only(&estimate, "area", "malloc").number("resident"),
            only(&rows, "area", "malloc").number("resident"),
            10,
        );
    }
}

fn has_its_holders(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hoards native");
    let place = jvm.live().row(&["whatis", &format!("{:#x}", jvm.number("handle") + 8)]);
    assert_has(place.text("description"), "8 bytes into the malloc chunk");
    let live = jvm.live().rows(&["memory", "--holders"]);
    let core = jvm.core();
    for rows in [live, core.rows(&["memory", "--holders"])] {
        let streams = only(&rows, "holder", "static Hoards.STREAMS");
        assert_eq!(streams["objects"], 200);
        assert_near(streams.number("bytes"), 200 * 268_000, 5);
        assert_near(only(&rows, "holder", "static Hoards.BUFFERS").number("bytes"), 32 * MIB, 1);
        assert_near(only(&rows, "holder", "static Hoards.HANDLES").number("bytes"), 100 * 200_000, 5);
        let of_kind = |kind| rows.iter().find(|row| row["kind"] == kind).unwrap();
        assert_near(of_kind("garbage").number("bytes"), 10 * MIB, 1);
        assert_near(of_kind("leaked").number("bytes"), 12_000_000, 10);
        assert_eq!(of_kind("leaked")["sizes"][0]["size"], 12_016);
    }
    let leak = &core.rows(&["leaks"])[0];
    assert_eq!([&leak["area"], &leak["holder"]], ["native", "static Hoards.STREAMS"]);
}

fn tracking(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hoards native");
    jvm.jcmd("VM.native_memory");
    let printed = jvm.jcmd("VM.native_memory");
    let rows = jvm.snapshot().rows(&["memory", "--nmt"]);
    let line = Regex::new(r"(?m)^- +(.*) \(reserved=(\d+)KB, committed=(\d+)KB").unwrap();
    // The command itself holds arenas and chunks while it reports.
    for found in line
        .captures_iter(&printed)
        .filter(|found| found[2].len() > 3 && !["Arena Chunk", "Internal"].contains(&&found[1]))
    {
        let row = only(&rows, "category", &found[1]);
        assert_near(row.number("reserved"), 1024 * found[2].parse::<u64>().unwrap(), 2);
        if &found[1] != "Thread" {
            assert_near(row.number("committed"), 1024 * found[3].parse::<u64>().unwrap(), 2);
        }
    }
    assert!(rows.len() > 6);
}

fn loaders(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hoards loaders");
    jvm.jcmd("VM.classloader_stats");
    let printed = jvm.jcmd("VM.classloader_stats");
    let core = jvm.snapshot();
    let rows = core.rows(&["loaders"]);
    // JDK 17 prints words where it means bytes.
    let unit = if (16..=20).contains(&setup.jdk) { 8 } else { 1 };
    let chunks = |class: &str| {
        unit * numbers(&printed, &format!(r"(?m)^0x.* (\d+) +\d+ +{class}$")).iter().sum::<u64>()
    };
    assert_near(only(&rows, "name", "bootstrap").number("metaspace"), chunks("<boot class loader>"), 10);
    let stale: Vec<_> = rows.iter().filter(|row| row["stale"] == true).collect();
    assert_eq!(stale.len(), 20);
    assert_near(stale.iter().map(|row| row.number("metaspace")).sum(), chunks("java.net.URLClassLoader"), 10);
    assert!(
        stale.iter().all(|row| row.text("holder").starts_with("context class loader of Timer thread timer-")),
        "{stale:?}"
    );
    assert_eq!(only(&core.rows(&["leaks"]), "area", "metaspace")["instances"], 20);
    let class = core.rows(&["classes", "--grep", "Plugin"]).remove(0);
    let place = core.row(&["whatis", &format!("{:#x}", class.address("address") + 8)]);
    assert_has(place.text("description"), &format!("of java.net.URLClassLoader {}", class.text("loader")));
}

fn corrupt_chunk(setup: &Setup) {
    let jvm = Jvm::start(setup, "Hoards native");
    let handle = jvm.number("handle");
    let core = jvm.core();
    core.text(&["check"]);
    core.poke(handle - 8, b"AAAAAAAA");
    for command in ["check", "memory"] {
        let told = core.run(&[command]).expect(3).stderr;
        assert_has(
            &told,
            &format!(
                "the malloc chunk at {:#x} is corrupt: its size is 0x4141414141414141; the ",
                handle - 16
            ),
        );
    }
}

fn with_allocator(setup: &Setup, name: &str, library: &str) {
    let mut jvm = Jvm::launch(setup, &["env", &format!("LD_PRELOAD={library}")], "Hoards native");
    jvm.wait();
    let rows = jvm.live().rows(&["memory"]);
    let malloc = only(&rows, "area", "malloc");
    assert!(malloc["allocator"] == name && malloc.number("resident") > 90 * MIB, "{rows:?}");
    assert_eq!(only(&rows, "area", "malloc-free")["resident"], Value::Null);
    assert_near(
        only(&jvm.live().rows(&["memory", "--holders"]), "holder", "static Hoards.BUFFERS").number("bytes"),
        32 * MIB,
        1,
    );
}

fn in_netty(setup: &Setup) {
    let flags = if setup.jdk == 8 { &[] } else { WITHOUT_CLEANERS };
    let jvm = Jvm::start(&setup.with_real("Gateway", NETTY).with(flags), "Gateway");
    let direct = jvm.number("direct");
    let core = jvm.core();
    let top = &core.rows(&["memory", "--holders"])[0];
    assert_eq!(top["holder"], "static Gateway.UNSENT");
    assert_near(top.number("bytes"), direct, 1);
    assert_near(core.row(&["summary"])["direct_memory"].number("bytes"), direct, 1);
}

fn in_tomcat(setup: &Setup) {
    let core = Jvm::start(&setup.with_real("Redeploys", crate::hangs::TOMCAT), "Redeploys").core();
    let rows = core.rows(&["loaders"]);
    let leaks = core.rows(&["leaks"]);
    for (app, pin) in
        [("/visits/", "ThreadLocal Redeploys$App.VISIT of thread"), ("/reports/", "Timer"), ("/clean/", "")]
    {
        let is_own = |row: &&Value| row["source"].as_str().is_some_and(|source| source.contains(app));
        let stale: Vec<_> = rows.iter().filter(is_own).filter(|row| row["stale"] == true).collect();
        assert_eq!(stale.len(), if pin.is_empty() { 0 } else { 8 }, "{app}: {rows:?}");
        assert!(
            stale.iter().all(|row| row.text("holder").contains(pin) && row.number("metaspace") > 0),
            "{stale:?}"
        );
        let suspects: Vec<_> = leaks.iter().filter(is_own).map(|row| row.number("instances")).collect();
        assert_eq!(suspects.iter().sum::<u64>(), stale.len() as u64, "{leaks:?}");
    }
}

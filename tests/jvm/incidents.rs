//! The first screen and the report, on incidents with real software and on the same software in health.

use crate::exports::drawn;
use crate::hangs::TOMCAT;
use crate::harness::{Jvm, Row, Setup, Suite, Target, assert_has};
use crate::native::{NETTY, WITHOUT_CLEANERS};

const ZOOKEEPER: &[&str] = &[
    "zookeeper",
    "zookeeper-jute",
    "slf4j-api",
    "slf4j-nop",
    "metrics-core",
    "snappy-java",
    "commons-io",
    "netty-handler",
];

pub fn add(suite: &mut Suite) {
    suite.on("17,25", "incidents::leaked_connections", leaked_connections);
    suite.on("21", "incidents::redeploys", redeploys);
    suite.on("17", "incidents::leaked_buffers", leaked_buffers);
    suite.on("21", "incidents::healthy_zookeeper", |setup| {
        assert_healthy(&Jvm::start(&setup.with_real("Ensemble", ZOOKEEPER), "Ensemble"));
    });
    suite.on("21", "incidents::healthy_h2", |setup| {
        let path = format!("{}:/usr/share/java/h2.jar", setup.classes().display());
        assert_healthy(&Jvm::start(&setup.with(&["-cp", &path, "-Dh2.bindAddress=127.0.0.1"]), "Server"));
    });
    suite.on("8,25", "incidents::a_tight_heap", a_tight_heap);
    suite.on("21", "incidents::the_report_can_be_explored", the_report_can_be_explored);
    if std::env::var_os("HSINSPECT_ALL_JDKS").is_some() {
        suite.needing(&Setup::cache().join("spark/jars"), 21, "incidents::spark", spark);
    }
}

fn assert_healthy(jvm: &Jvm) {
    for target in [jvm.live(), jvm.snapshot()] {
        let text = target.text(&[]);
        assert!(text.starts_with("Nothing stands out: "), "{text}");
    }
}

/// The findings, which come before the facts, must have each of `parts`.
fn assert_leads_with(target: &Target, kind: &str, parts: &[&str]) {
    let text = target.text(&[]);
    assert!(text.lines().count() <= 24, "{text}");
    parts.iter().for_each(|part| assert_has(text.split_once("\nJVM ").unwrap().0, part));
    assert_eq!(target.row(&[]).list("findings")[0]["kind"], kind, "{text}");
}

fn leaked_connections(setup: &Setup) {
    let mut jvm = Jvm::start(&setup.with_real("WebShop", TOMCAT), "WebShop");
    assert_healthy(&jvm);
    jvm.tell("leak");
    for target in [jvm.live(), jvm.snapshot()] {
        assert_leads_with(&target, "hang", &["6 threads", "WebShop$Orders.doGet", " hangs"]);
    }
}

fn redeploys(setup: &Setup) {
    let core = Jvm::start(&setup.with_real("Redeploys", TOMCAT), "Redeploys").core();
    assert_leads_with(
        &core,
        "metaspace",
        &["8 stale", "/visits/", "ThreadLocal Redeploys$App.VISIT", "/reports/", "Timer"],
    );
}

fn leaked_buffers(setup: &Setup) {
    let core = Jvm::start(&setup.with_real("Gateway", NETTY).with(WITHOUT_CLEANERS), "Gateway").core();
    assert_leads_with(&core, "native", &["static Gateway.UNSENT"]);
}

/// The same holder is a plain fact in a roomy heap, and a finding in a tight one.
fn a_tight_heap(setup: &Setup) {
    let roomy = Jvm::start(setup, "Leaks map").core().text(&[]);
    assert!(
        roomy.starts_with("Nothing stands out") && roomy.contains("held by static Leaks$Cache.ENTRIES"),
        "{roomy}"
    );
    let tight = Jvm::start(&setup.with(&["-Xmx30m", "-XX:+UseG1GC"]), "Leaks map").core();
    assert_leads_with(&tight, "heap", &["full of live objects", "static Leaks$Cache.ENTRIES"]);
}

fn spark(setup: &Setup) {
    let jars = Setup::cache().join("spark/jars/*").display().to_string();
    let setup = setup.with_real("Batch", &[&jars]).with(&[
        "-Xmx600m",
        "-XX:CompressedClassSpaceSize=100m",
        "-XX:+HeapDumpOnOutOfMemoryError",
        "-XX:+CrashOnOutOfMemoryError",
        "-XX:HeapDumpPath=first.hprof",
        "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
    ]);
    let mut jvm = Jvm::start(&setup, "Batch");
    assert_healthy(&jvm);
    jvm.send("go");
    let core = jvm.dead_core();
    let text = core.run(&[]).stdout;
    assert_has(&text, "Batch.collectAll");
    assert!(text.contains("run hsinspect on first.hprof") || text.contains("full of live objects"), "{text}");
    assert_has(&core.sibling("first.hprof").text(&[]), "in Batch.collectAll");
}

fn the_report_can_be_explored(setup: &Setup) {
    let core = Jvm::start(setup, "Leaks map").core();
    let page = core.sibling("page.html").name;
    core.text(&["report", &page]);
    let source = std::fs::read_to_string(&page).unwrap();
    let reader = r##"
        const seen = [];
        const steps = () => document.querySelectorAll(".trail button").length;
        document.querySelector(".treemap button").click();
        document.activeElement.click();
        seen.push(steps());
        document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape", bubbles: true}));
        seen.push(steps());
        const search = document.querySelector("#class-histogram + input"), classes = search.nextSibling;
        search.value = "leaks$";
        search.dispatchEvent(new Event("input"));
        classes.querySelectorAll("th button")[1].click();
        seen.push(classes.querySelector("tbody tr:not([hidden])").cells[2].textContent);
        document.body.style.width = "358px";
        seen.push(document.body.scrollWidth);
        document.body.prepend("seen: " + seen);
    </script>"##;
    std::fs::write(&page, source.replace("</script>", reader)).unwrap();
    assert_has(&drawn(&page), "seen: 3,2,Leaks$Session,388");
}

//! Reachability, paths, retained sizes and leak suspects.

use crate::harness::*;
use crate::heaps::{Histogram, ours, theirs};
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    suite.matrix("graphs", "graphs::agree_with_the_jvm", agree_with_the_jvm);
    suite.on_shenandoah_11("graphs::agree_with_the_jvm", agree_with_the_jvm);
    suite.on("8,25,27", "graphs::each_kind_of_leak", each_kind_of_leak);
    suite.on("17", "graphs::a_leak_that_is_growing", a_leak_that_is_growing);
    suite.matrix("virtual", "graphs::virtual_threads_hold_objects", virtual_threads_hold_objects);
    suite.on(
        "21-28 -XX:+UseZGC -Xint",
        "graphs::after_part_of_a_stack_is_thawed",
        after_part_of_a_stack_is_thawed,
    );
    suite.on("11-28 -XX:+UseZGC", "graphs::after_objects_have_moved", after_objects_have_moved);
    suite.on(
        "21-22 -XX:+UseZGC -XX:+ZGenerational",
        "graphs::after_objects_have_moved",
        after_objects_have_moved,
    );
    suite.on("8,17", "graphs::stale_words_are_no_roots", stale_words_are_no_roots);
    suite.on(
        "21 -Xmx800m -Xms800m -XX:+UseParallelGC",
        "graphs::a_list_ten_million_deep",
        a_list_ten_million_deep,
    );
    suite.on("17", "graphs::a_copy_that_does_not_fit", a_copy_that_does_not_fit);
    suite.on("7-28", "graphs::collections_show_their_contents", collections_show_their_contents);
}

fn bytes(histogram: &Histogram) -> u64 {
    histogram.iter().filter(|(class, _)| !class.starts_with('<')).map(|(_, count)| count.1).sum()
}

fn agree_with_the_jvm(setup: &Setup) {
    // With no dead objects left as filler, the JVM keeps only what is strongly or softly held.
    let mut jvm = Jvm::start(&setup.with(&["-XX:MarkSweepDeadRatio=0"]), "Leaks map");
    assert_eq!(jvm.live().rows(&["path", "Leaks.SOFT.referent"]), [] as [Value; 0]);
    assert_eq!(jvm.live().row(&["refs", "Leaks.SOFT.referent"])["via"], "referent (not strong)");
    jvm.tell("clear");
    // Finalizers and cleaners need a few collections to let go.
    let [.., printed] = [(); 3].map(|()| jvm.jcmd("GC.class_histogram"));
    let live = jvm.live().rows(&["histo", "--live"]);
    let core = jvm.core();
    assert!(core.rows(&["histo", "--live"]) == live);
    let (ours, theirs) = (ours(&live), theirs(&printed));
    let is_close = |class: &String| ours.get(class).is_some_and(|count| count == &theirs[class]);
    let others: Vec<_> = theirs
        .keys()
        .filter(|class| !is_close(class))
        .map(|class| (class, ours.get(class), theirs[class]))
        .collect();
    assert!(theirs.keys().filter(|class| class.contains("Leaks")).all(is_close), "{others:?}");
    assert!(
        ours.iter().all(|(class, count)| theirs.get(class).is_some_and(|theirs| count.0 <= theirs.0)),
        "{others:?}"
    );
    assert!(bytes(&theirs) - bytes(&ours) < bytes(&theirs) / 100, "{others:?}");

    let (size, retained) = (
        |path| core.row(&["header", path]).number("size"),
        |path| core.row(&["retained", path]).number("retained"),
    );
    let pair = size("Leaks.DIAMOND");
    assert_eq!(
        (retained("Leaks.DIAMOND"), retained("Leaks.DIAMOND.left")),
        (3 * pair + size("Leaks.DIAMOND.left.left"), pair)
    );
    assert_eq!(retained("Leaks.KEPT_WEAKLY"), size("Leaks.KEPT_WEAKLY"));
    let top = core.rows(&["retained"]);
    assert_eq!(
        (top[0].text("class"), top.iter().map(|row| row.number("retained")).sum::<u64>()),
        ("java.util.HashMap", bytes(&ours))
    );

    let vias = |command, object: &str| {
        core.rows(&[command, object]).iter().map(|row| row.text("via").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(vias("path", "Leaks.DIAMOND.right.left"), ["static Leaks.DIAMOND", "left", "left"]);
    assert_eq!(vias("refs", "Leaks.SHARED"), ["static Leaks.SHARED", "right"]);
    assert_eq!(
        vias("path", core.row(&["objects", "Leaks$Order"]).text("address")),
        ["local `order` in Leaks.checkout, thread cashier"]
    );

    let leak = &core.rows(&["leaks"])[0];
    let pile = &leak["collection"];
    let facts = json!([
        leak["class"],
        leak["holder"],
        leak["retained"],
        pile["entries"],
        pile["key_class"],
        pile["entry_class"]
    ]);
    assert_eq!(
        facts,
        json!([
            "java.util.HashMap",
            "static Leaks$Cache.ENTRIES",
            top[0]["retained"],
            20_000,
            "java.lang.String",
            "Leaks$Session"
        ])
    );

    let copies = core.rows(&["duplicates"]);
    let same = only(&copies, "value", "the same text, again");
    // The literal is one more copy.
    assert_eq!(
        (same.number("copies"), same.number("wasted")),
        (501, 500 * (size("Leaks.COPIES[0]") + size("Leaks.COPIES[0].value")))
    );
    let found = core.rows(&["find", "hunter2-swordfish"]);
    assert_eq!(
        json!([only(&found, "kind", "string")["reachable"], only(&found, "kind", "string")["holder"]]),
        json!([true, "static Leaks.secret"])
    );
}

fn each_kind_of_leak(setup: &Setup) {
    let top = |kind: &str| Jvm::start(setup, &format!("Leaks {kind}")).live().rows(&["leaks"]).remove(0);
    let facts = |leak: Value| {
        json!([leak["kind"], leak["class"], leak["instances"], leak["holder"], leak["collection"]["entries"]])
    };
    assert_eq!(
        facts(top("list")),
        json!(["object", "java.util.LinkedList", 1, "static Leaks.QUEUE", 20_000])
    );
    assert_eq!(
        facts(top("many")),
        json!([
            "many",
            "Leaks$Session",
            20_000,
            "static Leaks.BY_TIME (50%) and static Leaks.BY_USER (50%)",
            null
        ])
    );
    assert_eq!(
        facts(top("thread-local")).as_array().unwrap()[..4],
        *json!(["thread-local", "java.util.ArrayList", 40, "ThreadLocal static Leaks.CONTEXT"])
            .as_array()
            .unwrap()
    );
    let loaders = top("loaders");
    // Of the 25 copies, nothing shows that the newest is out of use.
    assert_eq!(
        facts(loaders.clone()).as_array().unwrap()[..4],
        *json!(["class-loader", "java.net.URLClassLoader", 24, "static Leaks.LISTENERS"]).as_array().unwrap()
    );
    assert!(loaders.number("retained") > 24 * 800_000, "{loaders}");
    assert_eq!(Jvm::start(setup, "Leaks none").live().rows(&["leaks"]), [] as [Value; 0]);

    let stats = Jvm::start(setup, "Interned 5000").live().row(&["strings", "--stats"]);
    assert_eq!(stats["holders"][0], json!({"holder": "static Interned.KEPT", "count": 5000}));
}

/// At an OutOfMemoryError the leak is also in the locals of the thread that was adding to it.
fn a_leak_that_is_growing(setup: &Setup) {
    let leaks =
        crate::crashes::crashed(&setup.with(&["-XX:+CrashOnOutOfMemoryError"]), "heap").rows(&["leaks"]);
    assert_eq!(
        json!([leaks[0]["holder"], leaks[0]["collection"]["entry_class"]]),
        json!(["static Crashes.HOARD", "[J"])
    );
}

fn virtual_threads_hold_objects(setup: &Setup) {
    let core = Jvm::start(&setup.with(&["-Xint"]), "Virtuals 400").core();
    assert_eq!(ours(&core.rows(&["histo", "--live"]))["Virtuals$Parcel"].0, 400);
    let parcels = core.rows(&["objects", "Virtuals$Parcel", "--fields"]);
    for number in [0, 399] {
        let parcel = parcels.iter().find(|parcel| parcel["fields"][0]["value"] == number).unwrap();
        let path = core.rows(&["path", parcel.text("address")]);
        assert_eq!(path[0]["via"], format!("parked virtual thread parked {number}"));
        assert_eq!(
            path.last().unwrap()["via"],
            format!("local `parcel` in Virtuals.await, virtual thread parked {number}")
        );
    }
}

/// The older chunk keeps its operands, but no longer the arguments that it passed.
fn after_part_of_a_stack_is_thawed(setup: &Setup) {
    let jvm = Jvm::start(setup, "Relays");
    let (ours, theirs) =
        (ours(&jvm.live().rows(&["histo", "--live"])), theirs(&jvm.jcmd("GC.class_histogram")));
    for class in ["Relays$Pending", "Relays$Passed"] {
        assert_eq!(ours[class], theirs[class], "{class}");
    }
}

/// After a cycle that has emptied pages, most references are stale until the program loads them.
fn after_objects_have_moved(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(&["-XX:ZFragmentationLimit=1"]), "Population");
    let printed = theirs(&jvm.jcmd("GC.class_histogram"));
    jvm.jcmd("GC.run");
    let core = jvm.core();
    let histogram = ours(&core.rows(&["histo"]));
    for class in ["Population$Node", "Population$Small", "Population$Late", "[LPopulation$Node;"] {
        assert_eq!(histogram[class], printed[class], "{class}");
    }
    assert_eq!(
        only(core.row(&["inspect", "Population.chain.next.next"]).list("fields"), "name", "id")["value"],
        199_997
    );
    assert!(core.rows(&["universe"]).iter().any(|page| page["name"] == "large"));
}

/// Old words stay in the room for a native method's arguments, and in the arguments of a compiled one.
fn stale_words_are_no_roots(setup: &Setup) {
    let core = Jvm::start(
        &setup.with(&[
            "-Xbatch",
            "-XX:TieredStopAtLevel=1",
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=compileonly,Litter::spin",
        ]),
        "Litter",
    )
    .core();
    let [all, live] = [&["histo"][..], &["histo", "--live"]].map(|command| ours(&core.rows(command)));
    assert_eq!((all["Litter$Scrap"].0, live.get("Litter$Scrap")), (4, None));
}

fn a_list_ten_million_deep(setup: &Setup) {
    let leak = Jvm::start(setup, "Shapes list").live().rows(&["leaks"]).remove(0);
    assert_eq!(
        json!([leak["holder"], leak["collection"]["entries"]]),
        json!(["static Shapes.kept", 10_000_000])
    );
    // The list, and a node and a box for each entry. The JDK keeps the 128 smallest boxes.
    assert_eq!(leak["retained"], 32 + 10_000_000 * (24 + 16) - 128 * 16);
}

/// In namespaces of their own, the JVM and hsinspect are shown a control group that has almost no room left.
fn a_copy_that_does_not_fit(setup: &Setup) {
    let script = "mount -t tmpfs none /sys/fs/cgroup && exec \"$@\"";
    let mut jvm = Jvm::launch(
        setup,
        &["unshare", "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh"],
        "Leaks map",
    );
    jvm.wait();
    let pid = jvm.pid().to_string();
    let limited = |limit: &str, folder: &Path| {
        for (name, value) in [("max", limit), ("current", "1000000")] {
            std::fs::write(format!("/proc/{pid}/root/sys/fs/cgroup/memory.{name}"), value).unwrap();
        }
        let mut inside = Command::new("nsenter");
        inside.args([
            "-t",
            &pid,
            "--user",
            "--mount",
            "--preserve-credentials",
            BINARY,
            &pid,
            "leaks",
            "--json",
        ]);
        Outcome::of(inside.env("TMPDIR", folder))
    };
    let (expected, missing) = (jvm.live().rows(&["leaks"]), jvm.path("missing"));
    assert!(limited("max", &missing).expect(0).rows() == expected);
    assert_has(&limited("30000000", &missing).error(1), "cannot make a temporary file");
    assert!(limited("30000000", jvm.folder.path()).expect(0).rows() == expected);
}

fn collections_show_their_contents(setup: &Setup) {
    let core = Jvm::start(setup, &format!("Containers {}", setup.jdk)).core();
    let check = |path: String, count: usize, is_map: bool| {
        let row = core.row(&["inspect", &path]);
        let item = |item: &Value| {
            format!("{}{}", item["key_description"].as_str().unwrap_or(""), item.text("description"))
        };
        let expected = |number| {
            if is_map {
                format!("java.lang.Integer {number}\"{number}\"")
            } else {
                format!("java.lang.Integer {number}")
            }
        };
        assert_eq!(row["count"], count, "{row}");
        assert_same(row.list("items").iter().map(item).collect(), (1..=count).map(expected).collect());
    };
    (0..21).for_each(|index| check(format!("Containers.SEQUENCES[{index}]"), 3, false));
    (0..9).for_each(|index| check(format!("Containers.MAPS[{index}]"), 3, true));
    (0..9).filter(|_| setup.jdk >= 10).for_each(|index| {
        check(format!("Containers.IMMUTABLE.elementData[{index}]"), index % 3 + 1, index >= 6)
    });
    check("Containers.LARGE".into(), 5000, true);
    assert_has(&core.text(&["inspect", "Containers.LARGE"]), "and 4950 more");
    assert_has(&core.text(&["inspect", "Containers.SEQUENCES[1]", "--raw"]), "ArrayList.elementData");
    assert_eq!(
        [
            &core.row(&["inspect", "Containers.BUILDER"])["text"],
            &core.row(&["inspect", "Containers.BOX"])["value"]
        ],
        [&json!("café 世"), &json!(2.5)]
    );
}

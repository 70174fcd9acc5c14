//! Walking the heap, against the JVM's own histogram.

use crate::harness::*;
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;

pub fn add(suite: &mut Suite) {
    suite.matrix("heaps", "heaps::equal_the_jvms_own", equal_the_jvms_own);
    suite.on_shenandoah_11("heaps::equal_the_jvms_own", equal_the_jvms_own);
    suite.on_shenandoah_11("heaps::at_random_moments", |setup| at_random_moments(setup, 6));
    suite.matrix("churn", "heaps::at_random_moments", |setup| {
        at_random_moments(&setup.with(&["-Xms160m"]), 6)
    });
    suite.on("11 -XX:+UseG1GC -Xmx48m -XX:G1ReservePercent=0", "heaps::after_failed_evacuations", |setup| {
        at_random_moments(setup, 25)
    });
    suite.matrix("unloading", "heaps::with_unloaded_classes", with_unloaded_classes);
    suite.on("8,25,27 -XX:+UseParallelGC", "heaps::after_a_bad_header", after_a_bad_header);
    suite.on(
        "25,27 -XX:+UseG1GC -XX:+UseCompactObjectHeaders",
        "heaps::after_a_bad_header",
        after_a_bad_header,
    );
}

pub type Histogram = BTreeMap<String, (u64, u64)>;

fn sum(rows: impl Iterator<Item = (String, u64, u64)>) -> Histogram {
    let mut histogram = Histogram::new();
    for (class, instances, bytes) in rows {
        let count = histogram.entry(class).or_default();
        *count = (count.0 + instances, count.1 + bytes);
    }
    histogram
}

pub fn ours(rows: &[Value]) -> Histogram {
    sum(rows.iter().map(|row| (row.text("class").into(), row.number("instances"), row.number("bytes"))))
}

pub fn theirs(printed: &str) -> Histogram {
    let line = regex::Regex::new(r"(?m)^ *\d+: +(\d+) +(\d+) +(\S+)").unwrap();
    let rows = line
        .captures_iter(printed)
        .map(|it| (it[3].to_owned(), it[1].parse().unwrap(), it[2].parse().unwrap()));
    sum(rows.filter(|row| !row.0.contains("jdk.internal.vm.Filler")))
}

/// To walk its heap the JVM first plugs each TLAB with a filler, which old JDKs make an `int[]` or an
/// `Object`.
pub fn assert_equal_but_for_fillers(setup: &Setup, mut ours: Histogram, mut theirs: Histogram) {
    for filler in ["[I", "java.lang.Object"].into_iter().filter(|_| setup.jdk < 19) {
        let (ours, theirs) = (ours.remove(filler).unwrap(), theirs.remove(filler).unwrap());
        assert!(
            ours.0 <= theirs.0 && theirs.0 - ours.0 < 100 && ours.1 <= theirs.1,
            "{filler}: {ours:?}, {theirs:?}"
        );
    }
    assert_same(ours.into_iter().collect(), theirs.into_iter().collect());
}

fn equal_the_jvms_own(setup: &Setup) {
    let jvm = Jvm::start(setup, "Population");
    // Before any jcmd, the TLABs are open.
    let early = ours(&jvm.live().rows(&["histo"]));
    assert_eq!((early["Population$Node"].0, early["Population$Late"].0), (200_000, 1000));
    let printed = jvm.jcmd("GC.class_histogram -all");
    let live = jvm.live().rows(&["histo"]);
    let core = jvm.core();
    let rows = core.rows(&["histo"]);
    assert!(live == rows);
    if setup.has("Shenandoah") {
        // There the JVM counts only what it can reach.
        let all = ours(&rows);
        assert!(
            theirs(&printed).iter().all(|(class, count)| all[class].0 >= count.0 && all[class].1 >= count.1)
        );
        assert_eq!(all["Population$Node"], theirs(&printed)["Population$Node"]);
    } else {
        assert_equal_but_for_fillers(setup, ours(&rows), theirs(&printed));
    }

    let alone =
        Outcome::of(Command::new(BINARY).args([&core.name, "histo", "--json"]).env("RAYON_NUM_THREADS", "1"));
    assert!(alone.rows() == rows);
    let (spaces, by_space) = (core.rows(&["universe"]), core.rows(&["histo", "--by", "space"]));
    assert!(ours(&by_space) == ours(&rows) && ours(&core.rows(&["histo", "--by", "age"])) == ours(&rows));
    let late = core.rows(&["objects", "Population$Late"]);
    assert!(late.len() == 1000 && late.is_sorted_by_key(|object| object.address("address")));
    let holds = |space: &&Value| {
        (space.address("bottom")..space.address("top")).contains(&late[500].address("address"))
    };
    let space = &spaces.iter().find(holds).unwrap()["name"];
    assert!(by_space.iter().any(|row| row["class"] == "Population$Late" && row["space"] == *space));
    if setup.has("G1GC") {
        assert!(["eden", "survivor"].contains(&space.as_str().unwrap()), "{space}");
        assert_eq!(only(&by_space, "class", "[LPopulation$Node;")["space"], "humongous");
    }
    let big = core.row(&["objects", "Population$Node[]"]);
    let inside = core.row(&["whatis", &format!("{:#x}", big.address("address") + big.number("size") - 64)]);
    assert_eq!(inside["kind"], "inside");
    assert_has(inside.text("description"), big.text("address"));
}

/// A stopped JVM is as a core would show it. Inside a collection the answer must say so; outside, it must be
/// exact.
fn at_random_moments(setup: &Setup, moments: u64) {
    let jvm = Jvm::start(setup, "Churn");
    let moments = std::env::var("HSINSPECT_MOMENTS").map_or(moments, |count| count.parse().unwrap());
    let complete = |outcome: Outcome| match outcome.status {
        3 if ["the JVM was in ", "stopped in malloc"]
            .iter()
            .any(|moment| outcome.stderr.contains(moment)) =>
        {
            None
        }
        _ => Some(outcome.expect(0)),
    };
    let (mut exact, mut target) = (0, jvm.live());
    let mut jvm = Some(jvm);
    for moment in 0..=moments {
        std::thread::sleep(std::time::Duration::from_millis(3 + moment * 7 % 23));
        if let Some(jvm) = jvm.take_if(|_| moment == moments) {
            target = jvm.core();
        } else {
            // This finds any new object that the walk skips, by the reference to it.
            complete(target.run(&["check"]));
        }
        if let Some(outcome) = complete(target.run(&["histo", "--json"])) {
            let histogram = ours(&outcome.rows());
            assert_eq!((histogram["Population$Node"].0, histogram["Population$Small"].0), (50_000, 5000));
            exact += 1;
        }
    }
    assert!(exact > 0);
}

fn with_unloaded_classes(setup: &Setup) {
    let jvm = Jvm::start(setup, "Unloading");
    assert!(jvm.number("unloaded") >= 300);
    let histogram = ours(&jvm.live().rows(&["histo"]));
    assert_eq!((histogram["Unloading$Host"].0, histogram.get("Unloading$Guest")), (3000, None));
    assert!(!histogram.keys().any(|class| class.starts_with("Service$Plugin0")));
}

fn after_a_bad_header(setup: &Setup) {
    let core = Jvm::start(setup, "Population").core();
    let mut expected = ours(&core.rows(&["histo"]));
    let nodes = core.rows(&["objects", "Population$Node"]);
    let victims = [&nodes[1234], &nodes[150_000]];
    for (victim, junk) in victims.into_iter().zip([0xdead_beef_u32, 0]) {
        core.poke(
            victim.address("address") + if setup.has("+UseCompact") || setup.jdk >= 27 { 4 } else { 8 },
            &junk.to_le_bytes(),
        );
        let count = expected.get_mut("Population$Node").unwrap();
        *count = (count.0 - 1, count.1 - victim.number("size"));
    }
    let outcome = core.run(&["histo", "--json"]).expect(3);
    assert_same(ours(&outcome.rows()).into_iter().collect(), expected.into_iter().collect());
    for victim in victims {
        assert_has(
            &outcome.stderr,
            &format!("skipped {} bytes at {}", victim["size"], victim.text("address")),
        );
        assert_has(&core.run(&["header", victim.text("address")]).error(1), "is not an object");
    }
}

//! Headers, fields and identity hashes, against what the JVM says of them through Unsafe.

use crate::harness::*;
use serde_json::{Value, json};

pub fn add(suite: &mut Suite) {
    suite.plain("headers::known_words_decode", known_words_decode);
    suite.matrix("headers", "headers::equal_the_jvms_own", equal_the_jvms_own);
    suite.on(
        "8 -XX:-UseCompressedOops -XX:BiasedLockingStartupDelay=600000",
        "headers::as_jol_prints_them",
        as_jol_prints_them,
    );
    suite.on("7 -XX:+UseParallelGC", "headers::copies_of_hello_world", copies_of_hello_world);
    suite.on("7-28", "headers::next_hashes", next_hashes);
}

fn known_words_decode() {
    for line in include_str!("../../corpora/marks.txt").lines().skip(1) {
        let [word, options, lock, others] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let arguments: Vec<_> = ["decode", word, "--json"].into_iter().chain(options.split(' ')).collect();
        let row = &hsinspect(&arguments).expect(0).rows()[0];
        let keys = ["age", "epoch", "hash", "narrow_class", "pointer"]
            .into_iter()
            .filter(|&key| !row[key].is_null());
        let found: Vec<_> = keys.map(|key| format!("{key}={}", row[key]).replace('"', "")).collect();
        assert_eq!((row.text("lock"), found.join(" ").as_str()), (lock, others), "{line}");
    }
    assert_has(
        &hsinspect(&["decode", "0x010413f4f2fc5001", "--jdk", "25"]).expect(3).stderr,
        "--compact-headers",
    );
    assert_has(&hsinspect(&["decode", "1", "--jdk", "29"]).error(2), "JDK 29");
}

fn equal_the_jvms_own(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Headers");
    // Compiling and class loading are over by the second report.
    jvm.tell("again");
    let facts = jvm.facts.clone();
    let live = jvm.live().row(&["header", "Headers.contended"]);
    let core = jvm.core();
    let header = |name: &str| {
        let header = core.row(&["header", &format!("Headers.{name}")]);
        assert_eq!(header.text("mark"), facts[&format!("mark.{name}")], "{name}");
        assert_eq!(
            header["hash"].as_u64().map(|hash| hash.to_string()).as_ref(),
            facts.get(&format!("hash.{name}")).or(
                // A monitor in the table is found by the object's hash, so the JVM assigns one.
                header["hash"]
                    .as_u64()
                    .map(|hash| hash.to_string())
                    .as_ref()
                    .filter(|_| header["lock"] == "inflated" && header["pointer"].is_null())
            ),
            "{name}"
        );
        header
    };
    let state = |name: &str| {
        let header = header(name);
        (header.text("lock").to_owned(), header["owner"].as_str().map(str::to_owned))
    };
    let is = |lock: &str, owner: Option<&str>| (lock.to_owned(), owner.map(str::to_owned));

    let is_biased =
        setup.has("+UseBiasedLocking") || ((10..=11).contains(&setup.jdk) && !setup.has("-UseBiasedLocking"));
    let thin = match () {
        () if setup.has("LockingMode=0") => "inflated",
        () if setup.has("LockingMode=2") || (setup.jdk >= 23 && !setup.has("LockingMode=1")) => "fast-locked",
        () => "stack-locked",
    };
    assert_eq!(state("plain"), is(if is_biased { "biasable" } else { "unlocked" }, None));
    assert_eq!(state("hashed"), is("unlocked", None));
    assert_eq!(state("held"), is(if is_biased { "biased" } else { thin }, Some("holder")));
    assert_eq!(state("hashedHeld"), is(thin, Some("hash holder")));
    assert_eq!(state("contended"), is("inflated", Some("winner")));
    assert_eq!(state("waitedOn"), is("inflated", None));
    assert_eq!(header("contended"), live);
    if is_biased {
        assert_eq!(state("released"), is("biased", Some("main")));
        for (name, reason) in [("expired", "has expired"), ("voided", "is void")] {
            assert_eq!((state(name), &header(name)["bias_valid"]), (is("biased", None), &json!(false)));
            assert_has(&core.text(&["header", &format!("Headers.{name}")]), reason);
        }
    }

    let (mixed, layout) = (core.row(&["inspect", "Headers.mixed"]), core.row(&["layout", "Headers$Mixed"]));
    let values = json!({"aByte": -7, "aLong": 1u64 << 40, "aBoolean": true, "aChar": "世", "aShort": -300, "anInt": 123456,
        "aFloat": 1.5, "aDouble": "NaN", "generic": null, "counter": 321,
        "text": core.row(&["header", "Headers.mixed.text"])["address"], "grid": core.row(&["header", "Headers.mixed.grid"])["address"]});
    let fields: Vec<_> = mixed.list("fields").iter().chain(layout.list("statics")).collect();
    assert_eq!(fields.len(), values.as_object().unwrap().len());
    for field in fields {
        let name = field.text("name");
        assert_eq!(
            (field["offset"].to_string(), &field["value"]),
            (facts[&format!("offset.{name}")].clone(), &values[name]),
            "{name}"
        );
    }
    assert_eq!((&layout["size"], layout.list("fields").len()), (&mixed["size"], mixed.list("fields").len()));
    let three = core.row(&["inspect", "Headers.three"]);
    assert_eq!(
        (three.number("length"), three["fields"][0]["offset"].to_string()),
        (3, facts["offset.three"].clone())
    );
    assert_eq!(core.row(&["inspect", "Headers.mixed.grid[1]"])["fields"][1]["value"], 3);

    let census = core.rows(&["headers"]);
    let ones = only(&census, "class", "Headers$One");
    let locks =
        ["plain", "hashed", "held", "hashedHeld", "contended", "waitedOn", "released", "aged"].map(header);
    for lock in ["unlocked", "biasable", "biased", "stack-locked", "fast-locked", "inflated"] {
        assert_eq!(
            ones.number(lock),
            locks.iter().filter(|header| header["lock"] == lock).count() as u64,
            "{lock}"
        );
    }
    assert_eq!(ones.number("hashed"), locks.iter().filter(|header| !header["hash"].is_null()).count() as u64);
    // An archived object may have the same hash.
    assert!(core.rows(&["headers", "--hash", &facts["hash.contended"]]).contains(&live));
}

fn as_jol_prints_them(setup: &Setup) {
    let core = Jvm::start(setup, "Headers").core();
    let (plain, three) = (core.row(&["inspect", "Headers.plain"]), core.row(&["inspect", "Headers.three"]));
    assert_eq!(
        [&plain["mark"], &plain["size"], &plain["fields"][0]["offset"]],
        [&json!("0x1"), &json!(24), &json!(16)]
    );
    assert_eq!([&three["size"], &three["length"], &three["fields"][0]["offset"]], [48, 3, 24]);
    assert_has(&core.text(&["inspect", "Headers.three"]).replace(' ', ""), "164(arraylength)3\n204(gap)");
    assert_has(
        &core.text(&["header", "Headers.plain"]),
        "BiasedLockingStartupDelay (600000 ms) has not run out",
    );
    let record = core.row(&["header", "Headers.held"]);
    assert_eq!((record.text("lock"), &record["pointer"]), ("stack-locked", &record["mark"]));
    assert_has(
        core.row(&["whatis", record.text("pointer")]).text("description"),
        "stack of thread \"holder\"",
    );
    let monitor = core.row(&["header", "Headers.contended"]);
    assert_eq!(monitor.address("pointer"), monitor.address("mark") - 2);
}

fn copies_of_hello_world(setup: &Setup) {
    let core = Jvm::start(setup, "Hello").core();
    let literal = core.row(&["strings", "--grep", "^Hello,World\\.$"]);
    let string = core.row(&["inspect", literal.text("address")]);
    let fields: Vec<_> =
        string.list("fields").iter().map(|field| (field.text("name"), field.number("offset"))).collect();
    assert_eq!(
        (string.text("mark"), string.number("size"), fields),
        ("0x1", 24, vec![("value", 12), ("hash", 16), ("hash32", 20)])
    );
    let array = core.row(&["header", &format!("{}.value", literal.text("address"))]);
    assert_eq!((array.text("class"), array.number("length"), array.number("size")), ("[C", 12, 40));
    assert_has(core.row(&["whatis", literal.text("address")]).text("description"), "eden");
    assert_same(
        core.rows(&["universe"]).iter().map(|space| space.text("name").to_owned()).collect(),
        ["eden", "from", "to", "old", "perm"].map(String::from).into(),
    );
    let symbol = core.row(&["symbols", "--grep", "^Hello,World\\.$"]);
    assert_eq!(
        (symbol.number("refcount"), &core.row(&["whatis", symbol.text("address")])["kind"]),
        (1, &json!("symbol"))
    );

    let copies = core.rows(&["find", "Hello,World."]);
    let of = |kind: &'static str| copies.iter().filter(move |copy| copy["kind"] == kind);
    // The literal's, the builder's, s3's, and that of the temporary which was offered to intern().
    assert_eq!(of("array").filter(|array| array.text("description").starts_with("char")).count(), 4);
    assert_eq!((of("string").count(), of("symbol").count()), (3, 1));
    let interned: Vec<&Value> =
        of("string").filter(|copy| copy["interned"] == true).map(|copy| &copy["address"]).collect();
    assert_eq!(interned, [&literal["address"]]);
}

fn next_hashes(setup: &Setup) {
    for strategy in 0..=5 {
        let mut jvm = Jvm::start(&setup.with(&[&format!("-XX:hashCode={strategy}"), "-Xint"]), "Hashes");
        jvm.tell("warm");
        // Threads that are still starting draw on the generators that all threads share.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let rows = jvm.live().rows(&["hashes"]);
        let main = only(&rows, "thread", "main");
        jvm.tell("go");
        let made = json!((0..3).map(|index| jvm.number(&format!("hash{index}"))).collect::<Vec<_>>());
        assert_eq!(
            (main.number("strategy"), &main["next"]),
            (strategy, if [1, 4].contains(&strategy) { &Value::Null } else { &made })
        );
        assert_eq!(jvm.live().row(&["header", "Hashes.FRESH[2]"])["hash"], made[2]);
    }
}

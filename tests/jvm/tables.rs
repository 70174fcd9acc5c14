//! The StringTable and the SymbolTable, and what else `jcmd` can list.

use crate::harness::*;
use serde_json::Value;
use std::collections::HashSet;

pub fn add(suite: &mut Suite) {
    suite.matrix("tables", "tables::equal_the_jvms_own", equal_the_jvms_own);
    suite.on("7-28", "tables::gcore_and_flags", gcore_and_flags);
    suite.on("11-28 -XX:+UseSerialGC", "tables::dead_entries_are_counted", dead_entries_are_counted);
    suite.on("8-28", "tables::survive_rehashing", survive_rehashing);
    suite.on("11-28 -XX:StringTableSize=128 -Xmx1g", "tables::during_a_resize", during_a_resize);
    suite.on("8-11 -XX:+UseSerialGC", "tables::with_an_old_archive", with_an_old_archive);
    suite.on("11 -XX:+UseG1GC", "tables::with_an_old_archive", with_an_old_archive);
    suite.on("17-28", "tables::with_a_dynamic_archive", with_a_dynamic_archive);
}

const LONE_SURROGATE: &str = "odd:\u{fffd} alone";

/// A text as `jcmd` prints it: modified UTF-8, with escapes.
fn as_dumped(text: &str) -> String {
    let escape = |&byte: &u8| match byte {
        b'\t' | b'\r' | b'\n' | b'\\' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    if text == LONE_SURROGATE {
        r"odd:\xed\xa0\x80 alone".into()
    } else {
        simd_cesu8::mutf8::encode(text).iter().map(escape).collect()
    }
}

pub fn assert_equal_dump(setup: &Setup, rows: &[Value], dump: &str) {
    let entries = dump.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    let theirs: Vec<String> = entries.filter_map(|line| Some(line.split_once(": ")?.1.into())).collect();
    // Before JDK 20, jcmd leaves the archive's tables out.
    let ours = rows.iter().filter(|row| setup.jdk >= 20 || row["shared"] == false);
    assert_same(ours.map(|row| as_dumped(row.text("value"))).collect(), theirs);
}

fn assert_has_the_programs_strings(rows: &[Value], count: usize) {
    let ours = rows.iter().map(|row| row.text("value").to_owned());
    let ours =
        ours.filter(|text| (text.starts_with("order-") && text != "order-") || text.starts_with("odd:"));
    let odd = ["café", "世界", "😀", "nul\0nul", "two\nlines", "\x1b[2J", "back\\slash \"quoted\""]
        .map(|it| format!("odd:{it}"));
    let known = (0..count).map(|index| format!("order-{index}")).chain(odd).chain([LONE_SURROGATE.into()]);
    assert_same(ours.collect(), known.collect());
}

fn equal_the_jvms_own(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Interned 4000");
    // These come after any training run, so they are in no AOT cache.
    jvm.tell("more");
    let dumps = (setup.jdk >= 9).then(|| {
        // The first attach interns strings of its own.
        jvm.jcmd("VM.version");
        (jvm.jcmd("VM.stringtable -verbose"), jvm.jcmd("VM.symboltable -verbose"))
    });
    let live = jvm.live().rows(&["strings"]);
    let core = jvm.core();
    let (strings, symbols) = (core.rows(&["--strings"]), core.rows(&["symbols"]));
    assert!(live == strings);
    assert_has_the_programs_strings(&strings, 5000);
    for text in ["java/lang/Object", "Interned", "odd:😀", "odd:nul\0nul", LONE_SURROGATE] {
        only(&symbols, "value", text);
    }
    for rows in [&strings, &symbols] {
        assert_eq!(only(rows, "value", LONE_SURROGATE)["value_utf16"][4], 0xd800);
    }
    if let Some((string_dump, symbol_dump)) = dumps {
        assert_equal_dump(setup, &strings, &string_dump);
        assert_equal_dump(setup, &symbols, &symbol_dump);
    }
    if setup.jdk >= 17 && setup.has("G1GC") {
        assert_eq!(only(&strings, "value", "java.version")["shared"], !setup.has("share:off"));
    }

    let (stats, probe) = (core.row(&["strings", "--stats"]), only(&strings, "value", "order-4777"));
    let own: Vec<_> = strings.iter().filter(|row| row["shared"] == false).collect();
    assert_eq!(stats.number("entries") - stats.number("dead"), own.len() as u64);
    assert_eq!(stats.number("shared"), (strings.len() - own.len()) as u64);
    assert_eq!(stats["prefixes"][0]["prefix"], "order-");
    let hash = "order-4777".bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    assert_eq!(probe.number("bucket"), u64::from(hash) % stats.number("buckets"));
    let neighbours: Vec<_> = strings.iter().filter(|row| row["bucket"] == probe["bucket"]).cloned().collect();
    assert_eq!(core.rows(&["strings", "--bucket", &probe["bucket"].to_string()]), neighbours);
    assert_eq!(&core.row(&["strings", "--grep", "^order-4777$"]), probe);
    assert_eq!(core.row(&["header", probe.text("address")])["class"], "java.lang.String");
    let text = core.text(&["strings", "--grep", "^odd:"]);
    assert_eq!((text.lines().count(), text.contains('\x1b')), (9, false));
}

fn gcore_and_flags(setup: &Setup) {
    let jvm = Jvm::start(
        &setup.with(&["-XX:MaxTenuringThreshold=7", "-XX:ErrorFile=a b", "-Dshop.name=café"]),
        "Interned 100",
    );
    // Printing the properties sets one of them.
    jvm.jcmd("VM.system_properties");
    let (printed, properties) = (jvm.jcmd("VM.flags -all"), jvm.jcmd("VM.system_properties"));
    let core = jvm.gcore();
    assert_has_the_programs_strings(&core.rows(&["strings"]), 100);
    let info = core.row(&["info"]);
    assert_eq!((info.number("java_version"), info.number("pid")), (setup.jdk.into(), jvm.pid().into()));
    assert_has(&jvm.jcmd("VM.version"), info.text("vm_version"));

    let flags = core.rows(&["flags"]);
    let line = regex::Regex::new(r"(?m)^ *(\w+) (\w+) +:?= ([^\s{]*)").unwrap();
    let theirs: Vec<_> = line.captures_iter(&printed).map(|it| it.extract::<3>().1).collect();
    let names: HashSet<_> = theirs.iter().map(|[_, name, _]| name.to_string()).collect();
    assert_same(flags.iter().map(|flag| flag.text("name").into()).collect(), names.into_iter().collect());
    for [_, name, value] in
        theirs.into_iter().filter(|[kind, ..]| !kind.starts_with("ccstr") && *kind != "double")
    {
        assert_eq!(only(&flags, "name", name)["value"].to_string(), value, "{name}");
    }
    assert_eq!(only(&flags, "name", "MaxTenuringThreshold")["origin"], "command line");
    assert_eq!(only(&flags, "name", "ErrorFile")["value"], "a b");

    let ours = core.rows(&["properties"]);
    let names = properties.lines().filter_map(|line| Some(line.split_once('=')?.0));
    assert_same(ours.iter().map(|row| row.text("name")).collect(), names.collect());
    assert_eq!(only(&ours, "name", "shop.name")["value"], "café");

    let classes = core.rows(&["classes"]);
    assert_eq!(only(&classes, "class", "[Ljava.lang.String;")["loader"], Value::Null);
    assert_has(only(&classes, "class", "Interned").text("loader_class"), "AppClassLoader");
}

fn dead_entries_are_counted(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Interned 5000");
    jvm.jcmd("VM.version");
    jvm.tell("drop");
    let printed = jvm.jcmd("VM.stringtable");
    let stats = jvm.live().row(&["strings", "--stats"]);
    assert_has_the_programs_strings(&jvm.live().rows(&["strings"]), 4500);
    assert!(stats.number("dead") >= 500, "{stats}");
    for (label, key) in [("Number of buckets", "buckets"), ("Maximum bucket size", "longest_chain")] {
        let value = printed.split_once(label).unwrap().1.split_whitespace().nth(1).unwrap();
        assert_eq!(stats[key].to_string(), value);
    }
}

fn survive_rehashing(setup: &Setup) {
    let mut jvm = Jvm::start(setup, "Interned 100");
    jvm.tell("collide");
    assert_eq!(jvm.live().rows(&["strings", "--grep", "^(Aa|BB){11}$"]).len(), 2048);
    assert_has_the_programs_strings(&jvm.live().rows(&["strings"]), 100);
}

/// Stops the JVM at random until its table is being doubled. Strings are interned in order, so none may be
/// missing.
fn during_a_resize(setup: &Setup) {
    use nix::sys::signal::Signal;
    for _ in 0..20 {
        let mut jvm = Jvm::start(setup, "Interned 100");
        jvm.send("grow");
        for _ in 0..60 {
            std::thread::sleep(std::time::Duration::from_millis(1));
            jvm.stop();
            let stats = jvm.live().run(&["strings", "--stats", "--json"]);
            if stats.status == 0 && stats.rows()[0]["resizing"] == true {
                let rows = jvm.live().rows(&["strings"]);
                let numbers = rows
                    .iter()
                    .filter_map(|row| row.text("value").strip_prefix("order-")?.parse::<usize>().ok());
                return assert_has_the_programs_strings(&rows, numbers.max().unwrap() + 1);
            }
            jvm.signal(Signal::SIGCONT);
        }
    }
    panic!("the table was never caught in a resize");
}

fn with_archive(setup: &Setup, make: &[&str]) -> (Target, Vec<Value>) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (archive, jar) = (
        folder.path().join("app.jsa").display().to_string(),
        folder.path().join("app.jar").display().to_string(),
    );
    Outcome::of(setup.tool("jar").args(["cf", &jar, "-C"]).arg(setup.classes()).arg(".")).expect(0);
    let mut dump = setup.tool("java");
    dump.args(["-Xmx160m", "-XX:+UnlockDiagnosticVMOptions", "-cp", &jar]).args(&setup.flags);
    Outcome::of(dump.args(make.iter().map(|word| word.replace("FILE", &archive)))).expect(0);
    let core = Jvm::start(
        &setup.with(&["-Xshare:on", &format!("-XX:SharedArchiveFile={archive}"), "-cp", &jar]),
        "Interned 100",
    )
    .core();
    assert_has_the_programs_strings(&core.rows(&["strings"]), 100);
    let symbols = core.rows(&["symbols"]);
    assert_eq!(only(&symbols, "value", "java/lang/Object")["shared"], true);
    assert_eq!(core.row(&["header", "Interned.KEPT"])["class"], "java.util.ArrayList");
    if setup.jdk == 11 {
        assert_eq!(core.row(&["strings", "--grep", "^java.version$"])["shared"], setup.has("G1GC"));
    }
    (core, symbols)
}

fn with_an_old_archive(setup: &Setup) {
    with_archive(setup, &["-Xshare:dump", "-XX:SharedArchiveFile=FILE"]);
}

fn with_a_dynamic_archive(setup: &Setup) {
    let (_, symbols) = with_archive(setup, &["-XX:ArchiveClassesAtExit=FILE", "Interned", "0", "exit"]);
    assert_eq!(only(&symbols, "value", "odd:café")["shared"], true);
}

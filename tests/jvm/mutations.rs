//! After damage to metadata, roots or tables, an answer is unchanged or its status is not 0, and `check`
//! tells.

use crate::harness::*;
use crate::releases::variables;

const WILD: u64 = 0x4141_4141_4141_4140;
const COMMANDS: [&str; 8] = [
    "histo --live",
    "histo",
    "classes",
    "strings",
    "layout Leaks$Pair",
    "inspect Leaks.DIAMOND",
    "leaks",
    "threads --locals",
];

pub fn add(suite: &mut Suite) {
    suite.on("8,17,27 -XX:+UseG1GC -Xint", "mutations::of_classes", of_classes);
    suite.on("8,17,27 -XX:+UseG1GC -Xint", "mutations::of_roots_and_tables", of_roots_and_tables);
}

struct Specimen {
    core: Target,
    answers: Vec<String>,
    noticed: usize,
}

impl Specimen {
    fn of(jvm: &Jvm) -> Self {
        let core = jvm.live().sibling("small");
        jvm.live().text(&["snapshot", &core.name]);
        let answers = COMMANDS.iter().map(|line| core.text(&line.split(' ').collect::<Vec<_>>())).collect();
        Self { core, answers, noticed: 0 }
    }

    fn word(&self, at: u64) -> u64 {
        u64::from_le_bytes(self.core.peek(at, 8).try_into().unwrap())
    }

    /// Overwrites some bytes, judges the answers, and puts the bytes back. Tells whether anything noticed.
    fn mutate(&mut self, what: &str, at: u64, bytes: &[u8]) -> bool {
        let original = self.core.peek(at, bytes.len());
        if original == bytes {
            return false;
        }
        self.core.poke(at, bytes);
        let mut complaints = String::new();
        for (line, expected) in COMMANDS.iter().zip(&self.answers) {
            let outcome = self.core.run(&line.split(' ').collect::<Vec<_>>());
            match outcome.status {
                // A class may be compiled without the name of its source, so nothing can tell that the name
                // was lost.
                0 if outcome.stdout.contains("Leaks.checkout(Unknown Source)") => {}
                0 => assert!(outcome.stdout == *expected, "{what}: `{line}` has changed in silence"),
                1 | 3 => complaints += &outcome.stderr,
                _ => panic!("{what}: `{line}`: {outcome:?}"),
            }
        }
        if !complaints.is_empty() {
            assert_ne!(self.core.run(&["check"]).status, 0, "{what}: `check` does not tell of {complaints}");
            self.noticed += 1;
        }
        self.core.poke(at, &original);
        !complaints.is_empty()
    }
}

/// `HSINSPECT_MUTATIONS` asks for every word of each class, with several values.
fn of_classes(setup: &Setup) {
    let mut specimen = Specimen::of(&Jvm::start(setup, "Leaks none"));
    let classes = specimen.core.rows(&["classes"]);
    let class = |name| only(&classes, "class", name).address("address");
    let words = |class: u64| (class..class + 320).step_by(8);

    let (list, parent) = (class("java.util.HashMap"), class("java.util.AbstractMap"));
    let slot = words(list).filter(|&at| specimen.word(at) == parent).last().unwrap();
    for value in [0, class("java.lang.Object"), list] {
        assert!(specimen.mutate("_super", slot, &value.to_le_bytes()));
    }

    let is_long = std::env::var_os("HSINSPECT_MUTATIONS").is_some();
    let names = ["Leaks$Pair", "Leaks", "java.util.HashMap$Node", "[Ljava.lang.String;", "java.lang.Thread"];
    for name in names.into_iter().take(if is_long { names.len() } else { 1 }) {
        let start = class(name);
        for at in words(start) {
            for value in [0, WILD].into_iter().take(if is_long { 2 } else { 1 }) {
                specimen.mutate(&format!("{name}+{} = {value:#x}", at - start), at, &value.to_le_bytes());
            }
        }
    }
    assert!(specimen.noticed > 8);
}

fn of_roots_and_tables(setup: &Setup) {
    let jvm = Jvm::start(setup, "Leaks none");
    let [tables, handles] = [
        if setup.jdk == 8 { "StringTable10_the_table" } else { "_ZL12_local_table" },
        "JNIHandles15_global_handles",
    ]
    .map(|name| variables(&jvm, name));
    let mut specimen = Specimen::of(&jvm);
    drop(jvm);

    let slots = specimen.core.rows(&["stack", "cashier"]);
    let local = only(&slots, "role", "order of checkout").address("address");
    assert!(specimen.mutate("a local", local, &WILD.to_le_bytes()));

    // The first block of global references.
    let storage = specimen.word(handles[0]);
    let block = if setup.jdk == 8 { storage } else { specimen.word(specimen.word(storage + 8) + 24) };
    assert!(specimen.mutate("a JNI global reference", block, &WILD.to_le_bytes()));
    if setup.jdk > 8 {
        assert!(specimen.mutate("a block of JNI global references", block, &[0; 528]));
    }

    let before = specimen.noticed;
    let tables: Vec<_> =
        tables.iter().map(|&variable| specimen.word(variable)).filter(|&table| table != 0).collect();
    for table in tables {
        let buckets = match setup.jdk {
            8 => specimen.word(table + 8),
            17 => specimen.word(specimen.word(table + 8)),
            _ => specimen.word(specimen.word(table + 16)),
        };
        let is_large = setup.jdk == 8
            || specimen.word(specimen.word(table + if setup.jdk == 17 { 8 } else { 16 }) + 16) == 65_536;
        // A table with few entries has some pages without any.
        for page in (0..20).take_while(|_| is_large) {
            specimen.mutate("a page of buckets", buckets + 4096 * page, &[0; 4096]);
            if specimen.noticed > before {
                return;
            }
        }
    }
    panic!("no page of the StringTable was missed");
}

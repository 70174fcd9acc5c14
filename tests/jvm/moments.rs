//! A busy JVM that knows its answers, stopped at random. Status 0 must mean right, and a live JVM must nearly
//! always give it.

use crate::harness::*;
use crate::heaps::ours;
use nix::sys::signal::Signal;
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

pub fn add(suite: &mut Suite) {
    suite.on("8,17,21,25,27", "moments::answers_are_right", answers_are_right);
    suite.on("8,25", "moments::wild_roots_are_reported", wild_roots_are_reported);
}

const FLAGS: &[&str] = &[
    "-Xmx24m",
    // So high up, a compressed reference is not its object's address.
    "-XX:HeapBaseMinAddress=8g",
    "-XX:-OmitStackTraceInFastThrow",
    "-Djdk.virtualThreadScheduler.parallelism=1",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=exclude,Moments::slow",
    "-XX:CompileCommand=dontinline,Moments::juggle",
    "-XX:CompileCommand=dontinline,Moments::fling",
    // Between safepoints, the JIT's own record of what it has inlined is approximate.
    "-XX:CompileCommand=dontinline,Moments::rethrow",
    "-XX:CompileCommand=dontinline,Yielders::descend",
];
const YIELDERS: u64 = 12;
/// 64 arrays of 1008 bytes, and the array of them.
const HOARD_BYTES: u64 = 64 * (16 + 1008) + 16 + 64 * 4;

/// The calls that each thread can be in, oldest first.
static POSSIBLE: LazyLock<BTreeMap<&str, Regex>> = LazyLock::new(|| {
    let platform = |calls| format!("^run (runWith )?run (step {calls})?$");
    let patterns = [
        ("load deoptimising", platform("(juggle (<init> .*)?)?")),
        ("load swapping", platform("(shuffle |peek )?")),
        ("load throwing", platform("(rethrow ((fling ){1,4}(<init> .*)?)?)?")),
        ("load passing", platform("(pass (relay (slow |nanoTime )?)?)?")),
        ("load unloading", platform(".*")),
        (
            "load yielding",
            r"^enter enter0 run run runWith run lambda\S+ work ((descend ){1,4}(yield .*)?)?$".into(),
        ),
    ];
    patterns.into_iter().map(|(name, pattern)| (name, Regex::new(&pattern).unwrap())).collect()
});

/// How many times a JVM is stopped.
pub fn count(in_short_form: u64) -> u64 {
    std::env::var("HSINSPECT_MOMENTS").map_or(in_short_form, |count| count.parse().unwrap())
}

fn wait_for(moment: u64) {
    std::thread::sleep(Duration::from_micros(2000 + moment * 1370 % 9000));
}

#[derive(Clone, Copy, Debug)]
enum Question {
    LiveObjects,
    RetainedSize,
    Stacks,
}

const QUESTIONS: [Question; 3] = [Question::LiveObjects, Question::RetainedSize, Question::Stacks];

#[derive(Debug, Default)]
struct Tally {
    right: u64,
    incomplete: u64,
    wrong: Vec<String>,
}

impl Tally {
    /// `inside` names methods that are known to be running.
    fn ask(&mut self, jvm: &Jvm, question: Question, inside: &[String]) {
        let outcome = jvm.live().run(match question {
            Question::LiveObjects => &["histo", "--live", "--json"],
            Question::RetainedSize => &["retained", "Moments.HOARD", "--json"],
            Question::Stacks => &["threads", "--grep", "^load ", "--json"],
        });
        let fault = match outcome.status {
            0 => fault(jvm, question, &outcome.rows(), inside),
            // In a collection, even the path to an object may be lost.
            _ if outcome.stderr.contains("the JVM was in ") => return self.incomplete += 1,
            3 if outcome.stderr.contains("it was stopped ") => return self.incomplete += 1,
            status => Some(format!("a false alarm, status {status}: {}", outcome.stderr)),
        };
        let Some(fault) = fault else { return self.right += 1 };
        // A stopped JVM is still at the moment that shows the fault, which may not come again.
        let kept = format!("{}/moment-{}-{}", env!("CARGO_TARGET_TMPDIR"), jvm.setup.jdk, self.wrong.len());
        jvm.live().run(&["snapshot", &kept, "--force"]);
        self.wrong.push(format!("{question:?}: {fault} (see {kept})"));
    }
}

fn yielders(setup: &Setup) -> u64 {
    if setup.jdk >= 21 { YIELDERS } else { 0 }
}

fn fault(jvm: &Jvm, question: Question, rows: &[Value], inside: &[String]) -> Option<String> {
    let differs = |found: u64, known: u64| (found != known).then(|| format!("{found} in place of {known}"));
    match question {
        Question::LiveObjects => differs(ours(rows)["Moments$Parcel"].0, jvm.number("parcels")),
        Question::RetainedSize => differs(rows[0].number("retained"), HOARD_BYTES),
        Question::Stacks => {
            let mut all = String::new();
            for thread in rows {
                let frames = thread.list("frames").iter().rev();
                let calls: String = frames.map(|frame| format!("{} ", frame.text("method"))).collect();
                if !POSSIBLE[thread.text("name")].is_match(&calls) {
                    return Some(format!("{} is in {calls}: {}", thread["name"], thread["frames"][0]));
                }
                all += &calls;
            }
            match inside.iter().find(|method| !all.contains(&format!(" {method} "))) {
                Some(method) => Some(format!("no thread is in {method}")),
                None => differs(rows.len() as u64, POSSIBLE.len() as u64 - 1 + yielders(&jvm.setup)),
            }
        }
    }
}

/// The methods that a stopped JVM says it is in.
fn inside(jvm: &Jvm) -> Vec<String> {
    let outcome = jvm.live().run(&["inspect", "Moments.INSIDE", "--json"]);
    if outcome.status != 0 {
        return Vec::new();
    }
    let rows = outcome.rows();
    let set = rows[0].list("fields").iter().filter(|field| field["value"].as_bool().unwrap());
    set.map(|field| field.text("name").into()).collect()
}

fn answers_are_right(setup: &Setup) {
    let jvm = Jvm::start(&setup.with(FLAGS), &format!("Moments {}", yielders(setup)));
    let moments = count(21);
    let mut stopped = Tally::default();
    let mut live = Tally::default();
    for moment in 0..moments {
        // A JVM that is already stopped cannot be tried again, so it is as good as a core.
        wait_for(moment);
        jvm.stop();
        let inside = inside(&jvm);
        for question in QUESTIONS {
            stopped.ask(&jvm, question, &inside);
        }
        jvm.signal(Signal::SIGCONT);
        wait_for(moment);
        live.ask(&jvm, QUESTIONS[moment as usize % QUESTIONS.len()], &[]);
    }
    eprintln!("JDK {}, {moments} moments: stopped {stopped:?}; live {live:?}", setup.jdk);
    assert!(
        stopped.wrong.is_empty() && live.wrong.is_empty(),
        "stopped: {:?}; live: {:?}",
        stopped.wrong,
        live.wrong
    );
    assert!(stopped.right > 0 && live.right * 100 >= moments * 95);
}

fn wild_roots_are_reported(setup: &Setup) {
    let core = Jvm::start(setup, "Hello").core();
    core.text(&["histo", "--live"]);
    let slots = core.rows(&["stack", "main"]);
    let builder = only(&slots, "role", "sb of main");
    core.poke(builder.address("address"), &0x1234_5678_9ab0_u64.to_le_bytes());
    for command in [&["histo", "--live"][..], &["leaks"], &["check"]] {
        let outcome = core.run(command);
        assert_ne!(outcome.status, 0);
        assert_has(&(outcome.stdout + &outcome.stderr), "123456789ab0, which is no object");
    }
}

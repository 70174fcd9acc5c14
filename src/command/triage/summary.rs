//! `summary`: one screen of triage. It holds no text from the heap, and no argument or property, unless asked to.

use super::crash;
use crate::analysis::hotspot::crash::Cause;
use crate::command::graph::leaks;
use crate::command::heap::universe;
use crate::command::render::frames::FrameRow;
use crate::command::render::output::Out;
use crate::command::thread::deadlocks;
use crate::command::vm::info::Info;
use crate::command::vm::interned::Stats;
use crate::command::{Context, Needs, Run};
use crate::heap::Space;
use crate::model::{Image, Status, ThreadScope};
use crate::oops::{Java, StringTable};
use crate::stack::Stacks;
use crate::vm::{Class, Uptime};
use crate::{Result, Text};
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const SHOWN_FRAMES: usize = 4;
const SHOWN_DEADLOCKS: usize = 2;
/// The JVM grows its table at this load, so above it lookups are slower than they should be.
const CROWDED: f64 = 2.0;
const MANY_STRINGS: u64 = 500_000;

/// One screen of triage; the default
#[derive(Default, clap::Args)]
pub struct Args {
    /// Add the command line and its arguments, which may hold secrets
    #[arg(long)]
    pub sensitive: bool,
    /// On a live JVM too, copy the heap and look for leaks
    #[arg(long)]
    pub full: bool,
}

/// One line of the summary, or a few.
#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
    /// It deserves a look.
    pub is_alarming: bool,
    #[serde(skip)]
    data: Value,
    /// The commands that tell more.
    #[serde(skip)]
    next: &'static [&'static str],
}

fn section(title: &'static str, lines: Vec<String>, data: Value) -> Section {
    Section { title, lines, is_alarming: false, data, next: &[] }
}

impl Section {
    fn alarming(self, is_alarming: bool, next: &'static [&'static str]) -> Self {
        Self { is_alarming, next: if is_alarming { next } else { &[] }, ..self }
    }
}

type Gatherer = fn(&Args, &Context<'_>, &mut Out<'_>) -> Result<Section>;

/// Quick ones first. Each has the key under which JSON gives it.
const SECTIONS: [(&str, &str, Gatherer); 8] = [
    ("JVM", "jvm", Args::jvm),
    ("Cause", "crash", Args::cause),
    ("Heap", "heap", Args::heap),
    ("Direct", "direct_memory", Args::direct_memory),
    ("Threads", "threads", Args::threads),
    ("Strings", "strings", Args::strings),
    ("Leak", "leak", Args::leak),
    ("Health", "health", Args::health),
];

/// A number that a static field holds, itself or in an `AtomicLong`. Its name has changed between releases.
fn static_number<'a>(java: Java<'a>, class: Class<'a>, [name, old_name]: [&str; 2]) -> Result<u64> {
    let value = java.model_of(class).static_value(if class.find_field(name, true)?.is_some() {
        name
    } else {
        old_name
    })?;
    match (value.integer(), value.reference()) {
        (Some(number), _) => Ok(number as u64),
        (_, Some(atomic)) => Ok(java.object(atomic)?.integer("value")? as u64),
        // The class has not been initialised.
        (None, None) => Ok(0),
    }
}

impl Args {
    /// Whether the slow parts are wanted: always, unless the JVM would have to wait for them.
    fn is_thorough(&self, context: &Context<'_>) -> bool {
        self.full || context.jvm.target.is_file()
    }

    fn jvm(&self, context: &Context<'_>, _: &mut Out<'_>) -> Result<Section> {
        let (vm, info) = (context.jvm, Info::read(context.jvm)?);
        let uptime = vm.uptime();
        let up = uptime.map(|uptime| match uptime {
            Uptime::About(time) => format!(", up {}", HumanDuration(time)),
            Uptime::AtLeast(time) => format!(", up {} or more", HumanDuration(time)),
        });
        let uptime = if let Some(Uptime::About(time)) = uptime { Some(time.as_secs()) } else { None };
        let pid = info.pid.map(|pid| format!(", pid {pid}"));
        let facts = format!(
            "JDK {} ({}), {}, {}",
            info.java_version, info.vm_version, info.collector, info.architecture
        );
        let mut lines = vec![facts + &pid.unwrap_or_default() + &up.unwrap_or_default()];
        let mut data = json!({"java_version": info.java_version, "vm_version": info.vm_version, "collector": info.collector, "pid": info.pid, "uptime": uptime});
        if self.sensitive {
            lines.push(
                info.arguments.iter().chain(&info.command).map(Text::to_string).collect::<Vec<_>>().join(" "),
            );
            data["command"] = json!(lines[1]);
        }
        Ok(section("JVM", lines, data))
    }

    fn cause(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<Section> {
        let stacks = Stacks::new(context.java()?)?;
        let mut report = crash::Report::read(context, &stacks, false, out)?;
        // The VM's message may quote an exception's, which is the program's text.
        if report.cause == Cause::InternalError && !self.sensitive {
            report.message = report
                .message
                .map(|it| it.as_str().split(": ").take(2).collect::<Vec<_>>().join(": ").into());
        }
        // Where the VM ended itself, its own frames tell nothing.
        let skipped = if report.cause == Cause::Signal {
            0
        } else {
            report.frames.iter().position(|it| it.class.is_some()).unwrap_or(0)
        };
        let first_java = report.frames.iter().skip(skipped + SHOWN_FRAMES).find(|it| it.class.is_some());
        let top: Vec<_> = report.frames.iter().skip(skipped).take(SHOWN_FRAMES).collect();
        let extra = first_java.filter(|_| top.iter().all(|frame| frame.class.is_none()));
        let places: Vec<_> = top.into_iter().chain(extra).map(FrameRow::place).collect();
        let data = json!({"cause": report.cause, "signal": report.signal, "fault_address": report.fault_address, "message": report.message, "thread": report.thread, "frames": places});
        let lines = [report.headline()]
            .into_iter()
            .chain(places.iter().map(|place| format!("  at {place}")))
            .collect();
        Ok(section("Cause", lines, data)
            .alarming(![Cause::None, Cause::Killed].contains(&report.cause), &["crash"]))
    }

    fn heap(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<Section> {
        let spaces = Space::list(context.jvm)?;
        let used = if self.is_thorough(context) {
            universe::used(context, &spaces, out)?
        } else {
            spaces.iter().map(Space::used).collect()
        };
        let mut by_name = BTreeMap::<_, u64>::new();
        spaces
            .iter()
            .zip(used)
            .filter(|(_, used)| *used > 0)
            .for_each(|(space, used)| *by_name.entry(space.name).or_default() += used);
        let used: u64 = by_name.iter().filter(|(name, _)| **name != "perm").map(|(_, used)| used).sum();
        let most = context.jvm.flag_number("MaxHeapSize").unwrap_or(0).max(1) as u64;
        let parts: Vec<_> =
            by_name.iter().map(|(name, &used)| format!("{name} {}", HumanBytes(used))).collect();
        let line = format!(
            "{} of {} used ({}%): {}",
            HumanBytes(used),
            HumanBytes(most),
            100 * used / most,
            parts.join(", ")
        );
        Ok(section("Heap", vec![line], json!({"used": used, "max": most, "spaces": by_name}))
            .alarming(used > most / 4 * 3, &["histo --live"]))
    }

    fn direct_memory(&self, context: &Context<'_>, _: &mut Out<'_>) -> Result<Section> {
        let java = context.java()?;
        // The class is not loaded until the first buffer is made.
        let bits = java.classes.find("java.nio.Bits");
        let number = |names| bits.map_or(Ok(0), |bits| static_number(java, bits, names));
        let (bytes, buffers, most) = (
            number(["TOTAL_CAPACITY", "totalCapacity"])?,
            number(["COUNT", "count"])?,
            number(["MAX_MEMORY", "maxMemory"])?,
        );
        let limit = if most > 0 { format!(", of at most {}", HumanBytes(most)) } else { String::new() };
        let line = format!("{} in {} direct buffers{limit}", HumanBytes(bytes), HumanCount(buffers));
        let data = json!({"bytes": bytes, "buffers": buffers, "max": Some(most).filter(|&most| most > 0)});
        Ok(section("Direct", vec![line], data)
            .alarming(most > 0 && bytes > most / 4 * 3, &["objects java.nio.DirectByteBuffer --fields"]))
    }

    fn threads(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<Section> {
        let scope = if self.is_thorough(context) { ThreadScope::All } else { ThreadScope::Mounted };
        let threads = context.hotspot.threads(scope, &out.progress())?;
        let all: Vec<_> = (0..threads.count()).map(|index| threads.thread(index)).collect();
        let cycles = deadlocks::among(context, &*threads)?;
        let (blocked, virtuals) = (
            all.iter().filter(|it| it.status == Status::Blocked).count(),
            all.iter().filter(|it| it.is_virtual).count(),
        );
        let counts = format!(
            "{} platform{}, {blocked} blocked",
            all.len() - virtuals,
            if virtuals > 0 { format!(" and {virtuals} virtual") } else { String::new() }
        );
        let mut lines = vec![format!(
            "{counts}; {}",
            if cycles.is_empty() { "no deadlock".into() } else { format!("{} DEADLOCK(S)", cycles.len()) }
        )];
        let names = |cycle: &deadlocks::Cycle| {
            cycle.threads.iter().take(6).map(|name| name.quoted(40)).collect::<Vec<_>>().join(" <-> ")
        };
        lines.extend(cycles.iter().take(SHOWN_DEADLOCKS).map(|cycle| format!("  {}", names(cycle))));
        let data = json!({"platform": all.len() - virtuals, "virtual": virtuals, "blocked": blocked, "deadlocks": cycles.iter().map(|it| &it.threads).collect::<Vec<_>>()});
        Ok(section("Threads", lines, data).alarming(!cycles.is_empty(), &["deadlocks"]))
    }

    fn strings(&self, context: &Context<'_>, _: &mut Out<'_>) -> Result<Section> {
        let table = StringTable::find(context.java()?)?;
        let (entries, buckets) =
            Stats::estimate(&table.tables[0], context.jvm.memory(), self.is_thorough(context))?;
        let is_oversized = entries > MANY_STRINGS || entries as f64 / f64::from(buckets) > CROWDED;
        let about = if self.is_thorough(context) { "" } else { "about " };
        let shared = table.shared_count();
        let archived =
            if shared > 0 { format!(", and {} from CDS", HumanCount(shared)) } else { String::new() };
        let line = format!(
            "{about}{} interned, in {} buckets{archived}{}",
            HumanCount(entries),
            HumanCount(buckets.into()),
            if is_oversized { ": OVERSIZED" } else { "" }
        );
        Ok(section(
            "Strings",
            vec![line],
            json!({"entries": entries, "shared": shared, "buckets": buckets, "oversized": is_oversized}),
        )
        .alarming(is_oversized, &["strings --stats --holders"]))
    }

    fn leak(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<Section> {
        if !self.is_thorough(context) {
            return Ok(Section {
                next: &["summary --full"],
                ..section(
                    "Leak",
                    vec!["not looked for: that needs a pause to copy the heap".into()],
                    Value::Null,
                )
            });
        }
        let (suspects, reachable) = leaks::find(context, out)?;
        let Some(top) = suspects.first() else {
            return Ok(section(
                "Leak",
                vec![format!("no suspect in the {} that is reachable", HumanBytes(reachable))],
                Value::Null,
            ));
        };
        let lines = top.to_string().lines().take(3).map(str::to_owned).collect();
        Ok(section("Leak", lines, json!(top)).alarming(top.suspect.retained > reachable / 3, &["leaks"]))
    }

    fn health(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<Section> {
        let problems = context.problems_so_far(out);
        let line = match (problems.first(), self.is_thorough(context)) {
            (Some(first), _) => {
                format!("INCOMPLETE: {first}{}", if problems.len() > 1 { ", and more" } else { "" })
            }
            (None, true) => "all memory that was needed is there, and the heap walks to its end".into(),
            (None, false) => "all that was read is in order".into(),
        };
        Ok(section("Health", vec![line], json!({"complete": problems.is_empty(), "problems": problems}))
            .alarming(!problems.is_empty(), &["check"]))
    }

    /// Gathers each section and shows it to `show`. One that fails says why, and the others go on.
    pub fn gather(
        &self,
        context: &Context<'_>,
        out: &mut Out<'_>,
        mut show: impl FnMut(&Section, &mut Out<'_>) -> Result<()>,
    ) -> Result<Vec<Section>> {
        let mut sections = Vec::new();
        for (title, _, gatherer) in SECTIONS {
            let outcome = gatherer(self, context, out).inspect_err(|cause| out.incomplete(cause.clone()));
            show(
                sections.push_mut(
                    outcome.unwrap_or_else(|cause| {
                        section(title, vec![format!("unknown: {cause}")], Value::Null)
                    }),
                ),
                out,
            )?;
        }
        Ok(sections)
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.full { Needs::Copy } else { Needs::Objects }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let sections = self.gather(context, out, |section, out| {
            let titles = [section.title].into_iter().chain(std::iter::repeat(""));
            titles
                .zip(&section.lines)
                .try_for_each(|(title, line)| out.text(format_args!("{title:<9}{line}")))?;
            Ok(out.sink.flush()?)
        })?;
        let next: Vec<_> = sections
            .iter()
            .flat_map(|it| it.next)
            .copied()
            .chain(["threads --group", "report FILE.html"])
            .collect();
        if !out.json {
            let target = &context.jvm.target;
            let name =
                target.core_path.as_deref().map_or(target.pid.unwrap_or(0).to_string().into(), Text::from);
            let name = shlex::try_quote(&name.to_string()).map_err(std::io::Error::other)?.into_owned();
            let titles = ["\nNext     "].into_iter().chain(std::iter::repeat("         "));
            return titles.zip(next).try_for_each(|(title, command)| {
                out.text(format_args!("{title}hsinspect {name} {command}"))
            });
        }
        // The JVM's own keys are at the top, where `info` has them.
        let mut all = sections[0].data.as_object().cloned().unwrap_or_default();
        all.extend(
            SECTIONS.iter().zip(sections).skip(1).map(|(&(_, key, _), section)| (key.into(), section.data)),
        );
        all.insert("next".into(), json!(next));
        out.row(&Value::from(all))
    }
}

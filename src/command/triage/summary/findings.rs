//! The findings of a summary: how each is made, what it says, and whether it deserves a look.

use crate::analysis::direct_memory::{DirectBuffer, DirectMemory};
use crate::analysis::graph::Locals;
use crate::analysis::hangs::{Deadlock, WaitGraph};
use crate::analysis::hotspot::crash::Cause;
use crate::analysis::hotspot::info::Info;
use crate::analysis::hotspot::{table_stats, usage};
use crate::analysis::leaks::{self, Leaks};
use crate::command::Context;
use crate::command::render::frames::{Detail, FrameRow};
use crate::command::render::leak::LeakRow;
use crate::command::render::output::Out;
use crate::command::triage::crash::CrashReport;
use crate::model::{Image, Status, ThreadScope};
use crate::oops::StringTable;
use crate::stack::Stacks;
use crate::target::Mapping;
use crate::vm::{Uptime, Vm};
use crate::{Addr, Result, Text};
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use std::collections::BTreeMap;

const SHOWN_FRAMES: usize = 4;
const SHOWN_DEADLOCKS: usize = 2;
const SHOWN_THREADS_OF_DEADLOCK: usize = 6;
const SHOWN_CHARACTERS_OF_NAME: usize = 40;
const SHOWN_LINES_OF_LEAK: usize = 3;
/// The JVM grows its table at this load, so above it lookups are slower than they should be.
const CROWDED: f64 = 2.0;
const MANY_STRINGS: u64 = 500_000;

pub trait Finding {
    const TITLE: &str;

    fn lines(&self) -> Vec<String>;

    fn advice(&self) -> Advice;
}

/// The command that tells more of a finding.
#[derive(Clone, Copy)]
pub enum Advice {
    None,
    Hint(&'static str),
    /// The finding deserves a look.
    Alarm(&'static str),
}

impl Advice {
    fn alarm_if(is_alarming: bool, command: &'static str) -> Self {
        if is_alarming { Self::Alarm(command) } else { Self::None }
    }
}

fn is_nearly_full(used: u64, limit: u64) -> bool {
    used > limit / 4 * 3
}

pub struct JvmFinding {
    pub info: Info,
    pub uptime: Option<Uptime>,
    /// The JVM's arguments and the program's, if they were asked for.
    pub command: Option<Text>,
}

impl JvmFinding {
    pub fn read(vm: &Vm, sensitive: bool) -> Result<Self> {
        let info = Info::read(vm)?;
        let mut command = None;
        if sensitive {
            let words: Vec<_> = info.arguments.iter().chain(&info.command).map(Text::as_str).collect();
            command = Some(words.join(" ").into());
        }
        Ok(Self { info, uptime: vm.uptime(), command })
    }
}

impl Finding for JvmFinding {
    const TITLE: &str = "JVM";

    fn lines(&self) -> Vec<String> {
        let Info { java_version, vm_version, collector, architecture, pid, .. } = &self.info;
        let mut line = format!("JDK {java_version} ({vm_version}), {collector}, {architecture}");
        if let Some(pid) = pid {
            line += &format!(", pid {pid}");
        }
        match self.uptime {
            Some(Uptime::About(time)) => line += &format!(", up {}", HumanDuration(time)),
            Some(Uptime::AtLeast(time)) => line += &format!(", up {} or more", HumanDuration(time)),
            None => {}
        }
        let mut lines = vec![line];
        if let Some(command) = &self.command {
            lines.push(command.to_string());
        }
        lines
    }

    fn advice(&self) -> Advice {
        Advice::None
    }
}

pub struct CrashFinding {
    pub cause: Cause,
    pub signal: Option<String>,
    pub fault_address: Option<Addr>,
    pub message: Option<Text>,
    pub thread: Option<Text>,
    /// Where its most telling frames are.
    pub places: Vec<String>,
    headline: String,
}

impl CrashFinding {
    pub fn read(context: &Context<'_>, sensitive: bool, out: &Out<'_>) -> Result<Self> {
        let stacks = Stacks::new(context.java()?)?;
        let mut report = CrashReport::read(context, &stacks, Detail { locals: false, native: true }, out)?;
        if report.cause == Cause::InternalError && !sensitive {
            report.message = report.message.as_ref().map(without_exception_text);
        }
        Ok(Self {
            headline: report.headline(),
            places: telling_frames(&report).into_iter().map(FrameRow::place).collect(),
            cause: report.cause,
            signal: report.signal,
            fault_address: report.fault_address,
            message: report.message,
            thread: report.thread,
        })
    }
}

/// After its own words and an exception's class, the VM's message may quote the program's text.
fn without_exception_text(message: &Text) -> Text {
    message.as_str().split(": ").take(2).collect::<Vec<_>>().join(": ").into()
}

/// The top frames and, if none of those is Java's, the first that is.
fn telling_frames<'r, 'a>(report: &'r CrashReport<'a>) -> Vec<&'r FrameRow<'a>> {
    let first_java = report.frames.iter().position(FrameRow::is_java);
    // Where the VM ended itself, its own frames tell nothing.
    let start = if report.cause == Cause::Signal { 0 } else { first_java.unwrap_or(0) };
    let mut frames: Vec<_> = report.frames.iter().skip(start).take(SHOWN_FRAMES).collect();
    if let Some(index) = first_java
        && index >= start + SHOWN_FRAMES
    {
        frames.push(&report.frames[index]);
    }
    frames
}

impl Finding for CrashFinding {
    const TITLE: &str = "Cause";

    fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.headline.clone()];
        lines.extend(self.places.iter().map(|place| format!("  at {place}")));
        lines
    }

    fn advice(&self) -> Advice {
        Advice::alarm_if(!matches!(self.cause, Cause::None | Cause::Killed), "crash")
    }
}

pub struct HeapFinding {
    pub used: u64,
    pub limit: u64,
    /// What is used of each kind of space.
    pub spaces: BTreeMap<&'static str, u64>,
}

impl HeapFinding {
    pub fn read(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<Self> {
        let all = if is_thorough {
            usage::exact(context.hotspot()?, &out.progress())?
        } else {
            usage::by_bounds(context.jvm()?)?
        };
        let mut spaces = BTreeMap::new();
        for usage in all.iter().filter(|usage| usage.used > 0) {
            *spaces.entry(usage.space.name).or_default() += usage.used;
        }
        let used = all.iter().filter(|usage| !usage.is_permanent()).map(|usage| usage.used).sum();
        Ok(Self { used, limit: usage::limit(context.jvm()?).unwrap_or(0).max(1), spaces })
    }
}

impl Finding for HeapFinding {
    const TITLE: &str = "Heap";

    fn lines(&self) -> Vec<String> {
        let parts: Vec<_> =
            self.spaces.iter().map(|(name, &used)| format!("{name} {}", HumanBytes(used))).collect();
        let percent = 100 * self.used / self.limit;
        let used = HumanBytes(self.used);
        vec![format!("{used} of {} used ({percent}%): {}", HumanBytes(self.limit), parts.join(", "))]
    }

    fn advice(&self) -> Advice {
        Advice::alarm_if(is_nearly_full(self.used, self.limit), "histo --live")
    }
}

pub fn direct_memory(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<DirectMemory> {
    let mut direct = DirectMemory::read(context.objects()?)?;
    if is_thorough {
        let progress = out.progress();
        let tree = context.graph(&progress)?.dominators(Locals::Fallback)?;
        let target = &context.jvm()?.target;
        // JNI also wraps mapped files, such as the JDK's `lib/modules`.
        let counts = |buffer: &DirectBuffer| {
            tree.node(buffer.object).is_some()
                && target.mapping_at(buffer.range.start).is_none_or(Mapping::is_anonymous)
        };
        direct.add_untracked(context.hotspot()?, counts, &progress)?;
    }
    Ok(direct)
}

impl Finding for DirectMemory {
    const TITLE: &str = "Direct";

    fn lines(&self) -> Vec<String> {
        let mut line = format!("{} in {} direct buffers", HumanBytes(self.bytes), HumanCount(self.buffers));
        if let Some(limit) = self.limit {
            line += &format!(", of at most {}", HumanBytes(limit));
        }
        vec![line]
    }

    fn advice(&self) -> Advice {
        let is_alarming = self.limit.is_some_and(|limit| is_nearly_full(self.bytes, limit));
        Advice::alarm_if(is_alarming, "objects java.nio.DirectByteBuffer --fields")
    }
}

#[derive(Default)]
pub struct ThreadsFinding {
    pub platform_threads: usize,
    pub virtual_threads: usize,
    pub blocked: usize,
    pub deadlocks: Vec<Deadlock>,
}

impl ThreadsFinding {
    pub fn read(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<Self> {
        let scope = if is_thorough { ThreadScope::All } else { ThreadScope::Mounted };
        let threads = context.hotspot()?.threads(scope, &out.progress())?;
        let mut finding = Self::default();
        for index in 0..threads.count() {
            let thread = threads.thread(index);
            finding.platform_threads += usize::from(!thread.is_virtual);
            finding.virtual_threads += usize::from(thread.is_virtual);
            finding.blocked += usize::from(thread.status == Status::Blocked);
        }
        finding.deadlocks = WaitGraph::read(context.objects()?, &*threads)?.deadlocks()?;
        Ok(finding)
    }
}

impl Finding for ThreadsFinding {
    const TITLE: &str = "Threads";

    fn lines(&self) -> Vec<String> {
        let mut counts = format!("{} platform", self.platform_threads);
        if self.virtual_threads > 0 {
            counts += &format!(" and {} virtual", self.virtual_threads);
        }
        let verdict = match self.deadlocks.len() {
            0 => "no deadlock".into(),
            count => format!("{count} DEADLOCK(S)"),
        };
        let mut lines = vec![format!("{counts}, {} blocked; {verdict}", self.blocked)];
        for deadlock in self.deadlocks.iter().take(SHOWN_DEADLOCKS) {
            let shown = deadlock.threads.iter().take(SHOWN_THREADS_OF_DEADLOCK);
            let names: Vec<_> = shown.map(|name| name.quoted(SHOWN_CHARACTERS_OF_NAME)).collect();
            lines.push(format!("  {}", names.join(" <-> ")));
        }
        lines
    }

    fn advice(&self) -> Advice {
        Advice::alarm_if(!self.deadlocks.is_empty(), "deadlocks")
    }
}

pub struct StringsFinding {
    pub entries: u64,
    pub buckets: u32,
    /// The entries of the CDS archives.
    pub shared: u64,
    is_exact: bool,
}

impl StringsFinding {
    pub fn read(context: &Context<'_>, is_exact: bool) -> Result<Self> {
        let table = StringTable::find(context.java()?)?;
        let own = &table.tables[0];
        let memory = context.jvm()?.memory();
        let entries = if is_exact {
            table_stats::count_entries(own, memory)?
        } else {
            table_stats::estimate_entries(own, memory)?
        };
        Ok(Self { entries, buckets: own.buckets(), shared: table.shared_count(), is_exact })
    }

    pub fn is_oversized(&self) -> bool {
        self.entries > MANY_STRINGS || self.entries as f64 / f64::from(self.buckets) > CROWDED
    }
}

impl Finding for StringsFinding {
    const TITLE: &str = "Strings";

    fn lines(&self) -> Vec<String> {
        let about = if self.is_exact { "" } else { "about " };
        let buckets = HumanCount(self.buckets.into());
        let mut line = format!("{about}{} interned, in {buckets} buckets", HumanCount(self.entries));
        if self.shared > 0 {
            line += &format!(", and {} from CDS", HumanCount(self.shared));
        }
        if self.is_oversized() {
            line += ": OVERSIZED";
        }
        vec![line]
    }

    fn advice(&self) -> Advice {
        Advice::alarm_if(self.is_oversized(), "strings --stats --holders")
    }
}

pub enum LeakFinding {
    NotSearched,
    Searched(Leaks),
}

impl LeakFinding {
    pub fn read(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<Self> {
        if !is_thorough {
            return Ok(Self::NotSearched);
        }
        let progress = out.progress();
        Ok(Self::Searched(leaks::find(&context.graph(&progress)?)?))
    }
}

impl Finding for LeakFinding {
    const TITLE: &str = "Leak";

    fn lines(&self) -> Vec<String> {
        let Self::Searched(leaks) = self else {
            return vec!["not looked for: that needs a pause to copy the heap".into()];
        };
        match LeakRow::all(leaks).next() {
            Some(largest) => {
                largest.to_string().lines().take(SHOWN_LINES_OF_LEAK).map(str::to_owned).collect()
            }
            None => vec![format!("no suspect in the {} that is reachable", HumanBytes(leaks.reachable))],
        }
    }

    fn advice(&self) -> Advice {
        let Self::Searched(leaks) = self else { return Advice::Hint("summary --full") };
        let is_large = leaks.suspects.first().is_some_and(|largest| largest.retained > leaks.reachable / 3);
        Advice::alarm_if(is_large, "leaks")
    }
}

/// What spoilt the other findings.
pub struct Health {
    pub problems: Vec<String>,
    pub is_thorough: bool,
}

impl Finding for Health {
    const TITLE: &str = "Health";

    fn lines(&self) -> Vec<String> {
        vec![match &self.problems[..] {
            [] if self.is_thorough => {
                "all memory that was needed is there, and the heap walks to its end".into()
            }
            [] => "all that was read is in order".into(),
            [only] => format!("INCOMPLETE: {only}"),
            [first, ..] => format!("INCOMPLETE: {first}, and more"),
        }]
    }

    fn advice(&self) -> Advice {
        Advice::alarm_if(!self.problems.is_empty(), "check")
    }
}

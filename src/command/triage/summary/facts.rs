//! The plain facts of a summary: how each is read, and what it says.

use crate::analysis::direct_memory::{DirectBuffer, DirectMemory};
use crate::analysis::graph::Locals;
use crate::analysis::hangs::{Deadlock, Hang, WaitGraph};
use crate::analysis::hotspot::footprint::{AreaUsage, Footprint};
use crate::analysis::hotspot::info::Info;
use crate::analysis::hotspot::native_holders::NativeHolder;
use crate::analysis::hotspot::{stalls, table_stats, usage};
use crate::analysis::leaks::{Leaks, SuspectArea};
use crate::command::Context;
use crate::command::render::leak::LeakRow;
use crate::command::render::output::{Or, Out};
use crate::model::heap_dump::HeapDump;
use crate::model::hotspot::ThreadList;
use crate::model::{Image, Status, ThreadScope, Threads};
use crate::oops::StringTable;
use crate::target::Mapping;
use crate::vm::{Uptime, Vm};
use crate::{Result, Text};
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use std::collections::BTreeMap;

/// The JVM grows its table at this load, so above it lookups are slower than they should be.
const CROWDED: f64 = 2.0;
const MANY_STRINGS: u64 = 500_000;

pub trait Fact {
    const TITLE: &str;

    fn lines(&self) -> Vec<String>;
}

pub struct JvmFact {
    pub info: Info,
    pub uptime: Option<Uptime>,
    /// The JVM's arguments and the program's, if they were asked for.
    pub command: Option<Text>,
}

impl JvmFact {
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

impl Fact for JvmFact {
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
}

pub struct HeapFact {
    pub used: u64,
    /// A dump does not record it.
    pub limit: Option<u64>,
    /// What is used of each kind of space.
    pub spaces: BTreeMap<&'static str, u64>,
}

impl HeapFact {
    pub fn read(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<Self> {
        if let Some(census) = context.image.census() {
            return Ok(Self {
                used: census.iter().map(|&(_, bytes)| bytes).sum(),
                limit: None,
                spaces: BTreeMap::new(),
            });
        }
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
        Ok(Self { used, limit: usage::limit(context.jvm()?).filter(|&limit| limit > 0), spaces })
    }
}

impl Fact for HeapFact {
    const TITLE: &str = "Heap";

    fn lines(&self) -> Vec<String> {
        let parts: Vec<_> =
            self.spaces.iter().map(|(name, &used)| format!("{name} {}", HumanBytes(used))).collect();
        let used = HumanBytes(self.used);
        vec![match self.limit {
            Some(limit) => format!(
                "{used} of {} used ({}%): {}",
                HumanBytes(limit),
                100 * self.used / limit,
                parts.join(", ")
            ),
            None => format!("{used} used"),
        }]
    }
}

pub fn direct_memory(context: &Context<'_>, is_thorough: bool, out: &Out<'_>) -> Result<DirectMemory> {
    let mut direct = DirectMemory::read(context.objects()?)?;
    if is_thorough {
        let progress = out.progress();
        let tree = context.graph(&progress)?.dominators(Locals::Fallback)?;
        // JNI also wraps mapped files, such as the JDK's `lib/modules`. A dump does not tell those apart.
        if context.dump().is_none() {
            let target = &context.jvm()?.target;
            let counts = |buffer: &DirectBuffer| {
                tree.node(buffer.object).is_some()
                    && target.mapping_at(buffer.range.start).is_none_or(Mapping::is_anonymous)
            };
            direct.add_untracked(context.image, counts, &progress)?;
        }
    }
    Ok(direct)
}

impl Fact for DirectMemory {
    const TITLE: &str = "Direct";

    fn lines(&self) -> Vec<String> {
        let mut line = format!("{} in {} direct buffers", HumanBytes(self.bytes), HumanCount(self.buffers));
        if let Some(limit) = self.limit {
            line += &format!(", of at most {}", HumanBytes(limit));
        }
        if !self.has_untracked {
            line += "; any without a cleaner, as Netty's, are not counted";
        }
        vec![line]
    }
}

#[derive(Default)]
pub struct ThreadsFact {
    pub platform_threads: usize,
    pub virtual_threads: usize,
    pub blocked: usize,
    /// `None` for a dump, which has no locks.
    pub deadlocks: Option<Vec<Deadlock>>,
    pub hangs: Vec<Hang>,
}

impl ThreadsFact {
    pub fn read(context: &Context<'_>, out: &Out<'_>) -> Result<Self> {
        if context.dump().is_some() {
            return Ok(Self::count(&*context.image.threads(ThreadScope::All, &out.progress())?));
        }
        let threads = ThreadList::new(context.hotspot()?, ThreadScope::All, &out.progress())?;
        let graph = WaitGraph::read(context.objects()?, &threads)?;
        let hangs = stalls::all_hangs(context.hotspot()?, &threads, &graph)?;
        Ok(Self { deadlocks: Some(graph.deadlocks()?), hangs, ..Self::count(&threads) })
    }

    fn count(threads: &dyn Threads) -> Self {
        let mut counts = Self::default();
        for thread in (0..threads.count()).map(|index| threads.thread(index)) {
            counts.platform_threads += usize::from(!thread.is_virtual);
            counts.virtual_threads += usize::from(thread.is_virtual);
            counts.blocked += usize::from(thread.status == Status::Blocked);
        }
        counts
    }
}

impl Fact for ThreadsFact {
    const TITLE: &str = "Threads";

    fn lines(&self) -> Vec<String> {
        let mut counts = format!("{} platform", self.platform_threads);
        if self.virtual_threads > 0 {
            counts += &format!(" and {} virtual", self.virtual_threads);
        }
        let verdict = match self.deadlocks.as_ref().map(Vec::len) {
            None => String::new(),
            Some(0) => "; no deadlock".into(),
            Some(count) => format!("; {count} DEADLOCK(S)"),
        };
        vec![format!("{counts}, {} blocked{verdict}", self.blocked)]
    }
}

pub struct DumpFact {
    description: String,
    pub is_of_exhaustion: bool,
}

impl DumpFact {
    pub fn read(dump: &HeapDump, out: &Out<'_>) -> Result<Self> {
        // In the dump that the JVM writes at the error, a made-up constructor marks the thread that met it.
        let threads = dump.threads(ThreadScope::Mounted, &out.progress())?;
        let is_throwing = |index| {
            threads
                .stack(index)
                .calls
                .first()
                .is_some_and(|top| top.method.class_name().as_str() == "java.lang.OutOfMemoryError")
        };
        let time = dump.time().map(|time| time.strftime("%F %T UTC").to_string());
        Ok(Self {
            description: format!("HPROF heap dump of {}", Or(&time, "an unknown time")),
            is_of_exhaustion: (0..threads.count()).any(is_throwing),
        })
    }
}

impl Fact for DumpFact {
    const TITLE: &str = "Source";

    fn lines(&self) -> Vec<String> {
        vec![self.description.clone()]
    }
}

/// Who has most of the heap, and of native memory.
pub struct HoldersFact {
    pub leaks: Leaks,
    native: Option<NativeHolder>,
}

impl HoldersFact {
    pub fn read(context: &Context<'_>, out: &Out<'_>) -> Result<Self> {
        let (leaks, native) = context.leaks(true, out)?;
        Ok(Self { leaks, native: native.into_iter().next() })
    }

    pub fn largest_in_heap(&self) -> Option<LeakRow<'_>> {
        LeakRow::all(&self.leaks).find(|row| row.suspect.area != SuspectArea::Native)
    }
}

impl Fact for HoldersFact {
    const TITLE: &str = "Largest";

    fn lines(&self) -> Vec<String> {
        let reachable = HumanBytes(self.leaks.reachable);
        let heap = match self.largest_in_heap() {
            Some(LeakRow { suspect, .. }) => format!(
                "in the heap: {} of {reachable} live, held by {}",
                HumanBytes(suspect.retained),
                suspect.holder
            ),
            None => format!("in the heap: no one holder has much of the {reachable} that is live"),
        };
        let native = self
            .native
            .iter()
            .map(|it| format!("in native memory: {}, held by {}", HumanBytes(it.bytes), it.holder));
        [heap].into_iter().chain(native).collect()
    }
}

pub struct MemoryFact {
    pub areas: Vec<AreaUsage>,
}

impl MemoryFact {
    pub fn read(context: &Context<'_>) -> Result<Self> {
        Ok(Self { areas: Footprint::read(context.jvm()?)?.usage()? })
    }

    pub fn resident(&self) -> u64 {
        self.areas.iter().filter_map(|it| it.resident).sum()
    }
}

impl Fact for MemoryFact {
    const TITLE: &str = "RSS";

    fn lines(&self) -> Vec<String> {
        const SHOWN_AREAS: usize = 4;
        let mut areas: Vec<_> = self.areas.iter().filter_map(|it| Some((it.resident?, it.area))).collect();
        areas.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
        let parts: Vec<_> = areas
            .iter()
            .take(SHOWN_AREAS)
            .map(|&(bytes, area)| format!("{area} {}", HumanBytes(bytes)))
            .collect();
        let about = if self.areas.iter().all(|it| it.exact) { "" } else { "about " };
        vec![format!("{about}{}: {}", HumanBytes(self.resident()), parts.join(", "))]
    }
}

pub struct StringsFact {
    pub entries: u64,
    pub buckets: u32,
    /// The entries of the CDS archives.
    pub shared: u64,
    is_exact: bool,
}

impl StringsFact {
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

impl Fact for StringsFact {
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
}

/// What spoilt the other facts.
pub struct Health {
    pub problems: Vec<String>,
    pub is_thorough: bool,
}

impl Fact for Health {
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
}

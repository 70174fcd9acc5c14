//! The sections of the page, below its findings.

use super::parts::{self, bytes, count, share, table, text};
use crate::analysis::hotspot::table_stats::TableStats;
use crate::analysis::hotspot::{census, usage};
use crate::analysis::{duplicates, histogram, loaders, properties};
use crate::command::Context;
use crate::command::render::census::CensusRow;
use crate::command::render::duplicate::DuplicateRow;
use crate::command::render::frames::Detail;
use crate::command::render::leak::{LeakRow, readable};
use crate::command::render::output::{Or, Out};
use crate::command::render::thread::{self, ThreadRow};
use crate::command::render::thread_rows::ThreadRows;
use crate::command::triage::summary::Facts;
use crate::layout::Lock;
use crate::oops::StringTable;
use crate::{Result, Text};
use indicatif::{HumanBytes, HumanCount};
use maud::{Markup, html};
use rustc_hash::FxHashSet;

const MOST_REGIONS: usize = 1 << 14;
const MOST_DUPLICATES: usize = 200;

pub struct Sections<'s, 'a, 'o> {
    pub context: &'s Context<'a>,
    pub facts: &'s Facts,
    pub out: &'s Out<'o>,
}

impl Sections<'_, '_, '_> {
    /// Each title, and its body or why there is none.
    pub fn all(&self, sensitive: bool) -> Vec<(&'static str, Result<Markup>)> {
        let Facts { threads, holders, memory, .. } = self.facts;
        let mut all = Vec::new();
        if let Some(hangs @ [_, ..]) = threads.as_ref().map(|threads| &threads.hangs[..]) {
            all.push(("Who waits for whom", Ok(html! { @for hang in hangs { (parts::wait_graph(hang)) } })));
        }
        if let Some(memory) = memory {
            let table =
                table(["Area", "Resident", "Used", "Reserved", "Limit"], &memory.areas, "memory", |it| {
                    [
                        share(it.area, it.resident.unwrap_or(0), memory.resident()),
                        bytes(it.resident),
                        bytes(it.used),
                        bytes(it.reserved),
                        bytes(it.limit),
                    ]
                });
            all.push(("Memory map", Ok(table)));
        }
        if let Some(holders) = holders {
            let rows: Vec<_> = LeakRow::all(&holders.leaks).collect();
            all.push((
                "Largest holders",
                Ok(table(["Bytes", "Holder"], &rows, "leaks", |it| [bytes(it.suspect.bytes()), text(it)])),
            ));
        }
        all.extend([
            ("Retained sizes", self.treemap()),
            ("Class histogram", self.histogram()),
            ("Class loaders", self.loaders()),
            ("Threads", self.threads(Detail::default())),
        ]);
        if self.context.dump().is_none() {
            all.extend([
                ("Last collections", self.collections()),
                ("Heap regions", self.regions()),
                ("StringTable", self.string_table()),
                ("Headers", self.headers()),
            ]);
        }
        if sensitive {
            all.extend([
                ("Properties", self.properties()),
                ("Duplicate strings", self.duplicates()),
                ("Locals", self.threads(Detail { locals: true, native: false })),
            ]);
        }
        all
    }

    fn treemap(&self) -> Result<Markup> {
        let (blocks, reachable) = self.context.graph(&self.out.progress())?.treemap()?;
        Ok(html! {
            p { "The dominator tree. Click a block or press Enter to go in; the trail or Escape leads out. \
                 Small objects are grouped by class, and weighed by a sample." }
            div.tree { (parts::tree(&format!("All that is reachable, {}", HumanBytes(reachable)), reachable, &blocks, true)) }
        })
    }

    fn histogram(&self) -> Result<Markup> {
        let mut lines = histogram::by_class(self.context.image, None, &self.out.progress())?
            .lines(self.context.objects()?)?;
        lines.retain(|line| line.is_program);
        Ok(table(["Bytes", "Instances", "Class"], &lines, "histo", |line| {
            [
                bytes(line.count.bytes),
                count(line.count.instances),
                share(readable(&line.name), line.count.bytes, lines[0].count.bytes),
            ]
        }))
    }

    fn loaders(&self) -> Result<Markup> {
        let all = loaders::with_holders(&self.context.graph(&self.out.progress())?)?;
        Ok(table(
            ["Loader", "State", "Classes", "Metaspace", "Retained", "Source", "Held by"],
            &all,
            "loaders",
            |it| {
                [
                    text(Or(&it.class, "bootstrap")),
                    text(it.state()),
                    count(it.classes),
                    bytes(it.metaspace),
                    bytes(it.retained),
                    text(Or(&it.source, "")),
                    text(Or(&it.holder, "")),
                ]
            },
        ))
    }

    /// Threads with equal stacks are folded, unless their locals are wanted. The blocked come first.
    fn threads(&self, detail: Detail) -> Result<Markup> {
        let threads = ThreadRows::list(self.context, detail, &self.out.progress())?;
        if detail.locals {
            let rows: Vec<_> =
                (0..threads.count().min(parts::MOST_STACKS)).map(|index| threads.read(index)).collect();
            self.out.lost(rows.iter().filter_map(ThreadRow::complaint));
            return Ok(parts::stacks(&rows, threads.count()));
        }
        let mut groups = thread::groups(
            threads.count(),
            |index| Some(threads.read(index)),
            self.context.objects()?.problems(),
        )?;
        let hangs = self.facts.threads.iter().flat_map(|threads| &threads.hangs);
        let involved: FxHashSet<_> =
            hangs.flat_map(|hang| hang.threads.iter().chain(&hang.culprits)).collect();
        groups.sort_by_cached_key(|group| !group.names().iter().any(|name| involved.contains(name)));
        Ok(parts::stacks(&groups, groups.len()))
    }

    fn collections(&self) -> Result<Markup> {
        let vm = self.context.jvm()?;
        if !vm.flag_is_on("LogEvents") {
            return Ok(html! { p { "The JVM ran with -XX:-LogEvents." } });
        }
        let mut events = vm.events()?;
        events.retain(|event| event.is_of_heap());
        Ok(table(["Second", "The heap before or after"], &events, "events", |event| {
            let lines = event.message.as_str().lines().map(Text::from);
            [
                html! { td data-number=(event.time) { (format!("{:.3}", event.time)) } },
                html! { td { pre { @for line in lines { (line.to_string()) "\n" } } } },
            ]
        }))
    }

    fn regions(&self) -> Result<Markup> {
        let spaces = usage::exact(self.context.hotspot()?, &self.out.progress())?;
        let mut kinds = std::collections::BTreeMap::<&str, [u64; 3]>::new();
        for it in &spaces {
            let [regions, used, capacity] = kinds.entry(it.space.name).or_default();
            (*regions, *used, *capacity) = (*regions + 1, *used + it.used, *capacity + it.capacity);
        }
        let kinds = Vec::from_iter(kinds);
        let colour =
            |name| format!("hsl({} 55% 55%)", 210 + 97 * kinds.partition_point(|&(kind, _)| kind < name));
        Ok(html! {
            (table(["Kind", "Count", "Used", "Capacity"], &kinds, "universe", |&(name, [regions, used, capacity])| {
                [html! { td { span style={ "color:" (colour(name)) } { "■ " } (name) } }, count(regions), bytes(used), bytes(capacity)]
            }))
            @if spaces.len() <= MOST_REGIONS {
                div.spaces { @for it in &spaces {
                    div title={ (it.space.name) ": " (HumanBytes(it.used).to_string()) }
                        style={ "background:linear-gradient(90deg," (colour(it.space.name)) " " (100 * it.used / it.capacity.max(1)) "%,#8885 0)" } {}
                } }
            }
        })
    }

    /// Without its prefixes, which are text from the heap.
    fn string_table(&self) -> Result<Markup> {
        let stats = TableStats::gather(&StringTable::find(self.context.java()?)?)?;
        let chains = Vec::from_iter(stats.chains);
        Ok(html! {
            p { (format!("{} entries in {} buckets.", HumanCount(stats.entries), HumanCount(stats.buckets.into()))) }
            (table(["Chain length", "Buckets", "Share"], &chains, "strings --stats", |&(length, buckets)| {
                [count(length as u64), count(buckets), share("", buckets, stats.buckets.into())]
            }))
        })
    }

    fn headers(&self) -> Result<Markup> {
        let censuses = census::take(self.context.hotspot()?, &self.out.progress())?;
        let rows = CensusRow::all(self.context.java()?, &censuses, &[])?;
        Ok(table(["Locked", "Inflated", "Hashed", "Instances", "Class"], &rows, "headers", |it| {
            [
                count(it.locked()),
                count(it.census.with(Lock::Inflated)),
                count(it.census.hashed),
                count(it.census.instances()),
                text(readable(it.class)),
            ]
        }))
    }

    fn properties(&self) -> Result<Markup> {
        let all = properties::read(self.context.objects()?)?;
        Ok(table(["Name", "Value"], &all, "properties", |it| [text(&it.name), text(&it.value)]))
    }

    fn duplicates(&self) -> Result<Markup> {
        let objects = self.context.objects()?;
        let all = duplicates::find(self.context.image, self.context.live(self.out)?, &self.out.progress())?;
        let rows: Vec<_> =
            all.iter().take(MOST_DUPLICATES).map(|duplicate| DuplicateRow::new(objects, duplicate)).collect();
        Ok(html! {
            p { "The " (rows.len()) " that waste most, of " (all.len()) "." }
            (table(["Wasted", "Copies", "Text"], &rows, "duplicates", |it| [bytes(it.wasted), count(it.copies), text(it.value.quoted(200))]))
        })
    }
}

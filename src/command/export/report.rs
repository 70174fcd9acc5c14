//! `report`: the facts go into the page as JSON, and its script draws them.

use crate::analysis::duplicates;
use crate::analysis::graph::Locals;
use crate::analysis::hangs::Deadlock;
use crate::analysis::histogram;
use crate::analysis::hotspot::census;
use crate::analysis::hotspot::table_stats::TableStats;
use crate::analysis::hotspot::thread_dump;
use crate::analysis::hotspot::usage::{self, SpaceUsage};
use crate::analysis::properties::{self, Property};
use crate::analysis::retained::Treemap;
use crate::command::args::destination::Destination;
use crate::command::render::census::CensusRow;
use crate::command::render::duplicate::DuplicateRow;
use crate::command::render::frames::Detail;
use crate::command::render::histogram::HistogramRow;
use crate::command::render::leak::LeakRow;
use crate::command::render::output::Out;
use crate::command::render::thread::{self, ThreadRow};
use crate::command::triage::summary::{self, Section, Summary};
use crate::command::{Context, Needs, Run};
use crate::model::Image;
use crate::oops::StringTable;
use crate::stack::Stacks;
use crate::{Result, json, parallel};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::Write;

const PAGE: &str = include_str!("report.html");
const MOST_SPACES: usize = 1 << 17;
const MOST_LEAKS: usize = 20;
const MOST_CLASSES: usize = 200;
const MOST_GROUPS: usize = 100;
const MOST_DEADLOCKS: usize = 20;
const MOST_DUPLICATES: usize = 50;
const MOST_THREADS: usize = 200;

/// Write one self-contained HTML page to attach to a ticket. It holds no text from the heap
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    /// Add what may hold secrets: arguments, properties, locals, and the commonest strings
    #[arg(long)]
    sensitive: bool,
}

/// The first element of the page's data.
#[derive(Serialize)]
struct Facts<'a> {
    problems: Vec<String>,
    strings: Option<Chains>,
    summary: &'a [Section],
    treemap: Option<Treemap>,
}

/// The StringTable's statistics without its prefixes, which are text from the heap.
#[derive(Serialize)]
struct Chains {
    buckets: u32,
    chains: BTreeMap<usize, u64>,
    entries: u64,
}

/// The second element: rows as the commands give them. A list that cannot be made is empty.
#[derive(Serialize)]
struct Lists<'a> {
    spaces: Vec<SpaceUsage>,
    leaks: Vec<LeakRow<'a>>,
    histogram: Vec<HistogramRow>,
    groups: Vec<ThreadRow<'a>>,
    deadlocks: Vec<&'a Deadlock>,
    headers: Vec<CensusRow<'a>>,
    #[serde(flatten)]
    sensitive: Option<SensitiveLists<'a>>,
}

#[derive(Serialize)]
struct SensitiveLists<'a> {
    properties: Vec<Property>,
    duplicates: Vec<DuplicateRow>,
    locals: Vec<ThreadRow<'a>>,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let args = summary::Args { sensitive: self.sensitive, full: true };
        let summary = Summary::gather(&args, context, out, |_, _| Ok(()))?;
        let treemap = out.tolerate(treemap(context, out));
        let censuses = or_empty(census::take(context.hotspot()?, &out.progress()), out);
        let mut lists = Lists {
            spaces: or_empty(spaces(context, out), out),
            leaks: summary.leaks().into_iter().flat_map(LeakRow::all).take(MOST_LEAKS).collect(),
            histogram: or_empty(largest_classes(context, out), out),
            groups: or_empty(thread_groups(context, out), out),
            deadlocks: summary.deadlocks().iter().take(MOST_DEADLOCKS).collect(),
            headers: or_empty(context.java().and_then(|java| CensusRow::all(java, &censuses, &[])), out),
            sensitive: None,
        };
        if self.sensitive {
            lists.sensitive = Some(SensitiveLists {
                properties: or_empty(context.objects().and_then(properties::read), out),
                duplicates: or_empty(duplicate_strings(context, out), out),
                locals: or_empty(threads_with_locals(context, out), out),
            });
        }
        let strings = out.tolerate(chains(context));
        let facts =
            Facts { problems: context.problems_so_far(out), strings, summary: &summary.sections, treemap };

        let mut data = Vec::new();
        json::append(&mut data, &(facts, lists))?;
        // Without a `<` nothing in the data can end the element that holds it.
        let data = String::from_utf8_lossy(&data).replace('<', "\\u003c");
        let page = PAGE.replacen("[/* data */]", &data, 1);
        self.destination.write(|mut file| Ok(file.write_all(page.as_bytes())?))
    }
}

/// What goes wrong is remarked on, and the page does without.
fn or_empty<T>(rows: Result<Vec<T>>, out: &Out<'_>) -> Vec<T> {
    out.tolerate(rows).unwrap_or_default()
}

fn treemap(context: &Context<'_>, out: &Out<'_>) -> Result<Treemap> {
    let progress = out.progress();
    let tree = context.graph(&progress)?.dominators(Locals::Fallback)?;
    Treemap::new(context.objects()?, tree)
}

fn spaces(context: &Context<'_>, out: &Out<'_>) -> Result<Vec<SpaceUsage>> {
    let mut spaces = usage::exact(context.hotspot()?, &out.progress())?;
    spaces.truncate(MOST_SPACES);
    Ok(spaces)
}

fn largest_classes(context: &Context<'_>, out: &Out<'_>) -> Result<Vec<HistogramRow>> {
    let lines = histogram::by_class(context.hotspot()?, None, &out.progress())?.lines(context.objects()?)?;
    Ok(lines.iter().filter(|line| line.is_program).take(MOST_CLASSES).map(HistogramRow::new).collect())
}

fn thread_groups<'a>(context: &Context<'a>, out: &Out<'_>) -> Result<Vec<ThreadRow<'a>>> {
    let stacks = Stacks::new(context.java()?)?;
    let threads = thread_dump::list(context.hotspot()?, false, &out.progress())?;
    let read = |thread| Some(ThreadRow::new(&stacks, thread, Detail::default(), None));
    let mut groups = thread::groups(&threads, read, context.jvm()?.problems())?;
    groups.truncate(MOST_GROUPS);
    Ok(groups)
}

fn threads_with_locals<'a>(context: &Context<'a>, out: &Out<'_>) -> Result<Vec<ThreadRow<'a>>> {
    let stacks = Stacks::new(context.java()?)?;
    let threads = thread_dump::list(context.hotspot()?, false, &out.progress())?;
    let read = |thread| ThreadRow::new(&stacks, thread, Detail { locals: true, native: false }, None);
    let mut rows = Vec::new();
    parallel::in_order(threads.into_iter().take(MOST_THREADS), read, |row| {
        out.lost(row.complaint());
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

fn duplicate_strings(context: &Context<'_>, out: &Out<'_>) -> Result<Vec<DuplicateRow>> {
    let java = context.java()?;
    let live = context.hotspot()?.reachable(&out.progress())?;
    let all = duplicates::find(context.hotspot()?, live, &out.progress())?;
    Ok(all.iter().take(MOST_DUPLICATES).map(|duplicate| DuplicateRow::new(java.model(), duplicate)).collect())
}

fn chains(context: &Context<'_>) -> Result<Chains> {
    let stats = TableStats::gather(&StringTable::find(context.java()?)?)?;
    Ok(Chains { buckets: stats.buckets, chains: stats.chains, entries: stats.entries })
}

//! `histo`

use crate::analysis::histogram::{self, Count, Group, Line};
use crate::analysis::hotspot::ages;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::{Addr, Progress, Result, Text};
use indicatif::HumanBytes;
use serde::Serialize;
use std::fmt;

/// How many objects of each class the heap holds, and their bytes
#[derive(clap::Args)]
pub struct Args {
    /// Count only what is strongly reachable, and show the garbage beside it
    #[arg(long)]
    live: bool,
    /// Count each space, or each age, apart
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Space,
    Age,
}

#[derive(Serialize)]
pub struct Row {
    pub class: Text,
    #[serde(flatten)]
    pub count: Count,
    loader: Option<Addr>,
    /// With `--live`: the objects that are not reachable.
    #[serde(skip_serializing_if = "Option::is_none")]
    garbage: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    space: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    age: Option<Option<u8>>,
}

impl Row {
    pub fn new(line: &Line<'_>) -> Self {
        Self {
            class: line.name.clone(),
            count: line.count,
            garbage: None,
            loader: line
                .class
                .and_then(|class| class.objects.problems().tolerate(class.loader())?.non_null()),
            space: if let Group::Space(name) = line.group { Some(name) } else { None },
            age: if let Group::Age(age) = line.group { Some(age) } else { None },
        }
    }
}

pub fn total<'a>(counts: impl IntoIterator<Item = &'a Count>) -> Count {
    let mut total = Count::default();
    counts.into_iter().for_each(|&count| total += count);
    total
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.live { Needs::Copy } else { Needs::Counts }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let count = |among, progress: &dyn Progress| match self.by {
            None => histogram::by_class(context.hotspot, among, progress),
            Some(By::Space) => histogram::by_space(context.hotspot, among, progress),
            Some(By::Age) => ages::by_age(context.hotspot, among, progress),
        };
        let heap = context.heap()?;
        let walked = count(None, &out.progress())?;
        let (lines, aside): (Vec<_>, Vec<_>) =
            walked.lines(heap.java.model())?.into_iter().partition(|line| line.is_program);
        let mut rows: Vec<_> = lines.iter().map(|line| (line, line.count, None)).collect();
        if self.live {
            let live = count(Some(context.live(out)?), &out.progress())?;
            for (line, count, garbage) in &mut rows {
                *count = line.class.map_or(line.count, |class| live.of(line.group, class));
                *garbage = Some(line.count - *count);
            }
            rows.sort_by_key(|&(line, count, _)| (line.group, std::cmp::Reverse(count.bytes)));
            // A class with no live object is part of the garbage, but no row of the live histogram.
            rows.retain(|(_, count, _)| count.instances > 0);
        }
        for group in rows.chunk_by(|a, b| a.0.group == b.0.group) {
            match group[0].0.group {
                Group::All => {}
                Group::Space(name) => out.text(format_args!("Space {name}"))?,
                Group::Age(age) => out.text(format_args!("Age {}", Or(&age, "unknown")))?,
            }
            let shown = self.limit.of(group.len(), out.json);
            let heading = format!(
                " INSTANCES\t        BYTES\t{}CLASS",
                if self.live { "   GARBAGE\t        BYTES\t" } else { "" }
            );
            let row = |&(line, count, garbage)| Row { count, garbage, ..Row::new(line) };
            out.first(&heading, group[..shown].iter().map(row), group.len())?;
            let Count { instances, bytes } = total(group.iter().map(|(_, count, _)| count));
            out.text(format_args!("{instances:>10}  {bytes:>13}  in all ({})\n", HumanBytes(bytes)))?;
        }
        if self.live {
            let garbage =
                total(lines.iter().map(|line| &line.count)) - total(rows.iter().map(|(_, count, _)| count));
            out.text(format_args!("Garbage: {} objects, {}.", garbage.instances, HumanBytes(garbage.bytes)))?;
        }
        let (fillers, unloaded): (Vec<_>, Vec<_>) = aside.iter().partition(|line| line.class.is_some());
        for (lines, what) in [
            (fillers, "the collector's fillers"),
            (unloaded, "objects that are known to be dead, or whose class is not loaded"),
        ] {
            if let bytes @ 1.. = total(lines.iter().map(|line| &line.count)).bytes {
                out.text(format_args!("Not counted: {} of {what}.", HumanBytes(bytes)))?;
            }
        }
        if !self.live
            && heap.unparsable.is_none()
            && heap.java.classes.find("jdk.internal.vm.FillerObject").is_none()
        {
            out.text("On this JDK the collector's fillers are among the [I; --live tells them from the program's arrays.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = [self.count].into_iter().chain(self.garbage);
        counts.try_for_each(|Count { instances, bytes }| write!(f, "{instances:>10}\t{bytes:>13}\t"))?;
        self.class.fmt(f)
    }
}

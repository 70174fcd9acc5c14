//! `histo`

use crate::analysis::histogram::{self, Count, Group, Histogram, Line};
use crate::analysis::hotspot::{ages, usage};
use crate::command::args::grep::Grep;
use crate::command::render::histogram::HistogramRow;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::ObjectSet;
use crate::{HumanBytes, Progress, Result};
use std::cmp::Reverse;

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
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Space,
    Age,
}

/// A line, and the part of it that is shown: with `--live`, what is reachable.
struct Counted<'a> {
    line: &'a Line<'a>,
    count: Count,
}

impl Args {
    fn count(
        &self,
        context: &Context<'_>,
        among: Option<&ObjectSet>,
        progress: &dyn Progress,
    ) -> Result<Histogram> {
        match self.by {
            None => histogram::by_class(context.image, among, progress),
            Some(By::Space) => histogram::by_space(context.hotspot()?, among, progress),
            Some(By::Age) => ages::by_age(context.hotspot()?, among, progress),
        }
    }

    fn print_group(&self, group: &[Counted<'_>], out: &mut Out<'_>) -> Result<()> {
        match group[0].line.group {
            Group::All => {}
            Group::Space(name) => out.text(format_args!("Space {name}"))?,
            Group::Age(age) => out.text(format_args!("Age {}", Or(&age, "unknown")))?,
        }
        let garbage_columns = if self.live { "   GARBAGE\t        BYTES\t" } else { "" };
        let heading = format!(" INSTANCES\t        BYTES\t{garbage_columns}CLASS");
        let row = |counted: &Counted<'_>| {
            if self.live {
                HistogramRow::with_garbage(counted.line, counted.count)
            } else {
                HistogramRow::new(counted.line)
            }
        };
        let shown = self.limit.of(group.len(), out.json);
        out.first(&heading, group[..shown].iter().map(row), group.len())?;
        let Count { instances, bytes } = total(group.iter().map(|counted| counted.count));
        out.text(format_args!("{instances:>10}  {bytes:>13}  in all ({})\n", HumanBytes(bytes)))
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.live { Needs::Copy } else { Needs::Counts }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let all = self.count(context, None, &out.progress())?.lines(context.objects()?)?;
        let (lines, uncounted): (Vec<_>, Vec<_>) = all.into_iter().partition(|line| line.is_program);
        let mut rows: Vec<_> = lines.iter().map(|line| Counted { line, count: line.count }).collect();
        if self.live {
            let live = self.count(context, Some(context.live(out)?), &out.progress())?;
            for row in &mut rows {
                if let Some(class) = row.line.class {
                    row.count = live.of(row.line.group, class);
                }
            }
            rows.sort_by_key(|row| (row.line.group, Reverse(row.count.bytes)));
            // A class with no live object is part of the garbage, but no row of the live histogram.
            rows.retain(|row| row.count.instances > 0);
        }
        let live_total = total(rows.iter().map(|row| row.count));
        rows.retain(|row| self.grep.matches(&row.line.name));
        for group in rows.chunk_by(|a, b| a.line.group == b.line.group) {
            self.print_group(group, out)?;
        }
        if self.live {
            let garbage = total(lines.iter().map(|line| line.count)) - live_total;
            out.text(format_args!("Garbage: {} objects, {}.", garbage.instances, HumanBytes(garbage.bytes)))?;
        }
        let (fillers, classless): (Vec<_>, Vec<_>) =
            uncounted.into_iter().partition(|line| line.class.is_some());
        print_uncounted(&fillers, "the collector's fillers", out)?;
        print_uncounted(&classless, "objects that are known to be dead, or whose class is not loaded", out)?;
        if !self.live && matches!(context.heap(), Ok(heap) if usage::has_disguised_fillers(&heap)) {
            out.text(
                "On this JDK the collector's fillers are among the [I; \
                 --live tells them from the program's arrays.",
            )?;
        }
        Ok(())
    }
}

fn print_uncounted(lines: &[Line<'_>], what: &str, out: &mut Out<'_>) -> Result<()> {
    let bytes = total(lines.iter().map(|line| line.count)).bytes;
    if bytes > 0 {
        out.text(format_args!("Not counted: {} of {what}.", HumanBytes(bytes)))?;
    }
    Ok(())
}

fn total(counts: impl Iterator<Item = Count>) -> Count {
    let mut total = Count::default();
    for count in counts {
        total += count;
    }
    total
}

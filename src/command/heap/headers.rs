//! `headers`

use crate::analysis::hotspot::census::{self, Census};
use crate::command::args::grep::Grep;
use crate::command::args::input::{hex, trimmed};
use crate::command::render::census::CensusRow;
use crate::command::render::header::HeaderReport;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::layout::Lock;
use crate::{Harmless, Result, Text};

/// A census of the heap's headers: lock states, hashes and ages, by class
#[derive(clap::Args)]
pub struct Args {
    /// Find the objects with this identity hash: decimal, 0x…, or as toString() prints it, Foo@1b6d3586
    #[arg(long, value_name = "N", value_parser = identity_hash)]
    hash: Option<u32>,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

fn identity_hash(typed: &str) -> Result<u32, &'static str> {
    let as_hex = |digits| u32::try_from(hex(trimmed(digits))?).guess();
    let hash = match typed.rsplit_once('@') {
        Some((_, digits)) => as_hex(digits),
        None => trimmed(typed).parse().guess().or_else(|| as_hex(typed)),
    };
    hash.ok_or("give a hash such as 460141958, 0x1b6d3586 or Foo@1b6d3586")
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Heap
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        match self.hash {
            Some(hash) => print_with_hash(context, hash, out),
            None => print_census(context, &self.grep, self.limit, out),
        }
    }
}

fn print_with_hash(context: &Context<'_>, hash: u32, out: &mut Out<'_>) -> Result<()> {
    let java = context.java()?;
    let found = census::with_hash(context.hotspot()?, hash, &out.progress())?;
    if found.is_empty() {
        return out.text(format_args!("No object has the identity hash {hash} ({hash:#x})."));
    }
    for address in found {
        let report = HeaderReport::of_object(context.hotspot()?, java.object(address)?, out)?;
        out.row(&report)?;
    }
    Ok(())
}

fn print_census(context: &Context<'_>, grep: &Grep, limit: Limit, out: &mut Out<'_>) -> Result<()> {
    let by_class = census::take(context.hotspot()?, &out.progress())?;
    let mut all = Census::default();
    for census in &by_class {
        all.merge(census);
    }
    let columns: Vec<_> = Lock::ALL.into_iter().filter(|&lock| all.with(lock) > 0).collect();
    let all_classes = Text::from("(all classes)");
    let mut rows = CensusRow::all(context.java()?, &by_class, &columns)?;
    rows.retain(|row| grep.matches(row.class));
    if !out.json {
        rows.insert(0, CensusRow { class: &all_classes, census: &all, columns: &columns });
    }
    let states: String =
        columns.iter().map(|lock| format!("{:>12}\t", lock.to_string().to_uppercase())).collect();
    out.limited(&format!("{states}{:>12}\tAGES\tCLASS", "HASHED"), &rows, limit)?;
    let ages = all.ages.iter().enumerate().filter(|&(_, &count)| count > 0);
    let ages: Vec<_> = ages.map(|(age, count)| format!("{age}: {count}")).collect();
    out.text(format_args!("\nObjects by age: {}", ages.join(", ")))
}

//! `headers`

use crate::analysis::hotspot::census::{self, Census};
use crate::command::args::input::{hex, trimmed};
use crate::command::object::header::Report;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::layout::Lock;
use crate::{Harmless, Result, Text};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::cmp::Reverse;
use std::fmt;

/// A census of the heap's headers: lock states, hashes and ages, by class
#[derive(clap::Args)]
pub struct Args {
    /// Find the objects with this identity hash: decimal, 0x…, or as toString() prints it, Foo@1b6d3586
    #[arg(long, value_name = "N", value_parser = identity_hash)]
    hash: Option<u32>,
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

struct Row<'a> {
    class: &'a Text,
    census: &'a Census,
    /// The states that the text has a column for.
    columns: &'a [Lock],
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Heap
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let heap = context.heap()?;
        if let Some(hash) = self.hash {
            let walked = census::with_hash(context.hotspot, hash, &out.progress())?;
            for &address in &walked {
                let report = Report::of_object(context.hotspot, heap.java.object(address)?, out)?;
                out.row(&report)?;
            }
            return if walked.is_empty() {
                out.text(format_args!("No object has the identity hash {hash} ({hash:#x})."))
            } else {
                Ok(())
            };
        }
        let walked = census::take(context.hotspot, &out.progress())?;
        let mut all = Census::default();
        walked.iter().for_each(|census| all.merge(census));
        let columns: Vec<_> = Lock::ALL.into_iter().filter(|&lock| all.with(lock) > 0).collect();
        let mut rows = Vec::new();
        for (class, census) in
            heap.java.classes.iter().zip(&walked).filter(|(_, census)| census.instances() > 0)
        {
            rows.push(Row { class: class.name()?, census, columns: &columns });
        }
        // Classes whose objects are locked come first, then those with hashes.
        let locked =
            |census: &Census| census.instances() - census.with(Lock::Unlocked) - census.with(Lock::Biasable);
        rows.sort_by_key(|row| {
            (Reverse((locked(row.census), row.census.hashed, row.census.instances())), row.class)
        });
        let everything = Text::from("(all classes)");
        if !out.json {
            rows.insert(0, Row { class: &everything, census: &all, columns: &columns });
        }
        let states: String =
            columns.iter().map(|lock| format!("{:>12}\t", lock.to_string().to_uppercase())).collect();
        out.limited(&format!("{states}{:>12}\tAGES\tCLASS", "HASHED"), &rows, self.limit)?;
        let ages = all.ages.iter().enumerate().filter(|&(_, &count)| count > 0);
        out.text(format_args!(
            "\nObjects by age: {}",
            ages.map(|(age, count)| format!("{age}: {count}")).collect::<Vec<_>>().join(", ")
        ))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("class", self.class)?;
        map.serialize_entry("instances", &self.census.instances())?;
        Lock::ALL.iter().try_for_each(|&lock| map.serialize_entry(&lock, &self.census.with(lock)))?;
        map.serialize_entry("hashed", &self.census.hashed)?;
        map.serialize_entry("ages", &self.census.ages)?;
        map.end()
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.columns.iter().try_for_each(|&lock| write!(f, "{:>12}\t", self.census.with(lock)))?;
        let ages = &self.census.ages;
        let span =
            match ages.iter().position(|&count| count > 0).zip(ages.iter().rposition(|&count| count > 0)) {
                Some((youngest, oldest)) if youngest < oldest => format!("{youngest}-{oldest}"),
                Some((only, _)) => only.to_string(),
                None => String::new(),
            };
        write!(f, "{:>12}\t{span}\t{}", self.census.hashed, self.class)
    }
}

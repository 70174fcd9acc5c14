//! `leaks`

use crate::analysis::leaks::{self, Kind, Leaks, Suspect};
use crate::command::render::output::{Or, Out};
use crate::command::{Context, Needs, Run};
use crate::vm::source_name;
use crate::{Result, Text};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use std::fmt;

/// Leak suspects, largest first: who holds them, and what piles up in them
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub suspect: Suspect,
    /// Its share of all that is reachable.
    percent: f64,
}

/// The suspects, and the bytes that are reachable.
pub fn find(context: &Context<'_>, out: &mut Out<'_>) -> Result<(Vec<Row>, u64)> {
    let progress = out.progress();
    let Leaks { reachable, suspects } = leaks::find(&context.graph(&progress)?)?;
    let row = |suspect: Suspect| Row {
        percent: (1000 * suspect.retained / reachable.max(1)) as f64 / 10.0,
        suspect,
    };
    Ok((suspects.into_iter().map(row).collect(), reachable))
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (rows, reachable) = find(context, out)?;
        let verdict = if rows.is_empty() { " Nothing retains enough of it to be a suspect." } else { "" };
        out.text(format_args!("{} is reachable.{verdict}", HumanBytes(reachable)))?;
        rows.iter().try_for_each(|row| out.text("").and_then(|()| out.row(row)))
    }
}

/// An array's class as Java source spells it.
pub fn readable(class: &Text) -> Text {
    if class.as_str().starts_with('[') { source_name(class.as_str()) } else { class.clone() }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Suspect { kind, class, address, instances, retained, holder, collection, contents } =
            &self.suspect;
        let (class, count) = (readable(class), HumanCount(*instances));
        write!(f, "{} ({:.0}%) is held by {holder}\n  ", HumanBytes(*retained), self.percent)?;
        match (kind, instances) {
            (Kind::Many, _) => {
                write!(f, "as {count} objects of {class} that no one object dominates, such as {address}")
            }
            (Kind::ClassLoader, 1) => write!(f, "through the idle class loader {class} {address}"),
            (Kind::ClassLoader, _) => write!(
                f,
                "through {count} idle class loaders of {class} with the same classes, such as {address}"
            ),
            (Kind::ThreadLocal, 2..) => {
                write!(f, "as {count} thread-local values of {class}, such as {address}")
            }
            _ => write!(f, "as {class} {address}"),
        }?;
        if let Some(pile) = collection {
            let place = if pile.address == *address {
                "it has".into()
            } else {
                format!("{} {} has", readable(&pile.class), pile.address)
            };
            let place = pile
                .holder
                .as_ref()
                .filter(|own| *own != holder && *kind == Kind::ClassLoader)
                .map_or(place.clone(), |own| format!("in {own}, {place}"));
            let keys = pile.key_class.as_ref().map(|keys| format!("{} -> ", readable(keys)));
            let entries =
                pile.entry_class.as_ref().map(|values| format!(": {}{}", Or(&keys, ""), readable(values)));
            pile.entries.map_or(Ok(()), |count| {
                write!(f, "\n  {place} {} entries{}", HumanCount(count), Or(&entries, ""))
            })?;
        }
        let share = |it: &leaks::Share| {
            format!(
                "{} {} ({})",
                HumanCount(it.count.instances),
                readable(&it.class),
                HumanBytes(it.count.bytes)
            )
        };
        if contents.is_empty() {
            Ok(())
        } else {
            write!(f, "\n  mostly {}", contents.iter().map(share).collect::<Vec<_>>().join(", "))
        }
    }
}

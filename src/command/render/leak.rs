//! A leak suspect as a row.

use crate::Text;
use crate::analysis::leaks::{Accumulation, Kind, Leaks, Share, Suspect, SuspectArea};
use crate::command::render::output::Or;
use crate::vm::source_name;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use std::fmt;

#[derive(Serialize)]
pub struct LeakRow<'a> {
    #[serde(flatten)]
    pub suspect: &'a Suspect,
    /// Its share of all that is reachable, to a tenth. For native memory, the native suspects count too.
    pub percent: f64,
}

impl<'a> LeakRow<'a> {
    /// Largest first.
    pub fn all(leaks: &'a Leaks) -> impl Iterator<Item = Self> {
        leaks.suspects.iter().map(|suspect| {
            let native =
                leaks.suspects.iter().filter(|it| it.area == SuspectArea::Native).map(|it| it.retained);
            let whole = leaks.reachable + if suspect.area == SuspectArea::Native { native.sum() } else { 0 };
            let per_mille = 1000 * suspect.retained / whole.max(1);
            Self { suspect, percent: per_mille as f64 / 10.0 }
        })
    }

    fn write_objects(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Suspect { kind, address, instances, .. } = self.suspect;
        let class = readable(&self.suspect.class);
        let count = HumanCount(*instances);
        match (kind, instances) {
            (Kind::Many, _) => {
                write!(f, "as {count} objects of {class} that no one object dominates, such as {address}")
            }
            (Kind::Native, _) => write!(f, "as {count} of {class}, such as {address}"),
            (Kind::ClassLoader, 1) => write!(f, "through the idle class loader {class} {address}"),
            (Kind::ClassLoader, _) => write!(
                f,
                "through {count} stale class loaders of {class}, such as {address}, with the code of {}",
                Or(&self.suspect.source, "the same classes")
            ),
            (Kind::ThreadLocal, 2..) => {
                write!(f, "as {count} thread-local values of {class}, such as {address}")
            }
            (Kind::ThreadLocal | Kind::Object, _) => write!(f, "as {class} {address}"),
        }
    }

    fn write_collection(&self, f: &mut fmt::Formatter<'_>, collection: &Accumulation) -> fmt::Result {
        let Some(entries) = collection.entries else { return Ok(()) };
        f.write_str("\n  ")?;
        if let Some(holder) = &collection.holder
            && *holder != self.suspect.holder
            && self.suspect.kind == Kind::ClassLoader
        {
            write!(f, "in {holder}, ")?;
        }
        if collection.address == self.suspect.address {
            f.write_str("it")?;
        } else {
            write!(f, "{} {}", readable(&collection.class), collection.address)?;
        }
        write!(f, " has {} entries", HumanCount(entries))?;
        match (&collection.key_class, &collection.entry_class) {
            (Some(keys), Some(values)) => write!(f, ": {} -> {}", readable(keys), readable(values)),
            (None, Some(values)) => write!(f, ": {}", readable(values)),
            (_, None) => Ok(()),
        }
    }
}

impl fmt::Display for LeakRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Suspect { retained, holder, collection, contents, .. } = self.suspect;
        match (self.suspect.area, self.suspect.metaspace) {
            (SuspectArea::Native, _) => write!(f, "{} of native memory", HumanBytes(*retained))?,
            (_, Some(metaspace @ 1..)) => {
                write!(f, "{} of Metaspace, with {} of heap,", HumanBytes(metaspace), HumanBytes(*retained))?
            }
            _ => write!(f, "{} ({:.0}%)", HumanBytes(*retained), self.percent)?,
        }
        write!(f, " is held by {holder}\n  ")?;
        self.write_objects(f)?;
        if let Some(collection) = collection {
            self.write_collection(f, collection)?;
        }
        if !contents.is_empty() {
            let shares: Vec<_> = contents.iter().map(share_text).collect();
            write!(f, "\n  mostly {}", shares.join(", "))?;
        }
        Ok(())
    }
}

fn share_text(Share { class, count }: &Share) -> String {
    format!("{} {} ({})", HumanCount(count.instances), readable(class), HumanBytes(count.bytes))
}

/// An array's class as Java source spells it.
pub fn readable(class: &Text) -> Text {
    if class.as_str().starts_with('[') { source_name(class.as_str()) } else { class.clone() }
}

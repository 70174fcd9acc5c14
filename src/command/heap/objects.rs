//! `objects`

use crate::command::args::class_name;
use crate::command::args::grep::Grep;
use crate::command::render::field_table::FieldRow;
use crate::command::render::output::{Cap, Or, Out, render};
use crate::command::{Context, Needs, Run};
use crate::model::{ClassKind, ClassSet, Found, Object, gather};
use crate::{Addr, Error, Harmless, Result, Text};
use serde::Serialize;
use std::fmt;

const SHOWN_CHARACTERS: usize = 200;

/// The instances of a class, each marked if it is garbage
#[derive(clap::Args)]
pub struct Args {
    /// A name such as java.lang.String, java/lang/String, byte[] or [B
    class: String,
    /// Add the values of their fields
    #[arg(long)]
    fields: bool,
    /// Include instances of its subclasses
    #[arg(long)]
    subclasses: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

#[derive(Serialize)]
struct Row<'a> {
    address: Addr,
    class: &'a Text,
    size: u64,
    reachable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<u32>,
    /// The text of a String.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<FieldRow>>,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let objects = context.objects()?;
        let json = out.json;
        let named = class_name::resolve(objects, &self.class)?;
        let live = context.live(out)?;
        let depth = if self.subclasses { usize::MAX } else { 1 };
        let wanted =
            ClassSet::new(objects, |class| class.ancestry().take(depth).any(|class| named.contains(&class)));
        let print = |found: Found<'_>, rendered: &mut Vec<u8>, lost: &mut Vec<Error>| -> Result<()> {
            let object = Object { class: objects.class(found.class), address: found.address };
            let mut row = Row {
                address: found.address,
                class: object.class.name()?,
                size: found.size,
                reachable: live.contains(found.address),
                length: object.length()?,
                value: None,
                fields: None,
            };
            if self.fields {
                row.fields = Some(FieldRow::instance(object.class, Some(object.address), lost)?);
            }
            if (self.fields || self.grep.is_given()) && object.class.kind() == ClassKind::String {
                // A String may not have got its array yet. If it is garbage, its reference to that may be stale.
                let text =
                    objects.string(found.address, 0).and_then(|data| data.map(|_| object.text()).transpose());
                row.value = if row.reachable { text? } else { text.guess().flatten() };
            }
            if self.grep.matches_row(&row) || row.value.as_ref().is_some_and(|text| self.grep.matches(text)) {
                render(json, rendered, &row)?;
            }
            Ok(())
        };
        let pick = |found: Found<'_>, (rendered, lost): &mut (Vec<u8>, Vec<Error>)| {
            if wanted.has(found.class)
                && let Err(cause) = print(found, rendered, lost)
            {
                lost.push(cause);
            }
        };
        let mut budget = self.cap.budget(json);
        // A bar would be drawn across the rows.
        gather(context.image, &(), pick, |(rendered, lost)| {
            out.lost(lost);
            out.rendered(budget.part_of(&rendered))
        })?;
        out.cut(budget.refused)
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#} {:>9}  {}", self.address, self.size, self.class)?;
        if let Some(length) = self.length {
            write!(f, " (length {length})")?;
        }
        if !self.reachable {
            f.write_str(" (garbage)")?;
        }
        if let Some(text) = &self.value {
            return write!(f, " {}", text.quoted(SHOWN_CHARACTERS));
        }
        for field in self.fields.iter().flatten() {
            write!(f, "\n    {} = {}", field.name, Or(&field.value, "unknown"))?;
            if let Some(description) = &field.description {
                write!(f, " {description}")?;
            }
        }
        Ok(())
    }
}

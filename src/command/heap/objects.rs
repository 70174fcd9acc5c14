//! `objects`

use crate::command::args::class_name;
use crate::command::render::field_table::FieldRow;
use crate::command::render::output::{Or, Out, render};
use crate::command::{Context, Needs, Run};
use crate::heap::Found;
use crate::model::{ClassSet, gather};
use crate::oops::Object;
use crate::{Addr, Error, Harmless, Result, Text};
use serde::Serialize;
use std::fmt;

const SHOWN_CHARACTERS: usize = 200;

/// The instances of a class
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
}

#[derive(Serialize)]
struct Row<'a> {
    address: Addr,
    class: &'a Text,
    size: u64,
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
        Needs::Heap
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.heap()?.java;
        let json = out.json;
        let named = class_name::resolve(java, &self.class)?;
        let depth = if self.subclasses { usize::MAX } else { 1 };
        let wanted = ClassSet::new(java.model(), |class| {
            class.ancestry().take(depth).any(|class| named.contains(&class))
        });
        let length_offset = java.vm().format.size();
        let print = |found: Found<'_>, rendered: &mut Vec<u8>, lost: &mut Vec<Error>| -> Result<()> {
            let object = Object { java, class: java.classes.by_index(found.class), address: found.address };
            let length = object.class.is_array().then(|| found.uint(length_offset, 4) as u32);
            let mut row = Row {
                address: found.address,
                class: object.class.name()?,
                size: found.size,
                length,
                value: None,
                fields: None,
            };
            if self.fields {
                row.fields = Some(FieldRow::instance(java, object.class, Some(object.address), lost)?);
                // A String that is garbage may never have got its array.
                if java.is_string(object.class) && !java.string_array(object.address)?.is_null() {
                    // In a dead String the reference may be stale.
                    row.value = java.string(object.address).guess();
                }
            }
            Ok(render(json, rendered, &row)?)
        };
        let pick = |found: Found<'_>, (rendered, lost): &mut (Vec<u8>, Vec<Error>)| {
            if wanted.has(found.class)
                && let Err(cause) = print(found, rendered, lost)
            {
                lost.push(cause);
            }
        };
        // A bar would be drawn across the rows.
        gather(context.hotspot, &(), pick, |(rendered, lost)| {
            out.lost(lost);
            out.rendered(&rendered)
        })?;
        Ok(())
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#} {:>9}  {}", self.address, self.size, self.class)?;
        if let Some(length) = self.length {
            write!(f, " (length {length})")?;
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

//! `layout`

use crate::command::args::class_name;
use crate::command::render::class::ClassRow;
use crate::command::render::field_table::{FieldRow, FieldTable};
use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};
use crate::layout::{Lock, Shape};
use crate::vm::Class;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// A class's field layout and losses, its prototype header, and its static fields
#[derive(clap::Args)]
pub struct Args {
    /// A name such as java.lang.String, java/lang/String, byte[] or [B
    class: String,
}

#[derive(Serialize)]
struct Layout<'a> {
    #[serde(flatten)]
    identity: ClassRow<'a>,
    /// For an array class, of an empty array.
    size: u64,
    prototype: Addr,
    prototype_lock: Lock,
    element_offset: Option<u64>,
    element_size: Option<u64>,
    fields: Vec<FieldRow>,
    statics: Vec<FieldRow>,
    #[serde(skip)]
    class: Class<'a>,
    #[serde(skip)]
    name: Text,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.java()?;
        for named in class_name::resolve(java.model(), &self.class)? {
            let class = java.classes.expect(named.address())?;
            let array = if let Shape::Array(array) = class.shape() { Some(array) } else { None };
            let prototype = class.prototype()?;
            let mut lost = Vec::new();
            let layout = Layout {
                identity: ClassRow::new(named)?,
                size: java.size_of(class, |_| Ok(0))?,
                prototype: Addr(prototype.word),
                prototype_lock: prototype.lock,
                element_offset: array.map(|array| array.offset_of(0)),
                element_size: array.map(|array| 1 << array.log2_element_size),
                fields: FieldRow::instance(named, None, &mut lost)?,
                statics: FieldRow::statics(named, &mut lost)?,
                class,
                name: class.source_name()?,
            };
            out.lost(lost);
            out.row(&layout)?;
        }
        Ok(())
    }
}

impl fmt::Display for Layout<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} at {}, loaded by {}", self.name, self.class.address(), self.identity.loader_text())?;
        let mark = format!("{:#} (prototype: {})", self.prototype, self.prototype_lock);
        let mut table = FieldTable::new(self.class, &mark, None);
        for row in &self.fields {
            table.field(row);
        }
        if let Some((offset, size)) = self.element_offset.zip(self.element_size) {
            table.push(offset, 0, "", &format!("(elements, {size} bytes each)"), "");
        }
        f.write_str(&table.finish(self.size))?;
        if !self.statics.is_empty() {
            let mut lines = vec!["OFFSET\tTYPE\tSTATIC FIELD\tVALUE".to_owned()];
            for row in &self.statics {
                lines.push(format!(
                    "{:>6}\t{}\t{}\t{}",
                    Or(&row.offset, ""),
                    row.type_name,
                    row.name,
                    row.shown_value()
                ));
            }
            write!(f, "\n\n{}", aligned(lines).trim_end())?;
        }
        Ok(())
    }
}

//! `properties`

use super::interned::Grep;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::error::failure;
use crate::oops::{Java, Value};
use crate::{Result, Text};
use serde::Serialize;
use std::fmt;

/// The system properties
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    name: Text,
    value: Text,
}

/// A program may put any object among the properties.
fn text(java: Java<'_>, value: Value) -> Result<Text> {
    match value.reference() {
        Some(string) if java.is_string_at(string) => java.string(string),
        _ => Ok(format!("({})", java.model().describe(value).unwrap_or("null".into())).into()),
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.java()?;
        let unset = || failure!("the JVM had not set up its system properties yet");
        let system = java.classes.find("java.lang.System").ok_or_else(unset)?;
        let mut next = java.model_of(system).static_value("props")?.reference();
        let mut rows = Vec::new();
        // A table may fall back on another; the bound only stops a loop.
        for _ in 0..64 {
            let Some(table) = next.map(|address| java.model().object(address)).transpose()? else { break };
            for item in table.collection()?.ok_or_else(unset)?.items(usize::MAX)? {
                let row = || {
                    Ok(Row { name: text(java, item.key.ok_or_else(unset)?)?, value: text(java, item.value)? })
                };
                rows.extend(
                    out.tolerate::<Row>(row() as Result<Row>).filter(|row| self.grep.matches(&row.name)),
                );
            }
            next = table.get("defaults")?.reference();
        }
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        rows.dedup_by(|later, first| later.name == first.name);
        rows.iter().try_for_each(|row| out.row(row))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

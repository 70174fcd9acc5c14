//! `flags`

use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::vm::FlagValue;
use crate::{Result, Text};
use serde::Serialize;
use std::fmt;

/// The VM's flags, with their values and what set them
#[derive(clap::Args)]
pub struct Args {
    /// Only the flags that are not at their default
    #[arg(long)]
    changed: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a Text,
    value: Option<FlagValue>,
    #[serde(rename = "type")]
    type_name: &'static str,
    origin: &'static str,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let mut rows = Vec::new();
        for (flag, origin) in context.jvm()?.settable_flags()? {
            if self.grep.matches(&flag.name) && !(self.changed && origin == "default") {
                let value = out.tolerate(flag.value(context.jvm()?.memory())).flatten();
                rows.push(Row { name: &flag.name, value, type_name: flag.type_name, origin });
            }
        }
        rows.sort_by_key(|row| row.name);
        out.limited("NAME\tORIGIN\tVALUE", &rows, self.cap.into())
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\t{}\t{}", self.name, self.origin, Or(&self.value, "unknown"))
    }
}

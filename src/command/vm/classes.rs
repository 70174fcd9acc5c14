//! `classes`

use super::interned::Grep;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::oops::Java;
use crate::vm::Class;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// The loaded classes, with their loaders
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
}

#[derive(Serialize)]
pub struct Row<'a> {
    class: &'a Text,
    address: Addr,
    /// The `ClassLoader` object; none for the bootstrap loader.
    loader: Option<Addr>,
    loader_class: Option<&'a Text>,
    mirror: Option<Addr>,
}

impl<'a> Row<'a> {
    pub fn new(java: Java<'a>, class: Class<'a>) -> Result<Self> {
        let loader = java.follow(class.loader()?)?;
        Ok(Self {
            class: class.name()?,
            address: class.address(),
            loader: loader.map(|loader| loader.address),
            loader_class: loader.map(|loader| loader.class.name()).transpose()?,
            mirror: class.mirror()?.non_null(),
        })
    }

    pub fn loader_text(&self) -> String {
        self.loader_class
            .zip(self.loader)
            .map_or("the bootstrap loader".into(), |(class, at)| format!("{class} {at}"))
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.java()?;
        let mut rows: Vec<_> =
            java.classes.iter().filter_map(|class| out.tolerate(Row::new(java, class))).collect();
        rows.retain(|row| self.grep.matches(row.class));
        rows.sort_unstable_by_key(|row| (row.class, row.address));
        out.text("ADDRESS             CLASS (LOADER)")?;
        rows.iter().try_for_each(|row| out.row(row))
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}  {} ({})", self.address, self.class, self.loader_text())
    }
}

//! `counters`

use crate::Result;
use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Out};
use crate::command::{Context, Needs, Run};
use crate::vm::Counter;
use std::fmt;

/// The performance counters, as jstat and `jcmd PerfCounter.print` show them
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let mut counters = context.jvm()?.counters()?;
        counters.sort_by(|a, b| a.name.cmp(&b.name));
        counters.retain(|counter| self.grep.matches(&counter.name));
        out.each(&counters, self.cap)
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

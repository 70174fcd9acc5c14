//! `events`

use crate::command::args::grep::Grep;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::vm::unexported::event_logs::Event;
use crate::{Result, Text};
use std::fmt;

/// The VM's own logs in time order: collections, VM operations, deoptimisations, class loading, exceptions
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let events = context.jvm.events()?;
        let mut wanted =
            events.iter().filter(|event| self.grep.matches(&event.log) || self.grep.matches(&event.message));
        wanted.try_for_each(|event| out.row(event))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.message.as_str().lines().map(|line| Text::from(line).to_string()).collect();
        write!(f, "{:>10.3}  {}: {}", self.time, self.log, lines.join("\n              "))
    }
}

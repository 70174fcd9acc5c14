//! `events`

use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Out};
use crate::command::{Context, Needs, Run};
use crate::vm::unexported::event_logs::Event;
use crate::{Result, Text};
use std::fmt;

/// The VM's own logs in time order: collections, VM operations, deoptimisations, class loading, exceptions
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
        let mut events = context.jvm()?.events()?;
        events.retain(|event| self.grep.matches_any([&event.log, &event.message]));
        out.each(&events, self.cap)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.message.as_str().lines().map(|line| Text::from(line).to_string()).collect();
        write!(f, "{:>10.3}  {}: {}", self.time, self.log, lines.join("\n              "))
    }
}

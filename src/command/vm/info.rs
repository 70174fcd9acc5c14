//! `info`

use crate::analysis::hotspot::info::Info;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::{Context, Needs, Run};

use crate::{HumanBytes, Result, Text};
use std::fmt;

/// Which JVM this is
#[derive(clap::Args)]
pub struct Args {}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        out.row(&Info::read(context.jvm()?)?)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let references = match (self.oop_base, self.oop_shift) {
            (Some(base), Some(shift)) => format!("compressed (base {base}, shift {shift})"),
            _ => "plain".into(),
        };
        let mode =
            if self.collector.has_generational_mode() && self.generational { ", generational" } else { "" };
        let max_heap = self.max_heap.map(|bytes| HumanBytes(bytes as u64));
        let arguments: Vec<_> = self.arguments.iter().map(Text::to_string).collect();
        let lines = [
            format!("JDK\t{} ({}), {}", self.java_version, self.vm_version, self.architecture),
            format!("Pid\t{}", Or(&self.pid, "unknown")),
            format!("Collector\t{}{mode}", self.collector),
            format!("Largest heap\t{}", Or(&max_heap, "unknown")),
            format!("References\t{references}"),
            format!(
                "Headers\t{} class pointers, objects aligned to {}",
                self.class_pointers, self.object_alignment
            ),
            format!("Locking\t{}{}", self.locking, if self.biased_locking { ", biased" } else { "" }),
            format!("Command\t{}", Or(&self.command, "none: another program started the JVM")),
            format!("Arguments\t{}", arguments.join(" ")),
            format!("Library\t{}", self.libjvm),
            format!("Build\t{}", self.build),
        ];
        f.write_str(aligned(lines).trim_end())
    }
}

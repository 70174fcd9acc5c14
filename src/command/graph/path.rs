//! `path`

use crate::Result;
use crate::analysis::graph::Locals;
use crate::command::args::address::ObjectName;
use crate::command::render::link::Link;
use crate::command::render::output::{Limit, Out};
use crate::command::render::rows;
use crate::command::{Context, Needs, Run};

/// The shortest strong path from a GC root to an object
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
    #[command(flatten)]
    limit: Limit,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let target = self.object.resolve(context)?.address;
        let progress = out.progress();
        let graph = context.graph(&progress)?;
        let mut room = Vec::new();
        let paths = if context.more_commands_follow {
            graph.paths(Locals::Equal)?
        } else {
            graph.paths_to(Locals::Equal, &[target], &mut room)?
        };
        progress.finish();
        let steps = paths.steps(target);
        let count = steps.len();
        if count == 0 {
            return out
                .text(format_args!("No strong path leads to {target}: it is garbage, or only weakly held."));
        }
        let links = steps.take(self.limit.of(count, out.json)).map(|step| {
            let step = step?;
            Link::of_object(step.object, step.via)
        });
        rows::first(out, Link::HEADING, links, count)
    }
}

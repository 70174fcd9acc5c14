//! `path`

use super::refs::Link;
use crate::Result;
use crate::analysis::graph::Locals;
use crate::command::args::input::ObjectName;
use crate::command::render::output::{Limit, Out};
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
        let (target, progress, mut room) =
            (self.object.resolve(context)?.address, out.progress(), Vec::new());
        let graph = context.graph(&progress)?;
        let paths = if context.more_commands_follow {
            graph.paths(Locals::Equal)
        } else {
            graph.paths_to(Locals::Equal, &[target], &mut room)
        }?;
        progress.finish();
        let steps = paths.steps(target);
        let (count, shown) = (steps.len(), self.limit.of(steps.len(), out.json));
        if count == 0 {
            return out
                .text(format_args!("No strong path leads to {target}: it is garbage, or only weakly held."));
        }
        let mut links =
            steps.take(shown).map(|step| step.and_then(|step| Link::new(Some(step.object), step.via)));
        if out.json {
            return links.try_for_each(|link| out.row(&link?));
        }
        out.first("VIA\tOBJECT\t", links.collect::<Result<Vec<_>>>()?.iter(), count)
    }
}

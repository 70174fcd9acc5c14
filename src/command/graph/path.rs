//! `path`

use crate::Result;
use crate::analysis::graph::{self, Branch, Locals};
use crate::command::args::class_name;
use crate::command::args::grep::Grep;
use crate::command::render::link::Link;
use crate::command::render::output::{Limit, Out};
use crate::command::render::rows;
use crate::command::{Context, Needs, Run};
use std::fmt;

/// Past this depth the tree is not indented further.
const DEEPEST_INDENT: usize = 40;

/// The shortest strong path from a GC root to an object, or to all instances of a class
#[derive(clap::Args)]
pub struct Args {
    /// Addresses, or paths from a static field
    #[arg(value_name = "OBJ", required_unless_present = "class")]
    words: Vec<String>,
    /// Merge the paths to all instances of this class into one tree, with counts
    #[arg(long, value_name = "CLASS", conflicts_with = "words")]
    class: Option<String>,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

impl Args {
    fn print_merged(&self, context: &Context<'_>, class: &str, out: &mut Out<'_>) -> Result<()> {
        let classes = class_name::resolve(context.objects()?, class)?;
        let progress = out.progress();
        let classes = crate::model::ClassSet::new(context.objects()?, |class| classes.contains(&class));
        let mut branches = graph::merge(&context.graph(&progress)?.paths(Locals::Fallback)?, &classes)?;
        progress.finish();
        if branches.is_empty() {
            return out.text("No instance is reachable.");
        }
        branches.retain(|branch| self.grep.matches_row(branch));
        out.limited("   OBJECTS\tVIA\tCLASS", &branches, self.limit)
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        if let Some(class) = &self.class {
            return self.print_merged(context, class, out);
        }
        let targets = context.each(&self.words, |typed| Ok(context.object(typed)?.address))?;
        let progress = out.progress();
        let graph = context.graph(&progress)?;
        let mut room = Vec::new();
        let paths = if context.more_commands_follow {
            graph.paths(Locals::Equal)?
        } else {
            graph.paths_to(Locals::Equal, &targets, &mut room)?
        };
        progress.finish();
        for target in targets {
            let steps = paths.steps(target);
            let count = steps.len();
            if count == 0 {
                out.text(format_args!(
                    "No strong path leads to {target}: it is garbage, or only weakly held."
                ))?;
            }
            let links = steps.map(|step| step.and_then(|step| Link::of_object(step.object, step.via)));
            rows::picked(out, Link::HEADING, links, count, &self.grep, self.limit)?;
        }
        Ok(())
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:>10}\t{}{}\t{}",
            self.objects,
            "  ".repeat(self.depth.min(DEEPEST_INDENT)),
            self.via,
            self.class
        )
    }
}

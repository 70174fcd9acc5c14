//! `classes`

use crate::Result;
use crate::command::args::grep::Grep;
use crate::command::render::class::ClassRow;
use crate::command::render::output::{Cap, Out};
use crate::command::{Context, Needs, Run};

/// The loaded classes, with their loaders
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let classes = context.objects()?.classes();
        let mut rows: Vec<_> = classes.filter_map(|class| out.tolerate(ClassRow::new(class))).collect();
        rows.retain(|row| self.grep.matches(row.class));
        rows.sort_unstable_by_key(|row| (row.class, row.address));
        out.text("ADDRESS             CLASS (LOADER)")?;
        out.each(&rows, self.cap)
    }
}

//! `duplicates`

use crate::analysis::duplicates;
use crate::command::args::grep::Grep;
use crate::command::render::duplicate::DuplicateRow;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::{HumanBytes, Result};

/// Reachable Strings that are equal, and the bytes that they waste
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let objects = context.objects()?;
        let live = context.live(out)?;
        let mut all = duplicates::find(context.image, live, &out.progress())?;
        if self.grep.is_given() {
            all.retain(|duplicate| self.grep.matches(&DuplicateRow::new(objects, duplicate).value));
        }
        let shown = self.limit.of(all.len(), out.json);
        let rows = all[..shown].iter().map(|duplicate| DuplicateRow::new(objects, duplicate));
        out.first("      WASTED\t    COPIES\tEXAMPLE\tVALUE", rows, all.len())?;
        let wasted = HumanBytes(all.iter().map(|duplicate| duplicate.wasted).sum());
        out.text(format_args!("{wasted} is wasted on copies of {} texts.", all.len()))
    }
}

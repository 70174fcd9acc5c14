//! `duplicates`

use crate::HumanBytes;
use crate::Result;
use crate::analysis::duplicates;
use crate::command::render::duplicate::DuplicateRow;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};

/// Reachable Strings that are equal, and the bytes that they waste
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    limit: Limit,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let java = context.java()?;
        let live = context.live(out)?;
        let all = duplicates::find(context.hotspot, live, &out.progress())?;
        let shown = self.limit.of(all.len(), out.json);
        let rows = all[..shown].iter().map(|duplicate| DuplicateRow::new(java, duplicate));
        out.first("      WASTED\t    COPIES\tEXAMPLE\tVALUE", rows, all.len())?;
        let wasted = HumanBytes(all.iter().map(|duplicate| duplicate.wasted).sum());
        out.text(format_args!("{wasted} is wasted on copies of {} texts.", all.len()))
    }
}

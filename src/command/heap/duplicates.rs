//! `duplicates`

use crate::analysis::duplicates;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::{Addr, Result, Text};
use indicatif::HumanBytes;
use serde::Serialize;
use std::fmt;

/// Reachable Strings that are equal, and the bytes that they waste
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Row {
    value: Text,
    copies: u64,
    wasted: u64,
    /// One of the copies.
    address: Addr,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (heap, live) = (context.heap()?, context.live(out)?);
        let walked = duplicates::find(context.hotspot, live, &out.progress())?;
        let (all, shown) = (&walked, self.limit.of(walked.len(), out.json));
        let rows = all[..shown].iter().map(|it| Row {
            value: context.jvm.problems().tolerate(heap.java.string(it.example)).unwrap_or_default(),
            copies: it.copies,
            wasted: it.wasted,
            address: it.example,
        });
        out.first("      WASTED\t    COPIES\tEXAMPLE\tVALUE", rows, all.len())?;
        out.text(format_args!(
            "{} is wasted on copies of {} texts.",
            HumanBytes(all.iter().map(|it| it.wasted).sum()),
            all.len()
        ))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>12}\t{:>10}\t{}\t{}", self.wasted, self.copies, self.address, self.value.quoted(80))
    }
}

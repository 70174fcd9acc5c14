//! `diff`

use crate::analysis::growth::{self, CountsByName, Growth};
use crate::analysis::histogram;
use crate::command::render::output::{Limit, Out, Remarks};
use crate::command::{Context, Needs, Run};
use crate::{Result, Text};
use std::cell::RefCell;
use std::ffi::OsString;
use std::fmt;

/// Growth by class from TARGET to OTHER, largest first
#[derive(clap::Args)]
pub struct Args {
    /// A later core, snapshot or pid
    other: OsString,
    /// Count only what is strongly reachable
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    limit: Limit,
}

/// Counts one side.
struct Tally {
    live: bool,
    counts: RefCell<CountsByName>,
}

impl Run for Tally {
    fn needs(&self) -> Needs {
        if self.live { Needs::Copy } else { Needs::Counts }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let objects = context.heap()?.java.model();
        let among = if self.live { Some(context.live(out)?) } else { None };
        let histogram = histogram::by_class(context.hotspot, among, &out.progress())?;
        self.counts.replace(CountsByName::new(objects, &histogram)?);
        Ok(())
    }
}

impl Run for Args {
    /// A live TARGET must not stay paused while OTHER is read.
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let other = context.open(&self.other)?;
        let before = Tally { live: self.live, counts: RefCell::default() };
        let after = Tally { live: self.live, counts: RefCell::default() };
        before.run(context, out)?;
        let mut remarks = Remarks::default();
        other.run(&after, false, &mut std::io::sink(), &mut remarks)?;
        out.remarks.absorb(remarks, &Text::from(self.other.to_string_lossy().into_owned()));

        let rows = growth::between(before.counts.into_inner(), after.counts.into_inner());
        out.limited(" INSTANCES\t        BYTES\t    BYTES NOW\tCLASS", &rows, self.limit)?;
        let instances: i64 = rows.iter().map(|row| row.instances).sum();
        let bytes: i64 = rows.iter().map(|row| row.bytes).sum();
        out.text(format_args!("{instances:>+10}  {bytes:>+13}  in all"))
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>+10}\t{:>+13}\t{:>13}\t{}", self.instances, self.bytes, self.after.bytes, self.class)
    }
}

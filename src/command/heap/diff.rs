//! `diff`

use crate::analysis::histogram::{self, Count};
use crate::command::render::output::{Limit, Out, Remarks};
use crate::command::{Context, Needs, Run};
use crate::{Result, Text};
use serde::Serialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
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

#[derive(Serialize)]
struct Row {
    class: Text,
    instances: i64,
    bytes: i64,
    before: Count,
    after: Count,
}

/// Counts one side.
struct Tally {
    live: bool,
    counts: RefCell<BTreeMap<Text, Count>>,
}

impl Run for Tally {
    fn needs(&self) -> Needs {
        if self.live { Needs::Copy } else { Needs::Counts }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (heap, live) = (context.heap()?, self.live.then(|| context.live(out)).transpose()?);
        let walked = histogram::by_class(context.hotspot, live, &out.progress())?;
        for line in walked.lines(heap.java.model())?.into_iter().filter(|line| line.is_program) {
            // The suffix of a hidden class's name differs from run to run.
            let name = line.name.as_str().split('/').next().unwrap_or_default();
            *self.counts.borrow_mut().entry(name.into()).or_default() += line.count;
        }
        Ok(())
    }
}

impl Run for Args {
    /// A live TARGET must not stay paused while OTHER is read.
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (other, mut remarks) = (context.open(&self.other)?, Remarks::default());
        let [before, after] = [(); 2].map(|()| Tally { live: self.live, counts: RefCell::default() });
        before.run(context, out)?;
        other.run(&after, false, &mut std::io::sink(), &mut remarks)?;
        out.remarks.absorb(remarks, &Text::from(self.other.to_string_lossy().into_owned()));

        let (before, mut after) = (before.counts.into_inner(), after.counts.into_inner());
        before.keys().for_each(|class| _ = after.entry(class.clone()).or_default());
        let row = |(class, after): (Text, Count)| {
            let before = before.get(&class).copied().unwrap_or_default();
            let (instances, bytes) = (
                after.instances.wrapping_sub(before.instances) as i64,
                after.bytes.wrapping_sub(before.bytes) as i64,
            );
            Row { class, instances, bytes, before, after }
        };
        let mut rows: Vec<_> = after.into_iter().map(row).filter(|row| row.before != row.after).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
        out.limited(" INSTANCES\t        BYTES\t    BYTES NOW\tCLASS", &rows, self.limit)?;
        out.text(format_args!(
            "{:>+10}  {:>+13}  in all",
            rows.iter().map(|it| it.instances).sum::<i64>(),
            rows.iter().map(|it| it.bytes).sum::<i64>()
        ))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>+10}\t{:>+13}\t{:>13}\t{}", self.instances, self.bytes, self.after.bytes, self.class)
    }
}

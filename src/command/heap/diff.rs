//! `diff`

use crate::analysis::growth::{self, CountsByName, Growth};
use crate::analysis::histogram;
use crate::analysis::hotspot::footprint::{Area, AreaUsage, Footprint};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Limit, Or, Out, Remarks};
use crate::command::{Context, Needs, Run};
use crate::session::Session;
use crate::target::Extent;
use crate::{Result, Text};
use serde::Serialize;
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
    /// Compare the areas of `memory` instead. The text for two files has both
    #[arg(long, conflicts_with = "live")]
    areas: bool,
    #[command(flatten)]
    grep: Grep,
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
        let objects = context.objects()?;
        let among = if self.live { Some(context.live(out)?) } else { None };
        let histogram = histogram::by_class(context.image, among, &out.progress())?;
        self.counts.replace(CountsByName::new(objects, &histogram)?);
        Ok(())
    }
}

/// Measures one side.
#[derive(Default)]
struct Areas(RefCell<Vec<AreaUsage>>);

impl Run for Areas {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn extent(&self) -> Extent {
        Extent::Whole
    }

    fn run(&self, context: &Context<'_>, _: &mut Out<'_>) -> Result<()> {
        self.0.replace(Footprint::read(context.jvm()?)?.usage()?);
        Ok(())
    }
}

#[derive(Serialize)]
struct AreaGrowth {
    area: Area,
    resident: Option<i64>,
    before: Option<u64>,
    after: Option<u64>,
}

impl Args {
    /// Runs one measurement on each side.
    fn compare(
        &self,
        context: &Context<'_>,
        other: &Session,
        [before, after]: [&dyn Run; 2],
        out: &mut Out<'_>,
    ) -> Result<()> {
        before.run(context, out)?;
        let mut remarks = Remarks::default();
        other.run(after, false, &mut std::io::sink(), &mut remarks)?;
        out.remarks.absorb(remarks, &Text::from(self.other.to_string_lossy().into_owned()));
        Ok(())
    }

    fn print_areas(&self, context: &Context<'_>, other: &Session, out: &mut Out<'_>) -> Result<()> {
        let [before, after] = [Areas::default(), Areas::default()];
        self.compare(context, other, [&before, &after], out)?;
        let growth = |(before, after): (AreaUsage, AreaUsage)| AreaGrowth {
            area: before.area,
            resident: after
                .resident
                .zip(before.resident)
                .map(|(after, before)| after.wrapping_sub(before) as i64),
            before: before.resident,
            after: after.resident,
        };
        out.table(
            "     RESIDENT\t RESIDENT NOW\tAREA",
            before.0.take().into_iter().zip(after.0.take()).map(growth),
        )
    }
}

impl fmt::Display for AreaGrowth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>+13}\t{:>13}\t{}", Or(&self.resident, "unknown"), Or(&self.after, "unknown"), self.area)
    }
}

impl Run for Args {
    fn extent(&self) -> Extent {
        if self.areas { Extent::Whole } else { Extent::Runtime }
    }
    /// A live TARGET must not stay paused while OTHER is read.
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let other = context.open(&self.other)?;
        if self.areas {
            return self.print_areas(context, &other, out);
        }
        let before = Tally { live: self.live, counts: RefCell::default() };
        let after = Tally { live: self.live, counts: RefCell::default() };
        self.compare(context, &other, [&before, &after], out)?;

        let mut rows = growth::between(before.counts.into_inner(), after.counts.into_inner());
        rows.retain(|row| self.grep.matches(&row.class));
        out.limited(" INSTANCES\t        BYTES\t    BYTES NOW\tCLASS", &rows, self.limit)?;
        let instances: i64 = rows.iter().map(|row| row.instances).sum();
        let bytes: i64 = rows.iter().map(|row| row.bytes).sum();
        out.text(format_args!("{instances:>+10}  {bytes:>+13}  in all\n"))?;
        if !out.json && context.has_native_memory() && matches!(other, Session::Core(_)) {
            self.print_areas(context, &other, out)?;
        }
        Ok(())
    }
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>+10}\t{:>+13}\t{:>13}\t{}", self.instances, self.bytes, self.after.bytes, self.class)
    }
}

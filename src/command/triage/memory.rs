//! `memory`

use crate::analysis::hotspot::footprint::{Area, AreaUsage, Footprint};
use crate::analysis::hotspot::native_holders::{self, NativeHolder};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::target::Extent;
use crate::vm::unexported::nmt::Category;
use crate::{HumanBytes, Result};
use std::fmt;

/// The whole process by area: heap, Metaspace, code, stacks, malloc…; for a container that was OOMKilled
#[derive(clap::Args)]
pub struct Args {
    /// Charge native memory to the Java objects that own it, and find native leaks
    #[arg(long, conflicts_with = "nmt")]
    holders: bool,
    /// Native Memory Tracking's summary, if that was on
    #[arg(long)]
    nmt: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.holders { Needs::Copy } else { Needs::Structures }
    }

    fn extent(&self) -> Extent {
        Extent::Whole
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let footprint = Footprint::read(context.jvm()?)?;
        if self.holders {
            let live = context.live(out)?;
            let mut holders = native_holders::find(
                context.hotspot()?,
                &footprint,
                &context.graph(&out.progress())?,
                &|object| live.contains(object),
            )?;
            holders.retain(|it| self.grep.matches_any(it.class.iter().chain([&it.holder.as_str().into()])));
            return out.limited(
                "       BYTES\t  OBJECTS\tHOLDER\tCLASS\tCOMMONEST CHUNKS",
                &holders,
                self.limit,
            );
        }
        if self.nmt {
            let stacks = footprint.residency.pages.and(&footprint.of(Area::Stacks)).size();
            let mut categories = context.jvm()?.native_memory_tracking(stacks)?;
            categories.retain(|it| self.grep.matches(&it.category));
            return out.table("CATEGORY\t    RESERVED\t   COMMITTED", categories);
        }
        let areas = footprint.usage()?;
        out.table("AREA\t    RESIDENT\t    RESERVED\t        USED\tLIMIT", &areas)?;
        let total = HumanBytes(areas.iter().filter_map(|it| it.resident).sum());
        if footprint.residency.is_exact {
            out.text(format_args!("\n{total} is resident."))?;
        } else {
            out.text(format_args!(
                "\nAbout {total} was resident. A core does not record that: this counts the pages that hold something,\n\
                 with those that were swapped out, and without the unchanged pages of files. A `snapshot` is exact."
            ))?;
        }
        match crate::native::foreign_allocator(&context.jvm()?.target) {
            Some(name) => out.text(format_args!(
                "The allocator is {name}, so malloc is all of its mappings, in use or free."
            )),
            None => out.text("`memory --holders` says who owns what malloc has in use."),
        }
    }
}

impl fmt::Display for AreaUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |bytes: Option<u64>, absent: &str| {
            bytes.map_or(absent.into(), |bytes| HumanBytes(bytes).to_string())
        };
        write!(
            f,
            "{}\t{:>12}\t{:>12}\t{:>12}\t",
            self.area,
            cell(self.resident, "unknown"),
            cell(self.reserved, "unknown"),
            cell(self.used, "")
        )?;
        match self.limit.zip(self.flag) {
            Some((limit, flag)) => write!(f, "{} (-XX:{flag})", HumanBytes(limit)),
            None => f.write_str("none"),
        }
    }
}

impl fmt::Display for NativeHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> =
            self.sizes.iter().map(|it| format!("{} of {}", it.count, HumanBytes(it.size))).collect();
        let bytes = HumanBytes(self.bytes).to_string();
        write!(
            f,
            "{bytes:>12}\t{:>9}\t{}\t{}\t{}",
            self.objects,
            self.holder,
            Or(&self.class, ""),
            sizes.join(", ")
        )
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\t{:>12}\t{:>12}",
            self.category,
            HumanBytes(self.reserved).to_string(),
            HumanBytes(self.committed).to_string()
        )
    }
}

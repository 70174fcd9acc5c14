//! `symbols`

use super::listing::Options;
use crate::Result;
use crate::analysis::hotspot::interned::{Symbol, Symbols, Unreferenced};
use crate::analysis::hotspot::table_stats::TableStats;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use std::fmt;

/// Every name and constant in the SymbolTable
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        if self.options.stats {
            let symbols = Symbols::find(context.jvm()?, Unreferenced::Dead)?;
            return out.row(&TableStats::gather(&symbols)?);
        }
        let symbols = Symbols::find(context.jvm()?, Unreferenced::Listed)?;
        self.options.list(&symbols, "ADDRESS              BUCKET      REFS VALUE", out)
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count: &dyn fmt::Display = if self.permanent { &"perm" } else { &self.refcount };
        let origin = if self.shared { "cds" } else { "   " };
        write!(f, "{:#} {:>8} {origin} {count:>5} \"{}\"", self.address, self.bucket, self.value)
    }
}

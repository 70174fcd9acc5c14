//! `loaders`

use crate::analysis::loaders::{self, Loader};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::{HumanBytes, Result};
use std::collections::BTreeSet;
use std::fmt;

/// The text names this many of the things that pin a group.
const SHOWN_PINS: usize = 3;

/// Class loaders, with their Metaspace and retained heap: which are stale, and what pins those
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
        let mut all = loaders::with_holders(&context.graph(&out.progress())?)?;
        all.retain(|it| self.grep.matches_any([&it.class, &it.name, &it.source].into_iter().flatten()));
        if out.json {
            return all.iter().try_for_each(|loader| out.json_row(loader));
        }
        let groups: Vec<_> =
            all.chunk_by(|a, b| (a.group, a.stale, a.reachable) == (b.group, b.stale, b.reachable)).collect();
        let shown = self.limit.of(groups.len(), false);
        for group in &groups[..shown] {
            out.text(Copies(group))?;
        }
        out.cut(groups.len() - shown)
    }
}

impl Loader {
    pub fn state(&self) -> &'static str {
        match (self.stale, self.reachable) {
            (true, _) => "STALE",
            (_, true) => "in use",
            (_, false) => "garbage",
        }
    }
}

/// Loaders of the same code that are alike in being stale, in use or garbage.
struct Copies<'l>(&'l [Loader]);

impl fmt::Display for Copies<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = &self.0[0];
        write!(f, "{} {}: {}", self.0.len(), first.state(), Or(&first.class, "the bootstrap loader"))?;
        if let Some(address) = first.address {
            write!(f, " {address} {}", first.name.as_ref().map(|name| name.quoted(60)).unwrap_or_default())?;
        }
        if let Some(source) = &first.source {
            write!(f, "\n    from {source}")?;
        }
        let total =
            |part: fn(&Loader) -> Option<u64>| self.0.iter().map(part).sum::<Option<u64>>().map(HumanBytes);
        write!(
            f,
            "\n    {} classes; Metaspace {}; retains {}",
            self.0.iter().map(|it| it.classes).sum::<u64>(),
            Or(&total(|it| it.metaspace), "unknown"),
            Or(&total(|it| it.retained), "unknown"),
        )?;
        if let Some(evidence) = first.evidence {
            write!(f, "\n    stale, since {evidence}")?;
        }
        let pins: BTreeSet<_> = self.0.iter().filter_map(|it| it.holder.as_ref()).collect();
        for pin in pins.iter().take(SHOWN_PINS) {
            write!(f, "\n    {} by {pin}", if first.stale { "pinned" } else { "held" })?;
        }
        if pins.len() > SHOWN_PINS {
            write!(f, "\n    and by {} more", pins.len() - SHOWN_PINS)?;
        }
        Ok(())
    }
}

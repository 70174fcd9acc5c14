//! `refs`

use crate::analysis::graph::{Namer, referrers};
use crate::command::args::address::ObjectName;
use crate::command::args::grep::Grep;
use crate::command::render::link::Link;
use crate::command::render::output::{Limit, Out};
use crate::command::render::rows;
use crate::command::{Context, Needs, Run};
use crate::model::{Object, ThreadScope, Via};
use crate::{Addr, Result, Text};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fmt;

/// With more referrers than this, the text starts with their groups.
const MOST_UNGROUPED: usize = 5;

/// The GC roots and objects that point at an object, garbage included
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    objects: ObjectName,
    /// Only count them, by class and field
    #[arg(long)]
    group: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Group<'a> {
    class: &'a Text,
    via: String,
    objects: u64,
    /// One of them.
    address: Addr,
}

/// Largest first.
fn groups<'a>(namer: &Namer<'_>, sources: &[Object<'a>], target: Addr) -> Result<Vec<Group<'a>>> {
    let mut groups = FxHashMap::default();
    for &source in sources {
        let slots = if source.class.is_array() {
            vec!["[*]".into()]
        } else {
            namer.edges(source, target)?.iter().map(Via::to_string).collect()
        };
        for via in slots {
            let group = Group {
                class: source.class.name()?,
                via: String::clone(&via),
                objects: 0,
                address: source.address,
            };
            groups.entry((source.class.id, via)).or_insert(group).objects += 1;
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by(|a, b| (b.objects, a.address, &a.via).cmp(&(a.objects, b.address, &b.via)));
    Ok(groups)
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let targets: Vec<_> = self.objects.resolve(context)?.iter().map(|object| object.address).collect();
        let objects = context.objects()?;
        let roots = context.image.roots(ThreadScope::Mounted, &())?;
        let namer = Namer::new(context.image, &roots)?;
        let all = referrers(context.image, |other| targets.contains(&other), &out.progress())?;
        out.lost(all.unread);
        for target in targets {
            let sources = all
                .found
                .iter()
                .filter(|it| it.target == target)
                .map(|it| objects.object(it.source))
                .collect::<Result<Vec<_>>>()?;
            if self.group || (!out.json && sources.len() > MOST_UNGROUPED) {
                let mut groups = groups(&namer, &sources, target)?;
                groups.retain(|group| self.grep.matches_row(group));
                out.limited("   OBJECTS\tCLASS\tVIA\tSUCH AS", &groups, self.limit)?;
                if self.group {
                    continue;
                }
                out.text("")?;
            }
            let mut links = roots
                .iter()
                .filter(|root| root.object == target)
                .map(|&root| namer.root(root))
                .collect::<Result<Vec<_>>>()?;
            links.dedup();
            let mut links: Vec<_> = links.into_iter().map(Link::of_root).collect();
            let shown =
                if self.grep.is_given() { sources.len() } else { self.limit.of(sources.len(), out.json) };
            for &source in &sources[..shown] {
                for via in namer.edges(source, target)? {
                    links.push(Link::of_object(source, via.to_string())?);
                }
            }
            if links.is_empty() {
                out.text(format_args!("Nothing points at {target}."))?;
            }
            let count = links.len() + sources.len() - shown;
            rows::picked(out, Link::HEADING, links.into_iter().map(Ok), count, &self.grep, self.limit)?;
        }
        Ok(())
    }
}

impl fmt::Display for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>10}\t{}\t{}\t{}", self.objects, self.class, self.via, self.address)
    }
}

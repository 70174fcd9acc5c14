//! `retained`

use crate::analysis::graph::{Dominators, Locals, Node};
use crate::analysis::retained;
use crate::command::args::grep::Grep;
use crate::command::render::class::ClassRow;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::render::rows;
use crate::command::{Context, Needs, Run};
use crate::model::{Class, Object};
use crate::{Addr, HumanBytes, Result, Text};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fmt;

/// The bytes that only an object keeps alive; without OBJ, the top of the dominator tree
#[derive(clap::Args)]
pub struct Args {
    /// Addresses, or paths from a static field
    #[arg(value_name = "OBJ")]
    words: Vec<String>,
    /// What all objects of each class, package or class loader retain together
    #[arg(long, value_name = "WHAT", conflicts_with = "words")]
    by: Option<By>,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Class,
    Package,
    Loader,
}

#[derive(Serialize)]
struct GroupRow {
    group: String,
    objects: u64,
    retained: u64,
}

impl By {
    fn group_of(self, class: Class<'_>) -> Result<String> {
        let name = class.name()?.to_string();
        Ok(match self {
            Self::Class => name,
            Self::Package => match class
                .source_name()?
                .to_string()
                .split('/')
                .next()
                .and_then(|name| name.rsplit_once('.'))
            {
                Some((package, _)) => package.into(),
                None if class.is_array() && !name.ends_with(';') => "(primitive arrays)".into(),
                None => "(default package)".into(),
            },
            Self::Loader => ClassRow::new(class)?.loader_text(),
        })
    }
}

impl fmt::Display for GroupRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>13}\t{:>10}\t{}", self.retained, self.objects, self.group)
    }
}

#[derive(Serialize)]
struct Row<'a> {
    address: Addr,
    class: &'a Text,
    retained: u64,
    size: u64,
    reachable: bool,
    #[serde(skip)]
    description: Option<String>,
    /// Of all that is reachable.
    #[serde(skip)]
    percent: f64,
}

impl<'a> Row<'a> {
    fn new(tree: Dominators<'_>, object: Object<'a>, json: bool) -> Result<Self> {
        let node = tree.node(object.address);
        let retained = node.map_or(0, |node| tree.retained(node));
        Ok(Self {
            address: object.address,
            class: object.class.name()?,
            retained,
            size: object.size()?,
            reachable: node.is_some(),
            description: if json { None } else { object.objects().problems().tolerate(object.describe()) },
            percent: 100.0 * retained as f64 / tree.retained(Dominators::TOP).max(1) as f64,
        })
    }
}

impl Args {
    fn list_groups(&self, context: &Context<'_>, by: By, out: &mut Out<'_>) -> Result<()> {
        let mut numbers = FxHashMap::default();
        let mut group_of = Vec::new();
        for class in context.objects()?.classes() {
            let count = numbers.len() as u32;
            group_of.push(*numbers.entry(by.group_of(class)?).or_insert(count));
        }
        let totals = context.graph(&out.progress())?.retained_by(&group_of, numbers.len())?;
        let row = |(group, number): (String, u32)| GroupRow {
            group,
            objects: totals[number as usize].instances,
            retained: totals[number as usize].bytes,
        };
        let mut rows: Vec<_> = numbers
            .into_iter()
            .map(row)
            .filter(|row| row.objects > 0 && self.grep.matches_row(row))
            .collect();
        rows.sort_by(|a, b| (b.retained, &a.group).cmp(&(a.retained, &b.group)));
        out.limited("     RETAINED\t   OBJECTS\tGROUP", &rows, self.limit)
    }
    fn list_children(
        &self,
        context: &Context<'_>,
        tree: Dominators<'_>,
        parent: Node,
        out: &mut Out<'_>,
    ) -> Result<()> {
        let objects = context.objects()?;
        let json = out.json;
        let children =
            retained::children(tree, parent, |count| self.limit.of(count, json || self.grep.is_given()));
        let rows = children
            .largest
            .into_iter()
            .map(|address| Row::new(tree, objects.object(address)?, json && !self.grep.is_given()));
        rows::picked(out, "     RETAINED\t SHARE\tOBJECT\t", rows, children.count, &self.grep, self.limit)
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        if let Some(by) = self.by {
            return self.list_groups(context, by, out);
        }
        let objects = if self.words.is_empty() {
            Vec::new()
        } else {
            context.each(&self.words, |typed| context.object(typed))?
        };
        let progress = out.progress();
        let tree = context.graph(&progress)?.dominators(Locals::Equal)?;
        progress.finish();
        if objects.is_empty() {
            out.text(format_args!("{} is reachable.\n", HumanBytes(tree.retained(Dominators::TOP))))?;
            return self.list_children(context, tree, Dominators::TOP, out);
        }
        objects.into_iter().try_for_each(|object| self.print(context, tree, object, out))
    }
}

impl Args {
    fn print(
        &self,
        context: &Context<'_>,
        tree: Dominators<'_>,
        object: Object<'_>,
        out: &mut Out<'_>,
    ) -> Result<()> {
        if out.json {
            return out.row(&Row::new(tree, object, out.json)?);
        }
        let address = object.address;
        let Some(node) = tree.node(address) else {
            return out.text(format_args!("{address} retains nothing: it is garbage, or only weakly held."));
        };
        let bytes = tree.retained(node);
        let description = object.describe()?;
        out.text(format_args!("{address} {description} retains {bytes} bytes ({}).\n", HumanBytes(bytes)))?;
        self.list_children(context, tree, node, out)
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { retained, percent, address, description, .. } = self;
        write!(f, "{retained:>13}\t{percent:>5.1}%\t{address}\t{}", Or(description, ""))
    }
}

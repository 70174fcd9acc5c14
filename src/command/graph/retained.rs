//! `retained`

use crate::analysis::graph::{Dominators, Locals, Node};
use crate::analysis::retained;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::render::rows;
use crate::command::{Context, Needs, Run};
use crate::model::{Image, Object};
use crate::{Addr, HumanBytes, Result, Text};
use serde::Serialize;
use std::fmt;

/// The bytes that only an object keeps alive; without OBJ, the top of the dominator tree
#[derive(clap::Args)]
pub struct Args {
    /// An address, or a path from a static field
    #[arg(value_name = "OBJ")]
    words: Vec<String>,
    #[command(flatten)]
    limit: Limit,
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
    fn list_children(
        &self,
        context: &Context<'_>,
        tree: Dominators<'_>,
        parent: Node,
        out: &mut Out<'_>,
    ) -> Result<()> {
        let objects = context.hotspot.objects()?;
        let json = out.json;
        let children = retained::children(tree, parent, |count| self.limit.of(count, json));
        let rows = children.largest.into_iter().map(|address| Row::new(tree, objects.object(address)?, json));
        rows::first(out, "     RETAINED\t SHARE\tOBJECT\t", rows, children.count)
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let object =
            if self.words.is_empty() { None } else { Some(context.object(&self.words.join(" "))?.model()) };
        let progress = out.progress();
        let tree = context.graph(&progress)?.dominators(Locals::Equal)?;
        progress.finish();
        let Some(object) = object else {
            out.text(format_args!("{} is reachable.\n", HumanBytes(tree.retained(Dominators::TOP))))?;
            return self.list_children(context, tree, Dominators::TOP, out);
        };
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

//! `retained`

use crate::analysis::graph::{Dominators, Locals};
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::Object;
use crate::{Addr, Result, Text};
use indicatif::HumanBytes;
use rayon::slice::ParallelSliceMut;
use serde::Serialize;
use std::cmp::Reverse;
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
    #[serde(skip)]
    share: f64,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let object = (!self.words.is_empty()).then(|| context.object(&self.words.join(" "))).transpose()?;
        let object = object.map(|object| object.model());
        let (java, progress, json) = (context.java()?, out.progress(), out.json);
        let tree = context.graph(&progress)?.dominators(Locals::Equal)?;
        progress.finish();
        let total = tree.retained(Dominators::TOP);
        fn row<'a>(tree: Dominators<'_>, object: Object<'a>, json: bool) -> Result<Row<'a>> {
            let node = tree.node(object.address);
            let retained = node.map_or(0, |node| tree.retained(node));
            let (description, share) = (
                (!json).then(|| object.objects().problems().tolerate(object.describe())).flatten(),
                100.0 * retained as f64 / tree.retained(Dominators::TOP).max(1) as f64,
            );
            Ok(Row {
                address: object.address,
                class: object.class.name()?,
                retained,
                size: object.size()?,
                reachable: node.is_some(),
                description,
                share,
            })
        }

        let parent = match object.map(|object| (object, tree.node(object.address))) {
            None => {
                out.text(format_args!("{} is reachable.\n", HumanBytes(total))).map(|()| Dominators::TOP)?
            }
            Some((object, _)) if json => return out.row(&row(tree, object, json)?),
            Some((object, None)) => {
                return out.text(format_args!(
                    "{} retains nothing: it is garbage, or only weakly held.",
                    object.address
                ));
            }
            Some((object, Some(node))) => {
                let bytes = tree.retained(node);
                out.text(format_args!(
                    "{} {} retains {bytes} bytes ({}).\n",
                    object.address,
                    object.describe()?,
                    HumanBytes(bytes)
                ))?;
                node
            }
        };
        // Only the rows that are shown need an address.
        let mut sizes: Vec<_> = tree
            .nodes()
            .filter(|&node| tree.parent(node) == parent)
            .map(|node| Reverse(tree.retained(node)))
            .collect();
        let (count, shown) = (sizes.len(), self.limit.of(sizes.len(), json));
        let least = shown.checked_sub(1).map_or(u64::MAX, |last| sizes.select_nth_unstable(last).1.0);
        let is_child = |node| tree.parent(node) == parent;
        let mut children: Vec<_> =
            tree.select(|node| is_child(node) && tree.retained(node) > least).collect();
        children.extend(
            tree.select(|node| is_child(node) && tree.retained(node) == least).take(shown - children.len()),
        );
        children.par_sort_by_key(|&(node, _)| Reverse(tree.retained(node)));
        let mut rows =
            children.into_iter().map(|(_, address)| row(tree, java.model().object(address)?, json));
        if json {
            return rows.try_for_each(|row| out.row(&row?));
        }
        out.first("     RETAINED\t SHARE\tOBJECT\t", rows.collect::<Result<Vec<_>>>()?.iter(), count)
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:>13}\t{:>5.1}%\t{}\t{}",
            self.retained,
            self.share,
            self.address,
            Or(&self.description, "")
        )
    }
}

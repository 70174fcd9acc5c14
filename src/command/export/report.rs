//! `report`: the facts go into the page as JSON, and its script draws them.

use crate::analysis::graph::{Dominators, Locals, Node};
use crate::command::args::destination::Destination;
use crate::command::render::output::Out;
use crate::command::triage::summary;
use crate::command::{Command, Context, Needs, Run};
use crate::front::line::{Grammar, Parsed};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::io::Write;

const PAGE: &str = include_str!("report.html");
/// The treemap leaves out what is smaller than this share of the whole.
const LEAST_SHARE: u64 = 300;
const DEEPEST: usize = 5;

/// Write one self-contained HTML page to attach to a ticket. It holds no text from the heap
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    /// Add what may hold secrets: arguments, properties, locals, and the commonest strings
    #[arg(long)]
    sensitive: bool,
}

/// The first rows that a command gives as JSON. What goes wrong is remarked on, and the page does without.
fn rows(line: &str, most: usize, context: &Context<'_>, out: &mut Out<'_>) -> Vec<Box<RawValue>> {
    let mut printed = Vec::new();
    if let Ok(Parsed::Line(line)) = Grammar::of::<Command>().parse::<Command>(line) {
        let outcome = line
            .command
            .action()
            .run(context, &mut Out { json: true, remarks: out.remarks, sink: &mut printed, ..*out });
        out.tolerate(outcome);
    }
    printed
        .split(|&byte| byte == b'\n')
        .take(most)
        .filter(|row| !row.is_empty())
        .filter_map(|row| {
            out.tolerate(serde_json::from_slice(row).map_err(|it| crate::error::failure!("{it}")))
        })
        .collect()
}

/// The large part of the dominator tree, as nested {class, address, retained, children}.
fn treemap(context: &Context<'_>, out: &mut Out<'_>) -> Result<Value> {
    fn branch(
        context: &Context<'_>,
        tree: Dominators<'_>,
        children: &FxHashMap<Node, Vec<(Node, Addr)>>,
        node: Node,
    ) -> Result<Vec<Value>> {
        let child = |&(node, address): &(Node, Addr)| {
            let object = context.java()?.object(address)?;
            let class = match object.mirrored()? {
                Some(class) => format!("class {}", class.name()?),
                None => object.class.source_name()?.to_string(),
            };
            Ok(
                json!({"class": class, "address": address, "retained": tree.retained(node), "children": branch(context, tree, children, node)?}),
            )
        };
        children.get(&node).into_iter().flatten().map(child).collect()
    }

    let progress = out.progress();
    let tree = context.graph(&progress)?.dominators(Locals::Fallback)?;
    let total = tree.retained(Dominators::TOP);
    Ok(
        json!({"retained": total, "children": branch(context, tree, &tree.large((total / LEAST_SHARE).max(1), DEEPEST), Dominators::TOP)?}),
    )
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let summary =
            summary::Args { sensitive: self.sensitive, full: true }.gather(context, out, |_, _| Ok(()))?;
        let treemap = treemap(context, out);
        let public = [
            ("spaces", "universe", 1 << 17),
            ("leaks", "leaks", 20),
            ("histogram", "histo", 200),
            ("groups", "threads --group", 100),
            ("deadlocks", "deadlocks", 20),
            ("headers", "headers", usize::MAX),
        ];
        let private = [
            ("properties", "properties", usize::MAX),
            ("duplicates", "duplicates", 50),
            ("locals", "threads --locals", 200),
        ];
        let lists: FxHashMap<_, _> = public
            .iter()
            .chain(private.iter().filter(|_| self.sensitive))
            .map(|&(key, line, most)| (key, rows(line, most, context, out)))
            .collect();
        let table = context.java().and_then(crate::oops::StringTable::find);
        let strings = table
            .and_then(|table| crate::command::vm::interned::Stats::gather(&table, context.jvm.memory(), out));
        // The prefixes of strings are text from the heap.
        let strings = out
            .tolerate(strings)
            .map(|it| json!({"chains": it.chains, "entries": it.entries, "buckets": it.buckets}));
        let facts = json!({"summary": summary, "treemap": out.tolerate(treemap), "strings": strings, "problems": context.problems_so_far(out)});

        // Without a `<` nothing in the data can end the element that holds it.
        let data =
            serde_json::to_string(&(facts, lists)).map_err(std::io::Error::from)?.replace('<', "\\u003c");
        self.destination
            .write(|mut file| Ok(file.write_all(PAGE.replacen("[/* data */]", &data, 1).as_bytes())?))
    }
}

//! `refs`

use crate::analysis::gather;
use crate::analysis::graph::Namer;
use crate::command::args::input::ObjectName;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Needs, Run};
use crate::heap::Found;
use crate::model::hotspot::{Edges, Roots, Strength};
use crate::oops::{Object, Value};
use crate::session::context::Context;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// The roots and objects that point at an object, garbage included
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
    #[command(flatten)]
    limit: Limit,
}

/// An object, and a reference that leads to it or from it. A root has no object.
#[derive(Serialize)]
pub struct Link<'a> {
    address: Option<Addr>,
    class: Option<&'a Text>,
    pub via: String,
    description: Option<String>,
}

impl<'a> Link<'a> {
    pub fn new(object: Option<Object<'a>>, via: String) -> Result<Self> {
        let class = object.map(|object| object.class.name()).transpose()?;
        Ok(Self {
            address: object.map(|it| it.address),
            class,
            via,
            description: object.and_then(|it| it.java.describe(Value::Reference(it.address))),
        })
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (target, heap) = (self.object.resolve(context)?.address, context.heap()?);
        let roots = Roots::find(&heap)?;
        let (edges, namer, mut sources) =
            (Edges::new(heap, &roots), Namer::new(heap.java, &roots)?, Vec::new());
        let pick = |object: Found<'_>, found: &mut Vec<Result<Addr>>| {
            let mut points_at_it = false;
            if let Err(cause) =
                edges.of_found(&object, Strength::Any, |other| points_at_it |= other == target)
            {
                found.push(Err(cause));
            }
            if points_at_it {
                found.push(Ok(object.address));
            }
        };
        gather(&heap, &out.progress(), pick, |found| {
            sources.extend(found.into_iter().filter_map(|it| out.tolerate(it)));
            Ok(())
        })?;

        let mut links = Vec::new();
        for via in roots.strong.iter().filter(|root| root.object == target).map(|&root| namer.root(root)) {
            links.push(Link::new(None, via?)?);
        }
        links.dedup_by(|a, b| a.via == b.via);
        let shown = self.limit.of(sources.len(), out.json);
        for &source in &sources[..shown] {
            let source = heap.java.object(source)?;
            for via in namer.edges(source, target)? {
                links.push(Link::new(Some(source), via)?);
            }
        }
        if links.is_empty() {
            out.text(format_args!("Nothing points at {target}."))?;
        }
        out.first("VIA\tOBJECT\t", links.iter(), links.len() + sources.len() - shown)
    }
}

impl fmt::Display for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\t{}\t{}", self.via, Or(&self.address, "(a root)"), Or(&self.description, ""))
    }
}

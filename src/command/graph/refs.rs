//! `refs`

use crate::analysis::graph::{Namer, referrers};
use crate::command::args::input::ObjectName;
use crate::command::render::output::{Limit, Or, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Image, Object, ThreadScope, Value};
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
            description: object.and_then(|it| it.objects().describe(Value::Reference(it.address))),
        })
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let target = self.object.resolve(context)?.address;
        let image = context.hotspot;
        let roots = image.roots(ThreadScope::Mounted, &())?;
        let namer = Namer::new(image, &roots)?;
        let sources = referrers(image, |other| other == target, &out.progress())?;
        out.lost(sources.unread);
        let sources = sources.found;

        let mut links = Vec::new();
        for via in roots.iter().filter(|root| root.object == target).map(|&root| namer.root(root)) {
            links.push(Link::new(None, via?)?);
        }
        links.dedup_by(|a, b| a.via == b.via);
        let shown = self.limit.of(sources.len(), out.json);
        for referrer in &sources[..shown] {
            let source = image.objects()?.object(referrer.source)?;
            for via in namer.edges(source, target)? {
                links.push(Link::new(Some(source), via.to_string())?);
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

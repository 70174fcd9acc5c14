//! `refs`

use crate::Result;
use crate::analysis::graph::{Namer, referrers};
use crate::command::args::address::ObjectName;
use crate::command::render::link::Link;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{Image, ThreadScope};

/// The roots and objects that point at an object, garbage included
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
    #[command(flatten)]
    limit: Limit,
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
        for &root in roots.iter().filter(|root| root.object == target) {
            links.push(Link::of_root(namer.root(root)?));
        }
        links.dedup_by(|a, b| a.via == b.via);
        let shown = self.limit.of(sources.len(), out.json);
        for referrer in &sources[..shown] {
            let source = image.objects()?.object(referrer.source)?;
            for via in namer.edges(source, target)? {
                links.push(Link::of_object(source, via.to_string())?);
            }
        }
        if links.is_empty() {
            out.text(format_args!("Nothing points at {target}."))?;
        }
        out.first(Link::HEADING, links.iter(), links.len() + sources.len() - shown)
    }
}

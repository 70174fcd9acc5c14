//! `report`: one page that reads without a script, and can be explored with one.

mod parts;
mod sections;

use crate::command::args::destination::Destination;
use crate::command::render::output::Out;
use crate::command::triage::summary::{self, Summary};
use crate::command::{Context, Needs, Run};
use crate::target::Extent;
use crate::{Harmless, Result};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sections::Sections;
use std::io::Write;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Write one offline HTML page to attach to a ticket. It holds no text from the heap but thread names
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    destination: Destination,
    /// Add what may hold secrets: arguments, properties, locals, and the commonest strings
    #[arg(long)]
    sensitive: bool,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn extent(&self) -> Extent {
        Extent::Whole
    }

    fn destination(&self) -> Option<&Destination> {
        Some(&self.destination)
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let summary =
            Summary::gather(&summary::Args { sensitive: self.sensitive, full: true }, context, out)?;
        let mut sections = Vec::new();
        for (title, body) in (Sections { context, facts: &summary.facts, out }).all(self.sensitive) {
            let failure = html! { @if let Err(cause) = &body { p { "Unknown: " (cause.to_string()) } } };
            sections.push((title, out.tolerate(body).unwrap_or(failure)));
        }
        let page = self.page(context, &summary, &sections, &context.problems_so_far(out))?;
        self.destination.write(|mut file| Ok(file.write_all(page.0.as_bytes())?))
    }
}

/// What the report is of, and when that was.
fn source(context: &Context<'_>, target: &str) -> String {
    let day = |time: Timestamp| time.strftime("%F %T UTC").to_string();
    let written = context
        .path()
        .and_then(|path| Timestamp::try_from(path.metadata().guess()?.modified().guess()?).guess());
    let source = match (context.path(), written) {
        (None, _) => format!("the running process {target}"),
        (_, Some(time)) => format!("{target}, last written {}", day(time)),
        _ => target.into(),
    };
    format!("Made {} by hsinspect {}, from {source}.", day(Timestamp::now()), env!("CARGO_PKG_VERSION"))
}

impl Args {
    fn page(
        &self,
        context: &Context<'_>,
        summary: &Summary,
        sections: &[(&str, Markup)],
        problems: &[String],
    ) -> Result<Markup> {
        let target = context.target_word()?;
        let title =
            format!("hsinspect report: {}", target.rsplit('/').next().unwrap_or_default().trim_matches('\''));
        let anchor = |title: &str| title.to_lowercase().replace(' ', "-");
        Ok(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (title) }
                    p { (source(context, &target)) }
                    @if self.sensitive {
                        p.secrets { "This page may hold secrets: it has the JVM's arguments, properties, locals and commonest strings." }
                    } @else {
                        p { "It has no strings, arguments or properties of the program. The names of threads and classes, and the paths of code, are always in it." }
                    }
                    nav { @for (title, _) in sections { a href={ "#" (anchor(title)) } { (title) } } }
                    h2 { "Findings" }
                    @if summary.findings.is_empty() { p { (summary.all_clear()) } }
                    @for finding in &summary.findings {
                        div.finding {
                            strong { (finding.lines[0]) }
                            pre { (finding.lines[1..].join("\n")) }
                            "More: " code { "hsinspect " (target) " " (finding.command) }
                        }
                    }
                    table { @for section in &summary.sections { tr { th { (section.title) } td { (section.lines.join("\n")) } } } }
                    @if !problems.is_empty() {
                        h2 { "What is missing" }
                        ul { @for problem in problems { li { (problem) } } }
                    }
                    @for (title, body) in sections { h2 id=(anchor(title)) { (title) } (body) }
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        })
    }
}

//! `exceptions`

use crate::analysis::exceptions::{Throwable, Throwables};
use crate::command::args::grep::Grep;
use crate::command::render::frames::FrameKind;
use crate::command::render::output::{Limit, Out};
use crate::command::{Context, Needs, Run};
use crate::model::{ObjectSet, TraceLine};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::sync::Arc;

/// A message may have many lines, and a stack overflow has a thousand.
const SHOWN_CHARACTERS: usize = 2000;
const DEEPEST_SUPPRESSED: usize = 4;

/// The Throwables in the heap as Java prints them, commonest first; those that are garbage too
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Row<'a> {
    address: Addr,
    class: &'a Text,
    message: Option<&'a Text>,
    frames: Vec<Frame<'a>>,
    cause: Option<Addr>,
    suppressed: &'a [Addr],
    reachable: bool,
}

#[derive(Serialize)]
struct Frame<'a> {
    class: &'a Text,
    method: &'a Text,
    file: Option<&'a Text>,
    line: Option<u32>,
    kind: Option<FrameKind>,
    module: Option<&'a Text>,
}

impl Args {
    fn matches(&self, throwable: &Throwable<'_>) -> bool {
        let mut frames = throwable.lines.iter().flatten();
        self.grep.matches(throwable.class)
            || throwable.message.as_ref().is_some_and(|message| self.grep.matches(message))
            || frames.any(|line| self.grep.matches(&line.to_string().into()))
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let throwables = Throwables::find(context.image, &out.progress())?;
        if out.json {
            let live = context.live(out)?;
            return throwables
                .all
                .iter()
                .filter(|it| self.matches(it))
                .try_for_each(|it| out.json_row(&Row::new(it, live)));
        }
        let mut groups = throwables.groups();
        groups.retain(|group| throwables.chain(group.first).any(|it| self.matches(it)));
        if groups.is_empty() {
            return out.text("No exception is in the heap.");
        }
        let shown = self.limit.of(groups.len(), false);
        for group in &groups[..shown] {
            let mut lines = vec![format!("{} like {}:", group.count, group.first.object.address)];
            add_trace(&throwables, group.first, "", &[], 0, &mut lines);
            out.text(format_args!("{}\n", lines.join("\n")))?;
        }
        out.cut(groups.len() - shown)
    }
}

impl<'a> Row<'a> {
    fn new(throwable: &'a Throwable<'_>, live: &ObjectSet) -> Self {
        let frame = |line: &'a Arc<TraceLine>| Frame {
            class: &line.class,
            method: &line.method,
            file: line.file.as_ref(),
            line: line.line,
            kind: line.is_native.then_some(FrameKind::NativeMethod),
            module: line.module.as_ref(),
        };
        Self {
            address: throwable.object.address,
            class: throwable.class,
            message: throwable.message.as_ref(),
            frames: throwable.lines.iter().flatten().map(frame).collect(),
            cause: throwable.cause,
            suppressed: &throwable.suppressed,
            reachable: live.contains(throwable.object.address),
        }
    }
}

/// As `printStackTrace` does, it leaves out the frames that a Throwable shares with the one around it.
fn add_trace<'t, 'a>(
    all: &'t Throwables<'a>,
    first: &'t Throwable<'a>,
    mut caption: &str,
    mut around: &'t [Arc<TraceLine>],
    depth: usize,
    lines: &mut Vec<String>,
) {
    let indent = "\t".repeat(depth);
    for throwable in all.chain(first) {
        let message = throwable
            .message
            .as_ref()
            .map(|text| Text::from(text.as_str().chars().take(SHOWN_CHARACTERS).collect::<String>()));
        lines.push(format!(
            "{indent}{caption}{}{}",
            throwable.class,
            message.map(|text| format!(": {text}")).unwrap_or_default()
        ));
        let own = throwable.lines.as_deref().unwrap_or_default();
        let shared =
            own.iter().rev().zip(around.iter().rev()).take_while(|(own, other)| own == other).count();
        lines.extend(own[..own.len() - shared].iter().map(|line| format!("{indent}\tat {line}")));
        if shared > 0 {
            lines.push(format!("{indent}\t... {shared} more"));
        }
        for suppressed in throwable
            .suppressed
            .iter()
            .filter_map(|&address| all.at(address))
            .filter(|_| depth < DEEPEST_SUPPRESSED)
        {
            add_trace(all, suppressed, "Suppressed: ", own, depth + 1, lines);
        }
        caption = "Caused by: ";
        around = own;
    }
}

//! `summary`: one screen of triage. Unless asked to, it holds no text from the heap, argument or property.

mod findings;
mod json;

use crate::analysis::direct_memory::DirectMemory;
use crate::analysis::hangs::Deadlock;
use crate::analysis::leaks::Leaks;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::model::Image;
use crate::{Result, Text};
use findings::{
    Advice, CrashFinding, Finding, Health, HeapFinding, JvmFinding, LeakFinding, StringsFinding,
    ThreadsFinding,
};
use serde::Serialize;

/// These follow the commands that the findings suggest.
const ALWAYS_NEXT: [&str; 2] = ["threads --group", "report FILE.html"];

/// One screen of triage; the default
#[derive(Default, clap::Args)]
pub struct Args {
    /// Add the command line and its arguments, which may hold secrets
    #[arg(long)]
    pub sensitive: bool,
    /// On a live JVM too, copy the heap and look for leaks
    #[arg(long)]
    pub full: bool,
}

/// A finding as text: one line, or a few.
#[derive(Serialize)]
pub struct Section {
    /// It deserves a look.
    is_alarming: bool,
    lines: Vec<String>,
    title: &'static str,
}

/// What was found. A finding is `None` if it could not be made, and its section then says why.
pub struct Summary {
    jvm: Option<JvmFinding>,
    crash: Option<CrashFinding>,
    heap: Option<HeapFinding>,
    direct_memory: Option<DirectMemory>,
    threads: Option<ThreadsFinding>,
    strings: Option<StringsFinding>,
    leak: Option<LeakFinding>,
    health: Option<Health>,
    pub sections: Vec<Section>,
    /// The commands that tell more.
    next: Vec<&'static str>,
}

impl Summary {
    /// Makes the findings, quick ones first. `show` gets each as soon as it is made.
    pub fn gather(args: &Args, context: &Context<'_>, out: &mut Out<'_>, show: Show) -> Result<Self> {
        // The slow parts are wanted, unless the JVM would have to wait for them.
        let is_thorough = args.full || context.jvm()?.target.is_file();
        let mut page = Page { show, sections: Vec::new(), next: Vec::new() };
        Ok(Self {
            jvm: page.add(JvmFinding::read(context.jvm()?, args.sensitive), out)?,
            crash: page.add(CrashFinding::read(context, args.sensitive, out), out)?,
            heap: page.add(HeapFinding::read(context, is_thorough, out), out)?,
            direct_memory: page.add(findings::direct_memory(context, is_thorough, out), out)?,
            threads: page.add(ThreadsFinding::read(context, is_thorough, out), out)?,
            strings: page.add(StringsFinding::read(context, is_thorough), out)?,
            leak: page.add(LeakFinding::read(context, is_thorough, out), out)?,
            health: page.add(Ok(Health { problems: context.problems_so_far(out), is_thorough }), out)?,
            sections: page.sections,
            next: [&page.next[..], &ALWAYS_NEXT].concat(),
        })
    }

    pub fn leaks(&self) -> Option<&Leaks> {
        match &self.leak {
            Some(LeakFinding::Searched(leaks)) => Some(leaks),
            Some(LeakFinding::NotSearched) | None => None,
        }
    }

    pub fn deadlocks(&self) -> &[Deadlock] {
        match &self.threads {
            Some(threads) => &threads.deadlocks,
            None => &[],
        }
    }
}

type Show = fn(&Section, &mut Out<'_>) -> Result<()>;

/// The text of the findings so far.
struct Page {
    show: Show,
    sections: Vec<Section>,
    next: Vec<&'static str>,
}

impl Page {
    /// A finding that has failed says why, and the others go on.
    fn add<F: Finding>(&mut self, outcome: Result<F>, out: &mut Out<'_>) -> Result<Option<F>> {
        let mut section = Section { is_alarming: false, lines: Vec::new(), title: F::TITLE };
        match &outcome {
            Ok(finding) => {
                section.lines = finding.lines();
                let advice = finding.advice();
                section.is_alarming = matches!(advice, Advice::Alarm(_));
                if let Advice::Alarm(command) | Advice::Hint(command) = advice {
                    self.next.push(command);
                }
            }
            Err(cause) => section.lines.push(format!("unknown: {cause}")),
        }
        let finding = out.tolerate(outcome);
        (self.show)(&section, out)?;
        self.sections.push(section);
        Ok(finding)
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.full { Needs::Copy } else { Needs::Objects }
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let summary = Summary::gather(self, context, out, print_section)?;
        if out.json {
            let mut row = Vec::new();
            crate::json::append(&mut row, &json::SummaryJson::new(&summary))?;
            row.push(b'\n');
            return out.rendered(&row);
        }
        let target = &context.jvm()?.target;
        let name = match &target.core_path {
            Some(path) => Text::from(path.as_path()).to_string(),
            None => target.pid.unwrap_or(0).to_string(),
        };
        let name = shlex::try_quote(&name).map_err(std::io::Error::other)?;
        let lines: Vec<_> =
            summary.next.iter().map(|command| format!("hsinspect {name} {command}")).collect();
        out.text("")?;
        print_lines("Next", &lines, out)
    }
}

fn print_section(section: &Section, out: &mut Out<'_>) -> Result<()> {
    print_lines(section.title, &section.lines, out)?;
    Ok(out.sink.flush()?)
}

fn print_lines(mut title: &str, lines: &[String], out: &mut Out<'_>) -> Result<()> {
    for line in lines {
        out.text(format_args!("{title:<9}{line}"))?;
        title = "";
    }
    Ok(())
}

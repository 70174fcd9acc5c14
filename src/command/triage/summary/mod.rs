//! `summary`: one screen of triage. Unless asked to, it holds no text from the heap, argument or property.

mod death;
mod facts;
mod findings;
mod json;

use crate::Result;
use crate::analysis::direct_memory::DirectMemory;
use crate::command::render::output::Out;
use crate::command::{Context, Needs, Run};
use crate::target::Extent;
use death::CrashFact;
use facts::{DumpFact, Fact, Health, HeapFact, HoldersFact, JvmFact, MemoryFact, StringsFact, ThreadsFact};
pub use findings::Finding;

/// These follow the commands that the findings suggest.
const ALWAYS_NEXT: [&str; 2] = ["threads --group", "report FILE.html"];
/// With the facts, so many lines of findings fill a screen. Each but the first takes a few of them.
const LINES_OF_FINDINGS: usize = 12;
const LINES_OF_LATER_FINDING: usize = 3;
const SHOWN_FINDINGS: usize = 3;

/// The likeliest causes of a crash, hang, OutOfMemoryError or leak, on one screen; the default
#[derive(Default, clap::Args)]
pub struct Args {
    /// Add the command line and its arguments, which may hold secrets
    #[arg(long)]
    pub sensitive: bool,
    /// On a live JVM too, copy its memory and look for leaks
    #[arg(long)]
    pub full: bool,
}

/// A fact as text: one line, or a few.
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
}

/// A fact is `None` if the target does not have it, or if it could not be read. Then its section says why.
#[derive(Default)]
pub struct Facts {
    jvm: Option<JvmFact>,
    dump: Option<DumpFact>,
    crash: Option<CrashFact>,
    heap: Option<HeapFact>,
    pub holders: Option<HoldersFact>,
    pub memory: Option<MemoryFact>,
    direct_memory: Option<DirectMemory>,
    pub threads: Option<ThreadsFact>,
    strings: Option<StringsFact>,
    health: Option<Health>,
}

pub struct Summary {
    pub facts: Facts,
    pub sections: Vec<Section>,
    /// Likeliest cause first.
    pub findings: Vec<Finding>,
    is_thorough: bool,
}

/// The text of the facts so far.
struct Page(Vec<Section>);

impl Page {
    /// A fact that cannot be read says why, and the others go on.
    fn add<F: Fact>(&mut self, outcome: Result<F>, out: &Out<'_>) -> Option<F> {
        let lines = outcome.as_ref().map_or_else(|cause| vec![format!("unknown: {cause}")], F::lines);
        self.0.extend((!lines.is_empty()).then_some(Section { title: F::TITLE, lines }));
        out.tolerate(outcome)
    }
}

impl Summary {
    pub fn gather(args: &Args, context: &Context<'_>, out: &Out<'_>) -> Result<Self> {
        // The slow parts are wanted, unless the JVM would have to wait for them.
        let is_thorough = args.full || context.dump().is_some() || context.jvm()?.target.is_file();
        let mut page = Page(Vec::new());
        let mut facts = Facts::default();
        if let Some(dump) = context.dump() {
            facts.dump = page.add(DumpFact::read(&dump.heap, out), out);
        } else {
            facts.jvm = page.add(JvmFact::read(context.jvm()?, args.sensitive), out);
            facts.crash = page.add(CrashFact::read(context, args.sensitive, out), out);
        }
        facts.heap = page.add(HeapFact::read(context, is_thorough, out), out);
        if is_thorough {
            facts.holders = page.add(HoldersFact::read(context, out), out);
        }
        if context.has_native_memory() {
            facts.memory = page.add(MemoryFact::read(context), out);
        }
        facts.direct_memory = page.add(facts::direct_memory(context, is_thorough, out), out);
        facts.threads = page.add(ThreadsFact::read(context, out), out);
        if context.dump().is_none() {
            facts.strings = page.add(StringsFact::read(context, is_thorough), out);
        }
        facts.health = page.add(Ok(Health { problems: context.problems_so_far(out), is_thorough }), out);
        Ok(Self { findings: facts.findings(), facts, sections: page.0, is_thorough })
    }

    /// What to say where there is no finding. It claims no more than was looked at.
    pub fn all_clear(&self) -> &'static str {
        if self.facts.health.as_ref().is_none_or(|health| !health.problems.is_empty()) {
            "Nothing stands out in what could be read, but parts are missing."
        } else if self.facts.dump.is_some() {
            "Nothing stands out in the heap. A dump has no locks and no native memory."
        } else if self.is_thorough {
            "Nothing stands out: no crash, no hang, and no sign of a leak."
        } else {
            "Nothing stands out: no hang. Leaks were not looked for, which needs a pause to copy the heap."
        }
    }

    /// The commands that tell more, beside those of the findings.
    fn further(&self) -> impl Iterator<Item = &'static str> {
        (!self.is_thorough).then_some("summary --full").into_iter().chain(ALWAYS_NEXT)
    }

    fn print_findings(&self, target: &str, out: &mut Out<'_>) -> Result<()> {
        let shown = &self.findings[..self.findings.len().min(SHOWN_FINDINGS)];
        if shown.is_empty() {
            out.text(self.all_clear())?;
        }
        for (rank, finding) in (1..).zip(shown) {
            let room = match rank {
                1 => LINES_OF_FINDINGS - LINES_OF_LATER_FINDING * (shown.len() - 1),
                _ => LINES_OF_LATER_FINDING,
            };
            for (index, line) in finding.lines.iter().take(room - 1).enumerate() {
                out.text(if index == 0 { format!("{rank}. {line}") } else { format!(" {line}") })?;
            }
            out.text(format_args!("   More: hsinspect {target} {}", finding.command))?;
        }
        match self.findings.len() - shown.len() {
            0 => out.text(""),
            rest => out.text(format_args!("And {rest} more, which `report` and --json have.")),
        }
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.full { Needs::Copy } else { Needs::Threads }
    }

    fn extent(&self) -> Extent {
        if self.full { Extent::Whole } else { Extent::Runtime }
    }

    fn judges_safepoints(&self) -> bool {
        true
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let summary = Summary::gather(self, context, out)?;
        if out.json {
            return out.json_row(&json::SummaryJson::new(&summary));
        }
        let target = context.target_word()?;
        summary.print_findings(&target, out)?;
        let next = summary.further().map(|command| format!("hsinspect {target} {command}")).collect();
        for Section { title, lines } in
            summary.sections.iter().chain([&Section { title: "Next", lines: next }])
        {
            for (index, line) in lines.iter().enumerate() {
                out.text(format_args!("{:<9}{line}", if index == 0 { title } else { "" }))?;
            }
        }
        Ok(())
    }
}

//! `check`

use crate::analysis::hotspot::footprint;
use crate::analysis::hotspot::soundness;
use crate::analysis::hotspot::thread_dump::AnyThread;
use crate::analysis::hotspot::verify::{self, Finding};
use crate::analysis::locks::Locks;
use crate::command::render::frames::Detail;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::render::thread::ThreadRow;
use crate::command::{Context, Needs, Run};
use crate::model::ThreadScope;
use crate::model::hotspot::ThreadList;

use crate::target::Target;
use crate::vm::Vm;

use crate::{Error, Problem, Result, Text};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use std::fmt;

/// What the core holds and lacks, and whether its heap is sound
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Report {
    complete: bool,
    problems: Vec<String>,
    parts: Vec<Part>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Part {
    part: &'static str,
    present: bool,
    detail: String,
}

impl Part {
    /// Runs a check, which may fail or report problems.
    fn checked(part: &'static str, vm: &Vm, check: impl FnOnce() -> Result<String>) -> Self {
        let (outcome, problems) = vm.problems().apart(check);
        let detail = problems.tolerate(outcome.map_err(|cause| Problem::from(cause).of(part)));
        let first = problems.list().first().map(Problem::to_string);
        vm.problems().take_from(&problems);
        Self { part, present: first.is_none(), detail: first.or(detail).unwrap_or_default() }
    }

    fn new(part: &'static str, outcome: Result<String>, out: &Out<'_>) -> Self {
        match outcome {
            Ok(detail) => Self { part, present: true, detail },
            Err(cause) => {
                let detail = cause.to_string();
                out.incomplete(Problem::from(cause).of(part));
                Self { part, present: false, detail }
            }
        }
    }

    /// libjvm's own symbols are never in a core, so their absence is no fault of it.
    fn of_native_names(vm: &Vm) -> Self {
        let part = "Native names";
        let path = vm.libjvm.path.as_path();
        match vm.target.file(path) {
            Ok(_) => Self { part, present: true, detail: Text::from(path).to_string() },
            Err(cause) => Self { part, present: false, detail: format!("only the exported ones: {cause}") },
        }
    }
}

fn registers(target: &Target) -> Result<String> {
    match target.threads.len() {
        0 => Err(crate::error::failure!("the target has none")),
        count => Ok(format!("{count} threads")),
    }
}

fn stacks(context: &Context<'_>) -> Result<String> {
    let threads = ThreadList::new(context.hotspot()?, ThreadScope::All, &())?;
    for thread in &threads.all {
        let row = ThreadRow::new(
            &threads.stacks,
            AnyThread::Java(*thread),
            Detail { locals: true, native: false },
            None,
        );
        context.jvm()?.problems().report_all(row.complaint());
    }
    Locks::read(context.java()?.model(), &threads)?;
    Ok(format!("{} Java threads", threads.all.len()))
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Copy
    }

    fn salvage(&self, target: &Target, error: Error, out: &mut Out<'_>) -> Result<()> {
        let mut parts =
            vec![Part::new("Registers", registers(target), out), Part::new("VM structures", Err(error), out)];
        for part in ["Classes", "SymbolTable", "StringTable", "Stacks", "Heap"] {
            parts.push(Part { part, present: false, detail: "needs the VM structures".into() });
        }
        let problems = out.remarks.listed_problems();
        out.row(&Report { complete: false, problems, parts, findings: Vec::new() })
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let vm = context.jvm()?;
        let registers = Part::new("Registers", registers(&vm.target), out);
        let mut findings = Vec::new();
        let heap = || {
            let used = HumanBytes(context.heap()?.used());
            let verdict = verify::verify(context.hotspot()?, &out.progress())?;
            findings = verdict.findings;
            Ok(format!("{} objects in {used}", HumanCount(verdict.objects)))
        };
        let classes = || Ok(format!("{} loaded", HumanCount(soundness::classes(vm)? as u64)));
        let strings = || Ok(format!("{} table(s)", soundness::string_table(context.java()?)?));
        let parts = vec![
            registers,
            Part::checked("Settings", vm, || Ok(format!("{} flags", soundness::settings(vm)?))),
            Part::checked("Classes", vm, classes),
            Part::checked("SymbolTable", vm, || Ok(format!("{} table(s)", soundness::symbol_table(vm)?))),
            Part::checked("StringTable", vm, strings),
            Part::checked("Stacks", vm, || stacks(context)),
            Part::checked("Heap", vm, heap),
            Part::checked("C heap", vm, || {
                Ok(match footprint::check_c_heap(vm)? {
                    Some(chunks) => format!("{} chunks", HumanCount(chunks)),
                    None => "not checked: it is not glibc's, or was not copied".into(),
                })
            }),
            Part::of_native_names(vm),
        ];
        let problems = context.problems_so_far(out);
        out.row(&Report { complete: problems.is_empty(), problems, parts, findings })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line =
            |it: &Part| format!("{}\t{}\t{}", it.part, if it.present { "yes" } else { "no" }, it.detail);
        f.write_str(&aligned(self.parts.iter().map(line)))?;
        for finding in &self.findings {
            writeln!(f, "\n{}: {}", finding.address, finding.description)?;
            if let Some(before) = &finding.before {
                writeln!(f, "    after {} {}", before.description, Or(&before.address, ""))?;
            }
            for referrer in &finding.referrers {
                writeln!(f, "    held by {} {}", referrer.description, Or(&referrer.address, ""))?;
            }
        }
        f.write_str(if self.complete {
            "\nComplete, and the heap is sound."
        } else {
            "\nIncomplete or damaged."
        })
    }
}

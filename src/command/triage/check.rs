//! `check`

use crate::analysis::hotspot::verify::{self, Finding};
use crate::analysis::locks::Locks;
use crate::command::render::frames::Detail;
use crate::command::render::output::{Or, Out, aligned};
use crate::command::thread::threads::{Listed, Row};
use crate::command::vm::info::Info;
use crate::command::{Context, Needs, Run};
use crate::model::ThreadScope;
use crate::model::hotspot::ThreadList;
use crate::oops::StringTable;
use crate::target::Target;
use crate::vm::Vm;
use crate::vm::tables::SymbolTable;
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
    fn new(part: &'static str, outcome: Result<String>, out: &mut Out<'_>) -> Self {
        out.lost(outcome.as_ref().err().map(|cause| Problem::from(cause.clone()).of(part)));
        Self { part, present: outcome.is_ok(), detail: outcome.unwrap_or_else(|cause| cause.to_string()) }
    }
}

fn registers(target: &Target) -> Result<String> {
    match target.threads.len() {
        0 => Err(crate::error::failure!("the target has none")),
        count => Ok(format!("{count} threads")),
    }
}

fn stacks(context: &Context<'_>) -> Result<String> {
    let threads = ThreadList::new(context.hotspot, ThreadScope::All, &())?;
    for thread in &threads.all {
        let row =
            Row::new(&threads.stacks, Listed::Java(*thread), Detail { locals: true, native: false }, None);
        context.jvm.problems().report_all(row.complaint());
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
        let (vm, mut findings) = (context.jvm, Vec::new());
        let registers = Part::new("Registers", registers(&vm.target), out);
        let classes = || {
            let classes = vm.classes()?;
            classes.iter().try_for_each(|class| verify::class(context.java()?, class))?;
            Ok(format!("{} loaded", HumanCount(classes.iter().len() as u64)))
        };
        let heap = || {
            let heap = context.heap()?;
            let verdict = verify::verify(context.hotspot, &out.progress())?;
            findings = verdict.findings;

            Ok(format!("{} objects in {}", HumanCount(verdict.objects), HumanBytes(heap.used())))
        };
        let symbols = || {
            let table = SymbolTable::find(vm)?;
            table.verify(vm)?;
            Ok(format!("{} table(s)", table.tables.len()))
        };
        let strings = || {
            let table = StringTable::find(context.java()?)?;
            table.check_constants()?;
            let unread = |string| table.java.string_prefix(string, 0).err();
            table.each(
                &table.tables,
                |string| unread(string).is_some(),
                |damaged| {
                    vm.problems().report_all(damaged.into_iter().filter_map(unread));
                },
            )?;
            Ok(format!("{} table(s)", table.tables.len()))
        };
        let settings = || {
            Info::read(vm)?;
            let flags = vm.settable_flags()?;
            vm.problems().report_all(flags.iter().filter_map(|(flag, _)| flag.value(vm.memory()).err()));
            Ok(format!("{} flags", flags.len()))
        };
        let mut parts = vec![
            registers,
            Part::checked("Settings", vm, settings),
            Part::checked("Classes", vm, classes),
            Part::checked("SymbolTable", vm, symbols),
            Part::checked("StringTable", vm, strings),
            Part::checked("Stacks", vm, || stacks(context)),
            Part::checked("Heap", vm, heap),
        ];
        // These are never in a core, so their absence is no fault of it.
        let file = vm.target.file(&vm.libjvm.path).map(|_| Text::from(vm.libjvm.path.as_path()).to_string());
        parts.push(Part {
            part: "Native names",
            present: file.is_ok(),
            detail: file.unwrap_or_else(|cause| format!("only the exported ones: {cause}")),
        });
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
            let neighbours = finding
                .before
                .iter()
                .map(|it| ("after", it))
                .chain(finding.referrers.iter().map(|it| ("held by", it)));
            for (relation, neighbour) in neighbours {
                writeln!(f, "    {relation} {} {}", neighbour.description, Or(&neighbour.address, ""))?;
            }
        }
        f.write_str(if self.complete {
            "\nComplete, and the heap is sound."
        } else {
            "\nIncomplete or damaged."
        })
    }
}

//! `check`

use super::output::{Or, aligned};
use super::{Context, Needs, Out, Run};
use crate::analysis::threads;
use crate::analysis::verify::{self, Finding};
use crate::oops::StringTable;
use crate::stack::Stacks;
use crate::target::Target;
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
    let (stacks, all) = (Stacks::new(context.java()?)?, threads::mounted(context.java()?)?);
    for thread in &all {
        thread
            .stack(&stacks)
            .broken
            .map_or(Ok(()), |cause| Err(crate::error::failure!("\"{}\": {cause}", thread.name())))?;
    }
    Ok(format!("{} Java threads", all.len()))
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
        let classes = || {
            let classes = vm.classes()?;
            classes.iter().try_for_each(|class| class.name().and(class.declared_fields()).map(drop))?;
            Ok(format!("{} loaded", HumanCount(classes.iter().len() as u64)))
        };
        let mut heap = || {
            let heap = context.heap()?;
            let verdict = verify::verify(&heap, &out.progress())?;
            findings = verdict.findings;

            Ok(format!("{} objects in {}", HumanCount(verdict.objects), HumanBytes(heap.used())))
        };
        let outcomes: [(_, Result<String>); 6] = [
            ("Registers", registers(&vm.target)),
            ("Classes", classes()),
            (
                "SymbolTable",
                SymbolTable::find(vm)
                    .and_then(|it| it.verify(vm).map(|()| format!("{} table(s)", it.tables.len()))),
            ),
            (
                "StringTable",
                context.java().and_then(StringTable::find).and_then(|it| {
                    it.check_constants()?;
                    it.each(&it.tables, |_| false, drop).map(|()| format!("{} table(s)", it.tables.len()))
                }),
            ),
            ("Stacks", stacks(context)),
            ("Heap", heap()),
        ];
        let mut parts = Vec::from(outcomes.map(|(part, outcome)| Part::new(part, outcome, out)));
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

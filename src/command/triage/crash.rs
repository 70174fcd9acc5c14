//! `crash`

use crate::analysis::hotspot::crash::{self, Cause};
use crate::analysis::hotspot::diagnosis;
use crate::analysis::hotspot::diagnosis::{DiagnosisKind, Exhausted};
use crate::analysis::hotspot::thread_dump::AnyThread;
use crate::analysis::hotspot::whatis::{Explainer, Explanation};
use crate::command::render::frames::{self, Detail, FrameRow};
use crate::command::render::output::{Or, Out, aligned};
use crate::command::render::thread::ThreadRow;
use crate::command::{Context, Needs, Run};
use crate::stack::Stacks;
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// Why the JVM died: the real signal or error, the registers, and the thread's mixed stack
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
pub struct CrashReport<'a> {
    pub cause: Cause,
    pub signal: Option<String>,
    pub fault_address: Option<Addr>,
    /// The process that sent the signal.
    sender: Option<u32>,
    pub message: Option<Text>,
    pub thread: Option<Text>,
    pub diagnosis: Option<DiagnosisKind>,
    pub explanation: Option<String>,
    compiling: Option<Text>,
    pub exhausted: Option<Exhausted>,
    registers: Vec<Register>,
    pub frames: Vec<FrameRow<'a>>,
    #[serde(skip)]
    fault_place: Option<Explanation>,
}

#[derive(Serialize)]
struct Register {
    name: &'static str,
    value: Addr,
    #[serde(flatten)]
    explanation: Option<Explanation>,
}

impl<'a> CrashReport<'a> {
    pub fn read(context: &Context<'a>, stacks: &Stacks<'a>, detail: Detail, out: &Out<'_>) -> Result<Self> {
        let crash = crash::diagnose(stacks)?;
        let diagnosis = diagnosis::diagnose(context.hotspot()?, stacks, &crash, &out.progress());
        let heap = out.tolerate(context.heap());
        let explainer = heap.as_ref().map(Explainer::new);
        let mut report = Self {
            cause: crash.cause,
            signal: crash.signal.map(|signal| crash::signal_name(signal.number)),
            fault_address: None,
            sender: None,
            message: crash.message,
            diagnosis: diagnosis.as_ref().map(|it| it.kind),
            explanation: diagnosis.as_ref().map(|it| it.explanation.clone()),
            compiling: diagnosis.as_ref().and_then(|it| it.compiling.clone()),
            exhausted: diagnosis.and_then(|it| it.exhausted),
            thread: None,
            registers: Vec::new(),
            frames: Vec::new(),
            fault_place: None,
        };
        if let Some(os) = crash.thread
            && let Some(thread) = out.tolerate(AnyThread::running_on(stacks.java, os))
        {
            let row = ThreadRow::new(stacks, thread, detail, crash.registers.clone());
            out.lost(row.complaint());
            report.thread = Some(row.name);
            let has_overflowed = report.diagnosis == Some(DiagnosisKind::StackOverflow);
            report.frames = if has_overflowed { frames::folded(row.frames) } else { row.frames };
        }
        if crash.cause == Cause::Signal
            && let Some(registers) = &crash.registers
        {
            for &name in registers.dwarf_names() {
                let Some(value) = registers.get(name) else { continue };
                let explanation = explainer.as_ref().and_then(|explainer| explainer.explain_word(value));
                report.registers.push(Register { name, value, explanation });
            }
        }
        // `siginfo_t` has `si_addr` if the kernel raised the signal, and `si_pid` in its place otherwise.
        match (crash.cause, crash.signal) {
            (Cause::Signal, Some(signal)) if signal.code > 0 => {
                report.fault_address = Some(signal.detail);
                report.fault_place = explainer.map(|explainer| explainer.explain(signal.detail));
            }
            (Cause::Killed, Some(signal)) => {
                let pid = signal.detail.0 as u32;
                report.sender = (pid != 0).then_some(pid);
            }
            _ => {}
        }
        Ok(report)
    }

    /// What happened, in a sentence.
    pub fn headline(&self) -> String {
        let signal = Or(&self.signal, "a signal");
        let message = Or(&self.message, "");
        let what = match (self.cause, self.fault_address, self.sender) {
            (Cause::Signal, Some(address), _) => format!("Crashed with {signal} at the address {address}"),
            (Cause::Signal, ..) => format!("Crashed with {signal}"),
            (Cause::OutOfMemory, ..) => format!("Ended by -XX:+CrashOnOutOfMemoryError after {message}"),
            (Cause::InternalError, ..) => format!("Ended by an error in the VM: {message}"),
            (Cause::Abort, ..) if self.message.is_some() => format!("Ended by abort() after \"{message}\""),
            (Cause::Abort, ..) => "Ended by native code that called abort()".into(),
            (Cause::Killed, _, Some(sender)) => {
                format!("Did not crash: process {sender} killed it with {signal}")
            }
            (Cause::Killed, ..) => format!("Did not crash: another process killed it with {signal}"),
            (Cause::None, ..) => "Did not crash: it was running when it was read or dumped".into(),
        };
        match &self.thread {
            Some(thread) => format!("{what}, in thread \"{thread}\""),
            None => what,
        }
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn follows_references(&self, context: &Context<'_>) -> bool {
        matches!(context.jvm(), Ok(vm) if !vm.target.is_file())
            && matches!(context.java().and_then(diagnosis::is_worth_searching), Ok(true))
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let stacks = Stacks::new(context.java()?)?;
        let report = CrashReport::read(context, &stacks, Detail { locals: true, native: true }, out)?;
        out.row(&report)
    }
}

impl fmt::Display for CrashReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.headline())?;
        if let Some(place) = &self.fault_place {
            write!(f, " That address is {}.", place.description)?;
        }
        if let Some(explanation) = &self.explanation {
            write!(f, "\n{explanation}")?;
        }
        if !self.frames.is_empty() {
            writeln!(f)?;
        }
        for frame in &self.frames {
            write!(f, "\n{frame}")?;
        }
        let mut lines = Vec::new();
        for Register { name, value, explanation } in &self.registers {
            let meaning = explanation.as_ref().map(|explanation| &explanation.description);
            lines.push(format!("{name}\t{value:#}\t{}", Or(&meaning, "")));
        }
        if !lines.is_empty() {
            write!(f, "\n\n{}", aligned(lines).trim_end())?;
        }
        Ok(())
    }
}

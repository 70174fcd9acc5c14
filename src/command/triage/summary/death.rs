//! How the JVM ended, in the few lines that a summary has room for.

use super::facts::Fact;
use crate::analysis::hotspot::crash::Cause;
use crate::analysis::hotspot::diagnosis;
use crate::analysis::hotspot::diagnosis::Exhausted;
use crate::command::Context;
use crate::command::render::frames::{Detail, FrameRow};
use crate::command::render::output::{Or, Out};
use crate::command::triage::crash::CrashReport;
use crate::stack::Stacks;
use crate::vm::Vm;
use crate::{Addr, Result, Text};

const SHOWN_FRAMES: usize = 4;

pub struct CrashFact {
    pub cause: Cause,
    pub signal: Option<String>,
    pub fault_address: Option<Addr>,
    pub message: Option<Text>,
    pub thread: Option<Text>,
    /// Where its most telling frames are.
    pub places: Vec<String>,
    /// The first frame of the program's own code.
    pub own_place: Option<String>,
    pub headline: String,
    pub explanation: Option<String>,
    pub exhausted: Option<Exhausted>,
    /// After the heap has run out: where `-XX:+HeapDumpOnOutOfMemoryError` wrote, and the first error's frame.
    pub heap_dump: Option<String>,
    pub first_error: Option<String>,
}

fn heap_dump_path(vm: &Vm) -> Result<Option<String>> {
    if !vm.flag_is_on("HeapDumpOnOutOfMemoryError") {
        return Ok(None);
    }
    let name = format!("java_pid{}.hprof", Or(&vm.target.pid, "PID"));
    Ok(Some(match vm.flag_text("HeapDumpPath")? {
        Some(path) if path.as_str().contains(".hprof") => path.to_string(),
        Some(path) => format!("{path} or, if that is a folder, {name} in it"),
        None => format!("{name} in the JVM's working directory"),
    }))
}

impl CrashFact {
    pub fn read(context: &Context<'_>, sensitive: bool, out: &Out<'_>) -> Result<Self> {
        let stacks = Stacks::new(context.java()?)?;
        let mut report = CrashReport::read(context, &stacks, Detail { locals: false, native: true }, out)?;
        if report.cause == Cause::InternalError && !sensitive {
            report.message = report.message.as_ref().map(without_exception_text);
        }
        let (mut heap_dump, mut first_error) = (None, None);
        if report.exhausted.is_some() {
            heap_dump = heap_dump_path(context.jvm()?)?;
        }
        if report.exhausted.is_some() && report.cause == Cause::OutOfMemory {
            first_error = diagnosis::first_thrown(context.image, &out.progress())?
                .and_then(|error| diagnosis::own_place(&error.places).cloned());
        }
        Ok(Self {
            heap_dump,
            first_error,
            explanation: report.explanation.clone(),
            exhausted: report.exhausted.clone(),
            headline: report.headline(),
            own_place: report
                .frames
                .iter()
                .find(|frame| frame.class.is_some_and(|class| !crate::vm::is_jdk_name(class.as_str())))
                .map(FrameRow::place),
            places: telling_frames(&report).into_iter().map(FrameRow::place).collect(),
            cause: report.cause,
            signal: report.signal,
            fault_address: report.fault_address,
            message: report.message,
            thread: report.thread,
        })
    }
}

/// After its own words and an exception's class, the VM's message may quote the program's text.
fn without_exception_text(message: &Text) -> Text {
    message.as_str().split(": ").take(2).collect::<Vec<_>>().join(": ").into()
}

/// The top frames and, if none of those is Java's, the first that is.
fn telling_frames<'r, 'a>(report: &'r CrashReport<'a>) -> Vec<&'r FrameRow<'a>> {
    let first_java = report.frames.iter().position(FrameRow::is_java);
    // Where the VM ended itself, its own frames tell nothing.
    let start = if report.cause == Cause::Signal { 0 } else { first_java.unwrap_or(0) };
    let mut frames: Vec<_> = report.frames.iter().skip(start).take(SHOWN_FRAMES).collect();
    if let Some(index) = first_java
        && index >= start + SHOWN_FRAMES
    {
        frames.push(&report.frames[index]);
    }
    frames
}

impl Fact for CrashFact {
    const TITLE: &str = "Cause";

    fn lines(&self) -> Vec<String> {
        // A crash is a finding.
        Vec::from_iter((self.cause == Cause::Killed).then(|| self.headline.clone()))
    }
}

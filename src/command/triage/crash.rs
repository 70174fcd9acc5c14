//! `crash`

use crate::analysis::hotspot::crash::{self, Cause};
use crate::analysis::hotspot::whatis::{Explainer, Explanation};
use crate::command::render::frames::{Detail, FrameRow};
use crate::command::render::output::{Or, Out, aligned};
use crate::command::thread::threads::{self, Listed};
use crate::command::{Context, Needs, Run};
use crate::model::hotspot::threads::mounted;
use crate::stack::{Part, Stacks};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// Why the JVM died: the real signal or error, the registers, and the thread's mixed stack
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
pub struct Report<'a> {
    pub cause: Cause,
    pub signal: Option<String>,
    pub fault_address: Option<Addr>,
    /// The process that sent the signal.
    sender: Option<u32>,
    pub message: Option<Text>,
    pub thread: Option<Text>,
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

impl<'a> Report<'a> {
    pub fn read(context: &Context<'a>, stacks: &Stacks<'a>, locals: bool, out: &mut Out<'_>) -> Result<Self> {
        let (vm, crash) = (context.jvm, crash::diagnose(stacks)?);
        let heap = out.tolerate(context.heap());
        let explainer = heap.as_ref().map(Explainer::new);
        let explain = |value| explainer.as_ref()?.explain_word(value);
        let row = crash.thread.map(|os| -> Result<_> {
            let is_it = |it: &crate::model::hotspot::threads::Thread<'a>| {
                it.part != Part::Carrier
                    && it.record.and_then(|record| record.os_thread(vm)).is_some_and(|own| own.tid == os.tid)
            };
            let listed =
                mounted(stacks.java)?.into_iter().find(is_it).map_or(Listed::Native(os), Listed::Java);
            Ok(threads::Row::new(stacks, listed, Detail { locals, native: true }, crash.registers.clone()))
        });
        let row = row.and_then(|row| out.tolerate(row));
        out.lost(row.as_ref().and_then(threads::Row::complaint));
        let registers =
            crash.registers.iter().filter(|_| crash.cause == Cause::Signal).flat_map(|registers| {
                registers.dwarf_names().iter().filter_map(|&name| {
                    let value = registers.get(name)?;
                    Some(Register { name, value, explanation: explain(value) })
                })
            });
        let fault_address =
            crash.signal.filter(|it| crash.cause == Cause::Signal && it.code > 0).map(|it| it.detail);
        Ok(Self {
            cause: crash.cause,
            signal: crash.signal.map(|signal| crash::signal_name(signal.number)),
            fault_address,
            sender: crash
                .signal
                .filter(|_| crash.cause == Cause::Killed)
                .map(|it| it.detail.0 as u32)
                .filter(|&pid| pid != 0),
            message: crash.message,
            registers: registers.collect(),
            thread: row.as_ref().map(|row| row.name.clone()),
            frames: row.map(|row| row.frames).unwrap_or_default(),
            fault_place: fault_address
                .zip(explainer.as_ref())
                .map(|(address, explainer)| explainer.explain(address)),
        })
    }

    /// What happened, in a sentence.
    pub fn headline(&self) -> String {
        let (signal, message) = (Or(&self.signal, "a signal"), Or(&self.message, ""));
        let what = match (self.cause, self.fault_address, self.sender) {
            (Cause::Signal, Some(address), _) => format!("Crashed with {signal} at the address {address}"),
            (Cause::Signal, ..) => format!("Crashed with {signal}"),
            (Cause::OutOfMemory, ..) => format!("Ended by -XX:+CrashOnOutOfMemoryError after {message}"),
            (Cause::InternalError, ..) => format!("Ended by an error in the VM: {message}"),
            (Cause::Abort, ..) => "Ended by native code that called abort()".into(),
            (Cause::Killed, _, Some(sender)) => {
                format!("Did not crash: process {sender} killed it with {signal}")
            }
            (Cause::Killed, ..) => format!("Did not crash: another process killed it with {signal}"),
            (Cause::None, ..) => "Did not crash: it was running when it was read or dumped".into(),
        };
        format!("{what}{}", Or(&self.thread.as_ref().map(|thread| format!(", in thread \"{thread}\"")), ""))
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let stacks = Stacks::new(context.java()?)?;
        let report = Report::read(context, &stacks, true, out)?;
        out.row(&report)
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.headline())?;
        self.fault_place
            .as_ref()
            .map_or(Ok(()), |place| write!(f, " That address is {}.", place.description))?;
        f.write_str(if self.frames.is_empty() { "" } else { "\n" })?;
        self.frames.iter().try_for_each(|frame| write!(f, "\n{frame}"))?;
        let line = |it: &Register| {
            format!(
                "{}\t{:#}\t{}",
                it.name,
                it.value,
                it.explanation.as_ref().map_or("", |it| &it.description)
            )
        };
        if self.registers.is_empty() {
            Ok(())
        } else {
            write!(f, "\n\n{}", aligned(self.registers.iter().map(line)).trim_end())
        }
    }
}

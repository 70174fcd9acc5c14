//! The commands that only a debugger has: those on the selected thread and frame.

use crate::analysis::hotspot::thread_dump::AnyThread;
use crate::command::render::frames::{self, Detail, FrameRow};
use crate::command::render::output::Out;
use crate::command::render::thread::ThreadRow;
use crate::command::{Context, Needs, Run};
use crate::error::{bail, failure};
use crate::model::hotspot::threads::{self, Thread};
use crate::stack::{Frame, Part, Stacks};
use crate::vm::JavaThread;
use crate::{Addr, Result};
use serde::Deserialize;

/// The thread and frame that the user has selected.
#[derive(Clone, Copy, Deserialize)]
pub struct Selection {
    tid: u32,
    sp: u64,
}

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Action {
    /// The selected thread's Java and native frames
    Bt {
        /// Show arguments and locals
        #[arg(long)]
        locals: bool,
    },
    /// The arguments and locals of the selected frame, or of the nearest Java frame below it
    Locals {
        /// Another Java frame of the thread instead, counted from 0 at the top
        number: Option<usize>,
    },
}

pub struct Selected {
    pub action: Action,
    pub selection: Option<Selection>,
}

impl Run for Selected {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let selection = self.selection.ok_or_else(|| failure!("no thread is selected"))?;
        let stacks = Stacks::new(context.java()?)?;
        match self.action {
            Action::Bt { locals } => selection.print_stack(&stacks, Detail { locals, native: true }, out),
            Action::Locals { number } => selection.print_locals(&stacks, number, out),
        }
    }
}

impl Selection {
    /// The Java threads that run on the selected one. A virtual thread comes before its carrier.
    fn java_threads<'a>(self, stacks: &Stacks<'a>) -> Result<Vec<Thread<'a>>> {
        let is_selected = |record: &JavaThread| {
            record.stack.contains(&Addr(self.sp))
                || record.os_thread(stacks.java.vm()).is_some_and(|os| os.tid == self.tid)
        };
        let mut threads = threads::mounted(stacks.java)?;
        threads.retain(|thread| thread.record.is_some_and(is_selected));
        threads.sort_by_key(|thread| thread.part != Part::Virtual);
        Ok(threads)
    }

    fn print_stack(self, stacks: &Stacks<'_>, detail: Detail, out: &mut Out<'_>) -> Result<()> {
        let mut listed: Vec<_> = self.java_threads(stacks)?.into_iter().map(AnyThread::Java).collect();
        if listed.is_empty() {
            let native = stacks.java.vm().target.threads.iter().filter(|os| os.tid == self.tid);
            listed.extend(native.map(AnyThread::Native));
        }
        for thread in listed {
            let row = ThreadRow::new(stacks, thread, detail, None);
            out.lost(row.complaint());
            out.row(&row)?;
        }
        Ok(())
    }

    fn print_locals(self, stacks: &Stacks<'_>, number: Option<usize>, out: &mut Out<'_>) -> Result<()> {
        let record = self.java_threads(stacks)?.first().and_then(|thread| thread.record);
        let stack = record.map(|record| stacks.stack(record)).unwrap_or_default();
        let rows = match number {
            Some(number) => with_locals(stacks, &stack.frames).into_iter().skip(number).take(1).collect(),
            None => self.nearest_java_frame(stacks, &stack.frames),
        };
        if rows.is_empty() {
            bail!("there is no such Java frame; hs-bt lists the thread's frames");
        }
        for row in &rows {
            out.row(row)?;
        }
        Ok(())
    }

    /// The calls of the first frame that has any, from the selected one down.
    fn nearest_java_frame<'a>(self, stacks: &Stacks<'a>, frames: &[Frame<'a>]) -> Vec<FrameRow<'a>> {
        let is_above = |frame: &&Frame<'a>| {
            frame.chunk.is_none() && stacks.extent(frame).end.min(caller_sp(frames, frame)) <= Addr(self.sp)
        };
        for frame in frames.iter().skip_while(is_above) {
            let rows = with_locals(stacks, std::slice::from_ref(frame));
            if !rows.is_empty() {
                return rows;
            }
        }
        Vec::new()
    }
}

/// The stack pointer of the frame on the thread's stack that comes after `frame`.
fn caller_sp(frames: &[Frame<'_>], frame: &Frame<'_>) -> Addr {
    let caller = frames.iter().find(|other| other.chunk.is_none() && other.at.sp > frame.at.sp);
    caller.map_or(Addr(u64::MAX), |caller| caller.at.sp)
}

pub fn with_locals<'a>(stacks: &Stacks<'a>, frames: &[Frame<'a>]) -> Vec<FrameRow<'a>> {
    let detail = Detail { locals: true, native: false };
    frames::rows(stacks, frames, None, detail, |_| Ok(Vec::new()), &mut Vec::new())
}

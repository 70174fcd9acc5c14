//! What only a debugger asks for: the selected thread and frame, and frames for its own unwinder.

use crate::command::render::frames::{self, Detail, FrameRow};
use crate::command::render::output::Out;
use crate::command::thread::threads::{Listed, Row};
use crate::command::{Context, Needs, Run};
use crate::error::failure;
use crate::model::hotspot::threads::mounted;
use crate::stack::{Cursor, Frame, Kind, Part, Registers, Stacks};
use crate::{Addr, Result, Text};
use serde::{Deserialize, Serialize};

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

pub struct Selected(pub Action, pub Option<Selection>);

impl Run for Selected {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let Selection { tid, sp } = self.1.ok_or_else(|| failure!("no thread is selected"))?;
        let (stacks, vm, sp) = (Stacks::new(context.java()?)?, context.jvm, Addr(sp));
        let is_it = |record: &crate::vm::JavaThread| {
            record.stack.contains(&sp) || record.os_thread(vm).is_some_and(|os| os.tid == tid)
        };
        let mut threads: Vec<_> =
            mounted(stacks.java)?.into_iter().filter(|it| it.record.is_some_and(is_it)).collect();
        threads.sort_by_key(|thread| thread.part != Part::Virtual);
        match self.0 {
            Action::Bt { locals } => {
                let native = vm
                    .target
                    .threads
                    .iter()
                    .filter(|os| threads.is_empty() && os.tid == tid)
                    .map(Listed::Native);
                for thread in threads.iter().copied().map(Listed::Java).chain(native) {
                    let row = Row::new(&stacks, thread, Detail { locals, native: true }, None);
                    out.lost(row.complaint());
                    out.row(&row)?;
                }
                Ok(())
            }
            Action::Locals { number } => {
                let stack = threads
                    .first()
                    .and_then(|thread| thread.record)
                    .map(|record| stacks.stack(record))
                    .unwrap_or_default();
                let rows = |frames| with_locals(&stacks, frames);
                let mut below = stack.frames.iter().skip_while(|frame| {
                    frame.chunk.is_none()
                        && stacks.extent(frame).end.min(caller_sp(&stack.frames, frame)) <= sp
                });
                let chosen = match number {
                    Some(number) => rows(&stack.frames).into_iter().nth(number).map(|row| vec![row]),
                    None => below.find_map(|frame| {
                        Some(rows(std::slice::from_ref(frame))).filter(|rows| !rows.is_empty())
                    }),
                };
                chosen
                    .ok_or_else(|| failure!("there is no such Java frame; hs-bt lists the thread's frames"))?
                    .iter()
                    .try_for_each(|row| out.row(row))
            }
        }
    }
}

/// The stack pointer of the frame on the thread's stack that comes after `frame`.
fn caller_sp(frames: &[Frame<'_>], frame: &Frame<'_>) -> Addr {
    frames
        .iter()
        .find(|other| other.chunk.is_none() && other.at.sp > frame.at.sp)
        .map_or(Addr(u64::MAX), |caller| caller.at.sp)
}

fn with_locals<'a>(stacks: &Stacks<'a>, frames: &[Frame<'a>]) -> Vec<FrameRow<'a>> {
    frames::rows(
        stacks,
        frames,
        None,
        Detail { locals: true, native: false },
        |_| Ok(Vec::new()),
        &mut Vec::new(),
    )
}

/// A frame on a thread's stack, for gdb's unwinder and frame filter.
#[derive(Serialize)]
pub struct Unwound {
    registers: [&'static str; 3],
    /// Their values in its caller.
    caller: [u64; 3],
    calls: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    function: String,
    file: Option<String>,
    line: Option<u32>,
    arguments: Vec<(String, String)>,
    locals: Vec<(String, String)>,
}

impl Call {
    fn new(row: &FrameRow<'_>) -> Self {
        let named = |are_arguments| {
            let locals = row.locals.iter().flatten().filter(|local| local.argument == are_arguments);
            locals.map(|local| (local.name.to_string(), local.shown_value())).collect()
        };
        let function = format!("{}{}", row.function(), if row.kind == "inlined" { " [inlined]" } else { "" });
        Self {
            function,
            file: row.file.as_deref().map(Text::to_string),
            line: row.line,
            arguments: named(true),
            locals: named(false),
        }
    }
}

/// The generated frames of the thread whose stack holds `sp`, newest first.
pub fn unwound(context: &Context<'_>, sp: Addr, registers: Option<Registers>) -> Result<Vec<Unwound>> {
    let (stacks, mut all) = (Stacks::new(context.java()?)?, Vec::new());
    let Some(thread) = context.jvm.threads()?.iter().find(|thread| thread.stack.contains(&sp)) else {
        return Ok(all);
    };
    let stack = stacks.stack_from(thread, registers);
    // Frames that a virtual thread still has in the heap are shown with the one that will return to them.
    let mut groups = stack.frames.chunk_by(|_, next| next.chunk.is_some()).peekable();
    while let Some(group) = groups.next() {
        let caller = if let Kind::Entry { .. } = group[0].kind {
            stacks.native_caller_of(&group[0])
        } else {
            groups.peek().map(|next| next[0].at)
        };
        let Some(Cursor { pc, sp, fp }) = caller else { break };
        let mut calls: Vec<_> = with_locals(&stacks, group).iter().map(Call::new).collect();
        if calls.is_empty() {
            let name = if let Kind::Stub(blob) = group[0].kind {
                blob.name.to_string()
            } else {
                "call into Java".into()
            };
            calls.push(Call {
                function: format!("<{name}>"),
                file: None,
                line: None,
                arguments: Vec::new(),
                locals: Vec::new(),
            });
        }
        all.push(Unwound {
            registers: context.jvm.target.arch.frame_registers(),
            caller: [pc.0, sp.0, fp.0],
            calls,
        });
    }
    Ok(all)
}

//! Frames for gdb's own unwinder and frame filter.

use super::backtrace::with_locals;
use crate::command::Context;
use crate::command::render::frames::{FrameKind, FrameRow};
use crate::stack::{Cursor, Frame, Kind, Registers, Stacks};
use crate::{Addr, Result, Text};
use serde::Serialize;

/// A frame on a thread's stack.
#[derive(Serialize)]
pub struct Unwound {
    registers: [&'static str; 3],
    /// Their values in its caller.
    caller: [u64; 3],
    calls: Vec<Call>,
}

#[derive(Default, Serialize)]
struct Call {
    function: String,
    file: Option<String>,
    line: Option<u32>,
    /// The shim takes each as a pair of a name and a value.
    arguments: Vec<(String, String)>,
    locals: Vec<(String, String)>,
}

impl Call {
    fn of_method(row: &FrameRow<'_>) -> Self {
        let mut call = Self {
            function: format!(
                "{}{}",
                row.function(),
                if row.kind == FrameKind::Inlined { " [inlined]" } else { "" }
            ),
            file: row.file.as_deref().map(Text::to_string),
            line: row.line,
            ..Self::default()
        };
        for local in row.locals.iter().flatten() {
            let list = if local.argument { &mut call.arguments } else { &mut call.locals };
            list.push((local.name.to_string(), local.shown_value()));
        }
        call
    }

    /// For a frame that belongs to no Java method.
    fn of_stub(frame: &Frame<'_>) -> Self {
        let function = match frame.kind {
            Kind::Stub(blob) => format!("<{}>", blob.name),
            _ => "<call into Java>".into(),
        };
        Self { function, ..Self::default() }
    }
}

/// The generated frames of the thread whose stack holds `sp`, newest first.
pub fn unwound(context: &Context<'_>, sp: Addr, registers: Option<Registers>) -> Result<Vec<Unwound>> {
    let stacks = Stacks::new(context.java()?)?;
    let Some(thread) = context.jvm()?.threads()?.iter().find(|thread| thread.stack.contains(&sp)) else {
        return Ok(Vec::new());
    };
    let stack = stacks.stack_from(thread, registers);
    let mut all = Vec::new();
    // Frames that a virtual thread still has in the heap are shown with the one that will return to them.
    let mut groups = stack.frames.chunk_by(|_, next| next.chunk.is_some()).peekable();
    while let Some(group) = groups.next() {
        let caller = if let Kind::Entry { .. } = group[0].kind {
            stacks.native_caller_of(&group[0])
        } else {
            groups.peek().map(|next| next[0].at)
        };
        let Some(Cursor { pc, sp, fp }) = caller else { break };
        let mut calls: Vec<_> = with_locals(&stacks, group).iter().map(Call::of_method).collect();
        if calls.is_empty() {
            calls.push(Call::of_stub(&group[0]));
        }
        let registers = context.jvm()?.target.arch.frame_registers();
        all.push(Unwound { registers, caller: [pc.0, sp.0, fp.0], calls });
    }
    Ok(all)
}

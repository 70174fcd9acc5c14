//! A stack as rows, for `threads`, `crash` and the debuggers.

use super::locals::{LocalRow, LockRow};
use super::output::Or;
use crate::analysis::hotspot::crash::signal_name;
use crate::model::hotspot::threads::LockUse;
use crate::oops::Java;
use crate::stack::{Activation, Frame, Kind, Mixed, NativeFrame, Registers, Stacks};
use crate::{Addr, Error, Result, Text};
use serde::Serialize;
use std::borrow::Cow;
use std::fmt;

/// What to show of each frame.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Detail {
    /// Show arguments and locals
    #[arg(long)]
    pub locals: bool,
    /// Show C and C++ frames too, and the VM's own threads
    #[arg(long)]
    pub native: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Interpreted,
    Compiled,
    Inlined,
    #[serde(rename = "native method")]
    NativeMethod,
    Stub,
    Native,
    /// A heap dump does not say how a method runs.
    Java,
}

#[derive(Serialize)]
pub struct FrameRow<'a> {
    pub class: Option<&'a Text>,
    pub method: Option<Cow<'a, Text>>,
    pub file: Option<Cow<'a, Text>>,
    pub line: Option<u32>,
    pub kind: FrameKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiler: Option<String>,
    /// The thread was stopped where the nmethod has no `PcDesc`, so this is from the nearest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    approximate: bool,
    pub pc: Addr,
    #[serde(skip)]
    pub sp: Addr,
    /// A Java frame's module, or a native frame's library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<Cow<'a, Text>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locals: Option<Vec<LocalRow>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<LockRow>,
    /// This frame and the next few stand for a recursion.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeats: Option<Repeats>,
    /// The text tells how the frame runs. Plain thread dumps leave that out, for their parsers.
    #[serde(skip)]
    is_annotated: bool,
}

#[derive(Clone, Copy, Serialize)]
struct Repeats {
    frames: usize,
    times: usize,
}

/// Leaves out all but the first round of each recursion.
pub fn folded(rows: Vec<FrameRow<'_>>) -> Vec<FrameRow<'_>> {
    const LONGEST_ROUND: usize = 64;
    const LEAST_ROUNDS: usize = 4;
    let places: Vec<_> = rows.iter().map(FrameRow::place).collect();
    let mut kept = Vec::new();
    // The rounds that are left out.
    let mut skipped = 0..0;
    for (index, mut row) in rows.into_iter().enumerate() {
        if index >= skipped.end {
            let rest = &places[index..];
            let repeats = |frames| Repeats {
                frames,
                times: rest
                    .chunks(frames)
                    .take_while(|round| rest.starts_with(round) && round.len() == frames)
                    .count(),
            };
            row.repeats = (1..=LONGEST_ROUND).map(repeats).find(|repeats| repeats.times >= LEAST_ROUNDS);
            if let Some(Repeats { frames, times }) = row.repeats {
                skipped = index + frames..index + frames * times;
            }
        }
        if !skipped.contains(&index) {
            kept.push(row);
        }
    }
    kept
}

/// The rows of some frames. `locks` gives the locks of their calls, and `registers` leads to the native
/// frames on top. Why anything is missing is added to `lost`.
pub fn rows<'a>(
    stacks: &Stacks<'a>,
    frames: &[Frame<'a>],
    registers: Option<Registers>,
    detail: Detail,
    locks: impl FnOnce(&[Activation<'_, 'a>]) -> Result<Vec<LockUse>>,
    lost: &mut Vec<Error>,
) -> Vec<FrameRow<'a>> {
    let (calls, cut) = stacks.calls(frames);
    lost.extend(cut);
    let mut java_rows: Vec<_> =
        calls.iter().map(|call| FrameRow::of_call(stacks, call, detail, lost)).collect();
    for lock in or_empty(locks(&calls), lost) {
        if let Some(row) = java_rows.get_mut(lock.call) {
            row.locks.push(LockRow::new(stacks.java, &lock));
        }
    }
    if !detail.native {
        return java_rows;
    }

    let mut java_rows = calls.iter().zip(java_rows).peekable();
    let mut rows = Vec::new();
    for item in stacks.mixed(registers, frames) {
        match item {
            Mixed::Native(frame) => rows.extend(FrameRow::of_native(stacks.java, &frame)),
            Mixed::Lost(cause) => lost.push(cause),
            Mixed::Java(frame) => {
                if let Kind::Stub(blob) = frame.kind {
                    let stub = FrameRow::bare(FrameKind::Stub, frame.at.pc, frame.at.sp);
                    rows.push(FrameRow { method: Some(Cow::Borrowed(&blob.name)), ..stub });
                }
                while let Some((_, row)) = java_rows.next_if(|(call, _)| std::ptr::eq(call.frame, frame)) {
                    rows.push(row);
                }
            }
        }
    }
    rows
}

/// The items, or none after adding the cause to `lost`.
fn or_empty<T>(items: Result<Vec<T>>, lost: &mut Vec<Error>) -> Vec<T> {
    match items {
        Ok(items) => items,
        Err(cause) => {
            lost.push(cause);
            Vec::new()
        }
    }
}

fn kind_of(call: &Activation<'_, '_>) -> FrameKind {
    if call.method.is_native {
        return FrameKind::NativeMethod;
    }
    match call.frame.kind {
        Kind::Compiled { .. } if call.is_inlined => FrameKind::Inlined,
        Kind::Compiled { .. } => FrameKind::Compiled,
        _ => FrameKind::Interpreted,
    }
}

/// Which compiler made a frame's code, and what else is special about it.
fn compiler_notes(frame: &Frame<'_>) -> Option<String> {
    let Kind::Compiled { blob, is_deoptimized, .. } = &frame.kind else { return None };
    let mut notes = Vec::new();
    if let Some(compiled) = &blob.compiled {
        match compiled.level {
            // `CompLevel_full_optimization`.
            Some(4) => notes.push("C2"),
            Some(_) => notes.push("C1"),
            None => {}
        }
        if compiled.is_osr {
            notes.push("OSR");
        }
    }
    if *is_deoptimized {
        notes.push("deoptimised");
    }
    if notes.is_empty() { None } else { Some(notes.join(", ")) }
}

impl<'a> FrameRow<'a> {
    fn bare(kind: FrameKind, pc: Addr, sp: Addr) -> Self {
        Self {
            class: None,
            method: None,
            file: None,
            line: None,
            kind,
            compiler: None,
            approximate: false,
            pc,
            sp,
            module: None,
            locals: None,
            repeats: None,
            locks: Vec::new(),
            is_annotated: true,
        }
    }

    pub fn of_model(call: crate::model::Call<'a>, detail: Detail) -> Self {
        let method = call.method;
        Self {
            class: Some(method.class_name()),
            method: Some(Cow::Borrowed(method.name())),
            file: method.file().map(Cow::Borrowed),
            line: call.line(),
            locals: detail.locals.then(Vec::new),
            is_annotated: false,
            ..Self::bare(
                if method.is_native() { FrameKind::NativeMethod } else { FrameKind::Java },
                Addr::NULL,
                Addr::NULL,
            )
        }
    }

    fn of_call(
        stacks: &Stacks<'a>,
        call: &Activation<'_, 'a>,
        detail: Detail,
        lost: &mut Vec<Error>,
    ) -> Self {
        let method = call.method;
        let frame = call.frame;
        let mut row = Self {
            class: Some(&method.class_name),
            method: Some(Cow::Borrowed(&method.name)),
            file: method.file.as_ref().map(Cow::Borrowed),
            line: call.line(),
            compiler: if method.is_native { None } else { compiler_notes(frame) },
            approximate: !frame.is_exact,
            module: stacks.java.module_of(method.holder).map(Cow::Borrowed),
            is_annotated: detail.locals || detail.native,
            ..Self::bare(kind_of(call), frame.at.pc, frame.at.sp)
        };
        if detail.locals {
            let locals = or_empty(stacks.locals(call), lost);
            row.locals = Some(locals.into_iter().map(|local| LocalRow::new(stacks.java, local)).collect());
        }
        row
    }

    /// A native frame, after the functions that were inlined into it.
    fn of_native(java: Java<'a>, frame: &NativeFrame) -> Vec<Self> {
        let named = |name: Option<Text>| Self {
            method: name.map(Cow::Owned),
            ..Self::bare(FrameKind::Native, frame.pc, frame.sp)
        };
        if let Some(signal) = &frame.signal {
            let name = format!("<handler of {}>", signal_name(signal.info.number));
            return vec![named(Some(name.into()))];
        }
        let target = &java.vm().target;
        // A return address may be just past the end of the function that made the call.
        let pc = frame.pc - u64::from(frame.is_return);
        let Some(library) = target.library_at(pc) else { return vec![named(None)] };
        let module = Text::from(format!("{}+{:#x}", library.name().as_str(), frame.pc - library.module.bias));
        let in_library = |name| Self { module: Some(Cow::Owned(module.clone())), ..named(name) };

        let symbol = library.symbol_at(target, pc).map(|(name, _)| name);
        let mut rows = Vec::new();
        for source in library.source_frames(target, pc) {
            rows.push(Self {
                file: source.file.map(Cow::Owned),
                line: source.line,
                ..in_library(source.function)
            });
        }
        match rows.last_mut() {
            Some(outermost) if outermost.method.is_none() => outermost.method = symbol.map(Cow::Owned),
            Some(_) => {}
            None => rows.push(in_library(symbol)),
        }
        rows
    }

    pub fn is_java(&self) -> bool {
        self.class.is_some()
    }

    /// Its function, with its file and line or else its library.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{}({file}:{line})", self.function()),
            (.., Some(library)) if !self.is_java() => format!("{} ({library})", self.function()),
            _ => self.function(),
        }
    }

    /// `Class.method`, or a native function.
    pub fn function(&self) -> String {
        match self.class {
            Some(class) => format!("{class}.{}", Or(&self.method, "")),
            None => Or(&self.method, "??").to_string(),
        }
    }

    fn write_native(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\t   {:#} {}", self.pc, Or(&self.method, "??"))?;
        if let Some(file) = &self.file {
            write!(f, " at {file}:{}", Or(&self.line, "?"))?;
        }
        let no_module = if self.kind == FrameKind::Stub { "generated code" } else { "no library" };
        write!(f, " ({})", Or(&self.module, no_module))
    }

    /// The line that `jstack` prints, and how the frame runs.
    fn write_call(&self, f: &mut fmt::Formatter<'_>, class: &Text) -> fmt::Result {
        // A million stacks pass here, and `write!` costs more than its parts.
        f.write_str("\tat ")?;
        for (text, after) in
            [(Some(class), "."), (self.method.as_deref(), "("), (self.module.as_deref(), "/")]
        {
            if let Some(text) = text {
                fmt::Display::fmt(text, f)?;
                f.write_str(after)?;
            }
        }
        if self.kind == FrameKind::NativeMethod {
            return f.write_str("Native Method)");
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line})")?,
            (file, _) => write!(f, "{})", Or(file, "Unknown Source"))?,
        }
        if self.is_annotated {
            f.write_str(" [")?;
            self.kind.serialize(&mut *f)?;
            if let Some(compiler) = &self.compiler {
                write!(f, ", {compiler}")?;
            }
            f.write_str("]")?;
        }
        Ok(())
    }
}

impl fmt::Display for FrameRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.repeats {
            Some(Repeats { frames: 1, times }) => writeln!(f, "\t- the next frame repeats {times} times")?,
            Some(Repeats { frames, times }) => {
                writeln!(f, "\t- the next {frames} frames repeat {times} times")?
            }
            None => {}
        }
        let Some(class) = self.class else { return self.write_native(f) };
        self.write_call(f, class)?;
        for lock in &self.locks {
            write!(f, "\n\t- {lock}")?;
        }
        if self.approximate && self.kind != FrameKind::Inlined {
            f.write_str(
                "\n\t- stopped between safepoints: \
                 the frames down to here are the nearest that the JVM recorded",
            )?;
        }
        for local in self.locals.iter().flatten() {
            write!(f, "\n\t    {local}")?;
        }
        Ok(())
    }
}

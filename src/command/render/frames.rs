//! A stack as rows, for `threads`, `crash` and the debuggers.

use super::output::Or;
use crate::model::Relation;
use crate::model::hotspot::threads::LockUse;
use crate::oops::{Java, Value};
use crate::stack::{Activation, Frame, Kind, Local, LocalValue, Mixed, NativeFrame, Registers, Stacks};
use crate::vm::Class;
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

#[derive(Serialize)]
pub struct FrameRow<'a> {
    pub class: Option<&'a Text>,
    pub method: Option<Cow<'a, Text>>,
    pub file: Option<Cow<'a, Text>>,
    pub line: Option<u32>,
    /// `interpreted`, `compiled`, `inlined`, `native method`, `stub` or `native`.
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    compiler: Option<String>,
    /// The thread was stopped between the places that the JVM has a record of, so this is the nearest.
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
    /// The text tells how the frame runs. Plain thread dumps leave that out, for the programs that parse them.
    #[serde(skip)]
    is_annotated: bool,
}

#[derive(Serialize)]
pub struct LocalRow {
    pub name: Text,
    #[serde(rename = "type")]
    type_name: Option<Text>,
    pub argument: bool,
    value: Option<Value>,
    /// `live`; or why there is no value: `dead`, `eliminated` or `unknown`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Serialize)]
pub struct LockRow {
    pub relation: Relation,
    address: Option<Addr>,
    pub class: String,
}

/// The items, or none after adding the cause to `lost`.
fn or_none<T>(items: Result<Vec<T>>, lost: &mut Vec<Error>) -> Vec<T> {
    items.unwrap_or_else(|cause| {
        lost.push(cause);
        Vec::new()
    })
}

fn eliminated_class(java: Java<'_>, mirror: Option<Addr>) -> Option<String> {
    let name = |mirror| java.object(mirror)?.mirrored()?.map(Class::source_name).transpose();
    Some(java.vm().problems().tolerate(name(mirror?))??.to_string())
}

impl LocalRow {
    fn new(java: Java<'_>, local: Local) -> Self {
        let (value, status, description) = match local.value {
            LocalValue::Known(value) => (Some(value), "live", java.model().describe(value)),
            LocalValue::Dead => (None, "dead", None),
            LocalValue::Eliminated(mirror) => (None, "eliminated", eliminated_class(java, mirror)),
            LocalValue::Unknown => (None, "unknown", None),
        };
        Self {
            name: local.name,
            type_name: local.type_name,
            argument: local.is_argument,
            value,
            status,
            description,
        }
    }

    pub fn shown_value(&self) -> String {
        match (self.value, &self.description, self.status) {
            (Some(value), Some(description), _) => format!("{value} {description}"),
            (Some(value), None, _) => value.to_string(),
            (.., "dead") => "<dead: the compiled code no longer keeps it>".into(),
            (.., "eliminated") => {
                format!("<{} that the compiler never allocated>", Or(&self.description, "an object"))
            }
            _ => "<unknown>".into(),
        }
    }
}

impl LockRow {
    fn new(java: Java<'_>, lock: &LockUse) -> Self {
        let class_of = |address| -> Result<String> {
            let object = java.object(address)?;
            Ok(match object.mirrored()? {
                Some(class) => format!("java.lang.Class for {}", class.name()?),
                None => object.class.name()?.to_string(),
            })
        };
        let class = match lock.object {
            LocalValue::Eliminated(mirror) => eliminated_class(java, mirror),
            _ => lock.address().and_then(|address| java.vm().problems().tolerate(class_of(address))),
        };
        Self {
            relation: lock.relation,
            address: lock.address(),
            class: class.unwrap_or("unknown class".into()),
        }
    }
}

impl<'a> FrameRow<'a> {
    fn bare(kind: &'static str, pc: Addr, sp: Addr) -> Self {
        let (class, method, file, line, compiler, module, locals) =
            (None, None, None, None, None, None, None);
        Self {
            class,
            method,
            file,
            line,
            kind,
            compiler,
            approximate: false,
            pc,
            sp,
            module,
            locals,
            locks: Vec::new(),
            is_annotated: true,
        }
    }

    fn of_call(
        stacks: &Stacks<'a>,
        call: &Activation<'_, 'a>,
        detail: Detail,
        lost: &mut Vec<Error>,
    ) -> Self {
        let (method, frame) = (call.method, call.frame);
        let (kind, compiler) = match &frame.kind {
            _ if method.is_native => ("native method", None),
            Kind::Compiled { blob, is_deoptimized, .. } => {
                let compiled = blob.compiled.as_ref();
                let tier = compiled.and_then(|it| it.level).map(|level| if level == 4 { "C2" } else { "C1" });
                let notes = [
                    tier,
                    compiled.filter(|it| it.is_osr).map(|_| "OSR"),
                    is_deoptimized.then_some("deoptimised"),
                ];
                let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
                (
                    if call.is_inlined { "inlined" } else { "compiled" },
                    Some(notes).filter(|notes| !notes.is_empty()),
                )
            }
            _ => ("interpreted", None),
        };
        let locals = detail.locals.then(|| or_none(stacks.locals(call), lost));
        Self {
            class: Some(&method.class_name),
            method: Some(Cow::Borrowed(&method.name)),
            file: method.file.as_ref().map(Cow::Borrowed),
            line: call.line(),
            compiler,
            approximate: !frame.is_exact,
            module: stacks.java.module_of(method.holder).map(Cow::Borrowed),
            locals: locals
                .map(|locals| locals.into_iter().map(|local| LocalRow::new(stacks.java, local)).collect()),
            is_annotated: detail.locals || detail.native,
            ..Self::bare(kind, frame.at.pc, frame.at.sp)
        }
    }

    /// A native frame, after the functions that were inlined into it.
    fn of_native(java: Java<'a>, frame: &NativeFrame) -> Vec<Self> {
        let (target, at) = (&java.vm().target, frame.pc - u64::from(frame.is_return));
        let row = |name: Option<Text>| Self {
            method: name.map(Cow::Owned),
            ..Self::bare("native", frame.pc, frame.sp)
        };
        if let Some(signal) = &frame.signal {
            return vec![row(Some(
                format!("<handler of {}>", crate::analysis::hotspot::crash::signal_name(signal.info.number))
                    .into(),
            ))];
        }
        let Some(library) = target.library_at(at) else { return vec![row(None)] };
        let symbol = library.symbol_at(target, at).map(|(name, _)| name);
        let module = || {
            Some(Cow::Owned(
                format!("{}+{:#x}", library.name().as_str(), frame.pc - library.module.bias).into(),
            ))
        };
        let sources = library.source_frames(target, at).into_iter();
        let mut rows: Vec<_> = sources
            .map(|it| Self {
                file: it.file.map(Cow::Owned),
                line: it.line,
                module: module(),
                ..row(it.function)
            })
            .collect();
        match rows.last_mut() {
            Some(outermost) => outermost.method = outermost.method.take().or(symbol.map(Cow::Owned)),
            None => rows.push(Self { module: module(), ..row(symbol) }),
        }
        rows
    }

    /// Its function, with its file and line or else its library.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{}({file}:{line})", self.function()),
            (.., Some(library)) if self.class.is_none() => format!("{} ({library})", self.function()),
            _ => self.function(),
        }
    }

    /// `Class.method`, or a native function.
    pub fn function(&self) -> String {
        self.class
            .map_or(Or(&self.method, "??").to_string(), |class| format!("{class}.{}", Or(&self.method, "")))
    }
}

/// The rows of some frames. `locks` gives the locks of their calls; `registers` leads to the native frames on top.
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
    let mut java: Vec<_> = calls.iter().map(|call| FrameRow::of_call(stacks, call, detail, lost)).collect();
    for lock in or_none(locks(&calls), lost) {
        java.get_mut(lock.call).into_iter().for_each(|row| row.locks.push(LockRow::new(stacks.java, &lock)));
    }
    if !detail.native {
        return java;
    }
    let (mut java, mut rows) = (calls.iter().zip(java).peekable(), Vec::new());
    for item in stacks.mixed(registers, frames) {
        match item {
            Mixed::Native(frame) => rows.extend(FrameRow::of_native(stacks.java, &frame)),
            Mixed::Lost(cause) => lost.push(cause),
            Mixed::Java(frame) => {
                if let Kind::Stub(blob) = frame.kind {
                    rows.push(FrameRow {
                        method: Some(Cow::Borrowed(&blob.name)),
                        ..FrameRow::bare("stub", frame.at.pc, frame.at.sp)
                    });
                }
                rows.extend(
                    std::iter::from_fn(|| java.next_if(|(call, _)| std::ptr::eq(call.frame, frame)))
                        .map(|(_, row)| row),
                );
            }
        }
    }
    rows
}

impl fmt::Display for FrameRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(class) = self.class else {
            write!(f, "\t   {:#} {}", self.pc, Or(&self.method, "??"))?;
            self.file.as_ref().map_or(Ok(()), |file| write!(f, " at {file}:{}", Or(&self.line, "?")))?;
            return write!(
                f,
                " ({})",
                Or(&self.module, if self.kind == "stub" { "generated code" } else { "no library" })
            );
        };
        write!(f, "\tat {class}.{}(", Or(&self.method, ""))?;
        self.module.as_ref().map_or(Ok(()), |module| write!(f, "{module}/"))?;
        match (&self.file, self.line) {
            _ if self.kind == "native method" => f.write_str("Native Method)")?,
            (Some(file), Some(line)) => write!(f, "{file}:{line})")?,
            (file, _) => write!(f, "{})", Or(file, "Unknown Source"))?,
        }
        if self.is_annotated && self.kind != "native method" {
            write!(
                f,
                " [{}{}]",
                self.kind,
                self.compiler.as_ref().map_or(String::new(), |it| format!(", {it}"))
            )?;
        }
        for lock in &self.locks {
            f.write_str("\n\t- ")?;
            lock.relation.serialize(&mut *f)?;
            f.write_str(if lock.relation == Relation::Parked { "  " } else { " " })?;
            lock.address.map_or(Ok(()), |address| write!(f, "<{address:#}>"))?;
            write!(
                f,
                "{} (a {})",
                if lock.address.is_some() { "" } else { "<owner is scalar replaced>" },
                lock.class
            )?;
        }
        if self.approximate && self.kind != "inlined" {
            f.write_str("\n\t- stopped between safepoints: the frames down to here are the nearest that the JVM recorded")?;
        }
        self.locals.iter().flatten().try_for_each(|local| write!(f, "\n\t    {local}"))
    }
}

impl fmt::Display for LocalRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.type_name.as_ref().map_or(Ok(()), |name| write!(f, "{name} "))?;
        write!(f, "{} = {}", self.name, self.shown_value())
    }
}

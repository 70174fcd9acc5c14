//! A dump's threads. It has their stacks and the objects that their frames hold, but no monitors.

use super::HeapDump;
use crate::error::bail;
use crate::hprof::{NATIVE_LINE, RootKind};
use crate::model::{
    Call, Method, Object, Objects, RootNames, Status, Thread, ThreadStack, Threads, Value, Variable, Via,
};
use crate::{Addr, Harmless, Problem, ProblemKind, Result, Text};
use rustc_hash::FxHashMap;

struct DumpedThread {
    object: Addr,
    trace: u32,
    /// Each object that a frame holds, with the frame's depth.
    held: Vec<(u32, Addr)>,
}

/// A method, and a line in it.
struct Place {
    id: u64,
    class: Addr,
    class_name: Text,
    name: Text,
    file: Option<Text>,
    line: i32,
}

pub struct ThreadList<'a> {
    dump: &'a HeapDump,
    all: Vec<DumpedThread>,
    by_serial: FxHashMap<u32, u32>,
    places: elsa::sync::FrozenMap<u64, Box<Place>>,
}

impl<'a> ThreadList<'a> {
    pub fn new(dump: &'a HeapDump) -> Self {
        let mut own = Self {
            dump,
            all: Vec::new(),
            by_serial: FxHashMap::default(),
            places: elsa::sync::FrozenMap::new(),
        };
        for &(object, kind) in &dump.survey.roots {
            if let RootKind::Thread { serial, trace } = kind {
                own.by_serial.insert(serial, own.all.len() as u32);
                own.all.push(DumpedThread { object, trace, held: Vec::new() });
            }
        }
        for &(object, kind) in &dump.survey.roots {
            if let RootKind::Frame { thread, depth } = kind
                && let Some(index) = own.index_of(thread)
            {
                own.all[index as usize].held.push((depth, object));
            }
        }
        own
    }

    pub fn index_of(&self, serial: u32) -> Option<u32> {
        self.by_serial.get(&serial).copied()
    }

    fn place(&self, id: u64) -> Option<&Place> {
        if let Some(known) = self.places.get(&id) {
            return Some(known);
        }
        let outline = &self.dump.outline;
        let text = |id| {
            outline.names.get(&id).map(|range| Text::from_modified_utf8(&self.dump.image[range.clone()]))
        };
        let frame = outline.frames.get(&id)?;
        let class = *outline.class_ids.get(&frame.class)?;
        let class_name = crate::vm::binary_name(text(*outline.class_names.get(&class)?)?.as_str()).into();
        let file = text(frame.file).filter(|file| file.as_str() != "Unknown Source");
        Some(self.places.insert(
            id,
            Box::new(Place { id, class, class_name, name: text(frame.method)?, file, line: frame.line }),
        ))
    }

    fn object(&self, index: usize) -> Option<Object<'a>> {
        let objects: &'a dyn Objects = self.dump;
        // Only a truncated dump lacks one, and that is reported.
        objects.object(self.all[index].object).guess()
    }
}

fn status_of(thread: Object<'_>) -> Result<Status> {
    if !thread.class.extends("java/lang/VirtualThread") {
        // A redacted dump has zero for it.
        let bits = thread.thread_field("threadStatus")?.and_then(Value::integer).filter(|&bits| bits != 0);
        return Ok(bits.map_or(Status::Unknown, Status::of_platform));
    }
    let state = thread.integer("state")?;
    let known = thread.class.virtual_thread_states()?;
    Ok(known.get(&state).copied().filter(|&status| status != Status::New).unwrap_or(Status::Runnable))
}

impl Threads for ThreadList<'_> {
    fn count(&self) -> usize {
        self.all.len()
    }

    fn thread(&self, index: usize) -> Thread<'_> {
        let object = self.object(index);
        let status = object
            .and_then(|object| self.dump.problems.tolerate(status_of(object)))
            .unwrap_or(Status::Unknown);
        Thread {
            object,
            is_virtual: object.is_some_and(|it| it.class.extends("java/lang/VirtualThread")),
            carrier: None,
            status,
        }
    }

    fn name(&self, index: usize) -> Text {
        let name = self.object(index).and_then(|object| self.dump.problems.tolerate(object.thread_name()));
        name.unwrap_or_else(|| format!("<thread {}>", self.all[index].object).into())
    }

    fn stack(&self, index: usize) -> ThreadStack<'_> {
        let reader = self.dump.reader();
        let mut stack = ThreadStack::default();
        for at in self
            .dump
            .outline
            .traces
            .get(&self.all[index].trace)
            .cloned()
            .unwrap_or_default()
            .step_by(reader.id_size)
        {
            match reader.id(at).and_then(|id| self.place(id.0)) {
                Some(method) => stack.calls.push(Call { method, bytecode_index: None }),
                None => {
                    stack.problem =
                        Some(Problem::new(ProblemKind::Damage, "the dump lacks one of its frames"))
                }
            }
        }
        stack
    }

    fn monitor_owner(&self, _: Addr) -> Result<Option<usize>> {
        bail!("a heap dump does not record who owns a monitor")
    }

    fn locals(&self, index: usize, is_wanted: &dyn Fn(usize) -> bool) -> Vec<Variable> {
        let held = self.all[index]
            .held
            .iter()
            .filter(|&&(depth, object)| is_wanted(depth as usize) && self.dump.index().has(object));
        held.map(|&(depth, object)| Variable {
            call: depth as usize,
            name: "(local)".into(),
            value: Value::Reference(object),
        })
        .collect()
    }
}

impl RootNames for ThreadList<'_> {
    fn storage(&self, index: u32) -> String {
        if index == super::edges::JNI_GLOBALS { "JNI global reference" } else { "the VM" }.into()
    }

    fn thread(&self, index: u32) -> String {
        let kind = if Threads::thread(self, index as usize).is_virtual { "virtual " } else { "" };
        format!("{kind}thread {}", self.name(index as usize))
    }

    fn local(&self, thread: u32, frame: u32, _: Addr) -> String {
        match self.stack(thread as usize).calls.get(frame as usize) {
            Some(call) => {
                format!("a local in {}.{}", call.method.class_name().simple_name(), call.method.name())
            }
            None => "a local".into(),
        }
    }

    fn in_chunk(&self, _: Object<'_>, _: Addr) -> Result<Via> {
        Ok(Via::Implied)
    }

    fn holds_for(&self, _: Addr) -> bool {
        false
    }
}

impl Method for Place {
    fn address(&self) -> Addr {
        Addr(self.id)
    }

    fn class(&self) -> Addr {
        self.class
    }

    fn class_name(&self) -> &Text {
        &self.class_name
    }

    fn name(&self) -> &Text {
        &self.name
    }

    fn file(&self) -> Option<&Text> {
        self.file.as_ref()
    }

    fn is_native(&self) -> bool {
        self.line == NATIVE_LINE
    }

    fn line_at(&self, _: Option<u32>) -> Option<u32> {
        u32::try_from(self.line).guess().filter(|&line| line > 0)
    }
}

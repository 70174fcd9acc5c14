//! The names of roots that take HotSpot's frames and storages to know.

use super::Roots;
use super::threads::{self, Thread};
use crate::error::{bail, failure};
use crate::model::{Object, RootNames, TraceLine, Value, Via};
use crate::oops::{self, Java};
use crate::stack::{Activation, Frame, LocalValue, Stacks};
use crate::vm::JNI_GLOBAL;
use crate::{Addr, Result, Text};

pub struct Names<'a> {
    java: Java<'a>,
    roots: &'a Roots,
    stacks: Stacks<'a>,
    threads: Vec<Thread<'a>>,
    /// By thread. One stack may hold many objects that are to be named.
    frames: Vec<std::sync::OnceLock<Vec<Frame<'a>>>>,
}

impl<'a> Names<'a> {
    pub fn new(java: Java<'a>, roots: &'a Roots) -> Result<Self> {
        let threads = threads::mounted(java)?;
        Ok(Self {
            java,
            roots,
            stacks: Stacks::new(java)?,
            frames: threads.iter().map(|_| Default::default()).collect(),
            threads,
        })
    }

    /// What `target` is to a call, if it is one of its locals or locks.
    fn role(&self, call: &Activation<'_, 'a>, target: Addr) -> Result<Option<String>> {
        let is_it =
            |value| matches!(value, LocalValue::Known(Value::Reference(address)) if address == target);
        if let Some(local) = self.stacks.locals(call)?.into_iter().find(|local| is_it(local.value)) {
            return Ok(Some(format!("local `{}`", local.name)));
        }
        let is_locked = self.stacks.monitors(call)?.iter().any(|locked| is_it(locked.object));
        Ok(is_locked.then(|| "monitor held".into()))
    }

    /// What `target` is to the first of the frames that holds it.
    fn in_frames(&self, frames: &[Frame<'a>], target: Addr) -> String {
        let place = |call: &Activation<'_, 'a>| {
            format!("{}.{}", call.method.class_name.simple_name(), call.method.name)
        };
        let (calls, _) = self.stacks.calls(frames);
        for call in &calls {
            if let Some(role) = self.java.vm().problems().tolerate(self.role(call, target)).flatten() {
                return format!("{role} in {}", place(call));
            }
        }
        match (frames, calls.last()) {
            ([_], Some(call)) => format!("a temporary in {}", place(call)),
            _ => "a temporary".into(),
        }
    }
}

impl RootNames for Names<'_> {
    fn storage(&self, index: u32) -> String {
        match &self.roots.storages[index as usize] {
            name if name.as_str() == JNI_GLOBAL => "JNI global reference".into(),
            name => format!("the VM ({name})"),
        }
    }

    fn thread(&self, index: u32) -> String {
        let thread = self.threads[index as usize];
        format!("{}thread {}", if thread.is_virtual() { "virtual " } else { "" }, thread.name())
    }

    fn local(&self, thread: u32, frame: u32, target: Addr) -> String {
        let frames = self.frames[thread as usize]
            .get_or_init(|| self.threads[thread as usize].stack(&self.stacks).frames);
        self.in_frames(frames.get(frame as usize..=frame as usize).unwrap_or_default(), target)
    }

    fn in_chunk(&self, object: Object<'_>, target: Addr) -> Result<Via> {
        let Some(chunk) = self.java.oop(object).chunk()? else {
            bail!("{} is no stack chunk", object.address)
        };
        let mut frames = Vec::new();
        self.java.vm().problems().tolerate(self.stacks.chunk_frames(&chunk, &mut frames));
        let thread = match self
            .java
            .oop(object)
            .child("cont")?
            .map(oops::Object::virtual_thread)
            .transpose()?
            .flatten()
        {
            Some(thread) => format!("virtual thread {}", thread.model().thread_name()?),
            None => "a continuation".into(),
        };
        Ok(Via::Local(format!("{}, {thread}", self.in_frames(&frames, target))))
    }

    fn holds_for(&self, holder: Addr) -> bool {
        self.roots.held_for.contains_key(&holder)
    }
}

/// The line of a stack trace that an entry of a backtrace stands for.
pub fn trace_line(java: Java<'_>, site: crate::model::backtraces::Site) -> Result<TraceLine> {
    let address = match site.method {
        None => site.holder,
        Some(number) => {
            let class = java.object(site.holder)?.mirrored()?;
            let method = class.map(|class| class.method_numbered(number.into())).transpose()?.flatten();
            method.ok_or_else(|| failure!("a method in its stack trace is no longer loaded"))?
        }
    };
    let method = java.vm().method(address)?;
    let module = java.module_of(method.holder).and_then(|module| module.as_str().split('@').next());
    Ok(TraceLine {
        class: method.class_name.clone(),
        method: method.name.clone(),
        file: method.file.clone(),
        line: if method.is_native { None } else { method.line_of(site.bytecode_index) },
        is_native: method.is_native,
        module: module.map(Text::from),
    })
}

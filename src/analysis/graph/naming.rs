//! Names for roots and references, as a programmer would say them.

use crate::layout::BasicType;
use crate::model::hotspot::edges::Referent;
use crate::model::hotspot::threads::{self, Thread};
use crate::model::hotspot::{Origin, Root, Roots};
use crate::oops::{Java, Object, Value};
use crate::stack::{Frame, LocalValue, Stacks};
use crate::vm::Class;
use crate::{Addr, Result, Text};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

pub struct Namer<'a> {
    java: Java<'a>,
    roots: &'a Roots,
    stacks: Stacks<'a>,
    threads: Vec<Thread<'a>>,
    /// Each object's most telling root.
    by_object: OnceCell<FxHashMap<Addr, Root>>,
}

/// A class's name without its package.
fn simple(name: &Text) -> Text {
    name.as_str().rsplit('.').next().unwrap_or_default().into()
}

fn static_name(class: Class<'_>, field: &Text) -> Result<String> {
    Ok(format!("static {}.{field}", simple(class.name()?)))
}

impl<'a> Namer<'a> {
    pub fn new(java: Java<'a>, roots: &'a Roots) -> Result<Self> {
        Ok(Self {
            java,
            roots,
            stacks: Stacks::new(java)?,
            threads: threads::mounted(java)?,
            by_object: OnceCell::new(),
        })
    }

    /// The most telling name of an object that is a root.
    pub fn root_of(&self, object: Addr) -> Result<String> {
        let all = self
            .by_object
            .get_or_init(|| self.roots.strong.iter().rev().map(|&root| (root.object, root)).collect());
        all.get(&object).map_or(Ok("a root".into()), |&root| self.root(root))
    }

    pub fn root(&self, Root { object, origin }: Root) -> Result<String> {
        let thread = |index: u32| {
            let thread = self.threads[index as usize];
            format!("{}thread {}", if thread.is_virtual() { "virtual " } else { "" }, thread.name())
        };
        Ok(match origin {
            Origin::Static { class, field } => {
                let class = self.java.classes.by_index(class);
                static_name(class, &class.declared_fields()?[field as usize].name)?
            }
            Origin::Thread => format!("thread {}", self.java.object(object)?.thread_name()?),
            Origin::VirtualThread => {
                format!("parked virtual thread {}", self.java.object(object)?.thread_name()?)
            }
            Origin::Class => match self.java.object(object)?.mirrored()? {
                Some(class) => format!("class {}", class.source_name()?),
                None => "a loader or constant of classes that stay loaded".into(),
            },
            Origin::Storage(index) => match &self.roots.storages[index as usize] {
                name if name.as_str() == "JNI Global" => "JNI global reference".into(),
                name => format!("the VM ({name})"),
            },
            Origin::Frame { thread: index, frame, .. } => {
                let stack = self.threads[index as usize].stack(&self.stacks);
                format!(
                    "{}, {}",
                    self.in_frames(
                        stack.frames.get(frame as usize..=frame as usize).unwrap_or_default(),
                        object
                    ),
                    thread(index)
                )
            }
            Origin::Word { thread: index } => format!("a register or stack word, {}", thread(index)),
            Origin::JniLocal { thread: index } => format!("JNI local reference, {}", thread(index)),
            Origin::ThreadState { thread: index } => format!("the VM, for {}", thread(index)),
        })
    }

    /// What `target` is to the first of the frames that holds it.
    fn in_frames(&self, frames: &[Frame<'a>], target: Addr) -> String {
        let is_it =
            |value| matches!(value, LocalValue::Known(Value::Reference(address)) if address == target);
        let calls = self.stacks.calls(frames).0;
        let place = |method: &crate::vm::Method| format!("{}.{}", simple(&method.class_name), method.name);
        let named = calls.iter().find_map(|call| {
            let local = self
                .java
                .vm()
                .problems()
                .tolerate(self.stacks.locals(call))?
                .into_iter()
                .find(|local| is_it(local.value));
            let is_locked = || {
                self.java
                    .vm()
                    .problems()
                    .tolerate(self.stacks.monitors(call))
                    .is_some_and(|locked| locked.iter().any(|it| is_it(it.object)))
            };
            let what = local
                .map(|local| format!("local `{}`", local.name))
                .or_else(|| is_locked().then(|| "monitor held".into()))?;
            Some(format!("{what} in {}", place(call.method)))
        });
        named.unwrap_or_else(|| match (frames, calls.last()) {
            ([_], Some(call)) => format!("a temporary in {}", place(call.method)),
            _ => "a temporary".into(),
        })
    }

    /// The name of each reference from `source` to `target`. Never empty.
    pub fn edges(&self, source: Object<'a>, target: Addr) -> Result<Vec<String>> {
        let (vm, wanted, mut names) = (self.java.vm(), Value::Reference(target), Vec::new());
        if let Some((shape, length)) =
            source.array()?.filter(|(shape, _)| shape.element == BasicType::Reference)
        {
            let holds_it = |&index: &u32| {
                vm.references.field(vm.memory(), source.address + shape.offset_of(index)) == Ok(target)
            };
            names.extend((0..length).filter(holds_it).map(|index| format!("[{index}]")));
        }
        let mut weak = None;
        let is_weak = match Referent::of(source.class)? {
            Some(referent) => !referent.is_strong(vm, source.address)?,
            None => false,
        };
        for (owner, field) in
            source.class.instance_fields()?.into_iter().filter(|(_, field)| source.read(field) == Ok(wanted))
        {
            match field.name.as_str() == "referent" && is_weak && owner.is("java/lang/ref/Reference") {
                true => weak = Some("referent (not strong)".into()),
                false => names.push(field.name.to_string()),
            }
        }
        if let Some(class) = source.mirrored()? {
            for field in class
                .declared_fields()?
                .iter()
                .filter(|field| field.is_static && source.read(field) == Ok(wanted))
            {
                names.push(static_name(class, &field.name)?);
            }
        }
        if let Some(chunk) = source.chunk()?.filter(|_| names.is_empty()) {
            let mut frames = Vec::new();
            vm.problems().tolerate(self.stacks.chunk_frames(&chunk, &mut frames));
            let thread = source.child("cont")?.map(Object::virtual_thread).transpose()?.flatten();
            let thread = thread.map(Object::thread_name).transpose()?;
            let thread = thread.map_or("a continuation".into(), |name| format!("virtual thread {name}"));
            names.push(format!("{}, {thread}", self.in_frames(&frames, target)));
        }
        if source.class.mirror()? == target {
            names.push("(its class)".into());
        }
        if names.is_empty() && (weak.is_none() || self.roots.held_for.contains_key(&source.address)) {
            names.push(
                if self.java.object(target)?.mirrored()?.is_some() {
                    "(a class that it loaded)"
                } else {
                    "(held for it by the VM)"
                }
                .into(),
            );
        }
        names.extend(weak);
        Ok(names)
    }
}

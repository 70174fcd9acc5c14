//! HotSpot's threads as the model's.

use super::HotSpot;
use super::threads::{self, Thread};
use crate::model::{self, Call, Initialization, LockRef, ThreadScope, ThreadStack, Threads, Variable};
use crate::oops::Owner;
use crate::stack::{LocalValue, Outline, Part, Stacks};
use crate::vm::Method;
use crate::{Addr, Problem, Progress, Result, Text};

pub struct ThreadList<'a> {
    pub stacks: Stacks<'a>,
    pub all: Vec<Thread<'a>>,
}

impl<'a> ThreadList<'a> {
    pub fn new(hotspot: &'a HotSpot, scope: ThreadScope, progress: &dyn Progress) -> Result<Self> {
        let java = hotspot.jvm.java()?;
        let mut all = threads::mounted(java)?;
        if scope == ThreadScope::All {
            all.extend(
                hotspot.jvm.problems().tolerate(threads::unmounted(hotspot, progress)).unwrap_or_default(),
            );
        }
        Ok(Self { stacks: Stacks::new(java)?, all })
    }
}

impl Threads for ThreadList<'_> {
    fn count(&self) -> usize {
        self.all.len()
    }

    fn thread(&self, index: usize) -> model::Thread<'_> {
        let thread = self.all[index];
        let object = thread.object.map(|object| object.model());
        let carrier =
            if thread.is_virtual() && thread.record.is_some() { index.checked_sub(1) } else { None };
        model::Thread { object, is_virtual: thread.is_virtual(), carrier, status: thread.status }
    }

    fn name(&self, index: usize) -> Text {
        self.all[index].name()
    }

    fn stack(&self, index: usize) -> ThreadStack<'_> {
        let thread = self.all[index];
        let stack = thread.stack(&self.stacks);
        let (activations, cut) = self.stacks.calls(&stack.frames);
        let mut failure = stack.broken.clone().or(cut);
        let mut locks = Vec::new();
        match thread.locks(&self.stacks, &activations) {
            Ok(uses) => locks.extend(uses.iter().filter_map(|lock| {
                Some(LockRef { object: lock.address()?, relation: lock.relation, call: lock.call })
            })),
            Err(cause) => failure = failure.or(Some(cause)),
        }
        let calls =
            activations.iter().map(|call| Call { method: call.method, bytecode_index: call.bytecode_index });
        ThreadStack { calls: calls.collect(), locks, problem: failure.map(Problem::from) }
    }

    fn locals(&self, index: usize, is_wanted: &dyn Fn(usize) -> bool) -> Vec<Variable> {
        let stack = self.all[index].stack(&self.stacks);
        let (activations, _) = self.stacks.calls(&stack.frames);
        let mut variables = Vec::new();
        for (call, activation) in activations.iter().enumerate().filter(|&(call, _)| is_wanted(call)) {
            let locals = self.stacks.java.vm().problems().tolerate(self.stacks.locals(activation));
            for local in locals.unwrap_or_default() {
                if let LocalValue::Known(value) = local.value {
                    variables.push(Variable { call, name: local.name, value });
                }
            }
        }
        variables
    }

    fn initializations(&self) -> Result<Vec<Initialization<'_>>> {
        super::initialization::find(self)
    }

    fn outline(&self, call: Call<'_>) -> Result<Option<Outline>> {
        let Some(index) = call.bytecode_index else { return Ok(None) };
        self.stacks.outline(self.stacks.java.vm().method(call.method.address())?, index)
    }

    fn monitor_owner(&self, object: Addr) -> Result<Option<usize>> {
        // On JDK 7 the threads that wait for a class's initialisation do so on the class itself.
        if self.stacks.java.classes.loaded_at(object).is_some() {
            return Ok(None);
        }
        let Some(monitor) = self.stacks.java.object(object)?.monitor()? else { return Ok(None) };
        let Some(owner) = monitor.owner()? else { return Ok(None) };
        for (index, thread) in self.all.iter().enumerate() {
            let is_owner = match (owner, thread.record, thread.object) {
                (Owner::Thread(owner), Some(own), _) => {
                    thread.part != Part::Carrier && own.address == owner.address
                }
                (Owner::Id(id), _, Some(object)) => object.model().thread_id()? == id,
                _ => false,
            };
            if is_owner {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

impl model::Method for Method {
    fn class(&self) -> Addr {
        self.holder
    }

    fn class_name(&self) -> &Text {
        &self.class_name
    }

    fn address(&self) -> Addr {
        self.address
    }

    fn name(&self) -> &Text {
        &self.name
    }

    fn file(&self) -> Option<&Text> {
        self.file.as_ref()
    }

    fn is_native(&self) -> bool {
        self.is_native
    }

    fn line_at(&self, bytecode_index: Option<u32>) -> Option<u32> {
        self.line_of(bytecode_index?)
    }
}

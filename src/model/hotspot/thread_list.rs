//! HotSpot's threads as the model's.

use super::HotSpot;
use super::threads::{self, Thread};
use crate::model::{self, Call, ThreadScope, ThreadStack, Threads};
use crate::oops::Owner;
use crate::stack::{Part, Stacks};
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
        model::Thread { object, is_virtual: thread.is_virtual(), status: thread.status }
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
            Ok(uses) => locks.extend(uses.iter().filter_map(|lock| Some((lock.address()?, lock.relation)))),
            Err(cause) => failure = failure.or(Some(cause)),
        }
        let calls =
            activations.iter().map(|call| Call { method: call.method, bytecode_index: call.bytecode_index });
        ThreadStack { calls: calls.collect(), locks, problem: failure.map(Problem::from) }
    }

    fn monitor_owner(&self, object: Addr) -> Result<Option<usize>> {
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

    fn place_at(&self, bytecode_index: Option<u32>) -> String {
        self.place(bytecode_index.and_then(|index| self.line_of(index)))
    }
}

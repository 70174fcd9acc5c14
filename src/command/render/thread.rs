//! A thread and its stack as a row in `jstack`'s format, alone or standing for a group.

use super::frames::{self, Detail, FrameRow};
use crate::analysis::hotspot::thread_dump::{AnyThread, ThreadFacts};
use crate::command::render::output::Or;
use crate::model::{Object, Objects, Relation, Status, Threads, Wait};
use crate::stack::{Activation, Registers, Stack, Stacks};
use crate::{Addr, Problem, Problems, Result, Text, parallel};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;

/// Threads are read this many at a time.
pub const BATCH: usize = 64;
/// A group names this many of its threads in the text.
const NAMED_IN_GROUP: usize = 5;
/// `Thread.NORM_PRIORITY`.
const NORMAL_PRIORITY: i64 = 5;
/// `jstack` rounds a thread's stack pointer down to this.
const PAGE: u64 = 4096;

#[derive(Serialize)]
pub struct ThreadRow<'a> {
    pub name: Text,
    pub state: Option<&'static str>,
    #[serde(rename = "virtual")]
    is_virtual: bool,
    id: Option<i64>,
    /// The kernel's id for it, or for its carrier.
    tid: Option<u32>,
    daemon: Option<bool>,
    priority: Option<i64>,
    /// Its `java.lang.Thread`.
    address: Option<Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    carrier: Option<Text>,
    pub frames: Vec<FrameRow<'a>>,
    /// The `java.util.concurrent` locks that it holds, if the heap was searched for them.
    synchronizers: Option<Vec<Synchronizer<'a>>>,
    /// Why frames are missing.
    problem: Option<Problem>,
    /// For a group: how many threads have this stack, and their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    threads: Vec<Text>,
    #[serde(skip)]
    heading: Heading,
}

#[derive(Serialize)]
struct Synchronizer<'a> {
    address: Addr,
    class: Option<&'a Text>,
}

/// What only the first lines of the text need.
struct Heading {
    /// What `jstack` calls `tid`.
    record: Addr,
    status: Option<Status>,
    is_running: bool,
    carries: Option<Text>,
}

impl<'a> ThreadRow<'a> {
    /// Reads a thread. Its native frames start at `registers`, or where the thread is now.
    pub fn new(
        stacks: &Stacks<'a>,
        thread: AnyThread<'a>,
        detail: Detail,
        mut registers: Option<Registers>,
    ) -> Self {
        let vm = stacks.java.vm();
        if detail.native
            && registers.is_none()
            && let Some(os) = thread.running_os_thread(vm)
        {
            registers = Registers::of(vm.target.arch, os);
        }
        let stack = match thread {
            AnyThread::Java(thread) => thread.stack(stacks),
            AnyThread::Native(_) => Stack::default(),
        };
        let locks = |calls: &[Activation<'_, 'a>]| match thread {
            AnyThread::Java(thread) => thread.locks(stacks, calls),
            AnyThread::Native(_) => Ok(Vec::new()),
        };
        let mut lost = Vec::from_iter(stack.broken);
        let frames = frames::rows(stacks, &stack.frames, registers, detail, locks, &mut lost);
        let facts = ThreadFacts::read(stacks, thread);
        Self {
            name: facts.name,
            state: facts.status.map(|status| status.state()),
            is_virtual: facts.is_virtual,
            id: facts.id,
            tid: facts.tid,
            daemon: facts.daemon,
            priority: facts.priority,
            address: facts.object,
            carrier: facts.carrier,
            frames,
            problem: lost.into_iter().next().map(Problem::from),
            count: None,
            synchronizers: None,
            threads: Vec::new(),
            heading: Heading {
                record: facts.record.or(facts.object).unwrap_or(Addr::NULL),
                status: facts.status,
                is_running: facts.is_running,
                carries: facts.carries,
            },
        }
    }

    /// A thread of a heap dump, which has no locks, and of the locals only the objects.
    pub fn of_model(objects: &dyn Objects, threads: &'a dyn Threads, index: usize, detail: Detail) -> Self {
        let thread = threads.thread(index);
        let stack = threads.stack(index);
        let mut frames: Vec<_> = stack.calls.iter().map(|&call| FrameRow::of_model(call, detail)).collect();
        for local in threads.locals(index, &|_| detail.locals) {
            if let Some(locals) = frames.get_mut(local.call).and_then(|frame| frame.locals.as_mut()) {
                locals.push(super::locals::LocalRow::of_model(objects, local));
            }
        }
        let field = |name| objects.problems().tolerate(thread.object?.thread_field(name))??.integer();
        let address = thread.object.map(|object| object.address);
        Self {
            name: threads.name(index),
            state: Some(thread.status.state()),
            is_virtual: thread.is_virtual,
            id: field("tid"),
            tid: None,
            daemon: field("daemon").map(|flag| flag != 0).or(thread.is_virtual.then_some(true)),
            priority: field("priority"),
            address,
            carrier: None,
            frames,
            synchronizers: None,
            problem: stack.problem,
            count: None,
            threads: Vec::new(),
            heading: Heading {
                record: address.unwrap_or_default(),
                status: Some(thread.status),
                is_running: thread.status == Status::Runnable,
                carries: None,
            },
        }
    }

    /// `held` has the locks of each `Thread` object.
    pub fn add_synchronizers(&mut self, held: &FxHashMap<Addr, Vec<Object<'a>>>) {
        let own = self.address.and_then(|thread| held.get(&thread)).into_iter().flatten();
        let row = |lock: &Object<'a>| Synchronizer {
            address: lock.address,
            class: lock.objects().problems().tolerate(lock.class.name()),
        };
        self.synchronizers = Some(own.map(row).collect());
    }

    /// Its own, or those of its group.
    pub fn names(&self) -> &[Text] {
        if self.threads.is_empty() { std::slice::from_ref(&self.name) } else { &self.threads }
    }

    pub fn is_blocked(&self) -> bool {
        self.heading.status == Some(Status::Blocked)
    }

    /// What to report if its stack is not whole.
    pub fn complaint(&self) -> Option<Problem> {
        Some(self.problem.clone()?.of(format_args!("the stack of \"{}\" is not whole", self.name)))
    }

    fn write_heading(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" ", self.name)?;
        if let Some(id) = self.id {
            write!(f, "#{id} ")?;
        }
        if self.is_virtual {
            f.write_str("virtual ")?;
        } else if self.daemon == Some(true) {
            f.write_str("daemon ")?;
        }
        let activity = match self.heading.status {
            Some(Status::Blocked) => "waiting for monitor entry",
            Some(Status::Waiting { how: Wait::Monitor, .. }) => "in Object.wait()",
            _ if self.heading.is_running => "runnable",
            _ => "waiting on condition",
        };
        let priority = self.priority.unwrap_or(NORMAL_PRIORITY);
        let record = self.heading.record;
        let nid = self.tid.unwrap_or(0);
        let sp = self.frames.first().map_or(0, |top| top.sp.0);
        writeln!(f, "prio={priority} tid={record:#} nid={nid:#x} {activity} [{:#}]", Addr(sp / PAGE * PAGE))
    }
}

impl fmt::Display for ThreadRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(count @ 2..) = self.count {
            writeln!(f, "{count} threads: {}", quoted_names(&self.threads, NAMED_IN_GROUP))?;
        } else {
            self.write_heading(f)?;
        }
        if let Some(status) = self.heading.status {
            write!(f, "   java.lang.Thread.State: {}", status.state())?;
            if let Some(detail) = status.detail() {
                write!(f, " ({detail})")?;
            }
            writeln!(f)?;
        }
        if let Some(name) = &self.heading.carries {
            writeln!(f, "   Carrying virtual thread \"{name}\"")?;
        }
        if let Some(name) = &self.carrier {
            writeln!(f, "   Mounted on \"{name}\"")?;
        }
        for frame in &self.frames {
            writeln!(f, "{frame}")?;
        }
        if let Some(problem) = &self.problem {
            writeln!(f, "\t- the stack ends here: {problem}")?;
        }
        if let Some(held @ [_, ..]) = self.synchronizers.as_deref() {
            writeln!(f, "\n   Locked ownable synchronizers:")?;
            for Synchronizer { address, class } in held {
                writeln!(f, "\t- <{address:#}> (a {})", Or(class, "unknown class"))?;
            }
        }
        Ok(())
    }
}

/// The first names of some threads, in quotes.
pub fn quoted_names(names: &[Text], most: usize) -> String {
    let mut parts: Vec<_> = names.iter().take(most).map(|name| format!("\"{name}\"")).collect();
    if names.len() > most {
        parts.push("…".into());
    }
    parts.join(", ")
}

/// What the threads in one group have in common.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    status: Option<Status>,
    is_virtual: bool,
    frames: Vec<FrameKey<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
struct FrameKey<'a> {
    class: Option<&'a Text>,
    method: Option<Cow<'a, Text>>,
    line: Option<u32>,
    /// Each lock's class, and what the frame has to do with it.
    locks: Vec<(Relation, String)>,
}

impl<'a> GroupKey<'a> {
    fn of(row: &ThreadRow<'a>) -> Self {
        let frame_key = |frame: &FrameRow<'a>| FrameKey {
            class: frame.class,
            method: frame.method.clone(),
            line: frame.line,
            locks: frame.locks.iter().map(|lock| (lock.relation, lock.class.clone())).collect(),
        };
        Self {
            status: row.heading.status,
            is_virtual: row.is_virtual,
            frames: row.frames.iter().map(frame_key).collect(),
        }
    }
}

/// One row for each stack that the threads have, commonest first. `read` leaves out the unwanted.
pub fn groups<'a>(
    count: usize,
    read: impl Fn(usize) -> Option<ThreadRow<'a>> + Sync,
    problems: &Problems,
) -> Result<Vec<ThreadRow<'a>>> {
    let read_batch = |batch: Range<usize>| -> Vec<_> {
        batch.filter_map(&read).map(|row| (GroupKey::of(&row), row)).collect()
    };
    let mut groups = Vec::<ThreadRow<'a>>::new();
    let mut indexes = FxHashMap::default();
    parallel::in_order(parallel::batches(count, BATCH), read_batch, |rows| {
        for (key, row) in rows {
            problems.report_all(row.complaint());
            let name = row.name.clone();
            let index = *indexes.entry(key).or_insert(groups.len());
            if index == groups.len() {
                groups.push(row);
            }
            groups[index].threads.push(name);
        }
        Ok(())
    })?;
    for group in &mut groups {
        group.count = Some(group.threads.len());
    }
    groups.sort_by_key(|group| Reverse(group.count));
    Ok(groups)
}

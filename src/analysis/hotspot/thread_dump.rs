//! The threads of a thread dump, and what `jstack` says of each above its frames.

use crate::model::hotspot::threads::{Thread, mounted};
use crate::model::hotspot::{HotSpot, ThreadList};
use crate::model::{Status, ThreadScope};
use crate::oops::Java;
use crate::stack::{Part, Stacks};
use crate::target::OsThread;
use crate::vm::Vm;
use crate::{Addr, Progress, Result, Text};
use rustc_hash::FxHashSet;

/// A thread of Java's, or one that only the kernel knows.
#[derive(Clone, Copy)]
pub enum AnyThread<'a> {
    Java(Thread<'a>),
    Native(&'a OsThread),
}

/// Java's threads and, `with_native`, the others.
pub fn list<'a>(
    hotspot: &'a HotSpot,
    with_native: bool,
    progress: &dyn Progress,
) -> Result<Vec<AnyThread<'a>>> {
    let vm = &hotspot.jvm;
    let java_threads = ThreadList::new(hotspot, ThreadScope::All, progress)?.all;
    let mut all: Vec<_> = java_threads.into_iter().map(AnyThread::Java).collect();
    if with_native {
        let known: FxHashSet<_> = vm.threads()?.iter().filter_map(|it| Some(it.os_thread(vm)?.tid)).collect();
        let others = vm.target.threads.iter().filter(|thread| !known.contains(&thread.tid));
        all.extend(others.map(AnyThread::Native));
    }
    Ok(all)
}

impl<'a> AnyThread<'a> {
    /// What runs on one of the kernel's threads. On a carrier, that is its virtual thread.
    pub fn running_on(java: Java<'a>, os: &'a OsThread) -> Result<Self> {
        for thread in mounted(java)? {
            let candidate = Self::Java(thread);
            if candidate.running_os_thread(java.vm()).is_some_and(|own| own.tid == os.tid) {
                return Ok(candidate);
            }
        }
        Ok(Self::Native(os))
    }

    /// The kernel's thread that runs it. A carrier has lent its own to a virtual thread.
    pub fn running_os_thread(self, vm: &'a Vm) -> Option<&'a OsThread> {
        match self {
            Self::Java(thread) if thread.part == Part::Carrier => None,
            Self::Java(thread) => thread.record?.os_thread(vm),
            Self::Native(os) => Some(os),
        }
    }
}

#[derive(Default)]
pub struct ThreadFacts {
    pub name: Text,
    pub status: Option<Status>,
    pub is_virtual: bool,
    pub is_running: bool,
    /// `Thread.threadId()`.
    pub id: Option<i64>,
    /// The kernel's id for it, or for its carrier.
    pub tid: Option<u32>,
    pub daemon: Option<bool>,
    pub priority: Option<i64>,
    /// Its `java.lang.Thread`.
    pub object: Option<Addr>,
    /// The VM's `JavaThread` for it, or for its carrier.
    pub record: Option<Addr>,
    /// The name of the platform thread that it is mounted on.
    pub carrier: Option<Text>,
    /// The name of the virtual thread that is mounted on it.
    pub carries: Option<Text>,
}

impl ThreadFacts {
    pub fn read<'a>(stacks: &Stacks<'a>, thread: AnyThread<'a>) -> Self {
        match thread {
            AnyThread::Java(thread) => Self::of_java(stacks.java, thread),
            AnyThread::Native(os) => Self {
                name: stacks.native_thread_name(os),
                tid: Some(os.tid),
                is_running: true,
                ..Self::default()
            },
        }
    }

    fn of_java<'a>(java: Java<'a>, thread: Thread<'a>) -> Self {
        let vm = java.vm();
        let problems = vm.problems();
        let field = |name| problems.tolerate(thread.object?.model().thread_field(name))??.integer();
        let mut facts = Self {
            name: thread.name(),
            status: Some(thread.status),
            is_virtual: thread.is_virtual(),
            is_running: thread.is_running(java),
            id: field("tid"),
            object: thread.object.map(|object| object.address),
            ..Self::default()
        };
        if thread.is_virtual() {
            facts.daemon = Some(true);
        } else {
            facts.daemon = field("daemon").map(|flag| flag != 0);
            facts.priority = field("priority");
        }
        if let Some(record) = thread.record {
            facts.record = Some(record.address);
            facts.tid = problems.tolerate(record.tid(vm)).or_else(|| Some(record.os_thread(vm)?.tid));
            match thread.part {
                Part::Virtual => facts.carrier = problems.tolerate(java.thread_name(record)),
                Part::Carrier => facts.carries = problems.tolerate(java.running_thread_name(record)),
                Part::Whole => {}
            }
        }
        facts
    }
}

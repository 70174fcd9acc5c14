//! Java threads, platform and virtual.

use super::{Class, Object, Value};
use crate::layout::BasicType;
use crate::stack::Outline;
use crate::vm::{is_jdk_name, source_of};
use crate::{Addr, Problem, Result, Text};
use rustc_hash::FxHashMap;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadScope {
    /// The platform threads, and the virtual ones that they carry.
    Mounted,
    /// The unmounted virtual threads too, which take a walk of the heap to find.
    All,
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    /// Its `java.lang.Thread`; none while a native thread attaches.
    pub object: Option<Object<'a>>,
    pub is_virtual: bool,
    /// The index of the platform thread that it is mounted on.
    pub carrier: Option<usize>,
    pub status: Status,
}

/// The threads of an image. Each is known by its index.
pub trait Threads: Sync {
    fn count(&self) -> usize;
    fn thread(&self, index: usize) -> Thread<'_>;
    fn name(&self, index: usize) -> Text;
    fn stack(&self, index: usize) -> ThreadStack<'_>;
    /// The thread that owns an object's monitor, as the monitor itself tells.
    fn monitor_owner(&self, object: Addr) -> Result<Option<usize>>;
    /// The locals that have a value, in the calls that `is_wanted` picks by their place in the stack.
    fn locals(&self, index: usize, is_wanted: &dyn Fn(usize) -> bool) -> Vec<Variable>;

    /// The classes that are being initialised, as far as the image tells.
    fn initializations(&self) -> Result<Vec<Initialization<'_>>> {
        Ok(Vec::new())
    }

    /// What the bytecodes around one of a thread's calls do, if the image has them.
    fn outline(&self, _call: Call<'_>) -> Result<Option<Outline>> {
        Ok(None)
    }
}

/// An argument or a local.
pub struct Variable {
    /// The place of its call in the stack.
    pub call: usize,
    pub name: Text,
    pub value: Value,
}

pub struct Initialization<'a> {
    pub class: Class<'a>,
    pub thread: usize,
    pub waiters: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct LockRef {
    pub object: Addr,
    pub relation: Relation,
    /// The place of its call in the stack.
    pub call: usize,
}

#[derive(Default)]
pub struct ThreadStack<'a> {
    /// Innermost first.
    pub calls: Vec<Call<'a>>,
    /// What it has to do with each lock, in the order in which `jstack` prints them.
    pub locks: Vec<LockRef>,
    /// Why some are missing. It is for the caller to report, if they matter.
    pub problem: Option<Problem>,
}

/// A call of a Java method.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub method: &'a dyn Method,
    pub bytecode_index: Option<u32>,
}

pub trait Method: Sync {
    /// What the image knows it by.
    fn address(&self) -> Addr;
    /// The [`Class::address`](super::Class::address) of its class.
    fn class(&self) -> Addr;
    fn class_name(&self) -> &Text;
    fn name(&self) -> &Text;
    fn file(&self) -> Option<&Text>;
    fn is_native(&self) -> bool;
    fn line_at(&self, bytecode_index: Option<u32>) -> Option<u32>;
}

impl<'a> Call<'a> {
    pub fn class_name(self) -> &'a str {
        self.method.class_name().as_str()
    }

    pub fn name(self) -> &'a str {
        self.method.name().as_str()
    }

    pub fn line(self) -> Option<u32> {
        self.method.line_at(self.bytecode_index)
    }

    pub fn is_in_jdk(self) -> bool {
        is_jdk_name(self.class_name())
    }

    /// As a stack trace names it.
    pub fn place(self) -> String {
        let method = self.method;
        let source = source_of(method.is_native(), method.file(), self.line());
        format!("{}.{}({source})", method.class_name(), method.name())
    }
}

/// What a thread has to do with a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Relation {
    #[serde(rename = "locked")]
    Locked,
    #[serde(rename = "eliminated")]
    Eliminated,
    #[serde(rename = "waiting to lock")]
    Blocked,
    #[serde(rename = "waiting to re-lock in wait()")]
    Relocking,
    #[serde(rename = "waiting on")]
    Waiting,
    #[serde(rename = "parking to wait for")]
    Parked,
}

/// `Thread.State`, with what the thread waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It has not been started.
    New,
    /// It runs, could run, or is in native code.
    Runnable,
    /// It waits to enter a monitor.
    Blocked,
    /// It waits for another thread or for the clock.
    Waiting {
        /// What it waits in.
        how: Wait,
        /// Whether the wait has a timeout.
        is_timed: bool,
    },
    /// It has ended.
    Terminated,
    /// It has no object yet.
    Unknown,
}

/// What a thread waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// `Thread.sleep`.
    Sleep,
    /// `Object.wait`, or the entry to a monitor.
    Monitor,
    /// `LockSupport.park`.
    Park,
}

/// The bits of JVMTI's thread state.
const TERMINATED: i64 = 0x2;
const WITH_TIMEOUT: i64 = 0x20;
const SLEEPING: i64 = 0x40;
const IN_OBJECT_WAIT: i64 = 0x100;
const PARKED: i64 = 0x200;
const BLOCKED_ON_MONITOR_ENTER: i64 = 0x400;

impl Status {
    /// From a platform thread's `threadStatus`.
    pub(crate) fn of_platform(bits: i64) -> Self {
        let waiting = |how| Self::Waiting { how, is_timed: bits & WITH_TIMEOUT != 0 };
        match bits {
            0 => Self::New,
            TERMINATED => Self::Terminated,
            _ if bits & BLOCKED_ON_MONITOR_ENTER != 0 => Self::Blocked,
            _ if bits & SLEEPING != 0 => waiting(Wait::Sleep),
            _ if bits & IN_OBJECT_WAIT != 0 => waiting(Wait::Monitor),
            _ if bits & PARKED != 0 => waiting(Wait::Park),
            _ => Self::Runnable,
        }
    }

    /// From the name of one of `VirtualThread`'s constants.
    pub(crate) fn of_virtual(name: &str) -> Self {
        let is_timed = name.starts_with("TIMED_");
        match name {
            "NEW" => Self::New,
            "TERMINATED" => Self::Terminated,
            "BLOCKED" => Self::Blocked,
            "WAIT" | "TIMED_WAIT" => Self::Waiting { how: Wait::Monitor, is_timed },
            "PARKED" | "PINNED" | "TIMED_PARKED" | "TIMED_PINNED" => {
                Self::Waiting { how: Wait::Park, is_timed }
            }
            _ => Self::Runnable,
        }
    }

    /// The name of its `Thread.State`.
    pub fn state(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Runnable => "RUNNABLE",
            Self::Blocked => "BLOCKED",
            Self::Waiting { is_timed: false, .. } => "WAITING",
            Self::Waiting { is_timed: true, .. } => "TIMED_WAITING",
            Self::Terminated => "TERMINATED",
            Self::Unknown => "UNKNOWN",
        }
    }

    /// What `jstack` says of it in brackets.
    pub fn detail(self) -> Option<&'static str> {
        match self.wait()? {
            Wait::Sleep => Some("sleeping"),
            Wait::Monitor => Some("on object monitor"),
            Wait::Park => Some("parking"),
        }
    }

    /// What it waits in, if it waits or is blocked.
    pub fn wait(self) -> Option<Wait> {
        match self {
            Self::Blocked => Some(Wait::Monitor),
            Self::Waiting { how, .. } => Some(how),
            _ => None,
        }
    }

    /// Whether it has started and not ended.
    pub fn is_alive(self) -> bool {
        !matches!(self, Self::New | Self::Terminated)
    }
}

/// A value of a `ThreadLocal` in one thread.
pub struct ThreadLocalValue<'a> {
    /// `None` once the collector has cleared it.
    pub key: Option<Addr>,
    pub value: Object<'a>,
}

/// `java.lang.Thread`, whose fields have moved between releases.
impl<'a> Object<'a> {
    /// JDK 19 moved the fields that virtual threads lack to a holder.
    pub(crate) fn thread_field(self, name: &str) -> Result<Option<Value>> {
        let thread = self.as_jdk_class();
        let owner = if thread.has(name) { Some(thread) } else { thread.child("holder")? };
        owner.map(|owner| owner.get(name)).transpose()
    }

    pub(crate) fn has_ended(self) -> Result<bool> {
        if !self.class.extends("java/lang/VirtualThread") {
            return Ok(self.thread_field("threadStatus")?.and_then(Value::integer) == Some(TERMINATED));
        }
        Ok(self.get("state")? == self.class.static_value("TERMINATED")?)
    }

    pub(crate) fn thread_id(self) -> Result<i64> {
        self.as_jdk_class().integer("tid")
    }

    /// Virtual threads often have no name, so those are named by their id.
    pub(crate) fn thread_name(self) -> Result<Text> {
        let name = self.name()?;
        if name.as_str().is_empty() && self.class.extends("java/lang/BaseVirtualThread") {
            return Ok(format!("VirtualThread[#{}]", self.thread_id()?).into());
        }
        Ok(name)
    }

    pub(crate) fn thread_locals(self) -> Result<Vec<ThreadLocalValue<'a>>> {
        let mut values = Vec::new();
        for name in ["threadLocals", "inheritableThreadLocals"] {
            let Some(map) = self.as_jdk_class().child(name)? else { continue };
            let Some(table) = map.child("table")? else { continue };
            for index in 0..table.length()?.unwrap_or(0) {
                let Some(entry) = table.child_at(index)? else { continue };
                if let Some(value) = entry.child("value")? {
                    values.push(ThreadLocalValue { key: entry.get("referent")?.reference(), value });
                }
            }
        }
        Ok(values)
    }
}

impl Class<'_> {
    /// The values of `VirtualThread.state` that are not runnable. They vary, so they are read from that class.
    pub(crate) fn virtual_thread_states(self) -> Result<FxHashMap<i64, Status>> {
        let mut states = FxHashMap::default();
        for field in
            self.declared_fields()?.iter().filter(|field| field.is_static && field.kind == BasicType::Int)
        {
            let status = Status::of_virtual(field.name.as_str());
            if status != Status::Runnable {
                states.extend(
                    self.objects.read(self.mirror()?, field)?.integer().map(|number| (number, status)),
                );
            }
        }
        Ok(states)
    }
}

//! Java threads, platform and virtual: their states, their calls, and the locks in each call.

use super::HotSpot;
use crate::model::{Relation, Status, Wait, instances};
use crate::oops::{Java, Monitor, Object, Owner, Value};
use crate::stack::{Activation, LocalValue, Part, Stack, Stacks, switching};
use crate::vm::{JavaThread, ThreadState};
use crate::{Addr, Harmless, Progress, Result, Text};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    /// Its `java.lang.Thread`; none while a native thread attaches.
    pub object: Option<Object<'a>>,
    /// The VM's record of it, or of its carrier.
    pub record: Option<&'a JavaThread>,
    pub part: Part,
    pub status: Status,
}

#[derive(Clone, Copy)]
pub struct LockUse {
    /// The index of the call that it belongs to.
    pub call: usize,
    pub relation: Relation,
    pub object: LocalValue,
}

impl LockUse {
    pub fn address(&self) -> Option<Addr> {
        if let LocalValue::Known(value) = self.object { value.reference() } else { None }
    }
}

/// The platform threads, oldest first, each followed by the virtual thread that it carries.
pub fn mounted(java: Java<'_>) -> Result<Vec<Thread<'_>>> {
    let mut threads = Vec::new();
    for record in java.vm().threads()? {
        // A thread whose object is lost still has its frames.
        let problems = java.vm().problems();
        let object = problems.tolerate(record.object(java.vm()).and_then(|it| java.follow(it))).flatten();
        let carried = problems.tolerate(java.carried(record)).flatten();
        let bits = object
            .and_then(|object| problems.tolerate(object.model().thread_field("threadStatus"))??.integer());
        let status = bits.map_or(Status::Unknown, Status::of_platform);
        threads.push(Thread {
            object,
            record: Some(record),
            part: if carried.is_some() { Part::Carrier } else { Part::Whole },
            status,
        });
        threads.extend(carried.map(|object| Thread {
            object: Some(object),
            record: Some(record),
            part: Part::Virtual,
            status,
        }));
    }
    Ok(threads)
}

/// Whether some thread was stopped where its frames cannot be read exactly. Only busy threads are looked at.
pub fn any_at_awkward_moment(java: Java<'_>) -> Result<bool> {
    let stacks = Stacks::new(java)?;
    for record in java.vm().threads()? {
        if !record.state(java.vm())?.is_busy() {
            continue;
        }
        let carried = java.carried(record)?;
        let part = if carried.is_some() { Part::Virtual } else { Part::Whole };
        let thread = Thread { object: carried, record: Some(record), part, status: Status::Runnable };
        if thread.stack(&stacks).is_at_awkward_moment() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the program has ever made a virtual thread.
pub fn may_have_virtual(java: Java<'_>) -> bool {
    let class = java
        .vm()
        .structs
        .has("JavaThread::_vthread")
        .then(|| java.classes.find("java.lang.VirtualThread"))
        .flatten();
    class.is_some_and(|class| {
        // If in doubt, the walk will tell.
        let scheduler = java.model_of(class).static_value("DEFAULT_SCHEDULER");
        !matches!(scheduler, Ok(Value::Reference(Addr::NULL)))
    })
}

/// The virtual threads that have started, have not ended and are not mounted. Only a walk of the heap finds
/// them.
pub fn unmounted<'a>(hotspot: &'a HotSpot, progress: &dyn Progress) -> Result<Vec<Thread<'a>>> {
    let java = hotspot.jvm.java()?;
    let Some(class) = java.classes.find("java.lang.VirtualThread").filter(|_| may_have_virtual(java)) else {
        return Ok(Vec::new());
    };
    let states = java.model_of(class).virtual_thread_states()?;
    let carried: FxHashSet<_> = mounted(java)?
        .iter()
        .filter(|it| it.is_virtual())
        .filter_map(|it| Some(it.object?.address))
        .collect();
    let state = class.field("state")?;
    let walked = instances(hotspot, |it| it.address() == class.address(), progress)?;
    let thread = |object: Object<'a>| {
        // A higher bit says that a debugger has suspended it.
        let number = java.vm().problems().tolerate(object.read(state))?.integer()? & 0xff;
        let status = states.get(&number).copied().unwrap_or(Status::Runnable);
        let is_listed = status.is_alive() && !carried.contains(&object.address);
        is_listed.then_some(Thread { object: Some(object), record: None, part: Part::Virtual, status })
    };
    Ok(walked.into_iter().map(|object| java.oop(object)).filter_map(thread).collect())
}

impl Java<'_> {
    pub fn thread_name(self, thread: &JavaThread) -> Result<Text> {
        match self.follow(thread.object(self.vm())?)? {
            Some(object) => object.model().thread_name(),
            None => Ok(format!("<attaching thread {}>", thread.address).into()),
        }
    }

    /// The name of the thread whose code `thread` is running: the virtual thread that it carries, or itself.
    pub fn running_thread_name(self, thread: &JavaThread) -> Result<Text> {
        match self.carried(thread)? {
            Some(carried) => carried.model().thread_name(),
            None => self.thread_name(thread),
        }
    }
}

impl<'a> Thread<'a> {
    pub fn is_virtual(&self) -> bool {
        self.part == Part::Virtual
    }

    pub fn name(&self) -> Text {
        let name =
            self.object.and_then(|object| object.java.vm().problems().tolerate(object.model().thread_name()));
        name.unwrap_or_else(|| {
            format!("<thread {}>", self.record.map_or(Addr::NULL, |record| record.address)).into()
        })
    }

    /// Its own frames, without those of its carrier or of the thread that it carries.
    pub fn stack(&self, stacks: &Stacks<'a>) -> Stack<'a> {
        let read = || match self.record {
            Some(record) if self.is_virtual() => self.mounted_stack(stacks, record),
            Some(record) => Ok(stacks.stack(record).into_part(self.part)),
            None => self.frozen_stack(stacks),
        };
        read().unwrap_or_else(|cause| Stack { frames: Vec::new(), broken: Some(cause) })
    }

    fn continuation(&self) -> Result<Option<Object<'a>>> {
        Ok(self.object.map(|object| object.child("cont")).transpose()?.flatten())
    }

    fn frozen_stack(&self, stacks: &Stacks<'a>) -> Result<Stack<'a>> {
        Ok(self.continuation()?.map(|continuation| stacks.frozen(continuation)).unwrap_or_default())
    }

    fn mounted_stack(&self, stacks: &Stacks<'a>, carrier: &JavaThread) -> Result<Stack<'a>> {
        let mut stack = stacks.stack(carrier).into_part(Part::Virtual);
        if stack.broken.is_some() {
            return Ok(stack);
        }
        // Its carrier has not entered it yet, or has left it.
        if stack.frames.is_empty() {
            stack = self.frozen_stack(stacks)?;
        }
        if stack.broken.is_some() || !carrier.state(stacks.java.vm())?.is_busy() {
            return Ok(stack);
        }
        let is_whole = match (stack.frames.last(), self.continuation()?) {
            (Some(oldest), _) => oldest.is_in_continuation("enter"),
            // It has no frames before its first chunk, and none once it is done.
            (None, Some(own)) => own.child("tail")?.is_none() || own.get("done")? == Value::Boolean(true),
            (None, None) => true,
        };
        if !is_whole {
            stack.broken = Some(switching());
        }
        Ok(stack)
    }

    /// Whether it is running the program's code, or native code, rather than waiting in the VM.
    pub fn is_running(&self, java: Java<'_>) -> bool {
        let state = self.record.and_then(|record| java.vm().problems().tolerate(record.state(java.vm())));
        state.is_some_and(|state| state != ThreadState::Blocked)
    }

    /// The object in whose `wait()` an unmounted thread is.
    pub(super) fn awaited_monitor(&self) -> Result<Option<Addr>> {
        /// An `ObjectWaiter` (objectMonitor.hpp) starts {next, previous, thread, virtual thread, monitor}.
        const MONITOR_WORD: u64 = 4;
        let in_wait = |own: &Object<'_>| self.status.wait() == Some(Wait::Monitor) && own.has("objectWaiter");
        let Some(own) = self.object.filter(in_wait) else { return Ok(None) };
        let Some(waiter @ 1..) = own.get("objectWaiter")?.integer() else { return Ok(None) };
        let address = own.java.vm().memory().pointer_in(Addr(waiter as u64), MONITOR_WORD)?;
        Ok(Monitor { java: own.java, address }.object().guess())
    }

    /// The lock that it is waiting for, if any. `monitors` are those in its frames.
    fn awaited(&self, java: Java<'a>, monitors: &[LockUse]) -> Result<Option<(Addr, Relation)>> {
        if self.part == Part::Carrier {
            return Ok(None);
        }
        let in_wait = if self.status == Status::Blocked { Relation::Relocking } else { Relation::Waiting };
        if let Some(record) = self.record {
            if let Some(object) = monitor_object(java, record, "JavaThread::_current_waiting_monitor")? {
                return Ok(Some((object, in_wait)));
            }
            if let Some(object) = monitor_object(java, record, "JavaThread::_current_pending_monitor")? {
                return Ok(Some((object, Relation::Blocked)));
            }
        }
        let Some(own) = self.object else { return Ok(None) };
        Ok(match self.status.wait() {
            Some(Wait::Park) => {
                let blocker = own.model().thread_field("parkBlocker")?.and_then(Value::reference);
                blocker.map(|blocker| (blocker, Relation::Parked))
            }
            // An unmounted thread keeps no note of it, but it is the one lock in its frames that it does not
            // own.
            Some(Wait::Monitor) if self.record.is_none() => first_foreign(own, monitors)?.and_then(|lock| {
                Some((lock.address()?, if lock.call == 0 { Relation::Blocked } else { in_wait }))
            }),
            _ => None,
        })
    }

    /// Its locks, in the order in which `jstack` prints them.
    pub fn locks(&self, stacks: &Stacks<'a>, calls: &[Activation<'_, 'a>]) -> Result<Vec<LockUse>> {
        let mut uses = Vec::new();
        for (call, activation) in calls.iter().enumerate() {
            for locked in stacks.monitors(activation)? {
                let relation = if locked.is_eliminated { Relation::Eliminated } else { Relation::Locked };
                uses.push(LockUse { call, relation, object: locked.object });
            }
        }
        let Some((object, relation)) = self.awaited(stacks.java, &uses)? else { return Ok(uses) };
        match uses.first_mut() {
            // A frame lists a monitor from the moment that it begins to enter it.
            Some(first) if relation == Relation::Blocked && first.address() == Some(object) => {
                first.relation = relation
            }
            _ => uses.insert(
                0,
                LockUse { call: 0, relation, object: LocalValue::Known(Value::Reference(object)) },
            ),
        }
        Ok(uses)
    }
}

/// The object of the `ObjectMonitor` that a field of a `JavaThread` points at.
pub(super) fn monitor_object(java: Java<'_>, thread: &JavaThread, field: &str) -> Result<Option<Addr>> {
    let Some(address) = java.vm().pointer(thread.address, field)?.non_null() else { return Ok(None) };
    Ok(Monitor { java, address }.object()?.non_null())
}

/// The innermost of `monitors` that an unmounted thread does not own.
fn first_foreign<'m>(thread: Object<'_>, monitors: &'m [LockUse]) -> Result<Option<&'m LockUse>> {
    let java = thread.java;
    let id = thread.model().thread_id()?;
    let fast_locked = thread.unmounted_lock_stack()?;
    for lock in monitors {
        let Some(address) = lock.address().filter(|address| !fast_locked.contains(address)) else { continue };
        let owner = java.object(address)?.monitor()?.map(Monitor::owner).transpose()?.flatten();
        if !matches!(owner, Some(Owner::Id(owner)) if owner == id) {
            return Ok(Some(lock));
        }
    }
    Ok(None)
}

//! What each thread waits for, and which threads could end that wait.

use super::{WaitEdge, naming};
use crate::analysis::locks::{Kind, Locks};
use crate::model::{Call, Initialization, Object, Objects, Status, Thread, Threads};
use crate::{Addr, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::hash::Hash;
use std::ops::RangeInclusive;

/// The JDK's frames between the program's call and the wait itself are fewer.
pub(super) const NEAR_TOP: usize = 12;
const MOST_QUEUE_NODES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Monitor,
    Synchronizer,
    ReadLock,
    WriteLock,
    ClassInitialization,
    Join,
    Future,
    Latch,
    Permit,
    /// A condition, a notification, or anything else that no known thread owes it.
    Signal,
}

impl Need {
    pub fn is_lock(self) -> bool {
        matches!(
            self,
            Self::Monitor | Self::Synchronizer | Self::ReadLock | Self::WriteLock | Self::ClassInitialization
        )
    }
}

#[derive(Clone)]
pub struct Want {
    pub need: Need,
    pub object: Addr,
    /// It cannot go on until all of these have.
    pub holders: Vec<usize>,
    /// The name of a holder that has ended.
    pub ended_holder: Option<Text>,
}

pub struct WaitGraph<'a> {
    pub locks: Locks<'a>,
    /// By thread.
    pub(super) wants: Vec<Option<Want>>,
    /// By thread, those that wait for it.
    waiters: Vec<Vec<usize>>,
}

/// The first call outside the JDK, or else the first.
pub fn telling_place(calls: &[Call<'_>]) -> Option<String> {
    calls.iter().find(|call| !call.is_in_jdk()).or(calls.first()).map(|call| call.place())
}

impl<'a> WaitGraph<'a> {
    pub fn read(objects: &'a dyn Objects, threads: &'a dyn Threads) -> Result<Self> {
        let count = threads.count();
        let mut graph = Self {
            locks: Locks::read(objects, threads)?,
            wants: Vec::new(),
            waiters: vec![Vec::new(); count],
        };
        let mut wants = vec![None; count];
        for (&(address, kind), lock) in &graph.locks.all {
            objects.problems().tolerate(graph.add_waiters_of(address, kind, lock, &mut wants));
        }
        objects.problems().tolerate(graph.add_joins_and_futures(&mut wants));
        if graph.locks.stacks.iter().flat_map(|stack| &stack.calls).any(|call| call.name() == "<clinit>") {
            for Initialization { class, thread, waiters } in threads.initializations()? {
                for waiter in waiters {
                    wants[waiter] = Some(Want::of(Need::ClassInitialization, class.mirror()?, [thread]));
                }
            }
        }
        for (thread, want) in wants.iter().enumerate() {
            for &holder in want.iter().flat_map(|want| &want.holders) {
                graph.waiters[holder].push(thread);
            }
        }
        Ok(Self { wants, ..graph })
    }

    fn add_waiters_of(
        &self,
        address: Addr,
        kind: Kind,
        lock: &crate::analysis::locks::Lock,
        wants: &mut [Option<Want>],
    ) -> Result<()> {
        if lock.blocked.is_empty() && lock.waiting.is_empty() {
            return Ok(());
        }
        // On JDK 7 the monitor of a class that is being initialised is no Java object.
        let object = if kind == Kind::Synchronizer { Some(self.objects().object(address)?) } else { None };
        let is =
            |name: &str| object.is_some_and(|it| it.class.extends(&format!("java/util/concurrent/{name}")));
        let mut want = Want::of(Need::Monitor, address, lock.owner);
        if let Some(owner) = lock.ended_owner {
            want.ended_holder = Some(self.objects().object(owner)?.thread_name()?);
        }
        if kind == Kind::Synchronizer {
            want.need = if is("Semaphore$Sync") {
                Need::Permit
            } else if is("CountDownLatch$Sync") {
                Need::Latch
            } else if is("locks/StampedLock") || is("locks/ReentrantLock$Sync") || want.has_holder() {
                Need::Synchronizer
            } else {
                Need::Signal
            };
        }
        for &thread in &lock.waiting {
            let need = if is("locks/StampedLock") { want.need } else { Need::Signal };
            wants[thread] = Some(Want::of(need, address, None));
        }
        if let Some(object) = object.filter(|_| is("locks/ReentrantReadWriteLock$Sync")) {
            return self.add_readers_and_writers(object, want, &lock.blocked, wants);
        }
        // A thread that has just got a monitor may not have said so yet.
        for &thread in
            lock.blocked.iter().filter(|&&thread| kind != Kind::Monitor || lock.owner != Some(thread))
        {
            wants[thread] = Some(want.clone());
        }
        Ok(())
    }

    /// A writer waits for all readers. A reader waits for the writer that holds the lock, or is first in line.
    fn add_readers_and_writers(
        &self,
        sync: Object<'a>,
        exclusive: Want,
        blocked: &[usize],
        wants: &mut [Option<Want>],
    ) -> Result<()> {
        let is_reader =
            |thread: usize| self.top(thread).iter().any(|call| call.class_name().ends_with("$ReadLock"));
        let mut of_writer = Want { need: Need::WriteLock, ..exclusive.clone() };
        let mut of_reader = Want { need: Need::ReadLock, ..exclusive };
        if !of_writer.has_holder() {
            self.add_readers(sync, &mut of_writer)?;
            of_reader.holders.extend(self.first_in_line(sync)?.filter(|&first| !is_reader(first)));
        }
        for &thread in blocked {
            wants[thread] = Some(if is_reader(thread) { of_reader.clone() } else { of_writer.clone() });
        }
        Ok(())
    }

    fn add_readers(&self, sync: Object<'a>, want: &mut Want) -> Result<()> {
        if let Some(first) = sync.child("firstReader")? {
            match self.locks.thread_of(first.address) {
                Some(thread) => want.holders.push(thread),
                None if first.has_ended()? => want.ended_holder = Some(first.thread_name()?),
                None => {}
            }
        }
        let key = sync.get("readHolds")?.reference();
        let last = sync.child("cachedHoldCounter")?;
        // A thread that has ended has lost its ThreadLocals.
        let mut is_last_found = false;
        for index in 0..self.count() {
            let Some(thread) = self.thread(index).object else { continue };
            for local in thread.thread_locals()?.into_iter().filter(|local| local.key == key) {
                is_last_found |= last.is_some_and(|last| last.address == local.value.address);
                if local.value.integer("count")? > 0 {
                    want.holders.push(index);
                }
            }
        }
        if let Some(last) = last.filter(|_| !is_last_found)
            && last.integer("count")? > 0
        {
            want.ended_holder = Some(format!("#{}", last.integer("tid")?).into());
        }
        Ok(())
    }

    fn first_in_line(&self, sync: Object<'a>) -> Result<Option<usize>> {
        let mut node = sync.descendant(&["head", "next"])?;
        for _ in 0..MOST_QUEUE_NODES {
            let Some(own) = node else { break };
            if let Some(thread) = own.get(if own.has("waiter") { "waiter" } else { "thread" })?.reference() {
                return Ok(self.locks.thread_of(thread));
            }
            node = own.child("next")?;
        }
        Ok(None)
    }

    fn add_joins_and_futures(&self, wants: &mut [Option<Want>]) -> Result<()> {
        let mut producers = None;
        for (thread, slot) in wants.iter_mut().enumerate() {
            if !matches!(self.thread(thread).status, Status::Waiting { .. })
                || slot.as_ref().is_some_and(|want| want.need.is_lock())
            {
                continue;
            }
            let top = self.top(thread);
            let program = top.iter().position(|call| !call.is_in_jdk()).unwrap_or(top.len());
            let Some(call) = top[..program].iter().rposition(|&call| awaits_receiver(call)) else { continue };
            let Some(awaited) =
                self.receiver(thread, 0..=call, |it| is_future(it) || it.class.extends(THREAD))?
            else {
                continue;
            };
            *slot = Some(if awaited.class.extends(THREAD) {
                Want::of(Need::Join, awaited.address, self.locks.thread_of(awaited.address))
            } else if let Some(runner) =
                awaited.descendant(&["runner"])?.or(awaited.descendant(&["sync", "runner"])?)
            {
                Want::of(Need::Future, awaited.address, self.locks.thread_of(runner.address))
            } else {
                let producers = match &mut producers {
                    Some(known) => known,
                    None => producers.insert(self.producers()?),
                };
                Want::of(
                    Need::Future,
                    awaited.address,
                    producers.get(&awaited.address).into_iter().flatten().copied(),
                )
            });
        }
        Ok(())
    }

    /// For each `CompletableFuture` and `ForkJoinTask`, the threads that are running what will complete it.
    fn producers(&self) -> Result<FxHashMap<Addr, Vec<usize>>> {
        let mut producers = FxHashMap::<_, Vec<_>>::default();
        for thread in 0..self.count() {
            let calls = self.calls(thread);
            if !calls.iter().any(|&call| completes_future(call)) {
                continue;
            }
            let mut futures = FxHashSet::default();
            for local in self.locks.threads.locals(thread, &|call| completes_future(calls[call])) {
                let Some(object) = self.objects().follow(local.value.reference().unwrap_or_default())? else {
                    continue;
                };
                if is_future(object) {
                    add_dependents(object, &mut futures)?;
                }
            }
            for future in futures {
                producers.entry(future).or_default().push(thread);
            }
        }
        Ok(producers)
    }

    pub fn objects(&self) -> &'a dyn Objects {
        self.locks.objects
    }

    pub fn count(&self) -> usize {
        self.locks.stacks.len()
    }

    pub fn thread(&self, index: usize) -> Thread<'a> {
        self.locks.threads.thread(index)
    }

    pub fn names(&self, threads: &[usize]) -> Vec<Text> {
        threads.iter().map(|&thread| self.locks.threads.name(thread)).collect()
    }

    pub fn calls(&self, thread: usize) -> &[Call<'a>] {
        &self.locks.stacks[thread].calls
    }

    pub(super) fn top(&self, thread: usize) -> &[Call<'a>] {
        let calls = self.calls(thread);
        &calls[..calls.len().min(NEAR_TOP)]
    }

    pub fn place(&self, thread: usize) -> String {
        telling_place(self.calls(thread)).unwrap_or("no Java frame".into())
    }

    pub(super) fn is_timed(&self, thread: usize) -> bool {
        matches!(self.thread(thread).status, Status::Waiting { is_timed: true, .. })
    }

    /// The innermost `this` among some of a thread's calls that passes a test. Compiled code keeps only some.
    pub(super) fn receiver(
        &self,
        thread: usize,
        calls: RangeInclusive<usize>,
        is_wanted: impl Fn(Object<'a>) -> bool,
    ) -> Result<Option<Object<'a>>> {
        for local in self.locks.threads.locals(thread, &|call| calls.contains(&call)) {
            if let Some(address) = local.value.reference().filter(|_| local.name.as_str() == "this") {
                let object = self.objects().object(address)?;
                if is_wanted(object) {
                    return Ok(Some(object));
                }
            }
        }
        Ok(None)
    }

    /// Adds the threads that wait for the stuck ones, and that have no other explanation.
    pub(super) fn add_those_behind(&self, stuck: &mut Vec<usize>, is_explained: &mut [bool]) {
        let mut next = 0;
        while let Some(&thread) = stuck.get(next) {
            for &waiter in &self.waiters[thread] {
                if !std::mem::replace(&mut is_explained[waiter], true) {
                    stuck.push(waiter);
                }
            }
            next += 1;
        }
    }

    /// What some threads wait for, with those that wait alike as one edge.
    pub(super) fn edges(&self, threads: &[usize], most: usize) -> Result<Vec<WaitEdge>> {
        let mut keys = Vec::new();
        let mut edges = Vec::<WaitEdge>::new();
        for &thread in threads {
            let want = self.wants[thread].as_ref();
            // Each waiter has a future of its own.
            let object =
                want.filter(|want| want.need.is_lock() || !want.holders.is_empty()).map(|want| want.object);
            let key = (self.place(thread), object);
            match keys.iter().position(|known| *known == key) {
                Some(index) => edges[index].waiters.extend(self.names(&[thread])),
                None if edges.len() < most => {
                    edges.push(WaitEdge {
                        waiters: self.names(&[thread]),
                        place: key.0.clone(),
                        wanted: naming::wanted(self, thread)?,
                        holders: want.map(|want| self.names(&want.holders)).unwrap_or_default(),
                    });
                    keys.push(key);
                }
                None => {}
            }
        }
        Ok(edges)
    }
}

impl Want {
    fn of(need: Need, object: Addr, holders: impl IntoIterator<Item = usize>) -> Self {
        Self { need, object, holders: holders.into_iter().collect(), ended_holder: None }
    }

    fn has_holder(&self) -> bool {
        !self.holders.is_empty() || self.ended_holder.is_some()
    }
}

pub(super) const THREAD: &str = "java/lang/Thread";
const COMPLETABLE: &str = "java/util/concurrent/CompletableFuture";

/// Whether the call waits for its receiver: a thread, or one of the JDK's futures.
fn awaits_receiver(call: Call<'_>) -> bool {
    match call.class_name().strip_prefix("java.util.concurrent.") {
        Some("FutureTask" | "CompletableFuture" | "ForkJoinTask") => {
            ["get", "join", "invoke", "quietlyJoin"].contains(&call.name())
        }
        _ => call.class_name() == "java.lang.Thread" && call.name() == "join",
    }
}

/// Whether the call runs a task, whose future is among its locals.
fn completes_future(call: Call<'_>) -> bool {
    let Some(class) = call.class_name().strip_prefix("java.util.concurrent.") else { return false };
    (class.starts_with("CompletableFuture$Async") && ["run", "exec"].contains(&call.name()))
        || (class == "ForkJoinTask" && call.name() == "doExec")
}

pub(super) fn is_future(object: Object<'_>) -> bool {
    ["java/util/concurrent/FutureTask", "java/util/concurrent/ForkJoinTask", COMPLETABLE]
        .iter()
        .any(|name| object.class.extends(name))
}

/// Adds a task or a future, and the futures that cannot complete before it has.
pub(super) fn add_dependents(first: Object<'_>, futures: &mut FxHashSet<Addr>) -> Result<()> {
    let mut pending = vec![first];
    while let Some(object) = pending.pop() {
        let name = object.class.name()?.as_str();
        // These stages complete as soon as either of their sources has.
        let takes_either = name.contains("CompletableFuture$Or") || name.ends_with("CompletableFuture$AnyOf");
        if !futures.insert(object.address) {
            continue;
        }
        for field in ["stack", "next", "base", "dep", "completer"] {
            if field != "dep" || !takes_either {
                pending.extend(object.descendant(&[field])?.filter(|&it| is_future(it)));
            }
        }
    }
    Ok(())
}

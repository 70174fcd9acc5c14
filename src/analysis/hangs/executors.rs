//! Executors whose workers all wait for tasks that are still queued.

use super::graph::{Need, THREAD, WaitGraph, add_dependents};
use super::{Cause, HangKind, counted, naming};
use crate::model::{ClassKind, Object};
use crate::{Addr, Result, Text};
use rustc_hash::{FxHashMap, FxHashSet};

/// A queued task is searched this deep and this wide for what it will complete. Only so many tasks are.
const DEEPEST: usize = 3;
const MOST_OBJECTS: usize = 64;
const MOST_SEARCHED: usize = 10_000;
const FORK_JOIN_WORKER: &str = "java/util/concurrent/ForkJoinWorkerThread";

struct Pool<'a> {
    object: Object<'a>,
    workers: Vec<usize>,
    queued: Vec<Object<'a>>,
}

pub(super) fn starved(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let awaits_task = |thread: usize| {
        graph.wants[thread]
            .as_ref()
            .is_some_and(|want| want.holders.is_empty() && [Need::Future, Need::Latch].contains(&want.need))
    };
    let waiters: Vec<_> = (0..graph.count()).filter(|&thread| awaits_task(thread)).collect();
    let mut pools = Vec::<Pool<'_>>::new();
    let mut is_placed = vec![false; graph.count()];
    for &thread in &waiters {
        if !is_placed[thread]
            && let Some(pool) = Pool::of(graph, thread)?
        {
            pool.workers.iter().for_each(|&worker| is_placed[worker] = true);
            pools.push(pool);
        }
    }
    // For each waiter, the pool in whose queue its task is.
    let mut providers = FxHashMap::default();
    for (index, pool) in pools.iter_mut().enumerate() {
        if pool
            .workers
            .iter()
            .all(|&worker| graph.wants[worker].is_some() && !naming::is_idle_worker(graph, worker))
        {
            pool.queued = queued(pool.object)?;
            providers
                .extend(pool.waiters_of_queue(graph, &waiters)?.into_iter().map(|thread| (thread, index)));
        }
    }
    // A pool with a worker that can go on will run its queue, and so free the workers of others.
    let mut is_starved = vec![true; pools.len()];
    loop {
        let mut stuck: Vec<_> =
            providers.iter().filter(|(_, pool)| is_starved[**pool]).map(|(&thread, _)| thread).collect();
        let mut is_stuck = vec![false; graph.count()];
        stuck.iter().for_each(|&thread| is_stuck[thread] = true);
        graph.add_those_behind(&mut stuck, &mut is_stuck);
        let still: Vec<_> = pools
            .iter()
            .map(|pool| !pool.queued.is_empty() && pool.workers.iter().all(|&it| is_stuck[it]))
            .collect();
        if still == is_starved {
            break;
        }
        is_starved = still;
    }
    let mut causes = Vec::new();
    for (index, pool) in pools.iter().enumerate().filter(|&(index, _)| is_starved[index]) {
        let is_outsider = |thread: &usize| providers.get(thread) == Some(&index) && !is_placed[*thread];
        let all = pool.workers.iter().copied().chain(waiters.iter().copied().filter(is_outsider));
        let is_own = pool.workers.iter().any(|worker| providers.get(worker) == Some(&index));
        causes.push(Cause {
            kind: HangKind::StarvedPool,
            headline: format!(
                "Starved pool: all {} of {} wait for tasks that are queued in {}.",
                counted(pool.workers.len(), "worker"),
                naming::with_owner(graph, pool.workers[0], pool.object)?,
                if is_own { "that same pool" } else { "another starved pool" },
            ),
            stuck: all.filter(|&thread| !is_explained[thread]).collect(),
            culprits: graph.names(&pool.workers),
            notes: vec![format!(
                "{} queued, such as {}",
                counted(pool.queued.len(), "task"),
                program_class(pool.queued[0])?
            )],
        });
    }
    causes.retain(|cause| !cause.stuck.is_empty());
    Ok(causes)
}

impl<'a> Pool<'a> {
    /// The pool that a thread works for. Tomcat has its own copy of `ThreadPoolExecutor`.
    fn of(graph: &WaitGraph<'a>, thread: usize) -> Result<Option<Self>> {
        let mut workers = Vec::new();
        if let Some(object) = fork_join_pool(graph, thread)? {
            for other in 0..graph.count() {
                if fork_join_pool(graph, other)?.is_some_and(|pool| pool.address == object.address) {
                    workers.push(other);
                }
            }
            return Ok(Some(Self { object, workers, queued: Vec::new() }));
        }
        let Some(call) = graph.calls(thread).iter().rposition(|call| call.name() == "runWorker") else {
            return Ok(None);
        };
        let is_executor = |it: Object<'_>| it.has("workers") && it.has("workQueue");
        let Some(object) = graph.receiver(thread, call..=call, is_executor)? else { return Ok(None) };
        for worker in contents(object.child("workers")?)? {
            workers
                .extend(worker.get("thread")?.reference().and_then(|thread| graph.locks.thread_of(thread)));
        }
        workers.sort_unstable();
        Ok(Some(Self { object, workers, queued: Vec::new() }).filter(|pool| pool.workers.contains(&thread)))
    }

    /// Those of `waiters` whose wait the queued tasks would end.
    fn waiters_of_queue(&self, graph: &WaitGraph<'a>, waiters: &[usize]) -> Result<Vec<usize>> {
        let mut completed: FxHashSet<_> = self.queued.iter().map(|task| task.address).collect();
        let mut mentions = FxHashMap::<Addr, i64>::default();
        for &task in self.queued.iter().take(MOST_SEARCHED) {
            add_dependents(task, &mut completed)?;
            for part in parts(task)? {
                *mentions.entry(part.address).or_default() += 1;
                if part.class.name()?.as_str().contains("CompletableFuture$Async") {
                    add_dependents(part, &mut completed)?;
                }
            }
        }
        let mut found = Vec::new();
        for (&thread, want) in
            waiters.iter().filter_map(|thread| Some((thread, graph.wants[*thread].as_ref()?)))
        {
            // What more tasks mention than it takes to complete it, they all wait for too.
            let owed = if want.need == Need::Latch {
                graph.objects().object(want.object)?.integer("state")?
            } else {
                1
            };
            if completed.contains(&want.object) || mentions.get(&want.object) == Some(&owed) {
                found.push(thread);
            }
        }
        Ok(found)
    }
}

fn fork_join_pool<'a>(graph: &WaitGraph<'a>, thread: usize) -> Result<Option<Object<'a>>> {
    match graph.thread(thread).object {
        Some(object) if object.class.extends(FORK_JOIN_WORKER) => object.child("pool"),
        _ => Ok(None),
    }
}

fn contents(collection: Option<Object<'_>>) -> Result<Vec<Object<'_>>> {
    let Some(object) = collection else { return Ok(Vec::new()) };
    let Some(collection) = object.collection()? else { return Ok(Vec::new()) };
    collection.items(usize::MAX)?.iter().filter_map(|item| object.follow(item.value).transpose()).collect()
}

pub(super) fn queued(pool: Object<'_>) -> Result<Vec<Object<'_>>> {
    if pool.has("workQueue") {
        return contents(pool.child("workQueue")?);
    }
    let mut tasks = Vec::new();
    let queues = pool.descendant(&["queues"])?.or(pool.descendant(&["workQueues"])?);
    for queue in queues.map(Object::element_objects).transpose()?.unwrap_or_default() {
        if let Some(array) = queue.descendant(&["array"])? {
            tasks.extend(array.element_objects()?);
        }
    }
    Ok(tasks)
}

/// A task, its wrappers and what it has captured, nearest first.
fn parts(task: Object<'_>) -> Result<Vec<Object<'_>>> {
    let mut parts = vec![task];
    let mut level = 0..1;
    for _ in 0..=DEEPEST {
        for index in level.clone() {
            let part = parts[index];
            let is_hub =
                part.class.kind() != ClassKind::Plain || part.class.extends(THREAD) || part.has("workQueue");
            if is_hub || parts.len() > MOST_OBJECTS {
                continue;
            }
            for (_, child) in part.children()? {
                if parts.iter().all(|known| known.address != child.address) {
                    parts.push(child);
                }
            }
        }
        level = level.end..parts.len();
    }
    Ok(parts)
}

/// The program's own class inside the JDK's wrappers.
fn program_class(task: Object<'_>) -> Result<&Text> {
    for part in parts(task)? {
        let name = part.class.name()?;
        if !crate::vm::is_jdk_name(name.as_str()) && !part.class.is_array() {
            return Ok(name);
        }
    }
    task.class.name()
}

//! Words for what a thread waits for, and for what another is doing.

use super::graph::{Need, THREAD, WaitGraph};
use crate::model::{ClassKind, Object, Status, Via};
use crate::{Addr, Result};
use rustc_hash::FxHashSet;

/// The search for a lock's field goes this far from a static field or a local, and looks at so many objects.
const DEEPEST: usize = 3;
const MOST_OBJECTS: usize = 20_000;
/// Of the program's calls in a stack, the locals of so many are searched.
const SEARCHED_CALLS: usize = 3;
/// The fields by which the JDK's locks and queues hold their own parts.
const INNER_FIELDS: [&str; 6] = ["sync", "readerLock", "writerLock", "notFull", "notEmpty", "this$0"];

/// It completes "this thread waits for …".
pub(super) fn wanted(graph: &WaitGraph<'_>, thread: usize) -> Result<String> {
    let Some(want) = &graph.wants[thread] else {
        return Ok(
            if graph.thread(thread).status == Status::Runnable { "its turn" } else { "time to pass" }.into()
        );
    };
    let object = graph.objects().object(want.object)?;
    let what = match want.need {
        Need::ClassInitialization => return Ok(format!("the initialisation of {}", object.describe()?)),
        Need::Join => return Ok(format!("the end of thread {}", object.thread_name()?.quoted(60))),
        Need::Monitor => "the monitor of ",
        Need::ReadLock => "the read lock of ",
        Need::WriteLock => "the write lock of ",
        Need::Permit => "a permit of ",
        Need::Future => "the result of ",
        Need::Signal => "a signal from ",
        Need::Synchronizer | Need::Latch => "",
    };
    Ok(format!("{what}{}", with_owner(graph, thread, object)?))
}

/// An object's class and address, and the field or local that it belongs to. It holds no text of the heap.
pub(super) fn with_owner<'a>(graph: &WaitGraph<'a>, thread: usize, object: Object<'a>) -> Result<String> {
    let class = match object.mirrored()? {
        Some(class) => format!("class {}", class.name()?),
        None => object.class.source_name()?.to_string(),
    };
    // A lock is known by its own class, not by that of its synchronizer.
    let class = class
        .split_once('$')
        .filter(|(_, inner)| inner.ends_with("Sync"))
        .map_or(&*class, |(outer, _)| outer);
    Ok(match owner(graph, thread, object.address)? {
        Some(owner) => format!("{owner} ({class} {})", object.address),
        None => format!("{class} {}", object.address),
    })
}

/// A short path to `target` from a static field of the classes in a thread's stack, or from its locals.
fn owner<'a>(graph: &WaitGraph<'a>, thread: usize, target: Addr) -> Result<Option<String>> {
    let objects = graph.objects();
    let calls = graph.calls(thread);
    let own_calls: Vec<_> =
        (0..calls.len()).filter(|&call| !calls[call].is_in_jdk()).take(SEARCHED_CALLS).collect();
    let outermost = |name: &'a str| name.split('$').next();
    let mut level = Vec::new();
    for class in objects.classes() {
        let name = class.name()?;
        if !own_calls.iter().any(|&call| outermost(calls[call].class_name()) == outermost(name.as_str())) {
            continue;
        }
        for field in class.declared_fields()?.iter().filter(|field| field.is_static) {
            if let Some(address) = objects.read(class.mirror()?, field)?.reference() {
                level.push((Via::of_static(class, &field.name)?.to_string(), objects.object(address)?));
            }
        }
    }
    let mut locals = Vec::new();
    for local in graph.locks.threads.locals(thread, &|call| own_calls.contains(&call)) {
        let Some(address) = local.value.reference() else { continue };
        let object = objects.object(address)?;
        match local.name.as_str() {
            "this" if address != target => {
                level.push((object.class.name()?.simple_name().to_string(), object))
            }
            name if name != "this" && !name.starts_with("slot ") => {
                locals.push((format!("local `{}`", local.name), object))
            }
            _ => {}
        }
    }
    Ok(search(level, target)?.or(search(locals, target)?))
}

fn search(mut level: Vec<(String, Object<'_>)>, target: Addr) -> Result<Option<String>> {
    let mut seen = FxHashSet::default();
    for _ in 0..=DEEPEST {
        let mut next = Vec::new();
        for (path, object) in level {
            if object.address == target {
                return Ok(Some(path));
            }
            let is_hub = object.class.kind() != ClassKind::Plain || object.class.extends(THREAD);
            if is_hub || seen.len() > MOST_OBJECTS || !seen.insert(object.address) {
                continue;
            }
            for (field, child) in object.children()? {
                let is_inner = INNER_FIELDS.contains(&field.name.as_str())
                    && crate::vm::is_jdk_name(object.class.name()?.as_str());
                next.push((if is_inner { path.clone() } else { format!("{path}.{}", field.name) }, child));
            }
        }
        level = next;
    }
    Ok(None)
}

/// Whether it is a pool's worker that has no task.
pub(super) fn is_idle_worker(graph: &WaitGraph<'_>, thread: usize) -> bool {
    graph.top(thread).iter().any(|call| {
        (call.name() == "getTask" && call.class_name().ends_with("ThreadPoolExecutor"))
            || (call.name() == "awaitWork" && call.class_name().ends_with("ForkJoinPool"))
    })
}

/// A sentence on what a thread is doing.
pub(super) fn activity(graph: &WaitGraph<'_>, thread: usize) -> Result<String> {
    let name = graph.locks.threads.name(thread).quoted(60);
    let calls = graph.calls(thread);
    if is_idle_worker(graph, thread) {
        return Ok(format!("{name} is idle in its pool: an earlier task did not release what it took"));
    }
    let doing = match (graph.thread(thread).status.wait(), calls.first()) {
        _ if graph.wants[thread].is_some() => format!("waits for {}", wanted(graph, thread)?),
        (Some(_), _) => "sleeps".into(),
        (None, Some(top)) if top.method.is_native() => {
            format!("is in the native method {}.{}", top.method.class_name(), top.method.name())
        }
        (None, _) => "is running".into(),
    };
    Ok(format!("{name} {doing}\n      at {}", graph.place(thread)))
}

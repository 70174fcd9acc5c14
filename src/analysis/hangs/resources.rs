//! Threads that queue for something with no recorded owner: a pool's connection, a permit, or room in a queue.

use super::graph::{Need, THREAD, WaitGraph};
use super::{Cause, HangKind, counted, naming};
use crate::model::{Call, Object, Status};
use crate::{Addr, Harmless, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The methods by which pools lend.
const LENDING: [&str; 10] = [
    "getConnection",
    "borrow",
    "borrowObject",
    "borrowConnection",
    "checkout",
    "checkoutPooledConnection",
    "getPoolEntryBlocking",
    "lease",
    "leaseConnection",
    "getResource",
];
/// Where HikariCP, Commons Pool, Tomcat JDBC, c3p0, HttpClient, H2 and Druid keep what they have lent.
const INVENTORIES: [&[&str]; 7] = [
    &["connectionBag", "sharedList"],
    &["allObjects"],
    &["busy"],
    &["managed"],
    &["leased"],
    &["activeConnections"],
    &["activeCount"],
];
const LEAST_QUEUE: usize = 2;
const SHOWN_HOLDERS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Pool,
    Permit,
    Room,
}

pub(super) fn exhausted(graph: &WaitGraph<'_>, is_explained: &[bool]) -> Result<Vec<Cause>> {
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    let mut outlines = FxHashMap::default();
    for thread in (0..graph.count()).filter(|&thread| !is_explained[thread]) {
        if matches!(graph.thread(thread).status, Status::Waiting { .. })
            && graph.wants[thread].as_ref().is_none_or(|want| !want.need.is_lock())
            && let Some(resource) = awaited(graph, thread, &mut outlines)?
        {
            queues.entry(resource).or_default().push(thread);
        }
    }
    let mut causes = Vec::new();
    for ((resource, address), stuck) in queues {
        let object = graph.objects().object(address)?;
        let holders = match resource {
            Resource::Pool => borrowers(graph, &stuck)?,
            Resource::Permit => further_on(graph, &stuck),
            Resource::Room => Vec::new(),
        };
        if stuck.len() < LEAST_QUEUE && (resource != Resource::Pool || !holders.is_empty()) {
            continue;
        }
        let waiters = counted(stuck.len(), "thread");
        let name = naming::with_owner(graph, stuck[0], object)?;
        let mut notes = holders
            .iter()
            .take(SHOWN_HOLDERS)
            .map(|&it| naming::activity(graph, it))
            .collect::<Result<Vec<_>>>()?;
        let headline = match resource {
            Resource::Pool => {
                if holders.is_empty() {
                    notes.push("No running method holds a connection: look for code that takes one and never closes it.".into());
                }
                notes.extend(
                    asker(graph, stuck[0])
                        .map(|call| format!("The connection is asked for at {}", call.place())),
                );
                let all = lent(object)?.map(|count| format!("all {count} of its connections are out"));
                format!(
                    "{waiters} in the queue of the pool {name}: {}.",
                    all.unwrap_or("it has nothing left to lend".into())
                )
            }
            Resource::Permit => {
                if holders.is_empty() {
                    notes.push(
                        "No thread is past that call: look for code that takes one and never gives it back."
                            .into(),
                    );
                }
                format!("{waiters} in the queue of {name}, which has nothing left to lend.")
            }
            Resource::Room => {
                format!("{waiters} cannot add to the full queue {name}: its consumers are too slow, or gone.")
            }
        };
        causes.push(Cause { kind: HangKind::Queue, headline, stuck, culprits: graph.names(&holders), notes });
    }
    Ok(causes)
}

/// What a waiting thread queues for. `borrows` remembers that for each call site.
fn awaited(
    graph: &WaitGraph<'_>,
    thread: usize,
    borrows: &mut FxHashMap<(Addr, Option<u32>), bool>,
) -> Result<Option<(Resource, Addr)>> {
    let top = graph.top(thread);
    let Some(caller) = top.iter().position(|call| !call.is_in_jdk()) else { return Ok(None) };
    if let Some(last) = top.iter().rposition(|call| !call.is_in_jdk() && LENDING.contains(&call.name())) {
        let is_pool = |it: Object<'_>| {
            it.class.name().guess().is_some_and(|name| name.simple_name().as_str().contains("Pool"))
        };
        let pool = match graph.receiver(thread, caller..=last, is_pool)? {
            Some(pool) => Some(pool),
            None if graph.wants[thread].is_some() => graph.receiver(thread, caller..=last, |_| true)?,
            None => None,
        };
        if let Some(pool) = pool {
            return Ok(Some((Resource::Pool, pool.address)));
        }
    }
    let Some((want, entry)) = graph.wants[thread].as_ref().zip(caller.checked_sub(1)) else {
        return Ok(None);
    };
    let is_queue = top[entry].class_name().contains("Blocking");
    if is_queue && top[entry].name().starts_with("put") {
        return Ok(Some((Resource::Room, want.object)));
    }
    let takes = is_queue && ["take", "poll"].iter().any(|name| top[entry].name().starts_with(name));
    if want.need != Need::Permit && !takes {
        return Ok(None);
    }
    // A worker that waits for work does so in a loop. One that borrows gives back.
    let site = (top[caller].method.address(), top[caller].bytecode_index);
    if let std::collections::hash_map::Entry::Vacant(unknown) = borrows.entry(site) {
        unknown.insert(graph.locks.threads.outline(top[caller])?.is_some_and(|outline| {
            let calls =
                |names: &[&str]| outline.later_calls.iter().any(|call| names.contains(&call.as_str()));
            if takes {
                !outline.is_in_loop && calls(&["put", "offer"])
            } else {
                !outline.is_in_loop || calls(&["release"])
            }
        }));
    }
    Ok(borrows[&site].then_some((Resource::Permit, want.object)))
}

/// The call that has asked a pool.
fn asker<'a>(graph: &WaitGraph<'a>, thread: usize) -> Option<Call<'a>> {
    let last = graph.top(thread).iter().rposition(|call| LENDING.contains(&call.name()))?;
    graph.calls(thread).get(last + 1).copied()
}

/// How many things a known pool has lent.
fn lent(pool: Object<'_>) -> Result<Option<u64>> {
    let Some(path) = INVENTORIES.iter().find(|path| pool.has(path[0])) else { return Ok(None) };
    let Some(inventory) = pool.descendant(path)? else {
        return Ok(pool.get(path[0])?.integer().map(|count| count as u64));
    };
    match inventory.collection()? {
        Some(collection) => collection.size().map(Some),
        None if inventory.has("value") => Ok(Some(inventory.integer("value")? as u64)),
        None => Ok(None),
    }
}

/// The threads that have a connection in a local, other than in a pool's own methods.
fn borrowers(graph: &WaitGraph<'_>, waiters: &[usize]) -> Result<Vec<usize>> {
    let waiters: FxHashSet<_> = waiters.iter().collect();
    let mut found = Vec::new();
    for thread in 0..graph.count() {
        let calls = graph.calls(thread);
        let lending = calls
            .iter()
            .rposition(|call| LENDING.contains(&call.name()))
            .filter(|_| waiters.contains(&thread));
        let is_wanted = |call: usize| !calls[call].is_in_jdk() && Some(call) > lending;
        for address in
            graph.locks.threads.locals(thread, &is_wanted).iter().filter_map(|local| local.value.reference())
        {
            let object = graph.objects().object(address)?;
            let name = object.class.name()?.simple_name();
            let is_connection =
                ["Connection", "ConnectionWrapper", "Jedis"].iter().any(|end| name.as_str().ends_with(end));
            let is_lent = ["poolEntry", "connection", "session", "dataSource", "inner", "holder"]
                .iter()
                .any(|field| object.has(field));
            if is_connection && is_lent && !object.class.extends(THREAD) {
                found.push(thread);
                break;
            }
        }
    }
    Ok(found)
}

/// The threads that are in the method in which the waiters wait, or in its caller, and are past that point.
fn further_on(graph: &WaitGraph<'_>, waiters: &[usize]) -> Vec<usize> {
    let sites: Vec<_> = graph.calls(waiters[0]).iter().filter(|call| !call.is_in_jdk()).take(2).collect();
    let is_past = |call: &Call<'_>| {
        sites.iter().any(|site| {
            site.method.address() == call.method.address() && site.bytecode_index < call.bytecode_index
        })
    };
    (0..graph.count()).filter(|&thread| graph.calls(thread).iter().any(is_past)).collect()
}

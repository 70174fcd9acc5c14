//! The shape of `summary --json`. Its keys are in alphabetical order at every depth.

use super::Summary;
use crate::analysis::hotspot::crash::Cause;
use crate::analysis::leaks::{Kind, Share};
use crate::command::render::leak::LeakRow;
use crate::vm::{Collector, Uptime};
use crate::{Addr, Text};
use serde::Serialize;
use std::collections::BTreeMap;

/// The JVM's own keys are at the top, where `info` has them, and are left out if it could not be read.
#[derive(Serialize)]
pub struct SummaryJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    collector: Option<Collector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a Text>,
    crash: Option<Crash<'a>>,
    direct_memory: Option<DirectMemory>,
    findings: &'a [super::Finding],
    health: Option<Health<'a>>,
    heap: Option<Heap<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    java_version: Option<u32>,
    leak: Option<Leak<'a>>,
    next: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Option<u32>>,
    strings: Option<Strings>,
    threads: Option<Threads<'a>>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    uptime: Option<Option<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vm_version: Option<&'a Text>,
}

#[derive(Serialize)]
struct Crash<'a> {
    cause: Cause,
    fault_address: Option<Addr>,
    frames: &'a [String],
    message: Option<&'a Text>,
    signal: Option<&'a str>,
    thread: Option<&'a Text>,
}

#[derive(Serialize)]
struct DirectMemory {
    buffers: u64,
    bytes: u64,
    max: Option<u64>,
}

#[derive(Serialize)]
struct Health<'a> {
    complete: bool,
    problems: &'a [String],
}

#[derive(Serialize)]
struct Heap<'a> {
    max: Option<u64>,
    spaces: &'a BTreeMap<&'static str, u64>,
    used: u64,
}

#[derive(Serialize)]
struct Strings {
    buckets: u32,
    entries: u64,
    oversized: bool,
    shared: u64,
}

#[derive(Serialize)]
struct Threads<'a> {
    blocked: usize,
    deadlocks: Option<Vec<&'a [Text]>>,
    platform: usize,
    r#virtual: usize,
}

#[derive(Serialize)]
struct Leak<'a> {
    address: Addr,
    class: &'a Text,
    collection: Option<Collection<'a>>,
    contents: Vec<Content<'a>>,
    holder: &'a str,
    instances: u64,
    kind: Kind,
    percent: f64,
    retained: u64,
}

#[derive(Serialize)]
struct Collection<'a> {
    address: Addr,
    class: &'a Text,
    entries: Option<u64>,
    entry_class: Option<&'a Text>,
    holder: Option<&'a str>,
    key_class: Option<&'a Text>,
}

#[derive(Serialize)]
struct Content<'a> {
    bytes: u64,
    class: &'a Text,
    instances: u64,
}

impl<'a> SummaryJson<'a> {
    pub fn new(whole: &'a Summary) -> Self {
        let summary = &whole.facts;
        let mut next: Vec<_> =
            whole.findings.iter().map(|finding| finding.command).chain(whole.further()).collect();
        next.dedup();
        let jvm = summary.jvm.as_ref();
        Self {
            collector: jvm.map(|jvm| jvm.info.collector),
            command: jvm.and_then(|jvm| jvm.command.as_ref()),
            crash: summary.crash.as_ref().map(|crash| Crash {
                cause: crash.cause,
                fault_address: crash.fault_address,
                frames: &crash.places,
                message: crash.message.as_ref(),
                signal: crash.signal.as_deref(),
                thread: crash.thread.as_ref(),
            }),
            direct_memory: summary.direct_memory.as_ref().map(|direct| DirectMemory {
                buffers: direct.buffers,
                bytes: direct.bytes,
                max: direct.limit,
            }),
            findings: &whole.findings,
            health: summary
                .health
                .as_ref()
                .map(|health| Health { complete: health.problems.is_empty(), problems: &health.problems }),
            heap: summary.heap.as_ref().map(|heap| Heap {
                max: heap.limit,
                spaces: &heap.spaces,
                used: heap.used,
            }),
            java_version: jvm.map(|jvm| jvm.info.java_version),
            leak: summary.holders.as_ref().and_then(|holders| holders.largest_in_heap()).map(Leak::new),
            next,
            pid: jvm.map(|jvm| jvm.info.pid),
            strings: summary.strings.as_ref().map(|strings| Strings {
                buckets: strings.buckets,
                entries: strings.entries,
                oversized: strings.is_oversized(),
                shared: strings.shared,
            }),
            threads: summary.threads.as_ref().map(|threads| Threads {
                blocked: threads.blocked,
                deadlocks: threads
                    .deadlocks
                    .as_ref()
                    .map(|all| all.iter().map(|deadlock| &deadlock.threads[..]).collect()),
                platform: threads.platform_threads,
                r#virtual: threads.virtual_threads,
            }),
            uptime: jvm.map(|jvm| match jvm.uptime {
                Some(Uptime::About(time)) => Some(time.as_secs()),
                Some(Uptime::AtLeast(_)) | None => None,
            }),
            vm_version: jvm.map(|jvm| &jvm.info.vm_version),
        }
    }
}

impl<'a> Leak<'a> {
    fn new(LeakRow { suspect, percent }: LeakRow<'a>) -> Self {
        let content = |Share { class, count }: &'a Share| Content {
            bytes: count.bytes,
            class,
            instances: count.instances,
        };
        Self {
            address: suspect.address,
            class: &suspect.class,
            collection: suspect.collection.as_ref().map(|collection| Collection {
                address: collection.address,
                class: &collection.class,
                entries: collection.entries,
                entry_class: collection.entry_class.as_ref(),
                holder: collection.holder.as_deref(),
                key_class: collection.key_class.as_ref(),
            }),
            contents: suspect.contents.iter().map(content).collect(),
            holder: &suspect.holder,
            instances: suspect.instances,
            kind: suspect.kind,
            percent,
            retained: suspect.retained,
        }
    }
}

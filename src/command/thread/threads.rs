//! `threads`

use crate::command::render::frames::{self, Detail, FrameRow};
use crate::command::render::output::{Or, Out, render};
use crate::command::vm::interned::Grep;
use crate::command::{Context, Needs, Run};
use crate::model::hotspot::ThreadList;
use crate::model::hotspot::threads::Thread;
use crate::model::{Status, ThreadScope, Wait};
use crate::stack::{Activation, Part, Registers, Stacks};
use crate::target::OsThread;
use crate::{Addr, Error, Problem, Result, Text, parallel};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::fmt;

/// Threads are read this many at a time.
const BATCH: usize = 64;
/// A group names this many of its threads in the text.
const NAMED: usize = 5;

/// A thread dump in jstack's format, with virtual threads
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    detail: Detail,
    /// Fold threads that have the same stack into one, commonest first
    #[arg(long, conflicts_with = "locals")]
    group: bool,
    #[command(flatten)]
    grep: Grep,
}

#[derive(Serialize)]
pub struct Row<'a> {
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
    /// Why frames are missing.
    pub problem: Option<Problem>,
    /// With `--group`: how many threads have this stack, and their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    threads: Vec<Text>,
    #[serde(skip)]
    header: Header,
}

/// What only the first lines of the text need.
#[derive(Default)]
struct Header {
    record: Addr,
    status: Option<Status>,
    is_running: bool,
    carries: Option<Text>,
}

/// A thread of Java's, or one that only the kernel knows.
#[derive(Clone, Copy)]
pub enum Listed<'a> {
    Java(Thread<'a>),
    Native(&'a OsThread),
}

impl<'a> Listed<'a> {
    pub fn java(self) -> Option<Thread<'a>> {
        if let Self::Java(thread) = self { Some(thread) } else { None }
    }
}

impl<'a> Row<'a> {
    /// Reads a thread. Its native frames start at `registers`, or where the thread is now.
    pub fn new(
        stacks: &Stacks<'a>,
        listed: Listed<'a>,
        detail: Detail,
        registers: Option<Registers>,
    ) -> Self {
        let (java, vm, mut lost) = (stacks.java, stacks.java.vm(), Vec::<Error>::new());
        let (thread, os) = match listed {
            Listed::Java(thread) => (Some(thread), thread.record.and_then(|record| record.os_thread(vm))),
            Listed::Native(os) => (None, Some(os)),
        };
        let (object, record) = (thread.and_then(|it| it.object), thread.and_then(|it| it.record));
        let part = thread.map_or(Part::Whole, |thread| thread.part);
        let stack = thread.map(|thread| thread.stack(stacks)).unwrap_or_default();
        lost.extend(stack.broken.clone());
        let own = || Registers::of(vm.target.arch, os.filter(|_| detail.native && part != Part::Carrier)?);
        let locks = |calls: &[Activation<'_, 'a>]| {
            thread.map_or(Ok(Vec::new()), |thread| thread.locks(stacks, calls))
        };
        let frames = frames::rows(stacks, &stack.frames, registers.or_else(own), detail, locks, &mut lost);
        let field = |name| vm.problems().tolerate(object?.model().thread_field(name))??.integer();
        let partner = |wanted, name: fn(_, &_) -> Result<Text>| {
            vm.problems().tolerate(name(java, record.filter(|_| part == wanted)?))
        };
        Self {
            name: thread.map_or_else(
                || os.map(|os| stacks.native_thread_name(os)).unwrap_or_default(),
                |thread| thread.name(),
            ),
            state: thread.map(|thread| thread.status.state()),
            is_virtual: part == Part::Virtual,
            id: field("tid"),
            tid: record.and_then(|record| vm.problems().tolerate(record.tid(vm))).or(os.map(|os| os.tid)),
            daemon: if part == Part::Virtual { Some(true) } else { field("daemon").map(|flag| flag != 0) },
            priority: (part != Part::Virtual).then(|| field("priority")).flatten(),
            address: object.map(|object| object.address),
            carrier: partner(Part::Virtual, crate::oops::Java::thread_name),
            frames,
            problem: lost.into_iter().next().map(Problem::from),
            count: None,
            threads: Vec::new(),
            header: Header {
                record: record.map_or(object.map_or(Addr::NULL, |it| it.address), |record| record.address),
                status: thread.map(|thread| thread.status),
                is_running: thread.is_none_or(|thread| thread.is_running(java)),
                carries: partner(Part::Carrier, crate::oops::Java::running_thread_name),
            },
        }
    }

    /// Whether the pattern matches its name or one of its frames.
    fn matches(&self, grep: &Grep) -> bool {
        grep.matches(&self.name) || self.frames.iter().any(|frame| grep.matches(&frame.place().into()))
    }

    pub fn complaint(&self) -> Option<Problem> {
        Some(self.problem.clone()?.of(format_args!("the stack of \"{}\" is not whole", self.name)))
    }

    /// What threads in one group have in common.
    fn likeness(&self) -> impl Eq + std::hash::Hash + Send + use<'a> {
        let frame = |it: &FrameRow<'a>| {
            (
                it.class,
                it.method.clone(),
                it.line,
                it.locks.iter().map(|it| (it.relation, it.class.clone())).collect::<Vec<_>>(),
            )
        };
        (self.header.status, self.is_virtual, self.frames.iter().map(frame).collect::<Vec<_>>())
    }
}

/// Java's threads and, with `native`, the others.
pub fn list<'a>(context: &Context<'a>, native: bool, out: &mut Out<'_>) -> Result<Vec<Listed<'a>>> {
    let vm = context.jvm;
    let all = ThreadList::new(context.hotspot, ThreadScope::All, &out.progress())?.all;
    let known: FxHashSet<_> =
        vm.threads()?.iter().filter(|_| native).filter_map(|it| Some(it.os_thread(vm)?.tid)).collect();
    let others = vm.target.threads.iter().filter(|thread| native && !known.contains(&thread.tid));
    Ok(all.into_iter().map(Listed::Java).chain(others.map(Listed::Native)).collect())
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (stacks, listed, json) =
            (Stacks::new(context.java()?)?, list(context, self.detail.native, out)?, out.json);
        let version = crate::command::vm::info::Info::read(context.jvm)?.vm_version;
        out.text(format_args!(
            "Full thread dump OpenJDK {}-Bit Server VM ({version}):\n",
            8 * context.jvm.word_size()
        ))?;
        let rows = |batch: &[_]| {
            let rows = batch.iter().map(|&thread| Row::new(&stacks, thread, self.detail, None));
            rows.filter(|row| row.matches(&self.grep)).collect::<Vec<_>>()
        };
        if !self.group {
            let print = |batch| {
                let (rows, mut rendered) = (rows(batch), Vec::new());
                rows.iter().for_each(|row| _ = render(json, &mut rendered, row));
                (rendered, rows.iter().filter_map(Row::complaint).collect::<Vec<_>>())
            };
            return parallel::in_order(listed.chunks(BATCH), print, |(rendered, complaints)| {
                out.lost(complaints);
                out.rendered(&rendered)
            });
        }
        let (mut groups, mut places) = (Vec::<Row<'_>>::new(), FxHashMap::default());
        let keyed = |batch| rows(batch).into_iter().map(|row| (row.likeness(), row)).collect::<Vec<_>>();
        parallel::in_order(listed.chunks(BATCH), keyed, |rows| {
            for (likeness, row) in rows {
                out.lost(row.complaint());
                let (name, place) = (row.name.clone(), *places.entry(likeness).or_insert(groups.len()));
                groups.extend((place == groups.len()).then_some(row));
                groups[place].threads.push(name);
            }
            Ok(())
        })?;
        groups.sort_by_key(|group| std::cmp::Reverse(group.threads.len()));
        groups.into_iter().try_for_each(|group| out.row(&Row { count: Some(group.threads.len()), ..group }))
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Header { record, status, is_running, carries } = &self.header;
        if let Some(count @ 2..) = self.count {
            let names: Vec<_> = self.threads.iter().take(NAMED).map(|name| format!("\"{name}\"")).collect();
            writeln!(f, "{count} threads: {}{}", names.join(", "), if count > NAMED { ", …" } else { "" })?;
        } else {
            write!(f, "\"{}\" ", self.name)?;
            self.id.map_or(Ok(()), |id| write!(f, "#{id} "))?;
            f.write_str(if self.is_virtual {
                "virtual "
            } else if self.daemon == Some(true) {
                "daemon "
            } else {
                ""
            })?;
            let doing = match status {
                Some(Status::Blocked) => "waiting for monitor entry",
                Some(Status::Waiting { how: Wait::Monitor, .. }) => "in Object.wait()",
                _ if *is_running => "runnable",
                _ => "waiting on condition",
            };
            let (priority, tid, sp) = (
                self.priority.unwrap_or(5),
                self.tid.unwrap_or(0),
                self.frames.first().map_or(0, |top| top.sp.0),
            );
            writeln!(f, "prio={priority} tid={record:#} nid={tid:#x} {doing} [{:#}]", Addr(sp & !0xfff))?;
        }
        if let Some(status) = status {
            write!(f, "   java.lang.Thread.State: {}", status.state())?;
            writeln!(f, "{}", Or(&status.detail().map(|detail| format!(" ({detail})")), ""))?;
        }
        carries.as_ref().map_or(Ok(()), |name| writeln!(f, "   Carrying virtual thread \"{name}\""))?;
        self.carrier.as_ref().map_or(Ok(()), |name| writeln!(f, "   Mounted on \"{name}\""))?;
        self.frames.iter().try_for_each(|frame| writeln!(f, "{frame}"))?;
        self.problem.as_ref().map_or(Ok(()), |problem| writeln!(f, "\t- the stack ends here: {problem}"))
    }
}

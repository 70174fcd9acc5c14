//! `threads`

use crate::analysis::hotspot::info::Info;
use crate::analysis::hotspot::snapshot;
use crate::analysis::locks;
use crate::command::args::grep::Grep;
use crate::command::args::holders::CHEAP_HEAP;
use crate::command::render::frames::Detail;
use crate::command::render::output::{Cap, Out, render};
use crate::command::render::thread::{self, BATCH, ThreadRow};
use crate::command::render::thread_rows::ThreadRows;
use crate::command::{Context, Needs, Run};
use crate::heap::moving_phase;
use crate::{Result, parallel};
use std::ops::Range;

/// A thread dump in jstack's format, with virtual threads
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    detail: Detail,
    /// Fold threads that have the same stack into one, commonest first
    #[arg(long, conflicts_with = "locals")]
    group: bool,
    /// List each thread's ownable synchronizers even in a heap over 256 MB, which takes a walk of it
    #[arg(long, short, conflicts_with = "group")]
    locks: bool,
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

impl Args {
    /// Whether the pattern matches a thread's name or one of its frames.
    fn matches(&self, row: &ThreadRow<'_>) -> bool {
        self.grep.matches(&row.name)
            || row.frames.iter().any(|frame| self.grep.matches(&frame.place().into()))
    }
}

/// Whether the heap is small, and holds still enough to be walked whenever threads can be read.
fn is_cheap_to_walk(context: &Context<'_>) -> bool {
    let Ok(vm) = context.jvm() else { return false };
    let is_small = matches!(snapshot::used_heap(vm), Ok(used) if used <= CHEAP_HEAP);
    is_small
        && matches!(moving_phase(vm), Ok(None))
        && matches!(context.heap(), Ok(heap) if heap.unparsable.is_none())
}

impl Run for Args {
    fn needs(&self) -> Needs {
        if self.locks { Needs::Heap } else { Needs::Threads }
    }

    fn is_slow(&self) -> bool {
        self.detail.native
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let threads = ThreadRows::list(context, self.detail, &out.progress())?;
        if context.dump().is_none() {
            let version = Info::read(context.jvm()?)?.vm_version;
            let bits = 8 * context.jvm()?.word_size();
            out.text(format_args!("Full thread dump OpenJDK {bits}-Bit Server VM ({version}):\n"))?;
        }
        let read = |index| Some(threads.read(index)).filter(|row| self.matches(row));
        if self.group {
            return out
                .each(&thread::groups(threads.count(), read, context.objects()?.problems())?, self.cap);
        }
        let json = out.json;
        let mut held = None;
        if self.locks || is_cheap_to_walk(context) {
            held = out.tolerate(locks::held_synchronizers(context.image, &out.progress()));
        }
        let render_batch = |batch: Range<usize>| {
            let mut rendered = Vec::new();
            let mut complaints = Vec::new();
            for mut row in batch.filter_map(read) {
                if let Some(held) = &held {
                    row.add_synchronizers(held);
                }
                let mut bytes = Vec::new();
                _ = render(json, &mut bytes, &row);
                rendered.push(bytes);
                complaints.extend(row.complaint());
            }
            (rendered, complaints)
        };
        let mut budget = self.cap.budget(json);
        parallel::in_order(
            parallel::batches(threads.count(), BATCH),
            render_batch,
            |(rendered, complaints)| {
                out.lost(complaints);
                rendered.iter().filter(|_| budget.admits()).try_for_each(|row| out.rendered(row))
            },
        )?;
        out.cut(budget.refused)
    }
}

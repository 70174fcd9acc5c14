//! `locks`

use crate::analysis::locks::{Kind, Locks};
use crate::command::args::grep::Grep;
use crate::command::render::output::{Cap, Out};
use crate::command::render::thread::quoted_names;
use crate::command::{Context, Needs, Run};
use crate::model::{Image, ThreadScope};
use crate::{Addr, Result, Text};
use serde::Serialize;
use std::fmt;

/// The text names this many of the threads that wait for a lock.
const NAMED: usize = 10;

/// The monitors and java.util.concurrent locks that are held or waited for, most contended first
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    grep: Grep,
    #[command(flatten)]
    cap: Cap,
}

#[derive(Serialize)]
struct Row {
    address: Addr,
    class: Text,
    kind: Kind,
    owner: Option<Text>,
    owner_has_ended: bool,
    blocked: Vec<Text>,
    waiting: Vec<Text>,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Heap
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let progress = out.progress();
        let objects = context.objects()?;
        let threads = context.hotspot()?.threads(ThreadScope::All, &progress)?;
        let mut locks = Locks::read(objects, &*threads)?;
        locks.add_uncontended(context.hotspot()?, &progress)?;
        drop(progress);
        let name = |&thread: &usize| threads.name(thread);
        let mut rows = Vec::new();
        for ((address, kind), lock) in locks.all {
            let class = out
                .tolerate(objects.object(address).and_then(|it| it.class.name().cloned()))
                .unwrap_or_default();
            let blocked = lock.blocked.iter().map(name).collect();
            let waiting = lock.waiting.iter().map(name).collect();
            let ended = lock.ended_owner.map(|owner| objects.object(owner)?.thread_name()).transpose()?;
            rows.push(Row {
                address,
                class,
                kind,
                owner_has_ended: ended.is_some(),
                owner: lock.owner.as_ref().map(name).or(ended),
                blocked,
                waiting,
            });
        }
        rows.sort_by_key(|row| {
            std::cmp::Reverse((row.blocked.len(), row.waiting.len(), row.owner.is_some()))
        });
        rows.retain(|row| {
            self.grep.matches_any(
                [&row.class].into_iter().chain(&row.owner).chain(&row.blocked).chain(&row.waiting),
            )
        });
        out.each(&rows, self.cap)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: ", self.address, self.class)?;
        match &self.owner {
            Some(owner) if self.owner_has_ended => write!(f, "held by \"{owner}\", which has ended")?,
            Some(owner) => write!(f, "held by \"{owner}\"")?,
            None => f.write_str("no owner")?,
        }
        write_threads(f, "blocked", &self.blocked)?;
        write_threads(f, "waiting", &self.waiting)
    }
}

fn write_threads(f: &mut fmt::Formatter<'_>, label: &str, threads: &[Text]) -> fmt::Result {
    if threads.is_empty() {
        return Ok(());
    }
    write!(f, "\n    {} {label}: {}", threads.len(), quoted_names(threads, NAMED))
}

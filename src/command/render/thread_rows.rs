//! The threads of a JVM or of a heap dump, as rows that are read one at a time.

use super::frames::Detail;
use super::thread::ThreadRow;
use crate::analysis::hotspot::thread_dump::{self, AnyThread};
use crate::command::Context;
use crate::model::{Objects, ThreadScope, Threads};
use crate::stack::Stacks;
use crate::{Progress, Result};

pub struct ThreadRows<'a> {
    source: Source<'a>,
    detail: Detail,
}

enum Source<'a> {
    Dump(&'a dyn Objects, Box<dyn Threads + 'a>),
    Jvm(Box<Stacks<'a>>, Vec<AnyThread<'a>>),
}

impl<'a> ThreadRows<'a> {
    pub fn list(context: &Context<'a>, detail: Detail, progress: &dyn Progress) -> Result<Self> {
        let source = if context.dump().is_some() && !detail.native {
            Source::Dump(context.objects()?, context.image.threads(ThreadScope::All, progress)?)
        } else {
            let threads = thread_dump::list(context.hotspot()?, detail.native, progress)?;
            Source::Jvm(Box::new(Stacks::new(context.java()?)?), threads)
        };
        Ok(Self { source, detail })
    }

    pub fn count(&self) -> usize {
        match &self.source {
            Source::Dump(_, threads) => threads.count(),
            Source::Jvm(_, threads) => threads.len(),
        }
    }

    pub fn read(&self, index: usize) -> ThreadRow<'_> {
        match &self.source {
            Source::Dump(objects, threads) => ThreadRow::of_model(*objects, &**threads, index, self.detail),
            Source::Jvm(stacks, threads) => ThreadRow::new(stacks, threads[index], self.detail, None),
        }
    }
}

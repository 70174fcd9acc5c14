//! `stack`

use crate::analysis::hotspot::stack_slots::{Slot, StackSlots};
use crate::command::args::input::{prefixed_hex, trimmed};
use crate::command::render::output::Out;
use crate::command::render::word::Word;
use crate::command::{Context, Needs, Run};
use crate::error::bail;
use crate::model::ThreadScope;
use crate::model::hotspot::ThreadList;
use crate::model::hotspot::threads::Thread;
use crate::stack::Stacks;
use crate::{Harmless, Result, Text};

/// A thread's stack memory, slot by slot, annotated
#[derive(clap::Args)]
pub struct Args {
    /// A thread's name, its #id, or the kernel's id for it
    thread: String,
    /// Include the native frames above and below the Java ones
    #[arg(long)]
    native: bool,
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let thread = find(context, &self.thread, out)?;
        let heap = context.heap()?;
        let stacks = Stacks::new(heap.java)?;
        let stack = thread.stack(&stacks);
        out.lost(stack.broken.clone());
        let mut slots = StackSlots::new(&heap, &stacks, &stack)?;
        if self.native || slots.is_empty() {
            slots.add_native(thread, &stack);
        }
        for address in slots.addresses() {
            if let Some(title) = slots.title_at(address) {
                out.text(format_args!("--- {title}"))?;
            }
            let Slot { value, role, explanation } = slots.read(address)?;
            out.row(&Word { address, value, explanation, role })?;
        }
        Ok(())
    }
}

fn find<'a>(context: &Context<'a>, typed: &str, out: &Out<'_>) -> Result<Thread<'a>> {
    let all = ThreadList::new(context.hotspot()?, ThreadScope::All, &out.progress())?.all;
    let word = trimmed(typed).trim_start_matches("nid=");
    let number = word.trim_start_matches('#').parse().guess().or_else(|| prefixed_hex(word));
    let id_of = |thread: &Thread<'_>| Some(out.tolerate(thread.object?.model().thread_id())? as u64);
    let vm = context.jvm()?;
    let tid_of = |thread: &Thread<'_>| Some(u64::from(out.tolerate(thread.record?.tid(vm))?));
    let may_be_tid = number.is_some() && !word.starts_with('#');
    // The first of these that any thread passes decides.
    let tests: [&dyn Fn(&Thread<'a>) -> bool; 4] = [
        &|thread| thread.name().as_str() == typed,
        &|thread| thread.name().as_str() == word,
        &|thread| may_be_tid && !thread.is_virtual() && tid_of(thread) == number,
        &|thread| number.is_some() && id_of(thread) == number,
    ];
    let typed = Text::from(typed);
    for test in tests {
        let found: Vec<_> = all.iter().copied().filter(test).collect();
        match found.len() {
            0 => {}
            1 => return Ok(found[0]),
            count => bail!("{count} threads are called \"{typed}\"; give the #id that `threads` shows"),
        }
    }
    bail!("there is no thread \"{typed}\"; `threads` lists them")
}

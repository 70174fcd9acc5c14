//! `stack`

use super::threads::{self, Listed};
use crate::analysis::hotspot::whatis::{Explainer, Explanation};
use crate::command::args::input::{hex, trimmed};
use crate::command::render::output::Out;
use crate::command::vm::mem::Word;
use crate::command::{Context, Needs, Run};
use crate::error::bail;
use crate::model::hotspot::threads::Thread;
use crate::stack::{Frame, Kind, Stacks};
use crate::{Addr, Harmless, Result, Text};
use std::collections::BTreeMap;

/// A thread's stack memory, slot by slot, annotated
#[derive(clap::Args)]
pub struct Args {
    /// A thread's name, its #id, or the kernel's id for it
    thread: String,
    /// Include the native frames above and below the Java ones
    #[arg(long)]
    native: bool,
}

fn find<'a>(context: &Context<'a>, typed: &str, out: &mut Out<'_>) -> Result<Thread<'a>> {
    let listed = threads::list(context, false, out)?;
    let all: Vec<_> = listed.into_iter().filter_map(Listed::java).collect();
    let word = trimmed(typed).trim_start_matches("nid=");
    let number =
        word.trim_start_matches('#').parse().guess().or_else(|| hex(word).filter(|_| word.starts_with("0x")));
    let has_id = |it: &Thread<'_>| {
        it.object
            .and_then(|it| out.tolerate(it.model().thread_id()))
            .is_some_and(|id| Some(id as u64) == number)
    };
    let has_tid = |it: &Thread<'_>| {
        it.record
            .and_then(|it| out.tolerate(it.tid(context.jvm)))
            .is_some_and(|tid| Some(tid.into()) == number)
    };
    let tests: [&dyn Fn(&Thread<'a>) -> bool; 4] = [
        &|it| it.name().as_str() == typed,
        &|it| it.name().as_str() == word,
        &|it| !word.starts_with('#') && !it.is_virtual() && has_tid(it),
        &has_id,
    ];
    let found = tests
        .into_iter()
        .map(|test| all.iter().copied().filter(|it| test(it)).collect::<Vec<_>>())
        .find(|found| !found.is_empty());
    match found.as_deref() {
        Some(&[thread]) => Ok(thread),
        Some(several) => bail!(
            "{} threads are called \"{}\"; give the #id that `threads` shows",
            several.len(),
            Text::from(typed)
        ),
        None => bail!("there is no thread \"{}\"; `threads` lists them", Text::from(typed)),
    }
}

/// What each slot of a frame is for.
fn roles<'a>(stacks: &Stacks<'a>, frame: &Frame<'a>, roles: &mut BTreeMap<Addr, Vec<String>>) -> Result<()> {
    let word = stacks.java.vm().word_size();
    let mut add = |at: Addr, role: String| roles.entry(Addr(at.0 / word * word)).or_default().push(role);
    stacks.fixed_slots(frame).into_iter().for_each(|(at, role)| add(at, role.into()));
    for call in stacks.calls(std::slice::from_ref(frame)).0 {
        for local in stacks.locals(&call)? {
            local.slot.into_iter().for_each(|at| add(at, format!("{} of {}", local.name, call.method.name)));
        }
    }
    Ok(())
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Threads
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        let (vm, thread, heap) = (context.jvm, find(context, &self.thread, out)?, context.heap()?);
        let (stacks, explainer) = (Stacks::new(heap.java)?, Explainer::new(&heap));
        let (stack, heap_range) = (thread.stack(&stacks), vm.heap_range()?);
        out.lost(stack.broken.clone());
        let (mut labels, mut titles, mut ranges) =
            (BTreeMap::new(), BTreeMap::new(), Vec::<std::ops::Range<Addr>>::new());
        let mut frames = BTreeMap::new();
        for frame in &stack.frames {
            out.tolerate(roles(&stacks, frame, &mut labels));
            let title = match (stacks.calls(std::slice::from_ref(frame)).0.last(), &frame.kind) {
                (Some(call), Kind::Interpreted(_)) => {
                    format!("{}, interpreted", call.method.place(call.line()))
                }
                (Some(call), _) => format!("{}, compiled", call.method.place(call.line())),
                (None, Kind::Stub(blob)) => format!("the stub \"{}\"", blob.name),
                (None, _) => "a call from the VM".into(),
            };
            let extent = stacks.extent(frame);
            frames.insert(extent.end, frame);
            match ranges.last_mut() {
                // Frames on one stack are shown with all that lies between them.
                Some(last)
                    if last.start <= extent.start
                        && (frame.chunk.is_none() || extent.start <= last.end)
                        && extent.start - last.start < 1 << 30 =>
                {
                    titles.insert(extent.start.max(last.end), title);
                    last.end = last.end.max(extent.end);
                }
                _ => _ = (titles.insert(extent.start, title), ranges.push_mut(extent)),
            }
        }
        if let Some(record) = thread.record.filter(|_| self.native || ranges.is_empty()) {
            let top = record
                .os_thread(vm)
                .and_then(|os| os.stack_pointer(vm.target.arch))
                .filter(|sp| record.stack.contains(sp));
            ranges.retain(|range| !record.stack.contains(&range.start));
            ranges.insert(
                0,
                top.or(stack.frames.first().map(|top| top.at.sp)).unwrap_or(record.stack.end)
                    ..record.stack.end,
            );
        }
        for address in ranges
            .into_iter()
            .flat_map(|range| (range.start.0..range.end.0).step_by(vm.word_size() as usize))
            .map(Addr)
        {
            titles.get(&address).map_or(Ok(()), |title| out.text(format_args!("--- {title}")))?;
            let value = vm.memory().pointer(address)?;
            let role = labels.get(&address).map(|roles| roles.join(", "));
            // A concurrent collector leaves old addresses in the frames of an idle thread.
            let frame = frames.range(address + 1..).next().filter(|_| heap_range.contains(&value));
            let moved = frame
                .and_then(|(_, frame)| frame.reference(heap.java, address).guess())
                .filter(|&now| now != value);
            let explanation = match moved.map(|now| (now, explainer.explain(now))) {
                Some((now, it)) if it.kind == "object" => {
                    Some(Explanation { description: format!("moved to {now}: {}", it.description), ..it })
                }
                _ => explainer.explain_word(value),
            };
            out.row(&Word { address, value, explanation, role })?;
        }
        Ok(())
    }
}

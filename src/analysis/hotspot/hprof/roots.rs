//! The records of threads, their stacks, and the roots. A thread's serial number is its index plus one, and
//! that of its stack is one more.

use super::record::{NO_TRACE, Names, Record, tag};
use crate::heap::Heap;
use crate::model::Origin;
use crate::model::hotspot::Roots;
use crate::model::hotspot::threads::Thread;
use crate::oops::Java;
use crate::stack::Stacks;
use crate::vm::{JNI_GLOBAL, Method};
use crate::{Addr, Problem, ProblemKind, Result, parallel};
use rustc_hash::FxHashMap;

const BATCH: usize = 1024;
const UNKNOWN_LINE: i32 = -1;

type Emit<'e> = &'e mut dyn FnMut(Vec<u8>) -> Result<()>;

/// The records of frames and stacks. Each frame is written once, before the first stack that has it.
struct Traces<'n, 'a> {
    java: Java<'a>,
    names: &'n mut Names,
    records: Record,
    /// By method and line.
    frame_ids: FxHashMap<(Addr, Option<u32>), u64>,
    threads: u32,
}

struct Place<'a> {
    method: &'a Method,
    line: Option<u32>,
}

impl Traces<'_, '_> {
    fn frame_id(&mut self, Place { method, line }: Place<'_>) -> u64 {
        if let Some(&known) = self.frame_ids.get(&(method.address, line)) {
            return known;
        }
        let id = self.frame_ids.len() as u64 + 1;
        self.frame_ids.insert((method.address, line), id);
        let name = self.names.id(method.name.as_str());
        let descriptor = self.names.id(method.descriptor.as_str());
        let file = self.names.id(method.file.as_ref().map_or("Unknown Source", |file| file.as_str()));
        let class = self.java.classes.loaded_at(method.holder).and_then(|class| class.index());
        let class = class.unwrap_or_else(|| {
            let what = format!(
                "the class of the frame {} is not loaded, so the dump names another",
                method.place(line)
            );
            self.java.vm().problems().report(Problem::new(ProblemKind::Unsupported, what));
            0
        });
        let line =
            if method.is_native { tag::NATIVE_LINE } else { line.map_or(UNKNOWN_LINE, |line| line as i32) };
        self.records.record(tag::FRAME, |body| {
            body.u64(id).u64(name).u64(descriptor).u64(file).u32(class + 1).u32(line as u32);
        });
        id
    }

    fn add_stack(&mut self, places: Vec<Place<'_>>) {
        let ids: Vec<_> = places.into_iter().map(|place| self.frame_id(place)).collect();
        self.threads += 1;
        self.records.record(tag::TRACE, |body| {
            body.u32(self.threads + 1).u32(self.threads).u32(ids.len() as u32);
            for &id in &ids {
                body.u64(id);
            }
        });
    }
}

pub fn write_traces<'a>(
    java: Java<'a>,
    threads: &[Thread<'a>],
    names: &mut Names,
    emit: Emit<'_>,
) -> Result<()> {
    let stacks = Stacks::new(java)?;
    let mut traces =
        Traces { java, names, records: Record::default(), frame_ids: FxHashMap::default(), threads: 0 };
    traces.records.record(tag::TRACE, |body| _ = body.u32(NO_TRACE).u32(0).u32(0));
    let places = |thread: &Thread<'a>| {
        let stack = thread.stack(&stacks);
        let (calls, cut) = stacks.calls(&stack.frames);
        if let Some(cause) = stack.broken.clone().or(cut) {
            let what = format!("the stack of \"{}\" is not whole", thread.name());
            java.vm().problems().report(Problem::from(cause).of(what));
        }
        calls.iter().map(|call| Place { method: call.method, line: call.line() }).collect::<Vec<_>>()
    };
    let read = |batch: &[Thread<'a>]| batch.iter().map(places).collect::<Vec<_>>();
    parallel::in_order(threads.chunks(BATCH), read, |batch| {
        batch.into_iter().for_each(|places| traces.add_stack(places));
        emit([traces.names.take(), std::mem::take(&mut traces.records).into_bytes()].concat())
    })
}

pub fn write_roots<'a>(heap: &Heap<'a>, roots: &Roots, threads: &[Thread<'a>], emit: Emit<'_>) -> Result<()> {
    let java = heap.java;
    let stacks = Stacks::new(heap.java)?;
    let mut in_frames = FxHashMap::<_, Vec<_>>::default();
    for root in &roots.strong {
        if let Origin::Frame { thread, frame, .. } = root.origin {
            in_frames.entry((thread, frame)).or_default().push(root.object);
        }
    }
    let of_threads = |(first, batch): (usize, &[Thread<'a>])| {
        let mut segment = Record::default();
        for (serial, thread) in (first as u32 + 1..).zip(batch) {
            let Some(object) = thread.object else { continue };
            segment.segment().u8(tag::ROOT_THREAD).id(object.address).u32(serial).u32(serial + 1);
            let mut depth = 0;
            for (index, frame) in (0..).zip(&thread.stack(&stacks).frames) {
                let mut add = |held| {
                    if heap.looks_like_object(held) {
                        segment.u8(tag::ROOT_FRAME).id(held).u32(serial).u32(depth);
                    }
                };
                if thread.record.is_some() {
                    in_frames.get(&(serial - 1, index)).into_iter().flatten().copied().for_each(&mut add);
                } else {
                    // An unmounted thread's frames are in the heap, and not among the roots.
                    java.vm().problems().tolerate(stacks.references(frame, add));
                }
                depth += stacks.calls(std::slice::from_ref(frame)).0.len() as u32;
            }
        }
        segment.into_segment()
    };
    parallel::in_order((0..).step_by(BATCH).zip(threads.chunks(BATCH)), of_threads, &mut *emit)?;

    for batch in roots.strong.chunks(64 * BATCH) {
        let mut segment = Record::default();
        for root in batch {
            let segment = segment.segment();
            match root.origin {
                Origin::Static { .. } | Origin::Thread | Origin::VirtualThread => continue,
                Origin::Frame { thread, .. } if threads[thread as usize].object.is_some() => continue,
                Origin::Storage(index) if roots.storages[index as usize].as_str() == JNI_GLOBAL => {
                    segment.u8(tag::ROOT_JNI_GLOBAL).id(root.object).u64(0)
                }
                Origin::JniLocal { thread } if threads[thread as usize].object.is_some() => {
                    segment.u8(tag::ROOT_JNI_LOCAL).id(root.object).u32(thread + 1).u32(u32::MAX)
                }
                _ => match java.object(root.object)? {
                    object if object.mirrored()?.is_some() => segment.u8(tag::ROOT_CLASS).id(root.object),
                    // The mirror of a class that is not loaded yet is in no record.
                    object if java.is_mirror(object.class) && !object.is_primitive_mirror()? => continue,
                    _ => segment.u8(tag::ROOT_UNKNOWN).id(root.object),
                },
            };
        }
        emit(segment.into_segment())?;
    }
    Ok(())
}

//! Heap dumps in the format HPROF 1.0.2. Ids are addresses, and a class's is that of its mirror.

mod classes;
mod objects;
mod record;
mod roots;

use crate::model::hotspot::{HotSpot, ThreadList};
use crate::model::{Among, Found, ThreadScope, gather_with};
use crate::{Addr, Problem, Progress, Result, parallel};
use objects::{Encoder, LargeArray};
use record::{Names, Record, tag};
use std::io::Write;

#[derive(Clone, Copy)]
pub struct Options {
    /// Blank all primitive data but the names of threads.
    pub redact: bool,
    pub compress: bool,
}

/// What one job adds to the file.
#[derive(Default)]
struct Part {
    segment: Record,
    /// Arrays too large to hold in memory.
    large: Vec<Addr>,
    problems: Vec<Problem>,
}

impl Options {
    /// Each piece is a gzip member of its own, so that workers can compress.
    fn pack(self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if !self.compress || bytes.is_empty() {
            return Ok(bytes);
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&bytes)?;
        Ok(encoder.finish()?)
    }
}

pub fn write(
    hotspot: &HotSpot,
    options: Options,
    file: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<()> {
    let heap = &hotspot.heap()?;
    let java = heap.java;
    let mut names = Names::default();
    let mut roots = hotspot.vm_roots()?.clone();
    roots.drop_needless_guesses(heap, progress)?;
    let threads = ThreadList::new(hotspot, ThreadScope::All, progress)?.all;
    let encoder = Encoder::new(java, options.redact, &threads)?;
    let mut emit = |bytes: &[u8]| -> Result<()> { Ok(file.write_all(bytes)?) };

    let mut start = Record::default();
    let now = std::time::UNIX_EPOCH.elapsed().map_err(std::io::Error::other)?.as_millis() as u64;
    start.bytes(b"JAVA PROFILE 1.0.2\0").u32(record::ID_SIZE).u64(now);
    let (loads, dumps) = classes::describe(java, &roots, &encoder, &mut names)?;
    emit(&options.pack([start.into_bytes(), names.take(), loads].concat())?)?;
    roots::write_traces(java, &threads, &mut names, &mut |bytes| emit(&options.pack(bytes)?))?;
    emit(&options.pack(dumps)?)?;
    roots::write_roots(heap, &roots, &threads, &mut |bytes| emit(&options.pack(bytes)?))?;

    let problems = java.vm().problems();
    let pick = |found: Found<'_>, part: &mut Part| match encoder.object(&found, &mut part.segment) {
        Ok(true) => {}
        Ok(false) => part.large.push(found.address),
        Err(cause) => part
            .problems
            .push(Problem::from(cause).of(format!("the object at {} is left out", found.address))),
    };
    let finish = |part: Part| (options.pack(part.segment.into_segment()), part.large, part.problems);
    gather_with(hotspot, Among::All, progress, pick, finish, |(bytes, large, lost)| {
        emit(&bytes?)?;
        problems.report_all(lost);
        for array in large {
            let LargeArray { header, pieces, cut } = encoder.large_array(java.object(array)?)?;
            problems.report_all(cut);
            emit(&options.pack(header)?)?;
            let encode = |piece| options.pack(encoder.elements(java.object(array)?, piece)?);
            parallel::in_order(pieces, encode, |bytes| emit(&bytes?))?;
        }
        Ok(())
    })?;
    let mut end = Record::default();
    end.record(tag::END, |_| {});
    emit(&options.pack(end.into_bytes())?)
}

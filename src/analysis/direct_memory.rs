//! The native memory behind direct buffers.

use crate::model::{Class, Image, Object, Objects, instances};
use crate::target::Ranges;
use crate::{Addr, Progress, Result};
use std::cmp::Reverse;
use std::ops::Range;

#[derive(Default)]
pub struct DirectMemory {
    pub bytes: u64,
    pub buffers: u64,
    /// `-XX:MaxDirectMemorySize` or its default; `None` until the first buffer is made.
    pub limit: Option<u64>,
    /// Whether the buffers that have no cleaner were looked for.
    pub has_untracked: bool,
}

pub struct DirectBuffer {
    pub object: Addr,
    pub range: Range<Addr>,
    /// A slice or a duplicate of another buffer, or a mapped file.
    pub is_view: bool,
    has_cleaner: bool,
}

/// All that are in the heap, garbage included.
pub fn buffers(image: &dyn Image, progress: &dyn Progress) -> Result<Vec<DirectBuffer>> {
    let read = |object: Object<'_>| {
        let start = Addr(object.integer("address")? as u64);
        let is_set =
            |field| -> Result<bool> { Ok(object.has(field) && object.get(field)?.reference().is_some()) };
        Ok(DirectBuffer {
            object: object.address,
            range: start..start + object.integer("capacity")? as u64,
            is_view: is_set("att")? || is_set("fd")?,
            has_cleaner: is_set("cleaner")?,
        })
    };
    instances(image, |class| class.extends("java/nio/DirectByteBuffer"), progress)?
        .into_iter()
        .map(read)
        .collect()
}

impl DirectMemory {
    /// Adds the buffers that have no cleaner, as Netty's and JNI's do not. `java.nio.Bits` knows nothing of
    /// those. Bytes that several share count once.
    pub fn add_untracked(
        &mut self,
        image: &dyn Image,
        counts: impl Fn(&DirectBuffer) -> bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        /// The JVM wraps each of its performance counters in such a buffer.
        const LEAST_BYTES: u64 = 64;
        let (tracked, mut others): (Vec<_>, Vec<_>) =
            buffers(image, progress)?.into_iter().partition(|it| it.has_cleaner);
        let tracked: Ranges = tracked.into_iter().map(|buffer| buffer.range).collect();
        others.retain(|it| !it.is_view && it.range.end - it.range.start >= LEAST_BYTES && counts(it));
        others.retain(|it| tracked.around(it.range.start).is_none());
        others.sort_by_key(|it| (it.range.start, Reverse(it.range.end)));
        others.dedup_by(|later, first| later.range.end <= first.range.end);
        self.has_untracked = true;
        self.buffers += others.len() as u64;
        self.bytes += others.into_iter().map(|buffer| buffer.range).collect::<Ranges>().size();
        Ok(())
    }

    /// As `java.nio.Bits` accounts for it.
    pub fn read(objects: &dyn Objects) -> Result<Self> {
        // The class is not loaded until the first buffer is made.
        let Some(bits) = objects.jdk_class("java.nio.Bits") else { return Ok(Self::default()) };
        let bytes = counter(bits, "TOTAL_CAPACITY", "totalCapacity")?;
        let buffers = counter(bits, "COUNT", "count")?;
        let limit = counter(bits, "MAX_MEMORY", "maxMemory")?;
        Ok(Self { bytes, buffers, limit: (limit > 0).then_some(limit), has_untracked: false })
    }
}

/// A number that a static field holds, itself or in an `AtomicLong`. Its name has changed between releases.
fn counter(class: Class<'_>, name: &str, old_name: &str) -> Result<u64> {
    let name = if class.find_field(name, true)?.is_some() { name } else { old_name };
    let value = class.static_value(name)?;
    if let Some(number) = value.integer() {
        return Ok(number as u64);
    }
    match value.reference() {
        Some(atomic) => Ok(class.objects.object(atomic)?.integer("value")? as u64),
        // The class has not been initialised.
        None => Ok(0),
    }
}

//! The stacks of virtual threads, which live in the heap as `StackChunk` objects.

use super::Object;
use crate::error::{Fault, bail};
use crate::layout::Shape;
use crate::vm::{Class, follow_list};
use crate::{Addr, Result};
use std::ops::Range;

/// In a chunk's flags: the collector has compressed its references, and marked each in the bitmap.
const HAS_BITMAP: u8 = 16;
/// The thread was unmounted inside the VM, as at a monitor, so its newest frame has made no Java call.
const PREEMPTED: u8 = 64;

/// The offsets in a chunk.
pub(super) struct Layout {
    pub class: Addr,
    pub size: u64,
    stack: u64,
    sp: u64,
    bottom: Bottom,
    flags: u64,
    parent: u64,
    lock_count: Option<u64>,
}

/// The offset of the field that says where the frames end.
#[derive(Clone, Copy)]
enum Bottom {
    /// `bottom`.
    FromStart(u64),
    /// `argsize`, in JDK 20 and 22.
    FromEnd(u64),
}

impl Layout {
    pub fn resolve(class: Class<'_>) -> Result<Self> {
        let offset = |name| class.field(name).map(|field| field.offset);
        let Shape::Instance { size } = class.shape() else {
            bail!("the JVM's data is damaged: StackChunk is an array")
        };
        Ok(Self {
            class: class.address(),
            size: offset("size")?,
            stack: class.vm().format.align(size.into()),
            sp: offset("sp")?,
            bottom: match offset("bottom") {
                Ok(bottom) => Bottom::FromStart(bottom),
                Err(_) => Bottom::FromEnd(offset("argsize")?),
            },
            flags: offset("flags")?,
            parent: offset("parent")?,
            lock_count: class.offset_of("lockStackSize")?,
        })
    }
}

#[derive(Clone)]
pub struct Chunk<'a> {
    pub object: Object<'a>,
    layout: &'a Layout,
    /// All of its room, and the part that frames take.
    stack: Range<Addr>,
    pub frames: Range<Addr>,
    pub has_bitmap: bool,
    pub is_preempted: bool,
}

impl<'a> Object<'a> {
    pub fn chunk(self) -> Result<Option<Chunk<'a>>, Fault> {
        let layout =
            self.java.known.stack_chunk.as_ref().filter(|layout| layout.class == self.class.address());
        let Some(layout) = layout else { return Ok(None) };
        let memory = self.java.vm().memory();
        let bytes =
            |offset| memory.u32(self.address + offset).map(|words| u64::from(words) * memory.word_size());
        let start = self.address + layout.stack;
        let size = bytes(layout.size)?;
        let bottom = match layout.bottom {
            Bottom::FromStart(offset) => bytes(offset)?.min(size),
            Bottom::FromEnd(offset) => size.saturating_sub(bytes(offset)?),
        };
        let flags = memory.u8(self.address + layout.flags)?;
        Ok(Some(Chunk {
            object: self,
            layout,
            stack: start..start + size,
            frames: start + bytes(layout.sp)?.min(bottom)..start + bottom,
            has_bitmap: flags & HAS_BITMAP != 0,
            is_preempted: flags & PREEMPTED != 0,
        }))
    }

    /// The chunks of a `Continuation`, newest frames first.
    pub fn chunks(self) -> Result<Vec<Chunk<'a>>> {
        let vm = self.java.vm();
        let mut chunks = Vec::new();
        let newest = self.get("tail")?.reference().unwrap_or_default();
        follow_list(newest, "stack chunks", |address| {
            let Some(chunk) = self.java.object(address)?.chunk()? else {
                bail!("{address} should be a stack chunk")
            };
            let parent = address + chunk.layout.parent;
            chunks.push(chunk);
            Ok(vm.references.field(vm.memory(), parent)?)
        })?;
        Ok(chunks)
    }

    /// The objects that a virtual thread had fast-locked when it was unmounted.
    pub fn unmounted_lock_stack(self) -> Result<Vec<Addr>> {
        if !self.class.is("java/lang/VirtualThread") {
            return Ok(Vec::new());
        }
        let Some(continuation) = self.child("cont")? else { return Ok(Vec::new()) };
        match continuation.chunks()?.first() {
            Some(newest) => Ok(newest.lock_stack()?),
            None => Ok(Vec::new()),
        }
    }
}

impl Chunk<'_> {
    /// The object in a slot of a frame that would hold a whole address on a thread's stack.
    pub fn reference(&self, slot: Addr) -> Result<Addr, Fault> {
        let vm = self.object.java.vm();
        let references = &vm.references;
        let memory = vm.memory();
        match references.zgc() {
            _ if self.has_bitmap => references.field(memory, slot),
            // Until ZGC has seen a chunk, its references are plain, and their colour is kept after the stack.
            Some(_) => references.plain(memory, slot, Some(memory.word(self.stack.end)?)),
            None => references.root(memory, slot),
        }
    }

    pub fn lock_stack(&self) -> Result<Vec<Addr>, Fault> {
        let Some(offset) = self.layout.lock_count else { return Ok(Vec::new()) };
        let vm = self.object.java.vm();
        let count = vm.memory().u8(self.object.address + offset)?;
        vm.slots(self.stack.start, count.into()).map(|slot| self.reference(slot)).collect()
    }

    /// The objects that its bitmap marks. The bitmap follows the stack.
    pub fn marked_references(&self, mut visit: impl FnMut(Addr)) -> Result<(), Fault> {
        let vm = self.object.java.vm();
        let slot_size = vm.references.size;
        let slot_count = (self.stack.end - self.stack.start) / slot_size;
        let bitmap = vm.memory().bytes(self.stack.end, slot_count.div_ceil(8))?;
        // The newest frame's saved frame pointer, two words below it, may hold a reference too.
        let first = (self.frames.start - self.stack.start).saturating_sub(2 * vm.word_size()) / slot_size;
        let slots = if self.frames.is_empty() { 0..0 } else { first..8 * bitmap.len() as u64 };
        for index in slots.filter(|index| bitmap[(index / 8) as usize] >> (index % 8) & 1 == 1) {
            visit(self.reference(self.stack.start + index * slot_size)?);
        }
        Ok(())
    }
}

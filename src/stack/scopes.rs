//! The debug information of compiled code: which methods were inlined at a pc, and where their values are.
//!
//! HotSpot writes it in `code/debugInfoRec.cpp` and `code/debugInfo.cpp`.

use super::Stacks;
use crate::error::{bail, failure};
use crate::vm::{Blob, Compiled, Stream, quirks};
use crate::{Addr, Result};

/// A `PcDesc` is four ints: these three, and flags.
const PC_DESC_SIZE: usize = 16;
const PC_OFFSET: usize = 0;
const SCOPE_OFFSET: usize = 1;
const OBJECTS_OFFSET: usize = 2;

/// The codes that start a `ScopeValue`.
const LOCATION_CODE: u32 = 0;
const CONSTANT_INT_CODE: u32 = 1;
const CONSTANT_OOP_CODE: u32 = 2;
const CONSTANT_LONG_CODE: u32 = 3;
const CONSTANT_DOUBLE_CODE: u32 = 4;
const OBJECT_CODE: u32 = 5;
const OBJECT_ID_CODE: u32 = 6;
const AUTO_BOX_OBJECT_CODE: u32 = 7;
const MARKER_CODE: u32 = 8;
const OBJECT_MERGE_CODE: u32 = 9;

/// The parts of a `Location`. Its type is 0 if it is invalid.
const TYPE_MASK: u32 = 0xf;
const IN_REGISTER: u32 = 0x10;
const OFFSET_SHIFT: u32 = 5;

/// More than any method has locals, or any object that is taken apart has fields.
const LONGEST_LIST: u32 = 1 << 17;
const DEEPEST_INLINING: usize = 1024;
const DEEPEST_VALUE: usize = 256;

/// The `PcDesc` for a pc.
#[derive(Clone, Copy)]
pub struct Position {
    scope: u32,
    objects: u32,
    pub is_exact: bool,
}

/// A `ScopeDesc`: one of the methods that are running at a pc.
#[derive(Clone, Copy)]
pub struct Scope {
    pub method: Addr,
    pub bytecode_index: u32,
    pub is_inlined: bool,
    pub locals: u32,
    pub monitors: u32,
    objects: u32,
}

/// A slot of the frame, or a register.
#[derive(Clone, Copy)]
pub struct Location {
    pub is_register: bool,
    /// A register's number, or a count of 4-byte slots from the stack pointer.
    pub number: u64,
    pub kind: u32,
}

/// A `MonitorValue`.
pub struct StoredMonitor {
    pub owner: Stored,
    /// The compiler left the locking out.
    pub is_eliminated: bool,
}

/// A `ScopeValue`.
#[derive(Clone, Copy)]
pub enum Stored {
    Dead,
    At(Location),
    /// The bits of a number.
    Constant(u64),
    Object(Addr),
    /// The compiler took the object apart. The mirror of its class, if that is known.
    Eliminated(Option<Addr>),
}

impl<'a> Stacks<'a> {
    /// The `PcDesc` for `pc`, or else the nearest. A call's is at the address that it returns to, so a thread
    /// that was merely stopped there has not made that call.
    pub(super) fn position(
        &self,
        blob: &Blob,
        compiled: &Compiled,
        pc: Addr,
        is_return: bool,
    ) -> Result<Option<Position>> {
        let range = &compiled.pc_descriptions;
        let size = PC_DESC_SIZE as u64;
        let bytes = self.java.vm().memory().bytes(range.start, (range.end - range.start) / size * size)?;
        let records = bytes.as_chunks::<PC_DESC_SIZE>().0;
        let int = |record: &[u8; PC_DESC_SIZE], index: usize| i32::from_le_bytes(record.as_chunks().0[index]);
        let offset = (pc - blob.code.start) as i32;
        let next = records.partition_point(|record| int(record, PC_OFFSET) < offset + i32::from(!is_return));
        let mut nearest = records[next..]
            .iter()
            .chain(records[..next].iter().rev())
            .filter(|record| int(record, SCOPE_OFFSET) != 0);
        Ok(nearest.next().map(|record| Position {
            scope: int(record, SCOPE_OFFSET) as u32,
            objects: int(record, OBJECTS_OFFSET) as u32,
            is_exact: is_return && int(record, PC_OFFSET) == offset,
        }))
    }

    /// Innermost first.
    pub(super) fn scopes(&self, blob: &Blob, position: Position) -> Result<Vec<Scope>> {
        let mut reader = self.reader(blob)?;
        let mut scopes = Vec::new();
        let mut offset = position.scope;
        while offset != 0 {
            if scopes.len() == DEEPEST_INLINING {
                return Err(reader.damaged());
            }
            let stream = reader.seek(offset);
            let caller = stream.unsigned()?;
            let method = stream.unsigned()?;
            let index = stream.unsigned()?;
            let locals = stream.unsigned()?;
            let _expressions = stream.unsigned()?;
            let monitors = stream.unsigned()?;
            let method = self.load(reader.compiled.metadata, i64::from(method) - 1)?;
            // Index -1 is the locking on entry to a synchronized method.
            let bytecode_index = index.saturating_sub(1);
            scopes.push(Scope {
                method,
                bytecode_index,
                is_inlined: caller != 0,
                locals,
                monitors,
                objects: position.objects,
            });
            offset = caller;
        }
        Ok(scopes)
    }

    fn reader<'b>(&'b self, blob: &'b Blob) -> Result<Reader<'b, 'a>> {
        let compiled =
            blob.compiled.as_ref().ok_or_else(|| failure!("{} is no compiled method", blob.address))?;
        Ok(Reader {
            stacks: self,
            blob,
            compiled,
            stream: self.java.vm().stream(compiled.scopes),
            objects: Vec::new(),
        })
    }

    /// Reads one of a scope's lists. Its items may name objects that the frame's own list describes.
    fn list<'b, T>(
        &'b self,
        blob: &'b Blob,
        scope: Scope,
        offset: u32,
        item: impl Fn(&mut Reader<'b, 'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut reader = self.reader(blob)?;
        if offset != 0 {
            reader.items(scope.objects, |reader| reader.value(0))?;
        }
        reader.items(offset, item)
    }

    pub(super) fn stored_locals(&self, blob: &Blob, scope: Scope) -> Result<Vec<Stored>> {
        self.list(blob, scope, scope.locals, |reader| reader.value(0))
    }

    /// Each locked object, oldest first.
    pub(super) fn stored_monitors(&self, blob: &Blob, scope: Scope) -> Result<Vec<StoredMonitor>> {
        self.list(blob, scope, scope.monitors, |reader| {
            let _basic_lock = reader.stream.unsigned()?;
            let owner = reader.value(0)?;
            Ok(StoredMonitor { owner, is_eliminated: reader.stream.byte()? != 0 })
        })
    }
}

struct Reader<'b, 'a> {
    stacks: &'b Stacks<'a>,
    blob: &'b Blob,
    compiled: &'b Compiled,
    stream: Stream<'a>,
    /// The objects met so far, by id.
    objects: Vec<(u32, Stored)>,
}

impl<'a> Reader<'_, 'a> {
    fn damaged(&self) -> crate::Error {
        failure!("the debug information at {} is damaged", self.stream.at)
    }

    fn seek(&mut self, offset: u32) -> &mut Stream<'a> {
        self.stream.at = self.compiled.scopes + offset.into();
        &mut self.stream
    }

    /// The list at `offset`; 0 is the empty list.
    fn items<T>(&mut self, offset: u32, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.seek(offset);
        if offset == 0 { Ok(Vec::new()) } else { self.counted(item) }
    }

    fn counted<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        match self.stream.unsigned()? {
            count @ 0..=LONGEST_LIST => (0..count).map(|_| item(self)).collect(),
            _ => Err(self.damaged()),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Stored> {
        let code = self.stream.unsigned()?;
        if depth == DEEPEST_VALUE {
            return Err(self.damaged());
        }
        let stream = &mut self.stream;
        Ok(match code {
            LOCATION_CODE => match stream.unsigned()? {
                bits if bits & TYPE_MASK == 0 => Stored::Dead,
                bits => Stored::At(Location {
                    kind: bits & TYPE_MASK,
                    is_register: bits & IN_REGISTER != 0,
                    number: (bits >> OFFSET_SHIFT).into(),
                }),
            },
            CONSTANT_INT_CODE => Stored::Constant(i64::from(stream.signed()?) as u64),
            CONSTANT_OOP_CODE => match stream.unsigned()? {
                0 => Stored::Object(Addr::NULL),
                index => Stored::Object(self.blob.constant(self.stacks.java.vm(), u64::from(index) - 1)?),
            },
            CONSTANT_LONG_CODE => {
                let low = stream.signed()? as u32;
                let high = stream.signed()? as u32;
                Stored::Constant(u64::from(high) << 32 | u64::from(low))
            }
            CONSTANT_DOUBLE_CODE => {
                let high = stream.unsigned()?.reverse_bits();
                let low = stream.unsigned()?.reverse_bits();
                Stored::Constant(u64::from(high) << 32 | u64::from(low))
            }
            OBJECT_CODE | AUTO_BOX_OBJECT_CODE => self.eliminated_object(depth + 1)?,
            OBJECT_ID_CODE => {
                let wanted = stream.unsigned()?;
                match self.objects.iter().find(|(id, _)| *id == wanted) {
                    Some(&(_, object)) => object,
                    None => Stored::Eliminated(None),
                }
            }
            MARKER_CODE => Stored::Dead,
            // One of several objects, by a selector.
            OBJECT_MERGE_CODE => {
                let _id = stream.unsigned()?;
                let _selector = self.value(depth + 1)?;
                let _merge_pointer = self.value(depth + 1)?;
                let _possible_objects = self.counted(|reader| reader.value(depth + 1))?;
                Stored::Eliminated(None)
            }
            tag => bail!("the debug information at {} has the unknown tag {tag}", stream.at),
        })
    }

    /// An `ObjectValue`: an object that scalar replacement has taken apart.
    fn eliminated_object(&mut self, depth: usize) -> Result<Stored> {
        let vm = self.stacks.java.vm();
        let id = self.stream.unsigned()?;
        if quirks::scalar_objects_have_a_flag(vm) {
            self.stream.byte()?;
        }
        let object = match self.value(depth)? {
            Stored::Object(mirror) => Stored::Eliminated(Some(mirror)),
            _ => Stored::Eliminated(None),
        };
        if quirks::scalar_objects_have_properties(vm) {
            self.value(depth)?;
        }
        self.objects.push((id, object));
        let _fields = self.counted(|reader| reader.value(depth))?;
        Ok(object)
    }
}

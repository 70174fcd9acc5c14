//! The debug information of compiled code: which methods were inlined at a pc, and where their values are.

use super::Stacks;
use crate::error::{bail, failure};
use crate::vm::{Blob, Compiled, Stream, quirks};
use crate::{Addr, Result};

/// A record is {pc offset, scope offset, objects offset, flags}.
const RECORD: u64 = 16;
/// More than any method has locals, or any object that is taken apart has fields.
const LONGEST_LIST: u32 = 1 << 17;
const DEEPEST: usize = 1024;

/// The record for a pc.
#[derive(Clone, Copy)]
pub struct Position {
    scope: u32,
    objects: u32,
    pub is_exact: bool,
}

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
    /// The record for `pc`, or else the nearest. A call's record is at the address that it returns to, so a thread
    /// that was merely stopped there has not made that call.
    pub(super) fn position(
        &self,
        blob: &Blob,
        compiled: &Compiled,
        pc: Addr,
        is_return: bool,
    ) -> Result<Option<Position>> {
        let range = &compiled.pc_descriptions;
        let bytes =
            self.java.vm().memory().bytes(range.start, (range.end - range.start) / RECORD * RECORD)?;
        let records = bytes.as_chunks::<{ RECORD as usize }>().0;
        let int = |record: &[u8; 16], index: usize| i32::from_le_bytes(record.as_chunks().0[index]);
        let offset = (pc - blob.code.start) as i32;
        let next = records.partition_point(|record| int(record, 0) < offset + i32::from(!is_return));
        let mut nearest =
            records[next..].iter().chain(records[..next].iter().rev()).filter(|record| int(record, 1) != 0);
        Ok(nearest.next().map(|record| Position {
            scope: int(record, 1) as u32,
            objects: int(record, 2) as u32,
            is_exact: is_return && int(record, 0) == offset,
        }))
    }

    /// Innermost first.
    pub(super) fn scopes(&self, blob: &Blob, position: Position) -> Result<Vec<Scope>> {
        let (mut reader, mut scopes, mut offset) = (self.reader(blob)?, Vec::new(), position.scope);
        while offset != 0 {
            if scopes.len() == DEEPEST {
                return Err(reader.damaged());
            }
            let stream = reader.seek(offset);
            let (caller, method, index) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
            let (locals, _, monitors) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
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

    /// Each locked object, oldest first, and whether the compiler left the locking out.
    pub(super) fn stored_monitors(&self, blob: &Blob, scope: Scope) -> Result<Vec<(Stored, bool)>> {
        self.list(blob, scope, scope.monitors, |reader| {
            let (_lock, owner) = (reader.stream.unsigned()?, reader.value(0)?);
            Ok((owner, reader.stream.byte()? != 0))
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
        let (vm, stream) = (self.stacks.java.vm(), &mut self.stream);
        Ok(match stream.unsigned()? {
            _ if depth == DEEPEST / 4 => return Err(self.damaged()),
            0 => match stream.unsigned()? {
                bits if bits & 15 == 0 => Stored::Dead,
                bits => Stored::At(Location {
                    kind: bits & 15,
                    is_register: bits & 16 != 0,
                    number: (bits >> 5).into(),
                }),
            },
            1 => Stored::Constant(i64::from(stream.signed()?) as u64),
            2 => match stream.unsigned()? {
                0 => Stored::Object(Addr::NULL),
                index => Stored::Object(self.blob.constant(vm, u64::from(index) - 1)?),
            },
            3 => Stored::Constant(
                u64::from(stream.signed()? as u32) | u64::from(stream.signed()? as u32) << 32,
            ),
            4 => Stored::Constant(
                u64::from(stream.unsigned()?.reverse_bits()) << 32
                    | u64::from(stream.unsigned()?.reverse_bits()),
            ),
            5 | 7 => {
                let id = stream.unsigned()?;
                if quirks::scalar_objects_have_a_flag(vm) {
                    stream.byte()?;
                }
                let object = Stored::Eliminated(if let Stored::Object(mirror) = self.value(depth + 1)? {
                    Some(mirror)
                } else {
                    None
                });
                if quirks::scalar_objects_have_properties(vm) {
                    self.value(depth + 1)?;
                }
                self.objects.push((id, object));
                self.counted(|reader| reader.value(depth + 1)).map(|_| object)?
            }
            6 => {
                let id = stream.unsigned()?;
                self.objects
                    .iter()
                    .find(|known| known.0 == id)
                    .map_or(Stored::Eliminated(None), |known| known.1)
            }
            8 => Stored::Dead,
            // One of several objects, by a selector.
            9 => {
                let (_id, _selector, _pointer) =
                    (stream.unsigned()?, self.value(depth + 1)?, self.value(depth + 1)?);
                self.counted(|reader| reader.value(depth + 1)).map(|_| Stored::Eliminated(None))?
            }
            tag => bail!("the debug information at {} has the unknown tag {tag}", stream.at),
        })
    }
}

//! The records of instances and arrays.

use super::record::{ID_SIZE, NO_TRACE, Record, tag, type_number};
use crate::error::Fault;
use crate::error::bail;
use crate::heap::Found;
use crate::layout::{ArrayShape, BasicType, Shape};
use crate::model::hotspot::threads::Thread;
use crate::oops::{Java, Object};
use crate::{Addr, Problem, ProblemKind, Result};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::OnceLock;

/// An array that gets a segment of its own.
pub struct LargeArray {
    /// The start of that segment.
    pub header: Vec<u8>,
    /// The indexes of the elements that follow.
    pub pieces: Vec<Range<u32>>,
    /// Why it had to be cut.
    pub cut: Option<Problem>,
}

/// The bytes of an array's record before its elements.
const OBJECT_ARRAY_HEADER: u32 = 25;
const PRIMITIVE_ARRAY_HEADER: u32 = 18;

/// An array of more bytes is written in pieces of this size.
const LARGE: u64 = 1 << 20;

pub struct Encoder<'a> {
    java: Java<'a>,
    plans: Vec<OnceLock<Result<Plan>>>,
    /// When redacting, the arrays that keep their contents.
    spared: Option<FxHashSet<Addr>>,
}

struct Plan {
    /// Null for the classes whose objects are left out.
    id: Addr,
    shape: Shape,
    /// In the format's order: the class's own, then each superclass's.
    fields: Vec<Field>,
    size: u32,
    is_mirror: bool,
}

struct Field {
    offset: u64,
    kind: BasicType,
    /// In the file.
    size: usize,
    /// A String's coder tells nothing, and its text cannot be read without it.
    is_spared: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(java: Java<'a>, redact: bool, threads: &[Thread<'a>]) -> Result<Self> {
        let array_of = |thread: &Thread<'a>| {
            let problems = java.vm().problems();
            let name = problems.tolerate(thread.object?.model().thread_field("name"))??.reference()?;
            if java.is_string_at(name) { problems.tolerate(java.string_array(name)) } else { Some(name) }
        };
        let spared = redact.then(|| threads.iter().filter_map(array_of).collect());
        Ok(Self { java, plans: java.classes.iter().map(|_| OnceLock::new()).collect(), spared })
    }

    #[inline]
    fn plan(&self, index: u32) -> Result<&Plan> {
        self.plans[index as usize].get_or_init(|| self.new_plan(index)).as_ref().map_err(Clone::clone)
    }

    #[cold]
    fn new_plan(&self, index: u32) -> Result<Plan> {
        let class = self.java.classes.by_index(index);
        let mut fields = Vec::new();
        for owner in class.ancestry() {
            for field in owner.declared_fields()?.iter().filter(|it| !it.is_static && !it.is_injected) {
                fields.push(Field {
                    offset: field.offset,
                    kind: field.kind,
                    size: field.kind.size(ID_SIZE.into()) as usize,
                    is_spared: self.java.is_string(class) && field.name.as_str() == "coder",
                });
            }
        }
        let id = if class.is_filler() { Addr::NULL } else { class.mirror()? };
        let size = fields.iter().map(|field| field.size as u32).sum();
        Ok(Plan { id, shape: class.shape(), fields, size, is_mirror: self.java.is_mirror(class) })
    }

    pub fn instance_size(&self, class: u32) -> Result<u32> {
        Ok(self.plan(class)?.size)
    }

    #[inline]
    fn stored(&self, object: Addr, bytes: &[u8], offset: u64, size: u64) -> Result<u64, Fault> {
        self.java.vm().memory().uint_in(bytes, object, offset, size)
    }

    #[inline]
    fn id_of(&self, stored: u64) -> Result<u64, Fault> {
        let vm = self.java.vm();
        match vm.references.decode(vm.memory(), stored) {
            Ok(object) => Ok(object.0),
            Err(fault) => Ok(fault.unless_stale()?.unwrap_or(0)),
        }
    }

    /// A field as the file has it. `bytes` is as much of the object as is at hand.
    #[inline]
    pub fn field_value(
        &self,
        object: Addr,
        bytes: &[u8],
        offset: u64,
        kind: BasicType,
    ) -> Result<u64, Fault> {
        match kind {
            BasicType::Reference => {
                self.id_of(self.stored(object, bytes, offset, self.java.vm().references.size)?)
            }
            _ if self.spared.is_some() => Ok(0),
            _ => self.stored(object, bytes, offset, kind.size(0)),
        }
    }

    /// Adds an object to a segment. False if it is an array that is too large for that.
    #[inline]
    pub fn object(&self, found: &Found<'_>, segment: &mut Record) -> Result<bool> {
        let plan = self.plan(found.class)?;
        let start = segment.segment().len();
        let outcome = match plan.shape {
            _ if plan.id.is_null() => Ok(()),
            Shape::Array(_) if found.size > LARGE => return Ok(false),
            Shape::Array(shape) => {
                let length = found.uint(self.java.vm().format.size(), 4) as u32;
                Self::array_header(segment, found.address, plan.id, shape, length);
                self.write_elements(segment, found.address, found.bytes, shape, 0..length)
            }
            // A class has a record of its own, but `int.class` is an instance like any other.
            Shape::Instance { .. }
                if plan.is_mirror && !self.java.object(found.address)?.is_primitive_mirror()? =>
            {
                Ok(())
            }
            Shape::Instance { .. } => {
                segment.u8(tag::INSTANCE).id(found.address).u32(NO_TRACE).id(plan.id).u32(plan.size);
                plan.fields.iter().try_for_each(|field| {
                    let value = if field.is_spared {
                        self.stored(found.address, found.bytes, field.offset, 1)?
                    } else {
                        self.field_value(found.address, found.bytes, field.offset, field.kind)?
                    };
                    segment.sized(value, field.size);
                    Ok(())
                })
            }
        };
        outcome.inspect_err(|_| segment.truncate(start))?;
        Ok(true)
    }

    #[inline]
    fn array_header(record: &mut Record, array: Addr, class: Addr, shape: ArrayShape, length: u32) {
        match shape.element {
            BasicType::Reference => {
                record.u8(tag::OBJECT_ARRAY).id(array).u32(NO_TRACE).u32(length).id(class)
            }
            kind => record.u8(tag::PRIMITIVE_ARRAY).id(array).u32(NO_TRACE).u32(length).u8(type_number(kind)),
        };
    }

    #[inline]
    fn write_elements(
        &self,
        record: &mut Record,
        array: Addr,
        at_hand: &[u8],
        shape: ArrayShape,
        indexes: Range<u32>,
    ) -> Result<(), Fault> {
        fn swap<const N: usize>(from: &[u8], to: &mut [u8]) {
            for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
                *to = std::array::from_fn(|index| from[N - 1 - index]);
            }
        }

        let start = shape.offset_of(indexes.start);
        let end = shape.offset_of(indexes.end);
        let bytes = match at_hand.get(start as usize..end as usize) {
            Some(bytes) => bytes.into(),
            None => self.java.vm().memory().bytes(array + start, end - start)?,
        };
        let is_blank = self.spared.as_ref().is_some_and(|spared| !spared.contains(&array));
        match (shape.element, shape.log2_element_size) {
            (BasicType::Reference, 2) => {
                return bytes.as_chunks().0.iter().try_for_each(|&it| {
                    self.id_of(u32::from_le_bytes(it).into()).map(|id| _ = record.u64(id))
                });
            }
            (BasicType::Reference, _) => {
                return bytes
                    .as_chunks()
                    .0
                    .iter()
                    .try_for_each(|&it| self.id_of(u64::from_le_bytes(it)).map(|id| _ = record.u64(id)));
            }
            _ if is_blank => _ = record.grow(bytes.len()),
            (_, 0) => _ = record.bytes(&bytes),
            (_, 1) => swap::<2>(&bytes, record.grow(bytes.len())),
            (_, 2) => swap::<4>(&bytes, record.grow(bytes.len())),
            _ => swap::<8>(&bytes, record.grow(bytes.len())),
        }
        Ok(())
    }

    pub fn large_array(&self, array: Object<'a>) -> Result<LargeArray> {
        let Some((shape, length)) = array.array()? else { bail!("{} is no array", array.address) };
        let mut header = Record::default();
        let class = array.class.mirror()?;
        let size = shape.element.size(ID_SIZE.into()) as u32;
        // A segment's length is 32 bits, and an array cannot span two.
        let prefix =
            if shape.element == BasicType::Reference { OBJECT_ARRAY_HEADER } else { PRIMITIVE_ARRAY_HEADER };
        let kept = length.min((u32::MAX - prefix) / size);
        Self::array_header(
            header.u8(tag::SEGMENT).u32(0).u32(prefix + kept * size),
            array.address,
            class,
            shape,
            kept,
        );
        let step = (LARGE >> shape.log2_element_size) as u32;
        let pieces = (0..kept).step_by(step as usize).map(|start| start..kept.min(start + step));
        let mut cut = None;
        if kept < length {
            let text =
                format!("HPROF holds only {kept} of the {length} elements of the array at {}", array.address);
            cut = Some(Problem::new(ProblemKind::Unsupported, text));
        }
        Ok(LargeArray { header: header.into_bytes(), pieces: pieces.collect(), cut })
    }

    pub fn elements(&self, array: Object<'a>, indexes: Range<u32>) -> Result<Vec<u8>> {
        let mut record = Record::default();
        if let Some((shape, _)) = array.array()? {
            self.write_elements(&mut record, array.address, &[], shape, indexes)?;
        }
        Ok(record.into_bytes())
    }
}

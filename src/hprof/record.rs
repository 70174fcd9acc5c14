//! The records inside a heap segment. All numbers are big-endian.

use super::tag;
use crate::Addr;
use crate::layout::BasicType;

/// Reads records from some bytes. Whatever does not fit, or makes no sense, is `None`.
#[derive(Clone, Copy)]
pub struct Reader<'d> {
    pub bytes: &'d [u8],
    pub id_size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RootKind {
    JniGlobal,
    JniLocal { thread: u32 },
    Frame { thread: u32, depth: u32 },
    Thread { serial: u32, trace: u32 },
    Class,
    Other,
}

#[derive(Clone, Copy)]
pub enum Part<'d> {
    Instance {
        id: Addr,
        class: Addr,
        fields: &'d [u8],
    },
    /// An array of primitives names no class.
    Array {
        id: Addr,
        class: Addr,
        element: BasicType,
        length: u32,
        elements: &'d [u8],
    },
    Class {
        id: Addr,
    },
    Root {
        id: Addr,
        kind: RootKind,
    },
}

pub struct ClassDump {
    pub id: Addr,
    pub superclass: Addr,
    /// The loader, the signers and the protection domain.
    pub held: [Addr; 3],
    /// Each one's name, type, and place in the file.
    pub statics: Vec<(u64, BasicType, usize)>,
    pub fields: Vec<(u64, BasicType)>,
}

impl<'d> Reader<'d> {
    #[inline(always)]
    pub fn u32(self, at: usize) -> Option<u32> {
        Some(u32::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn id(self, at: usize) -> Option<Addr> {
        Some(Addr(if self.id_size == 8 {
            u64::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?)
        } else {
            self.u32(at)?.into()
        }))
    }

    #[inline]
    pub fn size_of(self, kind: BasicType) -> usize {
        kind.size(self.id_size as u64) as usize
    }

    /// The bits of a value.
    #[inline]
    pub fn bits(self, at: usize, kind: BasicType) -> Option<u64> {
        Some(
            self.bytes
                .get(at..at + self.size_of(kind))?
                .iter()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        )
    }

    /// The record at `at`, and where the next one starts.
    #[inline(always)]
    pub fn part(self, at: usize) -> Option<(Part<'d>, usize)> {
        let size = self.id_size;
        let tag = *self.bytes.get(at)?;
        let id = self.id(at + 1)?;
        // An object's id is followed by the number of a stack trace.
        let rest = at + 1 + size + 4;
        let body =
            |start: usize, length: usize| Some((self.bytes.get(start..start + length)?, start + length));
        match tag {
            tag::INSTANCE => {
                let (fields, next) = body(rest + size + 4, self.u32(rest + size)? as usize)?;
                Some((Part::Instance { id, class: self.id(rest)?, fields }, next))
            }
            tag::PRIMITIVE_ARRAY => {
                let length = self.u32(rest)?;
                let element = tag::type_numbered(*self.bytes.get(rest + 4)?)
                    .filter(|&kind| kind != BasicType::Reference)?;
                let (elements, next) = body(rest + 5, length as usize * self.size_of(element))?;
                Some((Part::Array { id, class: Addr::NULL, element, length, elements }, next))
            }
            tag::OBJECT_ARRAY => {
                let length = self.u32(rest)?;
                let (elements, next) = body(rest + 4 + size, length as usize * size)?;
                Some((
                    Part::Array {
                        id,
                        class: self.id(rest + 4)?,
                        element: BasicType::Reference,
                        length,
                        elements,
                    },
                    next,
                ))
            }
            _ => self.rare_part(tag, id, at),
        }
    }

    #[inline(never)]
    fn rare_part(self, tag: u8, id: Addr, at: usize) -> Option<(Part<'d>, usize)> {
        let rest = at + 1 + self.id_size;
        let (kind, length) = match tag {
            tag::CLASS => return Some((Part::Class { id }, self.class(at)?.1)),
            tag::ROOT_JNI_GLOBAL => (RootKind::JniGlobal, self.id_size),
            tag::ROOT_JNI_LOCAL => (RootKind::JniLocal { thread: self.u32(rest)? }, 8),
            tag::ROOT_FRAME => (RootKind::Frame { thread: self.u32(rest)?, depth: self.u32(rest + 4)? }, 8),
            tag::ROOT_THREAD => (RootKind::Thread { serial: self.u32(rest)?, trace: self.u32(rest + 4)? }, 8),
            tag::ROOT_CLASS => (RootKind::Class, 0),
            tag::ROOT_NATIVE_STACK | tag::ROOT_THREAD_BLOCK => (RootKind::Other, 4),
            tag::ROOT_MONITOR | tag::ROOT_UNKNOWN => (RootKind::Other, 0),
            _ => return None,
        };
        (rest + length <= self.bytes.len()).then_some((Part::Root { id, kind }, rest + length))
    }

    pub fn class(self, at: usize) -> Option<(ClassDump, usize)> {
        let size = self.id_size;
        let ids = at + 1 + size + 4;
        let held = [self.id(ids + size)?, self.id(ids + 2 * size)?, self.id(ids + 3 * size)?];
        let mut class = ClassDump {
            id: self.id(at + 1)?,
            superclass: self.id(ids)?,
            held,
            statics: Vec::new(),
            fields: Vec::new(),
        };
        let count_at = |at| self.bits(at, BasicType::Short);
        let kind_at = |at: usize| tag::type_numbered(*self.bytes.get(at)?);
        // Two reserved ids and the size of an instance come before the constants.
        let mut next = ids + 6 * size + 4;
        let constants = count_at(next)?;
        next += 2;
        for _ in 0..constants {
            next += 3 + self.size_of(kind_at(next + 2)?);
        }
        let statics = count_at(next)?;
        next += 2;
        for _ in 0..statics {
            let kind = kind_at(next + size)?;
            class.statics.push((self.id(next)?.0, kind, next + size + 1));
            next += size + 1 + self.size_of(kind);
        }
        let fields = count_at(next)?;
        next += 2;
        for _ in 0..fields {
            class.fields.push((self.id(next)?.0, kind_at(next + size)?));
            next += size + 1;
        }
        Some((class, next))
    }
}

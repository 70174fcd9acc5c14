//! `Throwable.backtrace`, as `BacktraceBuilder` (javaClasses.cpp) fills it.
//!
//! It is a chain of `Object[]` chunks: {method numbers, bytecode indexes, mirrors, …, next chunk}. On JDK 7 a
//! chunk is {methods, bytecode indexes, next chunk}.

use crate::error::failure;
use crate::layout::BasicType;
use crate::model::{Backtraces, ClassKind, Object, TraceLine, Value};
use crate::oops::Java;
use crate::{Addr, Harmless, Result, Text};
use rustc_hash::FxHashMap;
use std::sync::{Arc, PoisonError, RwLock};

/// `MaxJavaStackTraceDepth` has no limit, but no stack has more frames than this many chunks hold.
const MOST_CHUNKS: usize = 1 << 16;
/// From JDK 8 the lower bits of a bytecode index are the version of the class.
const VERSION_BITS: u32 = 16;

/// A class's mirror, the number of its method, and a bytecode index. On JDK 7, the method itself comes first.
type Site = (Addr, Option<u16>, u32);

pub struct Reader<'a> {
    java: Java<'a>,
    known: RwLock<FxHashMap<Site, Arc<TraceLine>>>,
}

impl<'a> Reader<'a> {
    pub fn new(java: Java<'a>) -> Self {
        Self { java, known: RwLock::default() }
    }

    fn line(&self, site: Site) -> Result<Arc<TraceLine>> {
        if let Some(known) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&site) {
            return Ok(known.clone());
        }
        let line = Arc::new(self.read_line(site)?);
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(site, line.clone());
        Ok(line)
    }

    fn read_line(&self, (holder, number, index): Site) -> Result<TraceLine> {
        let java = self.java;
        let address = match number {
            None => holder,
            Some(number) => {
                let class = java.object(holder)?.mirrored()?;
                let method = class.map(|class| class.method_numbered(number.into())).transpose()?.flatten();
                method.ok_or_else(|| failure!("a method in its stack trace is no longer loaded"))?
            }
        };
        let method = java.vm().method(address)?;
        let module = java.module_of(method.holder).and_then(|module| module.as_str().split('@').next());
        Ok(TraceLine {
            class: method.class_name.clone(),
            method: method.name.clone(),
            file: method.file.clone(),
            line: if method.is_native { None } else { method.line_of(index) },
            is_native: method.is_native,
            module: module.map(Text::from),
        })
    }

    fn add_chunk(&self, chunk: Object<'_>, lines: &mut Vec<Arc<TraceLine>>) -> Result<()> {
        let part =
            |index| chunk.child_at(index)?.ok_or_else(|| failure!("its stack trace is being filled in"));
        let methods = part(0)?;
        let indexes = part(1)?;
        let is_numbered = !holds_references(methods);
        let holders = if is_numbered { part(2)? } else { methods };
        for frame in 0..holders.length()?.unwrap_or(0) {
            let Some(holder) = holders.element(frame)?.reference() else { break };
            let index = indexes.element(frame)?.integer().unwrap_or(0) as u32;
            lines.push(self.line(match methods.element(frame)? {
                Value::Integer(number) => (holder, Some(number as u16), index >> VERSION_BITS),
                Value::Char(number) => (holder, Some(number), index >> VERSION_BITS),
                _ => (holder, None, index & u32::from(u16::MAX)),
            })?);
        }
        Ok(())
    }
}

fn holds_references(array: Object<'_>) -> bool {
    array.class.kind() == ClassKind::Array(BasicType::Reference)
}

impl Backtraces for Reader<'_> {
    fn lines(&self, backtrace: Object<'_>) -> Result<Vec<Arc<TraceLine>>> {
        let mut lines = Vec::new();
        let mut chunk = backtrace;
        for _ in 0..MOST_CHUNKS {
            self.add_chunk(chunk, &mut lines)?;
            let length = chunk.length()?.unwrap_or(0);
            let mut next = None;
            for index in length.saturating_sub(2).max(2)..length {
                let part = chunk.child_at(index)?;
                let is_chunk = |part: &Object<'_>| part.class == chunk.class && part.address != chunk.address;
                if let Some(part) =
                    part.filter(is_chunk).filter(|part| part.length().guess() == Some(Some(length)))
                {
                    next = Some(part);
                }
            }
            let Some(next) = next else { break };
            chunk = next;
        }
        Ok(lines)
    }
}

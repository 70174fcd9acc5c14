//! `Throwable.backtrace`, as `BacktraceBuilder` (javaClasses.cpp) fills it.
//!
//! It is a chain of `Object[]` chunks: {method numbers, bytecode indexes, mirrors, …, next chunk}. On JDK 7 a
//! chunk is {methods, bytecode indexes, next chunk}.

use crate::error::failure;
use crate::layout::BasicType;
use crate::model::{Backtraces, ClassKind, Object, TraceLine, Value};
use crate::{Addr, Harmless, Result};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{Arc, PoisonError, RwLock};

/// `MaxJavaStackTraceDepth` has no limit, but no stack has more frames than this many chunks hold.
const MOST_CHUNKS: usize = 1 << 16;
/// From JDK 8 the lower bits of a bytecode index are the version of the class.
const VERSION_BITS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    /// The mirror of the method's class. On JDK 7, the method itself, which then has no number.
    pub holder: Addr,
    pub method: Option<u16>,
    pub bytecode_index: u32,
}

pub struct Reader<F> {
    resolve: F,
    known: RwLock<FxHashMap<Site, Arc<TraceLine>>>,
}

impl<F: Fn(Site) -> Result<TraceLine>> Reader<F> {
    pub fn new(resolve: F) -> Self {
        Self { resolve, known: RwLock::default() }
    }

    fn line(&self, site: Site) -> Result<Arc<TraceLine>> {
        if let Some(known) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&site) {
            return Ok(known.clone());
        }
        let line = Arc::new((self.resolve)(site)?);
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(site, line.clone());
        Ok(line)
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
                Value::Integer(number) => {
                    Site { holder, method: Some(number as u16), bytecode_index: index >> VERSION_BITS }
                }
                Value::Char(number) => {
                    Site { holder, method: Some(number), bytecode_index: index >> VERSION_BITS }
                }
                _ => Site { holder, method: None, bytecode_index: index & u32::from(u16::MAX) },
            })?);
        }
        Ok(())
    }
}

fn holds_references(array: Object<'_>) -> bool {
    array.class.kind() == ClassKind::Array(BasicType::Reference)
}

impl<F: Fn(Site) -> Result<TraceLine> + Sync> Backtraces for Reader<F> {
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

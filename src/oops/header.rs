//! An object's header in context: the word that it displaced, its monitor, and its owner.

use super::{Java, Monitor, Object, Owner};
use crate::error::Fault;
use crate::layout::{Lock, Mark};
use crate::{Addr, Result};

/// The mark itself, that of a forwarded object's copy, and the word that the copy's lock displaced.
const MOST_WORDS: usize = 3;

pub struct Header<'a> {
    pub mark: Mark,
    /// The word that holds the hash and the age: the mark itself, or the one that it displaced.
    pub original: Option<Mark>,
    pub monitor: Option<Monitor<'a>>,
    /// Who holds the lock, or a bias that is still valid.
    pub owner: Option<Owner<'a>>,
    pub bias_is_valid: Option<bool>,
}

impl Java<'_> {
    /// The word that holds an object's hash and age. `None` while neither can be known.
    pub fn original_mark(self, mark: Mark) -> Result<Option<Mark>, Fault> {
        let vm = self.vm();
        let mut mark = mark;
        // A forwarded object's copy may itself be locked. A lock record and a monitor both start with the
        // word.
        for _ in 0..MOST_WORDS {
            match mark.pointer {
                _ if mark.age.is_some() => return Ok(Some(mark)),
                // A sliding collector names the place before it puts the object there.
                Some(_) if mark.forwardee().is_some() && !vm.collector.traits().forwards_concurrently => {
                    break;
                }
                Some(pointer) => mark = vm.format.mark.decode(vm.memory().word(Addr(pointer))?),
                None => break,
            }
        }
        Ok(None)
    }
}

impl<'a> Object<'a> {
    pub fn monitor(self) -> Result<Option<Monitor<'a>>> {
        let mark = self.mark()?;
        Ok(match (mark.lock, mark.pointer) {
            (Lock::Inflated, Some(address)) => Some(Monitor { java: self.java, address: Addr(address) }),
            (Lock::Inflated, None) => Some(self.java.monitor_in_table(self.address)?),
            _ => None,
        })
    }

    pub fn header(self) -> Result<Header<'a>> {
        let java = self.java;
        let mark = self.mark()?;
        let monitor = self.monitor()?;
        let bias_is_valid = match mark.lock {
            Lock::Biased => Some(mark.bias_is_valid(&self.class.prototype()?)),
            _ => None,
        };
        let owner = match (mark.lock, mark.pointer.map(Addr), monitor) {
            (Lock::Biased, Some(thread), _) if bias_is_valid == Some(true) => java.thread_at(thread)?,
            (Lock::StackLocked, Some(record), _) => java.thread_at(record)?,
            (Lock::FastLocked, ..) => Some(java.fast_locker(self.address)?),
            (_, _, Some(monitor)) => monitor.owner()?,
            _ => None,
        };
        Ok(Header { mark, original: java.original_mark(mark)?, monitor, owner, bias_is_valid })
    }
}

//! The ring buffers that an hs_err file prints: `EventLogBase`, in utilities/events.hpp, on all releases.
//!
//! A log is {vtable, next, mutex, name, [handle], length, index, count, records}, and a record is {time,
//! thread, pointer to its buffer, buffer}. The second facts are that a log's length is the value of
//! `LogEventsBufferEntries`, and that each record points at its own buffer.

use crate::error::{bail, failure};
use crate::vm::Vm;
use crate::{Addr, Error, Harmless, Result, Text};
use serde::Serialize;
use std::collections::BTreeMap;

/// A `Mutex` is smaller.
const MOST_WORDS_BEFORE_NAME: u64 = 48;
const LARGEST_RECORD: u64 = 8192;
const TIME: u64 = 8;
/// On JDK 7 a buffer has no pointer to itself, and one of these sizes.
const OLD_BUFFER: u64 = 256;
const OLD_HEAP_BUFFER: u64 = 1024;
const HEAP_HISTORY: &str = "Heap";

#[derive(Clone, Serialize)]
pub struct Event {
    /// In seconds from the JVM's start.
    pub time: f64,
    pub log: Text,
    pub message: Text,
    /// The VM's `Thread` that logged it.
    pub thread: Option<Addr>,
}

struct Log {
    name: Text,
    length: u64,
    /// Where the next record goes.
    index: u64,
    count: u64,
    records: Addr,
}

impl Vm {
    /// In time order.
    pub fn events(&self) -> Result<Vec<Event>> {
        if !self.flag_is_on("LogEvents") {
            bail!("this JVM kept no event logs: it ran with -XX:-LogEvents");
        }
        let length = self.flag_number("LogEventsBufferEntries").unwrap_or(0) as u64;
        let mut logs = BTreeMap::new();
        for mut candidate in self.variables()?.malloc_pointers() {
            while !logs.contains_key(&candidate)
                && let Some(log) = Log::at(self, candidate, length)
            {
                logs.insert(candidate, log);
                candidate = self.memory().pointer_in(candidate, 1)?;
            }
        }
        if logs.is_empty() {
            return Err(Error::Missing("its event logs".into()));
        }
        let mut events = Vec::new();
        for log in logs.values() {
            self.problems().tolerate(log.read(self, &mut events));
        }
        events.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(events)
    }
}

impl Log {
    fn at(vm: &Vm, object: Addr, length: u64) -> Option<Self> {
        let memory = vm.memory();
        let word = vm.word_size();
        let is_in_libjvm =
            |slot| memory.pointer(slot).guess().is_some_and(|at| vm.libjvm.range().contains(&at));
        if !is_in_libjvm(object) {
            return None;
        }
        vm.slots(object + 2 * word, MOST_WORDS_BEFORE_NAME).filter(|&slot| is_in_libjvm(slot)).find_map(
            |slot| {
                let numbers = slot + if is_in_libjvm(slot + word) { 2 * word } else { word };
                let number = |index: u64| memory.u32(numbers + 4 * index).guess().map(u64::from);
                let index = number(1)?;
                let count = number(2)?;
                let is_ring = number(0)? == length && index < length && (count == length || count == index);
                let records =
                    memory.pointer(numbers + 12u64.next_multiple_of(word)).guess().filter(|_| is_ring)?;
                memory.u8(records).guess()?;
                let name = memory.c_string(memory.pointer(slot).guess()?).guess()?;
                let is_title = name.as_str().starts_with(char::is_uppercase) && name.as_str().is_ascii();
                is_title.then_some(Self { name, length, index, count, records })
            },
        )
    }

    fn read(&self, vm: &Vm, events: &mut Vec<Event>) -> Result<()> {
        let memory = vm.memory();
        let word = vm.word_size();
        let pointer = TIME + word;
        let points_at_buffer = |record: Addr| memory.pointer(record + pointer) == Ok(record + pointer + word);
        let (buffer, stride) = if points_at_buffer(self.records) {
            let mut strides = (word..LARGEST_RECORD).step_by(word as usize);
            let stride = strides.find(|&stride| self.length == 1 || points_at_buffer(self.records + stride));
            (pointer + word, stride.ok_or_else(|| failure!("the event log \"{}\" is damaged", self.name))?)
        } else {
            let size = if self.name.as_str().contains(HEAP_HISTORY) { OLD_HEAP_BUFFER } else { OLD_BUFFER };
            // The history of the heap says of each record whether it is from before a collection.
            (pointer, pointer + size + if size == OLD_HEAP_BUFFER { word } else { 0 })
        };
        for age in (1..=self.count).rev() {
            let record = self.records + (self.index + self.length - age) % self.length * stride;
            events.push(Event {
                time: f64::from_bits(memory.u64(record)?),
                log: self.name.clone(),
                message: memory.c_string(record + buffer)?.as_str().trim_end().into(),
                thread: memory.pointer(record + TIME)?.non_null(),
            });
        }
        Ok(())
    }
}

impl Event {
    pub fn is_of_heap(&self) -> bool {
        self.log.as_str().contains(HEAP_HISTORY)
    }
}

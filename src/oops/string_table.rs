//! The StringTable: the JVM's own, and the one in its CDS archive.

use super::archived_strings::Archive;
use super::{Characters, Java};
use crate::error::bail;
use crate::layout::BasicType;
use crate::vm::tables::{Entry, Table};
use crate::vm::unexported::string_table;
use crate::{Addr, Result, parallel};

/// Entries are read this many at a time, each step for all of them, so that their cache misses overlap.
const BATCH: usize = 32;
/// So many String constants, from at most so many of the oldest classes, are looked for in the table.
const ENOUGH_CONSTANTS: usize = 8;
const SEARCHED_CLASSES: usize = 1000;

pub struct StringTable<'a> {
    pub java: Java<'a>,
    /// The JVM's own table, then the archive's.
    pub tables: Vec<Table>,
    archive: Option<Archive>,
}

/// What a run of buckets holds.
struct Piece {
    entries: u64,
    wanted: Result<Vec<Addr>>,
}

/// A String whose array has not been read yet.
struct Pending {
    string: Addr,
    array: Addr,
}

#[derive(Clone, Copy)]
pub struct Interned {
    pub string: Addr,
    pub characters: Characters,
}

impl<'a> StringTable<'a> {
    pub fn find(java: Java<'a>) -> Result<Self> {
        let vm = java.vm();
        let variables = vm.variables()?;
        let own = string_table::own(vm, &variables, |object| java.is_string_at(object))?;
        let mut found = Self { java, tables: vec![own], archive: None };
        if let Some(table) = string_table::archived(vm, &variables)? {
            found.archive = Archive::find(java, &table, &variables)?;
            if found.archive.is_some() {
                found.tables.push(Table::Compact(table));
            }
        }
        Ok(found)
    }

    /// How many strings come from the CDS archive.
    pub fn shared_count(&self) -> u64 {
        self.tables.iter().filter(|table| table.is_shared()).filter_map(Table::own_count).sum()
    }

    /// Holds what a walk of one table has met against the JVM's own account of it.
    pub fn check_count(&self, table: &Table, met: u64) -> Result<()> {
        string_table::check_count(self.java.vm(), table, met)
    }

    /// The tables were found by their shape, so they must prove to hold the String constants of the JDK's
    /// classes.
    pub fn check_constants(&self) -> Result<()> {
        let constants = self.constants()?;
        let mut elsewhere = Vec::new();
        for &string in &constants {
            let hash = self.java.string(string)?.java_hash();
            let is_at_home = |table: &Table| {
                let bucket = hash % table.buckets();
                let entries = table.entries(self.java.vm().memory(), bucket..bucket + 1).found;
                entries.into_iter().any(|entry| matches!(self.string(table, entry), Ok(it) if it == string))
            };
            if !self.tables.iter().any(is_at_home) {
                elsewhere.push(string);
            }
        }
        // The table may have been rehashed. A few constants may have been replaced through reflection.
        let missing = if 2 * elsewhere.len() > constants.len() {
            elsewhere.len() - self.among(&elsewhere)?.len()
        } else {
            0
        };
        if 2 * missing > constants.len() {
            bail!("the StringTable is damaged or of an unknown layout: it lacks the JDK's own constants");
        }
        Ok(())
    }

    /// Some Strings that are the values of static fields by their class files, sorted.
    fn constants(&self) -> Result<Vec<Addr>> {
        let mut constants = Vec::new();
        for class in self.java.classes.iter().rev().take(SEARCHED_CLASSES) {
            for field in class.declared_fields()? {
                if field.is_static && field.is_constant && field.kind == BasicType::Reference {
                    constants
                        .extend(self.java.value(class.mirror()? + field.offset, field.kind)?.reference());
                }
            }
            if constants.len() >= ENOUGH_CONSTANTS {
                break;
            }
        }
        constants.sort_unstable();
        constants.dedup();
        Ok(constants)
    }

    /// The String of an entry of `table`; null if the collector has cleared it.
    #[inline]
    fn string(&self, table: &Table, entry: Entry) -> Result<Addr> {
        let references = &self.java.vm().references;
        let memory = self.java.vm().memory();
        match (table, &self.archive) {
            (Table::Compact(_), Some(archive)) => archive.string(self.java, entry),
            (Table::Concurrent(_), _) => Ok(references.root(memory, memory.pointer(entry.value)?)?),
            _ => Ok(references.root(memory, entry.value)?),
        }
    }

    /// Gives each entry's String, or `None` if it is dead.
    pub fn read(
        &self,
        table: &Table,
        entries: &[Entry],
        mut visit: impl FnMut(Entry, Result<Option<Interned>>),
    ) {
        let java = self.java;
        let memory = java.vm().memory();
        let with_array = |string: Result<Addr>| -> Result<Option<Pending>> {
            let Some(string) = string?.non_null() else { return Ok(None) };
            let array = java.string_array(string)?;
            memory.prefetch_pair(array);
            Ok(Some(Pending { string, array }))
        };
        let with_characters = |pending: Result<Option<Pending>>| {
            let Some(Pending { string, array }) = pending? else { return Ok(None) };
            Ok(Some(Interned { string, characters: java.characters(string, array)? }))
        };
        let mut strings = Vec::new();
        let mut pending = Vec::new();
        for batch in entries.chunks(BATCH) {
            if matches!(table, Table::Concurrent(_)) {
                for entry in batch {
                    if let Ok(handle) = memory.pointer(entry.value) {
                        memory.prefetch(handle);
                    }
                }
            }
            for &entry in batch {
                let string = self.string(table, entry);
                if let Ok(string) = string {
                    memory.prefetch_pair(string);
                }
                strings.push(string);
            }
            pending.extend(strings.drain(..).map(with_array));
            for (&entry, pending) in batch.iter().zip(pending.drain(..)) {
                visit(entry, with_characters(pending));
            }
        }
    }

    /// Gives the live Strings in `tables` that are wanted, some at a time.
    pub fn each(
        &self,
        tables: &[Table],
        is_wanted: impl Fn(Addr) -> bool + Sync,
        mut visit: impl FnMut(Vec<Addr>),
    ) -> Result<()> {
        let work = |(table, buckets): (&Table, _)| {
            let entries = table.entries(self.java.vm().memory(), buckets);
            let strings = entries.found.iter().map(|&entry| self.string(table, entry));
            let wanted =
                strings.filter(|string| !matches!(*string, Ok(it) if it.is_null() || !is_wanted(it)));
            let wanted = entries.lost.into_iter().map(Err).chain(wanted).collect::<Result<Vec<_>>>();
            Piece { entries: entries.found.len() as u64, wanted }
        };
        for table in tables {
            let mut met = 0;
            parallel::in_order(Table::pieces(std::slice::from_ref(table)), work, |piece| {
                met += piece.entries;
                visit(piece.wanted?);
                Ok(())
            })?;
            self.check_count(table, met)?;
        }
        Ok(())
    }

    /// Those of the `sorted` Strings that are interned, sorted.
    pub fn among(&self, sorted: &[Addr]) -> Result<Vec<Addr>> {
        let mut interned = Vec::new();
        if sorted.is_empty() {
            return Ok(interned);
        }
        self.each(
            &self.tables,
            |string| sorted.binary_search(&string).is_ok(),
            |some| interned.extend(some),
        )?;
        interned.sort_unstable();
        Ok(interned)
    }
}

//! The StringTable: the JVM's own, and the one in its CDS archive.

use super::{Characters, Java};
use crate::error::{bail, failure};
use crate::layout::{BasicType, Narrow, Shape};
use crate::vm::tables::{CompactTable, ConcurrentTable, Entry, SymbolTable, Table};
use crate::{Addr, Result, Text};

/// Literals of classes that every archive holds.
const ALWAYS_ARCHIVED: [&str; 6] = ["true", "false", "null", "java.version", "java.home", "file.encoding"];
/// Entries are read this many at a time, each step for all of them, so that their cache misses overlap.
const BATCH: usize = 32;

pub struct StringTable<'a> {
    pub java: Java<'a>,
    /// The JVM's own table, then the archive's.
    pub tables: Vec<Table>,
    archive: Option<Archive>,
}

/// What the values of the archive's table mean.
#[derive(Clone, Copy)]
enum Archive {
    /// Up to JDK 20: narrow references, as the JVM that made the archive encoded them.
    Narrow(Narrow),
    /// From JDK 21: indexes into this array, or into the arrays that it holds.
    Array { array: Addr, is_nested: bool },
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
        let own = match vm.structs.has("StringTable::_the_table") {
            true => Table::chained(vm, vm.global_pointer("StringTable::_the_table")?)?,
            false => Table::Concurrent(concurrent(java, &variables)?),
        };
        let mut found = Self { java, tables: vec![own], archive: None };
        let has_literal = |table: &CompactTable| {
            ALWAYS_ARCHIVED
                .iter()
                .any(|&literal| table.has_hash(vm.memory(), Text::from(literal).java_hash()))
        };
        let mut shared = CompactTable::all(vm, &variables).into_iter();
        if let Some(table) = shared.find(|table| has_literal(table) && !table.holds_symbols(vm)) {
            // Without the archive's names, its table of symbols would pass for this one.
            SymbolTable::find(vm)?;
            found.archive = found.archive_of(&table, &variables)?;
            found.tables.extend(found.archive.map(|_| Table::Compact(table)));
        }
        Ok(found)
    }

    /// Tries each encoding that libjvm's variables suggest, until the strings are in the buckets of their hashes.
    fn archive_of(&self, table: &CompactTable, variables: &[(Addr, Addr)]) -> Result<Option<Archive>> {
        let (java, vm) = (self.java, self.java.vm());
        let (sample, heap) = (table.sample(vm.memory()), vm.heap_range()?);
        let fits = |archive: &Archive| {
            let is_at_home = |&&entry: &&(Entry, _)| {
                let string =
                    self.archived(*archive, entry.0.value.0 as u32).ok().filter(|it| heap.contains(it));
                let text = string.and_then(|string| java.string(string).ok());
                text.is_some_and(|text| table.is_home(entry, text.java_hash()))
            };
            // One damaged string must not hide the rest.
            sample.iter().take(2).any(|entry| is_at_home(&entry))
                && 2 * sample.iter().filter(is_at_home).count() > sample.len()
        };
        let values = variables.iter().map(|&(_, value)| value);
        let found = if sample.iter().all(|(entry, _)| entry.value.0 < 4 * u64::from(table.count)) {
            let libjvm = vm.libjvm.range();
            let handles = values
                .filter(|at| at.0 > 0xffff && at.0.is_multiple_of(vm.word_size()) && !libjvm.contains(at));
            let objects = handles.filter_map(|handle| vm.references.root(vm.memory(), handle).ok());
            let arrays = objects.filter(|object| heap.contains(object));
            arrays
                .flat_map(|array| [false, true].map(|is_nested| Archive::Array { array, is_nested }))
                .find(fits)
        } else {
            let bases = [Addr::NULL].into_iter().chain(values.filter(|base| base.0.is_multiple_of(8)));
            bases.flat_map(|base| [0, 3].map(|shift| Archive::Narrow(Narrow { base, shift }))).find(fits)
        };
        // Up to JDK 11, the table's header stays set when its strings could not be mapped.
        if found.is_none() && !vm.structs.has("SymbolTable::_shared_table") {
            bail!("the JVM has a table of archived strings, but they are damaged or missing from the core");
        }
        Ok(found)
    }

    fn archived(&self, archive: Archive, value: u32) -> Result<Addr> {
        let element = |array: Addr, index| -> Result<Addr> {
            let array = self.java.object(array)?;
            let is_references =
                matches!(array.class.shape(), Shape::Array(shape) if shape.element == BasicType::Reference);
            let element = if is_references { array.element(index)?.reference() } else { None };
            element.ok_or_else(|| failure!("the archived string {value} is missing"))
        };
        match archive {
            Archive::Narrow(narrow) => Ok(narrow.expand(value)),
            Archive::Array { array, is_nested: false } => element(array, value),
            Archive::Array { array, is_nested: true } => {
                element(element(array, value >> 14)?, value & 0x3fff)
            }
        }
    }

    /// The String of an entry of `table`; null if the collector has cleared it.
    #[inline]
    fn string(&self, table: &Table, entry: Entry) -> Result<Addr> {
        let (references, memory) = (&self.java.vm().references, self.java.vm().memory());
        match (table, self.archive) {
            (Table::Compact(_), Some(archive)) => self.archived(archive, entry.value.0 as u32),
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
        let (java, memory) = (self.java, self.java.vm().memory());
        let (mut strings, mut arrays) = (Vec::new(), Vec::new());
        for batch in entries.chunks(BATCH) {
            if matches!(table, Table::Concurrent(_)) {
                batch
                    .iter()
                    .filter_map(|entry| memory.pointer(entry.value).ok())
                    .for_each(|slot| memory.prefetch(slot));
            }
            strings.extend(
                batch
                    .iter()
                    .map(|&entry| self.string(table, entry).inspect(|&it| _ = memory.prefetch_pair(it))),
            );
            arrays.extend(strings.drain(..).map(|string| {
                let Some(string) = string?.non_null() else { return Ok(None) };
                java.string_array(string)
                    .inspect(|&array| _ = memory.prefetch_pair(array))
                    .map(|array| Some((string, array)))
            }));
            for (&entry, found) in batch.iter().zip(arrays.drain(..)) {
                let interned =
                    |(string, array)| Ok(Interned { string, characters: java.characters(string, array)? });
                visit(entry, found.and_then(|found| found.map(interned).transpose()));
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
                strings.filter(|string| string.as_ref().map_or(true, |&it| !it.is_null() && is_wanted(it)));
            entries.lost.into_iter().map(Err).chain(wanted).collect::<Result<Vec<_>>>()
        };
        crate::parallel::in_order(Table::pieces(tables), work, |some| some.map(&mut visit))
    }

    /// Those of the `sorted` Strings that are interned, sorted.
    pub fn among(&self, sorted: &[Addr]) -> Result<Vec<Addr>> {
        let (tables, mut interned) = (if sorted.is_empty() { &[] } else { &self.tables[..] }, Vec::new());
        self.each(tables, |string| sorted.binary_search(&string).is_ok(), |some| interned.extend(some))?;
        interned.sort_unstable();
        Ok(interned)
    }
}

/// Picks the StringTable from the concurrent tables, by its contents or, if it is empty, by its settings.
fn concurrent(java: Java<'_>, variables: &[(Addr, Addr)]) -> Result<ConcurrentTable> {
    let (vm, memory) = (java.vm(), java.vm().memory());
    let holds_strings = |table: &&ConcurrentTable| {
        let objects = table.sample(memory).into_iter().filter_map(|value| memory.pointer(value).ok());
        objects
            .filter_map(|slot| vm.references.root(memory, slot).ok())
            .any(|object| java.is_string_at(object))
    };
    let tables = ConcurrentTable::candidates(vm, variables);
    let by_settings =
        || tables.iter().find(|table| table.has_intern_settings && table.symbols_are_inline(vm).is_none());
    tables.iter().find(holds_strings).or_else(by_settings).cloned().ok_or_else(|| {
        failure!("cannot find the StringTable: it is damaged, missing from the core, or of an unknown layout")
    })
}

//! The StringTable: the JVM's own, and the one in its CDS archive.

use super::{Characters, Java};
use crate::error::{bail, failure};
use crate::layout::{BasicType, Narrow};
use crate::vm::Storage;
use crate::vm::tables::{CompactTable, ConcurrentTable, Entry, SymbolTable, Table};
use crate::{Addr, Harmless, Result, Text};

/// Literals of classes that every archive holds.
const ALWAYS_ARCHIVED: [&str; 6] = ["true", "false", "null", "java.version", "java.home", "file.encoding"];
/// Entries are read this many at a time, each step for all of them, so that their cache misses overlap.
const BATCH: usize = 32;
/// No archive has more roots, or keeps them in more arrays.
const MOST_ROOTS: u64 = 1 << 24;
const MOST_SEGMENTS: u32 = 1024;
/// How many nodes a thread unlinks before it frees them (concurrentHashTable.hpp).
const BULK_DELETE_LIMIT: u64 = 256;
/// So many String constants, from at most so many of the oldest classes, are looked for in the table.
const ENOUGH_CONSTANTS: usize = 8;
const SEARCHED_CLASSES: usize = 1000;

pub struct StringTable<'a> {
    pub java: Java<'a>,
    /// The JVM's own table, then the archive's.
    pub tables: Vec<Table>,
    archive: Option<Archive>,
}

/// What the values of the archive's table mean.
enum Archive {
    /// Up to JDK 20: narrow references, as the JVM that made the archive encoded them.
    Narrow(Narrow),
    /// From JDK 21: indexes into these `Object[]`, laid end to end. All but the last have the first one's length.
    Segments(Vec<Addr>),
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
            if found.archive.is_some() {
                found.tables.push(Table::Compact(table));
            }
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
                    self.archived(archive, entry.0.value.0 as u32).guess().filter(|it| heap.contains(it));
                let text = string.and_then(|string| java.string(string).guess());
                text.is_some_and(|text| table.is_home(entry, text.java_hash()))
            };
            // One damaged string must not hide the rest.
            sample.iter().take(2).any(|entry| is_at_home(&entry))
                && 2 * sample.iter().filter(is_at_home).count() > sample.len()
        };
        let values = variables.iter().map(|&(_, value)| value);
        let found = if sample.iter().all(|(entry, _)| entry.value.0 < MOST_ROOTS) {
            let pointers = vm.malloced(variables);
            pointers.into_iter().flat_map(|at| self.segments_at(at)).map(Archive::Segments).find(fits)
        } else {
            None
        };
        let found = found.or_else(|| {
            let bases = [Addr::NULL].into_iter().chain(values.filter(|base| base.0.is_multiple_of(8)));
            bases.flat_map(|base| [0, 3].map(|shift| Archive::Narrow(Narrow { base, shift }))).find(fits)
        });
        // Up to JDK 11, the table's header stays set when its strings could not be mapped.
        if found.is_none() && !vm.structs.has("SymbolTable::_shared_table") {
            bail!("the JVM has a table of archived strings, but they are damaged or missing from the core");
        }
        Ok(found)
    }

    /// Each list of arrays that a variable with the value `at` could stand for.
    fn segments_at(&self, at: Addr) -> Vec<Vec<Addr>> {
        let (vm, memory) = (self.java.vm(), self.java.vm().memory());
        let as_array = |object: Addr| {
            let array = self.java.object(object).guess()?;
            array.class.is("[Ljava/lang/Object;").then_some(array)
        };
        let in_handle = |handle: Addr| as_array(vm.references.root(memory, handle).guess()?);
        let mut lists = Vec::new();
        // Up to JDK 26 it is the handle `StringTable::_shared_strings_array`, of the strings or of arrays of them.
        if let Some(array) = in_handle(at) {
            lists.push(vec![array.address]);
            let inner =
                (0..MOST_SEGMENTS).map_while(|index| as_array(array.element(index).guess()?.reference()?));
            lists.push(inner.map(|it| it.address).collect());
        }
        // Later it is `AOTMappedHeapLoader::_root_segments`, a growable array of handles: {length, capacity, data}.
        if let (Ok(length @ 1..=MOST_SEGMENTS), Ok(data)) = (memory.u32(at), memory.pointer(at + 8))
            && let Ok(handles) = memory.pointers(data, length.into())
        {
            lists.extend(
                handles.into_iter().map(|handle| Some(in_handle(handle)?.address)).collect::<Option<_>>(),
            );
        }
        lists
    }

    fn archived(&self, archive: &Archive, value: u32) -> Result<Addr> {
        let segments = match archive {
            Archive::Narrow(narrow) => return Ok(narrow.expand(value)),
            Archive::Segments(segments) => segments,
        };
        let missing = || failure!("the archived string {value} is missing");
        let segment = |index: u32| self.java.object(*segments.get(index as usize).ok_or_else(missing)?);
        let length = segment(0)?.length()?.filter(|&length| length > 0).ok_or_else(missing)?;
        segment(value / length)?.element(value % length)?.reference().ok_or_else(missing)
    }

    /// How many strings come from the CDS archive.
    pub fn shared_count(&self) -> u64 {
        self.tables.iter().filter(|table| table.is_shared()).filter_map(Table::own_count).sum()
    }

    /// Holds what a walk of one table has met against the JVM's own account of it.
    pub fn check_count(&self, table: &Table, met: u64) -> Result<()> {
        let vm = self.java.vm();
        if table.own_count().is_some() {
            return table.check_count(vm, "StringTable", met);
        }
        // Each node has a weak handle of its own. A thread that unlinks dead nodes releases their handles in batches.
        let handles = Storage::of_string_table(vm)?;
        let slack = BULK_DELETE_LIMIT * vm.threads_in_vm()?;
        if met.abs_diff(handles) > slack && !vm.is_collecting()? {
            bail!(
                "the StringTable is damaged or of an unknown layout: it has {handles} weak handles, \
                 but {met} entries were found"
            );
        }
        Ok(())
    }

    /// The tables were found by their shape, so they must prove to hold the String constants of the JDK's classes.
    pub fn check_constants(&self) -> Result<()> {
        let (java, memory) = (self.java, self.java.vm().memory());
        let constants = self.constants()?;
        let mut elsewhere = Vec::new();
        for &string in &constants {
            let hash = java.string(string)?.java_hash();
            let is_at_home = |table: &Table| {
                let bucket = hash % table.buckets();
                let entries = table.entries(memory, bucket..bucket + 1).found;
                entries
                    .into_iter()
                    .any(|entry| self.string(table, entry).guess().is_some_and(|it| it == string))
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
        let (references, memory) = (&self.java.vm().references, self.java.vm().memory());
        match (table, &self.archive) {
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
                    .filter_map(|entry| memory.pointer(entry.value).guess())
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
                strings.filter(|string| !matches!(*string, Ok(it) if it.is_null() || !is_wanted(it)));
            let wanted = entries.lost.into_iter().map(Err).chain(wanted).collect::<Result<Vec<_>>>();
            (entries.found.len() as u64, wanted)
        };
        for table in tables {
            let mut met = 0;
            crate::parallel::in_order(
                Table::pieces(std::slice::from_ref(table)),
                work,
                |(entries, wanted)| {
                    met += entries;
                    wanted.map(&mut visit)
                },
            )?;
            self.check_count(table, met)?;
        }
        Ok(())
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
        let objects =
            table.sample(memory).into_iter().filter_map(|entry| memory.pointer(entry.value).guess());
        objects
            .filter_map(|slot| vm.references.root(memory, slot).guess())
            .any(|object| java.is_string_at(object))
    };
    let tables = ConcurrentTable::candidates(vm, variables);
    let by_settings =
        || tables.iter().find(|table| table.has_intern_settings && table.symbols_are_inline(vm).is_none());
    tables.iter().find(holds_strings).or_else(by_settings).cloned().ok_or_else(|| {
        failure!("cannot find the StringTable: it is damaged, missing from the core, or of an unknown layout")
    })
}

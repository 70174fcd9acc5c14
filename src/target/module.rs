//! A loaded library, read from the target's memory, so that no file is needed.

use super::core::architecture;
use super::{Mapping, Memory, Target};
use crate::error::failure;
use crate::{Addr, Harmless, Result, Text};
use goblin::container::Ctx;
use goblin::elf::program_header::{PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD};
use goblin::elf::{Elf, ProgramHeader, Sym, Symtab, dynamic};
use goblin::elf64::header::SIZEOF_EHDR;
use object::LittleEndian;
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::GnuHashTable;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Module {
    pub path: PathBuf,
    /// What is added to the addresses in the file.
    pub bias: Addr,
    entry: u64,
    headers: Vec<ProgramHeader>,
    context: Ctx,
}

impl Target {
    /// Where each file that is called `name` has its ELF header mapped.
    pub fn modules_named(&self, name: &str) -> impl Iterator<Item = Result<Module>> {
        let heads =
            self.mappings.iter().filter(move |mapping| mapping.offset == 0 && mapping.path.ends_with(name));
        heads.map(|head| Module::read(&self.memory, &self.mappings, head.range.start, head.path.clone()))
    }
}

impl Module {
    pub(super) fn read(memory: &Memory, mappings: &[Mapping], start: Addr, path: PathBuf) -> Result<Self> {
        let damaged = || failure!("the ELF header of {} at {start} is damaged", Text::from(path.as_path()));
        let header = Elf::parse_header(&memory.bytes(start, SIZEOF_EHDR as u64)?).map_err(|_| damaged())?;
        let (_, context) = architecture(&header).map_err(|_| damaged())?;
        let count = usize::from(header.e_phnum);
        // patchelf may move the table to the file's end, which is not mapped at the same distance from its
        // start.
        let later = mappings
            .iter()
            .filter(|it| it.path == path && it.range.start > start)
            .take_while(|it| it.offset != 0);
        let place = |it: &Mapping| {
            Some(it.range.start + header.e_phoff.checked_sub(it.offset)?).filter(|at| it.range.contains(at))
        };
        let place = later.filter_map(place).last().unwrap_or(start + header.e_phoff);
        let table = memory.bytes(place, (count * ProgramHeader::size(context)) as u64)?;
        let headers = ProgramHeader::parse(&table, 0, count, context).map_err(|_| damaged())?;
        let first = headers.iter().find(|header| header.p_type == PT_LOAD).ok_or_else(damaged)?;
        Ok(Self {
            bias: start - first.p_vaddr + first.p_offset,
            path,
            entry: header.e_entry,
            headers,
            context,
        })
    }

    fn span(&self, header: &ProgramHeader) -> Range<Addr> {
        self.bias + header.p_vaddr..self.bias + header.p_vaddr + header.p_memsz
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.headers.iter().filter(|header| header.p_type == PT_LOAD)
    }

    pub fn range(&self) -> Range<Addr> {
        let spans = self.loads().map(|header| self.span(header));
        spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
    }

    pub fn is_near_entry(&self, at: Addr) -> bool {
        /// `_start` is shorter.
        const ENTRY_CODE: u64 = 128;
        at - (self.bias + self.entry) < ENTRY_CODE
    }

    pub fn segment_at(&self, at: Addr) -> Option<Range<Addr>> {
        self.loads().map(|header| self.span(header)).find(|span| span.contains(&at))
    }

    /// Where its `.eh_frame_hdr` is.
    pub fn unwind_index(&self) -> Option<Range<Addr>> {
        self.headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME).map(|header| self.span(header))
    }

    /// Where its variables are.
    pub fn data(&self) -> impl Iterator<Item = Range<Addr>> {
        self.loads().filter(|header| header.is_write()).map(|header| self.span(header))
    }

    /// The exported symbols whose names start with `prefix`.
    pub fn exports(&self, target: &Target, prefix: &str) -> Result<FxHashMap<String, Range<Addr>>> {
        let memory = &target.memory;
        let damaged = || failure!("the symbol table of {} is damaged", Text::from(self.path.as_path()));
        let section = self.headers.iter().find(|header| header.p_type == PT_DYNAMIC).ok_or_else(damaged)?;
        let entries = memory.pointers(self.span(section).start, section.p_memsz / memory.word_size())?;
        let value = |tag| entries.as_chunks().0.iter().find(|[key, _]| key.0 == tag).map(|[_, value]| *value);
        // glibc relocates these entries in place, and musl does not.
        let address =
            |tag| value(tag).map(|at| if self.range().contains(&at) { at } else { self.bias + at.0 });

        let count = match (address(dynamic::DT_HASH), address(dynamic::DT_GNU_HASH)) {
            (Some(table), _) => memory.u32(table + 4)?,
            (_, Some(table)) => self.gnu_hash_length(memory, table)?.ok_or_else(damaged)?,
            _ => return Err(damaged()),
        };
        let length = u64::from(count) * Sym::size(self.context.container) as u64;
        let symbols = memory.bytes(address(dynamic::DT_SYMTAB).ok_or_else(damaged)?, length)?;
        let names = address(dynamic::DT_STRTAB).ok_or_else(damaged)?;
        let size = value(dynamic::DT_STRSZ).ok_or_else(damaged)?;
        let names = memory.bytes(names, size.0)?;
        let symbols = Symtab::parse(&symbols, 0, count as usize, self.context).map_err(|_| damaged())?;
        let named = symbols.iter().filter(|symbol| symbol.st_value != 0).filter_map(|symbol| {
            let name = names.get(symbol.st_name..).filter(|name| name.starts_with(prefix.as_bytes()))?;
            let name = std::ffi::CStr::from_bytes_until_nul(name).guess()?.to_str().guess()?;
            Some((name.to_owned(), self.bias + symbol.st_value..self.bias + symbol.st_value + symbol.st_size))
        });
        Ok(named.collect())
    }

    /// The number of symbols, which only the end of the last hash chain tells.
    fn gnu_hash_length(&self, memory: &Memory, table: Addr) -> Result<Option<u32>> {
        let Some(segment) = self.segment_at(table) else {
            return Ok(None);
        };
        let bytes = memory.bytes(table, (segment.end - table).min(1 << 20))?;
        let order = LittleEndian;
        Ok(if self.context.is_big() {
            GnuHashTable::<FileHeader64<_>>::parse(order, &bytes)
                .guess()
                .and_then(|it| it.symbol_table_length(order))
        } else {
            GnuHashTable::<FileHeader32<_>>::parse(order, &bytes)
                .guess()
                .and_then(|it| it.symbol_table_length(order))
        })
    }
}

//! Names for native code: symbols, and lines and inlining where there is DWARF.

use super::{Module, Target, files};
use crate::{Addr, Harmless, Text};
use gimli::{EndianArcSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

type Dwarf = addr2line::Context<EndianArcSlice<LittleEndian>>;

/// A module, with whatever names can be had for it. Its file may be absent or stripped.
pub struct Library {
    pub module: Module,
    /// By address.
    symbols: OnceLock<Vec<Symbol>>,
    debug_file: OnceLock<Option<memmap2::Mmap>>,
    dwarf: OnceLock<Option<Mutex<Dwarf>>>,
}

struct Symbol {
    range: Range<Addr>,
    /// Mangled.
    name: Box<str>,
}

/// A function at an address, which may have been inlined there.
pub struct SourceFrame {
    pub function: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
}

fn demangled(name: &str) -> Text {
    let name = name.split('@').next().unwrap_or(name);
    if name.starts_with("_Z")
        && let Some(symbol) = cpp_demangle::Symbol::new(name).guess()
        && let Some(plain) = symbol.demangle().guess()
    {
        return plain.into();
    }
    name.into()
}

impl Target {
    /// The program or library that `at` lies in.
    pub fn library_at(&self, at: Addr) -> Option<&Library> {
        // Zero-filled data follows the last mapping of the file.
        let before = &self.mappings[..self.mappings.partition_point(|mapping| mapping.range.start <= at)];
        let path = &before.last()?.path;
        let heads = before.iter().rev().filter(|mapping| mapping.offset == 0 && mapping.path == *path);
        let mut libraries = heads.filter_map(|head| {
            self.libraries.get(&head.range.start).or_else(|| {
                let module =
                    Module::read(&self.memory, &self.mappings, head.range.start, path.clone()).guess()?;
                let library = Library {
                    module,
                    symbols: OnceLock::new(),
                    debug_file: OnceLock::new(),
                    dwarf: OnceLock::new(),
                };
                Some(self.libraries.insert(head.range.start, Box::new(library)))
            })
        });
        libraries.find(|library| library.module.range().contains(&at))
    }
}

impl Library {
    pub fn name(&self) -> Text {
        Path::new(self.module.path.file_name().unwrap_or_default()).into()
    }

    fn file<'a>(&self, target: &'a Target) -> Option<object::File<'a>> {
        object::File::parse(target.file(&self.module.path).guess()?).guess()
    }

    /// The separate file of debug information, by build id or by debug link.
    fn debug_file<'a>(&'a self, target: &Target) -> Option<object::File<'a>> {
        let find = || {
            let file = self.file(target)?;
            let id = file.build_id().guess().flatten();
            let link = file.gnu_debuglink().guess().flatten();
            let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
            let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
                PathBuf::from(format!("/usr/lib/debug/.build-id/{first:02x}/{}.debug", hex(rest)))
            });
            let folder = self.module.path.parent()?;
            let folders = [
                folder.into(),
                folder.join(".debug"),
                Path::new("/usr/lib/debug").join(folder.strip_prefix("/").guess()?),
            ];
            let name = link.and_then(|(name, _)| Path::new(str::from_utf8(name).guess()?).file_name());
            let by_link =
                name.into_iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
            let belongs = |image: &memmap2::Mmap| match id {
                Some(id) => object::File::parse(&**image)
                    .guess()
                    .is_some_and(|debug| debug.build_id() == Ok(Some(id))),
                None => link.is_some_and(|(_, checksum)| crc32fast::hash(image) == checksum),
            };
            let candidates = by_id.into_iter().chain(by_link).flat_map(|path| target.files.candidates(&path));
            candidates.filter_map(|path| files::map(&path).guess()).find(belongs)
        };
        object::File::parse(self.debug_file.get_or_init(find).as_deref()?).guess()
    }

    fn symbols(&self, target: &Target) -> &[Symbol] {
        self.symbols.get_or_init(|| {
            let own = self.file(target);
            let is_stripped = own.as_ref().is_none_or(|file| file.symbol_table().is_none());
            let file = if is_stripped { self.debug_file(target).or(own) } else { own };
            let defined = file
                .iter()
                .flat_map(|file| file.symbols())
                .filter(|symbol| symbol.is_definition() && symbol.size() > 0);
            let span = |start, size| self.module.bias + start..self.module.bias + start + size;
            let mut symbols: Vec<_> = defined
                .filter_map(|it| {
                    Some(Symbol { range: span(it.address(), it.size()), name: it.name().guess()?.into() })
                })
                .collect();
            let exports = self.module.exports(target, "").guess().unwrap_or_default();
            symbols.extend(exports.into_iter().map(|(name, range)| Symbol { range, name: name.into() }));
            // Of several names for one address, the plainest comes last and is the one found.
            symbols.sort_unstable_by(|a, b| {
                let longest_first = b.name.len().cmp(&a.name.len());
                a.range.start.cmp(&b.range.start).then(longest_first).then_with(|| a.name.cmp(&b.name))
            });
            symbols
        })
    }

    /// Where the symbol with this mangled name is.
    pub fn symbol_named(&self, target: &Target, name: &str) -> Option<Range<Addr>> {
        self.symbols(target).iter().find(|symbol| *symbol.name == *name).map(|symbol| symbol.range.clone())
    }

    /// The symbol that `at` lies in, and its start.
    pub fn symbol_at(&self, target: &Target, at: Addr) -> Option<(Text, Addr)> {
        let symbols = self.symbols(target);
        let Symbol { range, name } =
            symbols[..symbols.partition_point(|symbol| symbol.range.start <= at)].last()?;
        range.contains(&at).then(|| (demangled(name), range.start))
    }

    /// The functions at `at`, innermost first. Empty without DWARF.
    pub fn source_frames(&self, target: &Target, at: Addr) -> Vec<SourceFrame> {
        let load = || {
            let has_dwarf = |file: &object::File<'_>| file.section_by_name(".debug_info").is_some();
            let file =
                self.file(target).filter(has_dwarf).or_else(|| self.debug_file(target).filter(has_dwarf))?;
            let section = |id: gimli::SectionId| {
                let data =
                    file.section_by_name(id.name()).and_then(|section| section.uncompressed_data().guess());
                Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(data.unwrap_or_default()), LittleEndian))
            };
            Dwarf::from_dwarf(gimli::Dwarf::load(section).guess()?).guess().map(Mutex::new)
        };
        let mut frames = Vec::new();
        let Some(Ok(dwarf)) = self.dwarf.get_or_init(load).as_ref().map(Mutex::lock) else { return frames };
        let Ok(mut found) = dwarf.find_frames(at - self.module.bias).skip_all_loads() else { return frames };
        while let Ok(Some(frame)) = found.next() {
            let file = frame.location.as_ref().and_then(|location| Path::new(location.file?).file_name());
            frames.push(SourceFrame {
                function: frame
                    .function
                    .as_ref()
                    .and_then(|function| Some(demangled(&function.raw_name().guess()?))),
                file: file.map(|name| Path::new(name).into()),
                line: frame.location.and_then(|location| location.line),
            });
        }
        frames
    }
}

//! The files behind a target's mappings: finding them on this machine, and proving that they are the same
//! build.

use super::core::Core;
use super::pages::PAGE;
use super::{Arch, Mapping, Memory};
use crate::error::{bail, failure};
use crate::{Addr, Harmless, Result, Text};
use goblin::elf::Elf;
use goblin::elf::program_header::PT_DYNAMIC;
use memmap2::Mmap;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// A static and a dynamic CDS archive start with these, then a checksum and a version.
const CDS_MAGICS: [u32; 2] = [0xf00b_aba2, 0xf00b_aba8];
const CDS_IDENTITY: usize = 12;

/// Where to look for files besides the paths that the target names.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    /// A folder that stands for some parent of the file, such as a copy of the JDK.
    pub home: Option<PathBuf>,
    /// Folders that stand for `/`.
    pub roots: Vec<PathBuf>,
    /// The name of a library that the process must have loaded. A core that lists no files is read from
    /// there.
    pub anchor: &'static str,
}

pub struct Files {
    locator: Locator,
    by_path: FxHashMap<PathBuf, MappedFile>,
}

#[derive(Default)]
struct MappedFile {
    /// Where the start of the file is mapped, if it is.
    head: Option<Addr>,
    image: OnceLock<Result<Mmap>>,
}

impl Files {
    pub fn new(mappings: &[Mapping], locator: &Locator) -> Self {
        let mut by_path = FxHashMap::<_, MappedFile>::default();
        for mapping in mappings {
            let file = by_path.entry(mapping.path.clone()).or_default();
            if file.head.is_none() && mapping.offset == 0 {
                file.head = Some(mapping.range.start);
            }
        }
        Self { locator: locator.clone(), by_path }
    }

    pub fn locator(&self) -> &Locator {
        &self.locator
    }

    pub fn open(&self, path: &Path, memory: &Memory) -> Result<&[u8]> {
        let file = self.by_path.get(path).ok_or_else(|| failure!("{} is not mapped", Text::from(path)))?;
        file.image.get_or_init(|| self.find(path, file.head, memory)).as_deref().map_err(Clone::clone)
    }

    /// The places on this machine where the target's `path` may be, likeliest first.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let Locator { home, roots, .. } = &self.locator;
        if path.is_relative() {
            return Vec::new();
        }
        let parts: Vec<_> = path.iter().skip(1).collect();
        let tail = |skipped: usize| parts.iter().skip(skipped).collect::<PathBuf>();
        let in_home = home.iter().flat_map(|home| (0..parts.len()).map(move |skip| home.join(tail(skip))));
        in_home.chain(roots.iter().map(|root| root.join(tail(0)))).chain([path.into()]).collect()
    }

    fn find(&self, path: &Path, head: Option<Addr>, memory: &Memory) -> Result<Mmap> {
        let mut other_build = None;
        for candidate in self.candidates(path) {
            match map(&candidate) {
                Ok(image) if is_same_build(&image, head, memory) => return Ok(image),
                Ok(_) => other_build = other_build.or(Some(candidate)),
                Err(_) => {}
            }
        }
        match other_build {
            Some(other) => bail!("{} is not the build that the process ran", Text::from(other.as_path())),
            None => bail!("{} is not on this machine", Text::from(path)),
        }
    }
}

/// Many builds have no build id. A library's first page has the id if there is one, and also the exact size
/// and place of every segment and of the section table. A data file is known by the checksum that it starts
/// with, of which the program that mapped it keeps a copy.
fn is_same_build(image: &[u8], head: Option<Addr>, memory: &Memory) -> bool {
    let first_page = &image[..image.len().min(PAGE as usize)];
    let Some(core) = memory.core() else {
        return head.is_some_and(|head| {
            memory.bytes(head, first_page.len() as u64).guess().is_some_and(|it| it == first_page)
        });
    };
    match (head.and_then(|head| core.lend(head)), image) {
        (Some(dumped), _) => !image.is_empty() && dumped.starts_with(first_page),
        (None, _)
            if image.len() >= CDS_IDENTITY
                && CDS_MAGICS.iter().any(|magic| image.starts_with(&magic.to_le_bytes())) =>
        {
            let mut segments: Vec<_> = core.held().collect();
            segments.sort_by_key(|(_, bytes)| bytes.len());
            segments.iter().any(|(_, bytes)| memchr::memmem::find(bytes, &image[..CDS_IDENTITY]).is_some())
        }
        (None, _) => head.and_then(|head| has_same_dynamic_section(image, head, core)).unwrap_or(false),
    }
}

/// A library whose first page is not in the core still has its dynamic section there. That holds the size of
/// every table of the file and, relocated or not, their places.
fn has_same_dynamic_section(image: &[u8], head: Addr, core: &Core) -> Option<bool> {
    let elf = Elf::parse(image).guess()?;
    let section = elf.program_headers.iter().find(|header| header.p_type == PT_DYNAMIC)?;
    let own = image.get(section.file_range())?;
    let dumped = core.lend(head + section.p_vaddr)?.get(..section.p_filesz as usize)?;
    let arch = Arch::from_elf_machine(elf.header.e_machine)?;
    Some(
        arch.words(own)
            .zip(arch.words(dumped))
            .all(|(own, dumped)| own == dumped || own == 0 || head + own == Addr(dumped)),
    )
}

/// Opens a regular file. Anything else is never opened: a FIFO would block, and a device may act.
pub fn open(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

#[allow(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is only read, as bytes, and every value in it is checked as untrusted input.
    unsafe { Mmap::map(file) }
}

pub fn map(path: &Path) -> io::Result<Mmap> {
    map_file(&open(path)?)
}

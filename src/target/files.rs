//! The files behind a target's mappings: finding them on this machine, and proving that they are the same build.

use super::pages::PAGE;
use super::{Mapping, Memory};
use crate::error::{bail, failure};
use crate::{Addr, Result, Text};
use memmap2::Mmap;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Where to look for files besides the paths that the target names.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    /// A folder that stands for some parent of the file, such as a copy of the JDK.
    pub home: Option<PathBuf>,
    /// Folders that stand for `/`.
    pub roots: Vec<PathBuf>,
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
            file.head = file.head.or((mapping.offset == 0).then_some(mapping.range.start));
        }
        Self { locator: locator.clone(), by_path }
    }

    pub fn open(&self, path: &Path, memory: &Memory) -> Result<&[u8]> {
        let file = self.by_path.get(path).ok_or_else(|| failure!("{} is not mapped", Text::from(path)))?;
        file.image.get_or_init(|| self.find(path, file.head, memory)).as_deref().map_err(Clone::clone)
    }

    /// The places on this machine where the target's `path` may be, likeliest first.
    pub fn candidates(&self, path: &Path) -> Vec<PathBuf> {
        let Locator { home, roots } = &self.locator;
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
                Ok((_, image)) if is_same_build(&image, head, memory) => return Ok(image),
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

/// Many builds have no build id. A library's first page has the id if there is one, and also the exact size and
/// place of every segment and of the section table. A data file is known by the checksum that it starts with, of
/// which the program that mapped it keeps a copy.
fn is_same_build(image: &[u8], head: Option<Addr>, memory: &Memory) -> bool {
    let first_page = &image[..image.len().min(PAGE as usize)];
    let Some(core) = memory.core() else {
        return head.is_some_and(|head| {
            memory.bytes(head, first_page.len() as u64).is_ok_and(|it| it == first_page)
        });
    };
    match (head.and_then(|head| core.lend(head)), image) {
        (Some(dumped), _) => !image.is_empty() && dumped.starts_with(first_page),
        (None, [0xa2 | 0xa8, 0xab, 0x0b, 0xf0, ..]) if image.len() >= 12 => {
            let mut segments: Vec<_> = core.held().collect();
            segments.sort_by_key(|segment| segment.len());
            segments.iter().any(|segment| memchr::memmem::find(segment, &image[..12]).is_some())
        }
        _ => false,
    }
}

/// Maps a regular file. Anything else is never opened: a FIFO would block, and a device may act.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> io::Result<(File, Mmap)> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    // SAFETY: the mapping is only read, as bytes, and every value in it is checked as untrusted input.
    let image = unsafe { Mmap::map(&file)? };
    Ok((file, image))
}

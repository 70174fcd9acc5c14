//! Writing a core that holds only what matters. `docs/snapshots.md` describes the format.

use super::budget::{self, Lease};
use super::frames::{self, FRAME};
use super::malloc::without;
use super::occupancy::Stretch;
use super::pages::PAGE;
use super::{Target, core, notes, scratch};
use crate::error::{bail, failure};
use crate::target::Ranges;
use crate::{Addr, Progress, Result, parallel};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::program_header::{PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE};
use goblin::elf::{Header, ProgramHeader, SectionHeader, header};
use memmap2::{Advice, MmapMut};
use rayon::prelude::*;
use scroll::Pwrite;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Zeros are left out in runs of at least this many bytes, to keep the segments few.
const LEAST_HOLE: u64 = 64 << 10;
const COPY: u64 = 256 << 10;
/// Together these bound the memory that compressing takes.
const FRAMES_IN_JOB: usize = 16;
const MOST_COMPRESSORS: usize = 8;

/// Less of malloc's memory than this, and than a part of the used heap, is copied without being sorted out.
const LEAST_NATIVE: u64 = 128 << 20;
const HEAP_TO_NATIVE: u64 = 16;

/// How much is saved of the memory outside the heap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Of malloc's memory, only what the runtime's own structures lead to.
    Runtime,
}

/// What to save.
pub struct Selection<'a> {
    /// Of this range, only `used` is saved.
    pub heap: Range<Addr>,
    pub used: Vec<Range<Addr>>,
    /// Data files whose mappings are saved. Those of libraries always are.
    pub files: Vec<&'a Path>,
    pub extent: Extent,
    /// Where the runtime's variables are.
    pub variables: Vec<Range<Addr>>,
}

/// A snapshot that is laid out and ready to be written.
pub struct Snapshot<'a> {
    target: &'a Target,
    /// The headers and the notes.
    head: Vec<u8>,
    segments: Vec<ProgramHeader>,
    length: u64,
    /// The native memory that is left out, in address order.
    not_copied: Vec<Range<Addr>>,
}

fn segment(range: Range<Addr>, saved: u64, flags: u32) -> ProgramHeader {
    ProgramHeader {
        p_type: PT_LOAD,
        p_flags: flags,
        p_offset: 0,
        p_vaddr: range.start.0,
        p_paddr: 0,
        p_filesz: saved,
        p_memsz: range.end - range.start,
        p_align: PAGE,
    }
}

/// Each run of pages that hold something, with the zeros after it.
fn sparse_segments(stretch: Stretch) -> Vec<ProgramHeader> {
    let mut segments = Vec::new();
    let mut saved = stretch.range.start..stretch.range.start;
    for next in joined(stretch.used, LEAST_HOLE) {
        segments.push(segment(saved.start..next.start, saved.end - saved.start, PF_R | PF_W));
        saved = next;
    }
    segments.push(segment(saved.start..stretch.range.end, saved.end - saved.start, PF_R | PF_W));
    segments
}

/// Joins sorted ranges that are less than `gap` apart.
pub(super) fn joined(ranges: impl IntoIterator<Item = Range<Addr>>, gap: u64) -> Vec<Range<Addr>> {
    let mut all = Vec::<Range<Addr>>::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        match all.last_mut() {
            Some(last) if range.start < last.end + gap => last.end = last.end.max(range.end),
            _ => all.push(range),
        }
    }
    all
}

impl Target {
    pub fn snapshot(&self, selection: &Selection<'_>) -> Result<Snapshot<'_>> {
        // Reading a file's pages brings them in, so this comes first.
        let residency = if selection.extent == Extent::Whole { self.exact_residency()? } else { None };
        let (mut segments, stretches) = self.parts_outside(selection)?;
        let not_copied = match selection.extent {
            Extent::Whole => Vec::new(),
            Extent::Runtime => {
                let heap: u64 = selection.used.iter().map(|used| used.end - used.start).sum();
                self.unreached_by(&selection.variables, &stretches, LEAST_NATIVE.max(heap / HEAP_TO_NATIVE))?
            }
        };
        for stretch in &stretches {
            for range in without(stretch.range.clone(), &not_copied) {
                segments.extend(sparse_segments(stretch.within(range)));
            }
        }
        let whole_pages =
            |range: &Range<Addr>| Addr(range.start.0 / PAGE * PAGE)..Addr(range.end.0.next_multiple_of(PAGE));
        let mut free_from = selection.heap.start;
        for used in joined(selection.used.iter().filter(|used| !used.is_empty()).map(whole_pages), 1) {
            segments.push(segment(free_from..used.start, 0, 0));
            segments.extend(
                self.readable(used.clone())
                    .into_iter()
                    .map(|part| segment(part.clone(), part.end - part.start, PF_R | PF_W)),
            );
            free_from = used.end;
        }
        segments.push(segment(free_from..selection.heap.end.max(free_from), 0, 0));
        segments.retain(|segment| segment.p_memsz > 0);
        segments.sort_by_key(|segment| segment.p_vaddr);
        let snapshot = Snapshot::lay_out(self, segments, residency.as_ref());
        Ok(Snapshot {
            not_copied,
            ..snapshot.map_err(|cause| failure!("cannot lay out the snapshot: {cause}"))?
        })
    }

    /// The parts of a range that can be read, where a core is cut short or a mapping outruns its file.
    fn readable(&self, range: Range<Addr>) -> Vec<Range<Addr>> {
        let first = self.regions.partition_point(|region| region.end <= range.start);
        let regions = self.regions[first..].iter().take_while(|region| region.start < range.end);
        let parts = regions.map(|region| {
            let start = region.start.max(range.start);
            let mut end = region.end.min(range.end);
            let mut known = start;
            while known < end && self.memory.copy_unpatched(end - 1, &mut [0]).is_err() {
                let middle = known + (end - known) / 2;
                if self.memory.copy_unpatched(middle, &mut [0]).is_ok() {
                    known = middle + 1
                } else {
                    end = middle
                }
            }
            start..end
        });
        joined(parts, 1)
    }

    /// What lies outside the heap: the segments of files, and the anonymous memory.
    fn parts_outside(&self, selection: &Selection<'_>) -> Result<(Vec<ProgramHeader>, Vec<Stretch>)> {
        let mut stretches = Vec::new();
        let heap = &selection.heap;
        let outside = |it: Range<Addr>| {
            [it.start..it.end.min(heap.start), it.start.max(heap.end)..it.end]
                .into_iter()
                .filter(|part| part.start < part.end)
        };
        // What a core leaves out is not the same as what was never mapped.
        let left_out = self.memory.core().into_iter().flat_map(core::Core::left_out);
        let mut segments: Vec<_> = left_out.flat_map(outside).map(|range| segment(range, 0, 0)).collect();
        for region in self.regions.iter().cloned().flat_map(outside) {
            let file = self.mapping_at(region.start).map(|mapping| mapping.path.as_path());
            if file.is_some_and(|file| selection.files.contains(&file) || self.is_library(file)) {
                for part in self.readable(region) {
                    segments.push(segment(part.clone(), part.end - part.start, PF_R | PF_X));
                }
            } else if self.is_own_memory(region.start) {
                stretches.extend(self.stretches(region)?);
            }
        }
        Ok((segments, stretches))
    }

    /// Whether `at` is in anonymous memory, other than the further views that ZGC maps of its heap.
    fn is_own_memory(&self, at: Addr) -> bool {
        self.mapping_at(at).is_none_or(|mapping| {
            mapping.is_anonymous()
                && !mapping.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:java_heap")
        })
    }

    pub fn is_library(&self, path: &Path) -> bool {
        let mut heads = self
            .mappings
            .iter()
            .filter(|mapping| mapping.offset == 0 && mapping.path == path && !path.starts_with("/dev"));
        heads.any(|head| self.memory.array(head.range.start) == Ok(*header::ELFMAG))
    }
}

impl<'a> Snapshot<'a> {
    fn lay_out(
        target: &'a Target,
        mut segments: Vec<ProgramHeader>,
        residency: Option<&Ranges>,
    ) -> goblin::error::Result<Self> {
        let context = Ctx::new(
            if target.arch.word_size() == 4 { Container::Little } else { Container::Big },
            Endian::Little,
        );
        let notes = notes::of(target, residency);
        let count = segments.len() + 1;
        let table = Header::size(context) + SectionHeader::size(context);
        let notes_at = table + count * ProgramHeader::size(context);
        let mut length = ((notes_at + notes.len()) as u64).next_multiple_of(PAGE);
        let mut head = vec![0; length as usize];
        for segment in &mut segments {
            segment.p_offset = length;
            length = (length + segment.p_filesz).next_multiple_of(PAGE);
        }

        // The one section header only matters where there are too many segments for the file header to count.
        let e_phnum = count.min(u16::MAX.into()) as u16;
        let has_section = e_phnum == u16::MAX;
        let file_header = Header {
            e_type: header::ET_CORE,
            e_machine: target.arch.elf_machine(),
            e_phoff: table as u64,
            e_phnum,
            e_shoff: if has_section { Header::size(context) as u64 } else { 0 },
            e_shnum: has_section.into(),
            ..Header::new(context)
        };
        head.pwrite_with(file_header, 0, Endian::Little)?;
        let section = SectionHeader {
            sh_type: 0,
            sh_flags: 0,
            sh_addralign: 0,
            sh_size: 1,
            sh_info: count as u32,
            ..SectionHeader::new()
        };
        head.pwrite_with(section, Header::size(context), context)?;
        let note = ProgramHeader {
            p_type: PT_NOTE,
            p_offset: notes_at as u64,
            p_align: 4,
            ..segment(Addr::NULL..Addr::NULL, notes.len() as u64, 0)
        };
        for (index, segment) in [&note].into_iter().chain(&segments).enumerate() {
            head.pwrite_with(segment.clone(), table + index * ProgramHeader::size(context), context)?;
        }
        head[notes_at..][..notes.len()].copy_from_slice(&notes);
        Ok(Self { target, head, segments, length, not_copied: Vec::new() })
    }

    /// The same bytes as [`Self::write`], in zstd's seekable format.
    pub fn compress(&self, sink: &mut dyn Write, progress: &dyn Progress) -> Result<()> {
        progress.begin("Compressing", self.length);
        let offsets: Vec<_> = (0..self.length).step_by(FRAME as usize).collect();
        let mut sizes = Vec::new();
        let pack = |offsets: &[u64]| -> Result<_> {
            let mut compressor = frames::compressor()?;
            let mut packed = Vec::new();
            for &offset in offsets {
                let bytes = self.bytes_in(offset..self.length.min(offset + FRAME))?;
                packed.push((compressor.compress(&bytes)?, bytes.len()));
            }
            Ok(packed)
        };
        for round in offsets.chunks(FRAMES_IN_JOB * rayon::current_num_threads().min(MOST_COMPRESSORS)) {
            parallel::check_interrupt()?;
            for (frame, length) in
                round.par_chunks(FRAMES_IN_JOB).map(pack).collect::<Result<Vec<_>>>()?.into_iter().flatten()
            {
                sink.write_all(&frame)?;
                sizes.push([frame.len() as u32, length as u32]);
                progress.advance(length as u64);
            }
        }
        Ok(frames::write_table(&sizes, sink)?)
    }

    /// A part of the file.
    fn bytes_in(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let head = self.head.get(range.start as usize..).unwrap_or_default();
        bytes.iter_mut().zip(head).for_each(|(byte, &own)| *byte = own);
        let first =
            self.segments.partition_point(|segment| segment.p_offset + segment.p_filesz <= range.start);
        for segment in self.segments[first..].iter().take_while(|segment| segment.p_offset < range.end) {
            let start = segment.p_offset.max(range.start);
            let end = (segment.p_offset + segment.p_filesz).min(range.end);
            let part = &mut bytes[(start - range.start) as usize..(end - range.start) as usize];
            self.target.memory.copy_unpatched(Addr(segment.p_vaddr + start - segment.p_offset), part)?;
        }
        Ok(bytes)
    }

    pub fn fits_in_memory(&self) -> bool {
        budget::has_room_for(self.length)
    }

    /// Copies it to private storage, and opens it.
    pub fn into_target(self) -> Result<Target> {
        let name = &"the copy".into();
        let locator = self.target.locator();
        let mut copy = if let Some(lease) = Lease::of(self.length)
            && let Ok(mut image) = MmapMut::map_anon(self.length as usize)
        {
            // Only a hint, which a kernel without huge pages refuses.
            _ = image.advise(Advice::HugePage);
            self.fill(&mut image)?;
            Target { _lease: Some(lease), ..core::parse(image.make_read_only()?, None, None, name, locator)? }
        } else {
            let file = scratch::in_place_of_memory(self.length)?;
            self.write(&file).map_err(|cause| scratch::no_room(self.length, cause))?;
            core::read(file, name, locator)?
        };
        if let Some(core) = copy.memory.core_mut() {
            core.not_copied = self.not_copied;
        }
        Ok(copy)
    }

    fn fill(&self, image: &mut [u8]) -> Result<()> {
        let (head, mut rest) = image.split_at_mut(self.head.len());
        head.copy_from_slice(&self.head);
        let mut parts = Vec::new();
        for (segment, offset) in self.pieces() {
            let part;
            (part, rest) =
                rest.split_at_mut(COPY.min(segment.p_filesz - offset).next_multiple_of(PAGE) as usize);
            parts.push((segment, offset, part));
        }
        parts
            .into_par_iter()
            .try_for_each(|(segment, offset, part)| self.read(segment, offset, part).map(drop))
    }

    fn pieces(&self) -> impl Iterator<Item = (&ProgramHeader, u64)> {
        self.segments.iter().flat_map(|segment| {
            (0..segment.p_filesz).step_by(COPY as usize).map(move |offset| (segment, offset))
        })
    }

    fn read<'b>(&self, segment: &ProgramHeader, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        let buffer = &mut buffer[..COPY.min(segment.p_filesz - offset) as usize];
        self.target.memory.copy_unpatched(Addr(segment.p_vaddr + offset), buffer)?;
        Ok(buffer)
    }

    pub fn write(&self, file: &File) -> Result<()> {
        if scratch::is_in_memory(file)? && self.length > budget::spare() {
            bail!("that folder is in memory, of which there is too little; choose one on a disk");
        }
        scratch::reserve(file, self.length)?;
        file.write_all_at(&self.head, 0)?;
        self.pieces().collect::<Vec<_>>().into_par_iter().try_for_each_init(
            || vec![0; COPY as usize],
            |buffer, (segment, offset)| {
                Ok(file.write_all_at(self.read(segment, offset, buffer)?, segment.p_offset + offset)?)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::Locator;

    /// Spelled out as `docs/snapshots.md` has it, so that no change to the writer can hide one to the format.
    fn open_format(version: u32) -> Result<Target> {
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let header = words(&[0x0001_0102_464c_457f, 0, 0x1_003e_0004, 0, 64, 0, 0x0038_0040_0000_0000, 3]);
        let segments = [
            [4, 232, 0, 0, 32, 0, 4],
            [6 << 32 | 1, 264, 0x1000, 0, 8, 0x1000, 1],
            [1, 0, 0x2000, 0, 0, 0x1000, 1],
        ];
        let note =
            [&words(&[8 << 32 | 10])[..], b"PNSHHSINSPECT\0\0\0", &version.to_le_bytes(), b"lost"].concat();
        let mut file = tempfile::tempfile()?;
        file.write_all(&[header, words(segments.as_flattened()), note, words(&[7])].concat())?;
        core::read(file, &"snapshot".into(), &Locator::default())
    }

    #[test]
    fn format_1_opens_and_a_newer_one_is_refused() {
        let target = open_format(1).unwrap();
        assert_eq!(
            [0x1000, 0x1ff8, 0x2000].map(|at| crate::Harmless::guess(target.memory.word(Addr(at)))),
            [Some(7), Some(0), None]
        );
        assert_eq!(target.problems, ["lost"]);
        assert!(open_format(2).is_err_and(|error| error.to_string().contains("upgrade")));
    }
}

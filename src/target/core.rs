//! An ELF core file, from the kernel or from gcore.

use super::files::{self, Files};
use super::notes::{self, Notes, SnapshotNote};
use super::pages::PAGE;
use super::unpack::{self, Unpacked};
use super::{Arch, Description, Locator, Mapping, Memory, Target, loader};
use crate::error::{Absence, Fault, bail, failure};
use crate::target::frames::Frames;
use crate::{Addr, Harmless, HumanBytes, Progress, Result, Text};
use goblin::container::Ctx;
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader, header};
use memmap2::Mmap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

/// The real count of segments is in the first section header.
const PN_XNUM: u16 = 0xffff;
const HINTS: usize = 4096;

pub struct Core {
    /// What `image` maps, unless it is only in memory.
    file: Option<File>,
    image: Mmap,
    /// What fills `image` on demand, if the core is compressed.
    pub(super) frames: Option<Arc<Frames>>,
    /// In address order.
    segments: Vec<Segment>,
    /// The segment last found for each megabyte, modulo the table: most lookups need no search.
    hints: Box<[AtomicU32]>,
    /// Those of real files, which can supply what the core leaves out.
    mappings: Vec<Mapping>,
    files: Arc<Files>,
    /// In a snapshot, a readable segment goes on in zeros after what the file holds.
    is_snapshot: bool,
    /// In the copy of a process, the native memory that was left out, in address order.
    pub(super) not_copied: Vec<Range<Addr>>,
}

/// A stretch of the address space, of which the file holds a prefix.
#[derive(Clone, Copy)]
struct Segment {
    start: Addr,
    offset: u64,
    /// Bytes in the file; then what the file should hold; then what was mapped.
    held: u64,
    dumped: u64,
    mapped: u64,
    is_readable: bool,
}

pub fn open(path: &Path, locator: &Locator, progress: &dyn Progress) -> Result<super::Opened> {
    let name = if unpack::is_standard_input(path) { "standard input".into() } else { Text::from(path) };
    let Unpacked { file, problem, frames } = unpack::open(path, &name, progress)?;
    let image = map(&file, &name)?;
    if image.starts_with(super::imposters::HPROF) {
        return Ok(super::Opened::HeapDump { image, name, problem });
    }
    let mut target = parse(image, Some(file), frames.map(Arc::new), &name, locator)?;
    if let Some(problem) = problem {
        target.problems.insert(0, problem);
    }
    Ok(super::Opened::Core(Box::new(Target { core_path: Some(path.into()), ..target })))
}

pub fn reopen(target: &Target) -> Result<Target> {
    let Some(Core { file: Some(file), frames, .. }) = target.memory.core() else {
        bail!("the target is not a file");
    };
    let name = &"the core".into();
    let again = parse(map(file, name)?, Some(file.try_clone()?), frames.clone(), name, target.locator())?;
    Ok(Target { core_path: target.core_path.clone(), problems: target.problems.clone(), ..again })
}

pub(super) fn read(file: File, name: &Text, locator: &Locator) -> Result<Target> {
    parse(map(&file, name)?, Some(file), None, name, locator)
}

fn map(file: &File, name: &Text) -> Result<Mmap> {
    files::map_file(file).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::OutOfMemory => super::scratch::cannot_map(cause),
        _ => failure!("cannot map {name}: {cause}; copy it to a local disk"),
    })
}

pub(super) fn parse(
    image: Mmap,
    file: Option<File>,
    frames: Option<Arc<Frames>>,
    name: &Text,
    locator: &Locator,
) -> Result<Target> {
    let header = match Elf::parse_header(&image) {
        Ok(header) if header.e_type == header::ET_CORE => header,
        _ => bail!("{name} is not a core file: {}", super::imposters::what_it_is(&image)),
    };
    let (arch, context) = architecture(&header).map_err(|cause| failure!("{name}: {cause}"))?;
    let unpack = |start: u64, length: u64| match &frames {
        Some(frames)
            if frames.unpack_all(start..start.saturating_add(length)) < start.saturating_add(length) =>
        {
            bail!("cannot read the start of {name}: {}", frames.failure().unwrap_or("it is damaged"))
        }
        _ => Ok(()),
    };
    unpack(header.e_shoff, u64::from(header.e_shnum) * u64::from(header.e_shentsize))?;
    let count = count_of_segments(&image, &header, context);
    unpack(header.e_phoff, count.unwrap_or(0) as u64 * u64::from(header.e_phentsize))?;
    let headers = count
        .and_then(|count| ProgramHeader::parse(&image, header.e_phoff as usize, count, context).guess())
        .ok_or_else(|| {
            failure!("{name} is truncated or damaged within its list of segments; copy it again")
        })?;

    let length = image.len() as u64;
    let mut segments = Vec::new();
    let mut notes = Notes::default();
    let mut expected_length = 0;
    for part in &headers {
        let offset = part.p_offset.min(length);
        let held = part.p_filesz.min(length - offset);
        if part.p_filesz > 0 {
            expected_length = part.p_offset.saturating_add(part.p_filesz).max(expected_length);
        }
        match part.p_type {
            PT_NOTE => {
                unpack(offset, held)?;
                notes.read(&image[offset as usize..][..held as usize], arch);
            }
            PT_LOAD if part.p_memsz > 0 => {
                let mapped = part.p_memsz.max(part.p_filesz).min(u64::MAX - part.p_vaddr);
                segments.push(Segment {
                    start: Addr(part.p_vaddr),
                    offset,
                    held: held.min(mapped),
                    dumped: part.p_filesz,
                    mapped,
                    is_readable: part.is_read(),
                });
            }
            _ => {}
        }
    }
    segments.sort_by_key(|segment| segment.start);

    let Notes { pid, threads, mut mappings, signal, auxv, snapshot, residency } = notes;
    let SnapshotNote { version, mut problems } = snapshot.unwrap_or_default();
    if version > notes::SNAPSHOT_VERSION {
        bail!("{name} is a snapshot of format {version}, which is newer than this hsinspect; upgrade it");
    }
    // Of the programs that write cores, only gcore adds sections.
    if header.e_shnum > 1 {
        unpack(0, length)?;
        for stack_pointer in threads.iter().filter_map(|thread| thread.stack_pointer(arch)) {
            disown_blank_stack(&mut segments, &image, stack_pointer);
        }
    }
    if expected_length > length {
        let lost = if threads.is_empty() { ", and has lost its threads' registers" } else { "" };
        problems.push(format!(
            "{name} is truncated: it lacks the last {} ({:.0}%) of {}{lost}; \
             a full disk, `ulimit -c`, systemd's size limit or an interrupted copy is the usual cause",
            HumanBytes(expected_length - length),
            100.0 * (expected_length - length) as f64 / expected_length as f64,
            HumanBytes(expected_length)
        ));
    }

    let hints = (0..HINTS).map(|_| AtomicU32::new(0)).collect();
    let files = Arc::new(Files::new(&[], locator));
    let mut memory = Memory::of_core(
        Core {
            file,
            image,
            frames,
            segments,
            hints,
            mappings: Vec::new(),
            files: files.clone(),
            is_snapshot: version > 0,
            not_copied: Vec::new(),
        },
        arch,
    );
    if mappings.is_empty() {
        mappings = loader::mappings(&memory, &files, locator.anchor);
    }
    let Some(core) = memory.core_mut() else { unreachable!() };
    let vdso = notes::vdso(&auxv, arch);
    if let Some(segment) = core.segments.iter().find(|segment| Some(segment.start) == vdso) {
        mappings.push(Mapping::new(segment.start..segment.start + segment.mapped, 0, Mapping::VDSO));
    }
    mappings.retain(|mapping| mapping.range.start < mapping.range.end);
    mappings.sort_by_key(|mapping| mapping.range.start);
    core.mappings = mappings.iter().filter(|mapping| !mapping.is_anonymous()).cloned().collect();
    core.files = Arc::new(Files::new(&mappings, locator));
    let regions = core.regions();
    let files = core.files.clone();
    Ok(Target {
        signal,
        problems,
        recorded_residency: residency,
        ..Target::new(memory, Description { arch, pid, mappings, regions, threads, auxv }, files)
    })
}

/// gcore copies a mapping in pieces, gives up at the first that has a lightweight guard page, and leaves
/// zeros for the rest. A real stack is never all zeros from its pointer up, so those are memory that the core
/// lacks.
fn disown_blank_stack(segments: &mut [Segment], image: &[u8], stack_pointer: Addr) {
    const GCORE_PIECE: u64 = 1 << 20;
    let after = segments.partition_point(|segment| segment.start <= stack_pointer);
    let Some(segment) = segments[..after].last_mut() else { return };
    let held = &image[segment.offset as usize..][..segment.held as usize];
    let depth = stack_pointer - segment.start;
    let is_blank_from = |offset: u64| held[offset as usize..].iter().all(|&byte| byte == 0);
    if depth < segment.held && segment.held == segment.dumped && is_blank_from(depth) {
        let last_used = held[..depth as usize].iter().rposition(|&byte| byte != 0);
        segment.held = last_used.map_or(0, |last| (last as u64 + 1).next_multiple_of(GCORE_PIECE)).min(depth);
        segment.dumped = segment.held;
    }
}

pub(super) fn architecture(header: &Header) -> Result<(Arch, Ctx), String> {
    match (Arch::from_elf_machine(header.e_machine), header.container(), header.endianness()) {
        (Some(arch), Ok(container), Ok(order))
            if order.is_little() && container.is_big() == (arch.word_size() == 8) =>
        {
            Ok((arch, Ctx::new(container, order)))
        }
        _ => Err(Arch::refusal(header::machine_to_str(header.e_machine))),
    }
}

fn count_of_segments(image: &[u8], header: &Header, context: Ctx) -> Option<usize> {
    Some(match header.e_phnum {
        PN_XNUM => {
            SectionHeader::parse_from(image, header.e_shoff as usize, 1, context).guess()?.first()?.sh_info
                as usize
        }
        count => count.into(),
    })
}

impl Core {
    fn segment_before(&self, at: Addr) -> Option<usize> {
        self.segments.partition_point(|segment| segment.start <= at).checked_sub(1)
    }

    #[inline]
    fn held_in(&self, segment: usize, at: Addr) -> Option<&[u8]> {
        let segment = self.segments.get(segment).filter(|segment| at - segment.start < segment.held)?;
        let mut range = segment.offset + (at - segment.start)..segment.offset + segment.held;
        if let Some(frames) = &self.frames {
            range = frames.ready(range)?;
        }
        self.image.get(range.start as usize..range.end as usize)
    }

    /// The bytes from `at` to the end of its segment or compressed frame, if the core itself holds them.
    #[inline(always)]
    pub fn lend(&self, at: Addr) -> Option<&[u8]> {
        let hint = &self.hints[(at.0 >> 20) as usize % HINTS];
        self.held_in(hint.load(Ordering::Relaxed) as usize, at).or_else(|| self.search(at, hint))
    }

    #[inline(never)]
    fn search(&self, at: Addr, hint: &AtomicU32) -> Option<&[u8]> {
        let segment = self.segment_before(at)?;
        self.held_in(segment, at).inspect(|_| hint.store(segment as u32, Ordering::Relaxed))
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Where bytes that it has lent are in the file.
    pub fn offset_of(&self, lent: &[u8]) -> u64 {
        (lent.as_ptr().addr() - self.image.as_ptr().addr()) as u64
    }

    pub fn next_held(&self, after: Addr) -> Option<Addr> {
        let later = &self.segments[self.segment_before(after).map_or(0, |index| index + 1)..];
        later.iter().find(|segment| segment.held > 0).map(|segment| segment.start)
    }

    /// Everything that the core holds, a segment at a time.
    pub fn held(&self) -> impl Iterator<Item = (Addr, &[u8])> {
        self.segments.iter().filter(|segment| segment.held > 0).filter_map(|segment| {
            let range = segment.offset..segment.offset + segment.held;
            let end = self.frames.as_ref().map_or(range.end, |frames| frames.unpack_all(range.clone()));
            Some((segment.start, self.image.get(range.start as usize..end as usize)?))
        })
    }

    /// The anonymous memory that the process had, and of which the core holds nothing.
    pub fn left_out(&self) -> impl Iterator<Item = Range<Addr>> {
        let is_left_out = |it: &&Segment| {
            it.dumped == 0
                && !(self.is_snapshot && it.is_readable)
                && Mapping::at(&self.mappings, it.start).is_none()
        };
        self.segments.iter().filter(is_left_out).map(|it| it.start..it.start + it.mapped)
    }

    /// What can be read: each file's mappings, and what the core holds besides.
    fn regions(&self) -> Vec<Range<Addr>> {
        let length = |it: &Segment| {
            if self.is_snapshot && it.is_readable && it.held == it.dumped { it.mapped } else { it.held }
        };
        let own = self
            .segments
            .iter()
            .filter(|it| Mapping::at(&self.mappings, it.start).is_none())
            .map(|it| it.start..it.start + length(it));
        // gcore may dump a file's last mapping together with the zero-filled data after it.
        let rest = self
            .segments
            .iter()
            .filter_map(|it| Some(Mapping::at(&self.mappings, it.start)?.range.end..it.start + it.held));
        let rest = rest.filter(|rest| Mapping::at(&self.mappings, rest.start).is_none());
        let mut regions: Vec<_> = own
            .chain(rest)
            .chain(self.mappings.iter().map(|it| it.range.clone()))
            .filter(|it| it.start < it.end)
            .collect();
        regions.sort_by_key(|region| region.start);
        regions
    }

    pub fn copy(&self, mut at: Addr, mut buffer: &mut [u8], memory: &Memory) -> Result<(), Fault> {
        while !buffer.is_empty() {
            let held = self.lend(at);
            let source = match held {
                Some(held) => held,
                None => self.omitted(at, memory)?,
            };
            let (part, rest) = buffer.split_at_mut(source.len().min(buffer.len()));
            if let Some(file) = &self.file
                && held.is_some()
                && part.len() > PAGE as usize
            {
                file.read_exact_at(part, self.offset_of(source))
                    .map_err(|_| Fault { at, why: Absence::Truncated })?;
            } else {
                part.copy_from_slice(&source[..part.len()]);
            }
            at += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// Bytes that the core leaves out because they were a file's, unchanged. Never empty.
    fn omitted(&self, at: Addr, memory: &Memory) -> Result<&[u8], Fault> {
        let fault = |why| Fault { at, why };
        let next_hole = self.not_copied.get(self.not_copied.partition_point(|hole| hole.end <= at));
        if next_hole.is_some_and(|hole| hole.contains(&at)) {
            return Err(fault(Absence::NotCopied));
        }
        let before = self.segment_before(at);
        let segment =
            before.map(|index| self.segments[index]).filter(|segment| at - segment.start < segment.mapped);
        if segment.is_some_and(|segment| at - segment.start < segment.dumped) {
            return Err(fault(Absence::Truncated));
        }
        if let Some(segment) = segment.filter(|segment| self.is_snapshot && segment.is_readable) {
            return Ok(&[0; PAGE as usize][..(segment.mapped - (at - segment.start)).min(PAGE) as usize]);
        }
        let Some(mapping) =
            Mapping::at(&self.mappings, at).filter(|_| !self.is_snapshot || segment.is_none())
        else {
            return Err(fault(if segment.is_some() { Absence::NotDumped } else { Absence::Unmapped }));
        };
        let file = self.files.open(&mapping.path, memory).map_err(|_| fault(Absence::NeedsFile))?;
        let next_segment = self.segments.get(before.map_or(0, |index| index + 1));
        let end = next_segment.map_or(mapping.range.end, |next| next.start.min(mapping.range.end));
        let rest = file.get(mapping.offset.saturating_add(at - mapping.range.start) as usize..);
        let rest = rest.filter(|rest| !rest.is_empty() && end > at).ok_or(fault(Absence::NotDumped))?;
        Ok(&rest[..rest.len().min((end - at) as usize)])
    }
}

//! The code cache: the interpreter, compiled methods and stubs.

use super::Vm;
use crate::error::bail;
use crate::{Addr, Harmless, Result, Text};
use std::ops::Range;

/// In a code heap's map: this segment is free.
const FREE_SEGMENT: u8 = 0xff;
/// A segmented code cache has three.
const MOST_HEAPS: u64 = 16;

pub(super) struct Index {
    heaps: Vec<CodeHeap>,
    interpreter: Range<Addr>,
    call_stub_return: Addr,
    block_header: u64,
    blobs: crate::AddrCache<Blob>,
}

struct CodeHeap {
    range: Range<Addr>,
    /// What it may grow to.
    reserved: Range<Addr>,
    segment_shift: u32,
    /// For each segment, how many segments to go back toward the start of its block.
    map: Addr,
}

#[derive(Clone, Copy)]
pub struct CodeCache<'a> {
    vm: &'a Vm,
    index: &'a Index,
}

/// One piece of generated code.
pub struct Blob {
    pub address: Addr,
    pub name: Text,
    pub code: Range<Addr>,
    /// In bytes, with the return address. 0 for code that makes no frame of its own.
    pub frame_size: u64,
    pub oop_maps: Addr,
    pub compiled: Option<Compiled>,
}

/// What a compiled method has beyond any blob.
pub struct Compiled {
    pub method: Addr,
    /// 1 to 3 for C1 and 4 for C2. Unknown on JDK 7.
    pub level: Option<u8>,
    pub is_osr: bool,
    /// Where a frame returns to once it has been deoptimised, and where it keeps the address that this
    /// replaced.
    pub deopt_handlers: [Addr; 2],
    pub original_pc_offset: u64,
    /// Where its stubs start, which follow its instructions.
    pub stubs: Addr,
    pub pc_descriptions: Range<Addr>,
    pub scopes: Addr,
    pub metadata: Addr,
    pub oops: Range<Addr>,
}

impl Vm {
    pub fn code_cache(&self) -> Result<CodeCache<'_>> {
        let index = self.code.get_or_init(|| Index::read(self)).as_ref().map_err(Clone::clone)?;
        Ok(CodeCache { vm: self, index })
    }
}

impl Index {
    fn read(vm: &Vm) -> Result<Self> {
        let heaps = match vm.global_pointer("CodeCache::_heaps") {
            Ok(list) => {
                let count = vm.read(list, "GrowableArrayBase::_len|GenericGrowableArray::_len")?;
                vm.memory().pointers(vm.pointer(list, "GrowableArray<int>::_data")?, count.min(MOST_HEAPS))?
            }
            Err(_) => vec![vm.global_pointer("CodeCache::_heap")?],
        };
        let heap = |heap| {
            let bound = |space, bound| vm.pointer(vm.member(heap, space)?, bound);
            Ok(CodeHeap {
                range: bound("CodeHeap::_memory", "VirtualSpace::_low")?
                    ..bound("CodeHeap::_memory", "VirtualSpace::_high")?,
                reserved: bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?
                    ..bound("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
                segment_shift: vm.read(heap, "CodeHeap::_log2_segment_size")? as u32 & 31,
                map: bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
            })
        };
        let queue = vm.global_pointer("AbstractInterpreter::_code")?;
        let interpreter = vm.pointer(queue, "StubQueue::_stub_buffer")?;
        Ok(Self {
            heaps: heaps.into_iter().map(heap).collect::<Result<_>>()?,
            interpreter: interpreter..interpreter + vm.read(queue, "StubQueue::_buffer_limit")?,
            call_stub_return: vm.global_pointer("StubRoutines::_call_stub_return_address")?,
            block_header: vm.structs.size("HeapBlock")?,
            blobs: crate::AddrCache::default(),
        })
    }
}

impl<'a> CodeCache<'a> {
    #[inline]
    pub fn is_interpreter(self, pc: Addr) -> bool {
        self.index.interpreter.contains(&pc)
    }

    /// Whether `pc` is where Java code returns to the VM's code that called it.
    #[inline]
    pub fn is_entry(self, pc: Addr) -> bool {
        pc == self.index.call_stub_return
    }

    /// Where generated code may ever be.
    pub fn reserved(self) -> impl Iterator<Item = &'a Range<Addr>> {
        self.index.heaps.iter().map(|heap| &heap.reserved)
    }

    pub fn contains(self, pc: Addr) -> bool {
        self.index.heaps.iter().any(|heap| heap.range.contains(&pc))
    }

    pub fn blob_at(self, pc: Addr) -> Result<Option<&'a Blob>> {
        let Some(heap) = self.index.heaps.iter().find(|heap| heap.range.contains(&pc)) else {
            return Ok(None);
        };
        let mut segment = (pc - heap.range.start) >> heap.segment_shift;
        loop {
            match self.vm.memory().u8(heap.map + segment)? {
                0 => break,
                back if back == FREE_SEGMENT || u64::from(back) > segment => return Ok(None),
                back => segment -= u64::from(back),
            }
        }
        let block = heap.range.start + (segment << heap.segment_shift);
        let address = block + self.index.block_header;
        if let Some(known) = self.index.blobs.get(address) {
            return Ok(Some(known));
        }
        if self.vm.read(block, "HeapBlock::Header::_used")? == 0 {
            return Ok(None);
        }
        Ok(Some(self.index.blobs.insert(address, Blob::read(self.vm, address)?)))
    }
}

impl Blob {
    /// One of the objects that a compiled method refers to.
    pub fn constant(&self, vm: &Vm, index: u64) -> Result<Addr> {
        let slot = self.compiled.as_ref().map_or(Addr::NULL, |it| it.oops.start + index * vm.word_size());
        Ok(vm.references.plain(vm.memory(), slot, self.colour(vm)?)?)
    }

    fn read(vm: &Vm, address: Addr) -> Result<Self> {
        let name = vm.memory().c_string(vm.pointer(address, "CodeBlob::_name")?)?;
        let offset = |name| vm.read(address, name).map(|offset| address + offset);
        let start =
            vm.pointer(address, "CodeBlob::_code_begin").or_else(|_| offset("CodeBlob::_code_offset"))?;
        let frame_size =
            vm.structs.field("CodeBlob::_frame_size")?.signed(vm.memory(), address)?.max(0) as u64;
        let is_compiled = ["nmethod", "native nmethod"].contains(&name.as_str());
        Ok(Self {
            address,
            code: start..offset("CodeBlob::_data_offset")?,
            frame_size: frame_size * vm.word_size(),
            oop_maps: vm.pointer(address, "CodeBlob::_oop_maps")?,
            compiled: if is_compiled { Some(Compiled::read(vm, address)?) } else { None },
            name,
        })
    }
}

/// Where an `nmethod` keeps its debug information.
struct Sections {
    pc_descriptions: Range<Addr>,
    scopes: Addr,
    oops: Range<Addr>,
    metadata: Addr,
}

impl Sections {
    /// From JDK 23 the `PcDesc`s and scopes are outside the blob, and from JDK 25 the table of metadata too.
    fn outside_blob(vm: &Vm, blob: Addr, immutable: Addr) -> Result<Self> {
        let from = |base: Addr, name| vm.read(blob, name).map(|offset| base + offset);
        let scopes = from(immutable, "nmethod::_scopes_data_offset")?;
        let pc_descriptions = from(immutable, "nmethod::_scopes_pcs_offset")?..scopes;
        let data = from(blob, "CodeBlob::_data_offset")?;
        if let Ok(mutable) = vm.pointer(blob, "CodeBlob::_mutable_data") {
            let oops = data..from(blob, "CodeBlob::_size")?;
            let metadata = from(mutable, "CodeBlob::_relocation_size")?;
            return Ok(Self { pc_descriptions, scopes, oops, metadata });
        }
        let metadata = from(data, "nmethod::_metadata_offset")?;
        Ok(Self { pc_descriptions, scopes, oops: data..metadata, metadata })
    }

    fn inside_blob(vm: &Vm, blob: Addr) -> Result<Self> {
        let at = |name| vm.read(blob, name).map(|offset| blob + offset);
        let scopes = vm
            .pointer(blob, "nmethod::_scopes_data_begin")
            .or_else(|_| at("nmethod::_scopes_data_offset"))?;
        let pc_descriptions = at("nmethod::_scopes_pcs_offset")?..at("nmethod::_dependencies_offset")?;
        let first = at("nmethod::_oops_offset")?;
        Ok(match at("nmethod::_metadata_offset").if_exported()? {
            Some(metadata) => Self { pc_descriptions, scopes, oops: first..metadata, metadata },
            // On JDK 7 methods are objects, and share the table of objects.
            None => Self { pc_descriptions, scopes, oops: first..scopes, metadata: first },
        })
    }
}

impl Compiled {
    fn read(vm: &Vm, blob: Addr) -> Result<Self> {
        let handler = |name: &str, old: &str| -> Result<Addr> {
            if let Ok(address) = vm.pointer(blob, &format!("nmethod::_{name}_begin")) {
                return Ok(address);
            }
            let names =
                format!("nmethod::_{name}_offset|nmethod::_{name}_entry_offset|nmethod::_{old}_offset");
            Ok(blob + vm.structs.field(&names)?.signed(vm.memory(), blob)? as u64)
        };
        let Sections { pc_descriptions, scopes, oops, metadata } =
            match vm.pointer(blob, "nmethod::_immutable_data") {
                Ok(immutable) => Sections::outside_blob(vm, blob, immutable)?,
                Err(_) => Sections::inside_blob(vm, blob)?,
            };
        if pc_descriptions.start > pc_descriptions.end {
            bail!("the compiled method at {blob} is damaged");
        }
        Ok(Self {
            method: vm.pointer(blob, "nmethod::_method")?,
            level: match vm.member(blob, "nmethod::_comp_level").if_exported()? {
                Some(at) => Some(vm.memory().u8(at)?),
                None => None,
            },
            is_osr: vm.structs.field("nmethod::_entry_bci")?.signed(vm.memory(), blob)? >= 0,
            deopt_handlers: [
                handler("deopt_handler", "deoptimize")?,
                handler("deopt_mh_handler", "deoptimize_mh").if_exported()?.unwrap_or_default(),
            ],
            original_pc_offset: vm.read(blob, "nmethod::_orig_pc_offset")?,
            stubs: blob + vm.read(blob, "nmethod::_stub_offset")?,
            pc_descriptions,
            scopes,
            metadata,
            oops,
        })
    }
}

//! The colour of the plain addresses in a compiled method, under generational ZGC (from JDK 21).
//!
//! It is the guard value of the entry barrier (barrierSetNMethod_<cpu>.cpp), which ends the prologue. The
//! barrier is known by its instruction.

use super::zgc_watermark::Colour;
use crate::error::failure;
use crate::target::Arch;
use crate::vm::{Blob, Vm};
use crate::{Addr, Harmless, Result};

/// The most bytes that the barrier takes.
const LONGEST_BARRIER: u64 = 72;
/// `ldr w8, guard`, whose operand counts instructions.
const LDR_MASK: u32 = 0xff00_001f;
const LDR_W8: u32 = 0x1800_0008;
const LDR_OPERAND_SHIFT: u32 = 5;
/// `cmp dword [r15 + N], guard`, whose fourth byte is N.
const CMP_MASK: u32 = 0x00ff_ffff;
const CMP_R15: u32 = 0x007f_8141;

impl Blob {
    pub(in crate::vm) fn colour(&self, vm: &Vm) -> Result<Colour> {
        if vm.references.generational_zgc().is_none() {
            return Ok(None);
        }
        let prologue =
            vm.structs.field("CodeBlob::_frame_complete_offset")?.signed(vm.memory(), self.address)?;
        let guard = guard_before(vm, self.code.start + prologue as u64)
            .ok_or_else(|| failure!("ZGC's colour of the code at {} cannot be found", self.code.start))?;
        Ok(Some(vm.memory().u16(guard)?.into()))
    }
}

fn guard_before(vm: &Vm, end: Addr) -> Option<Addr> {
    let last_instruction = |step: usize, mask: u32, pattern: u32| {
        let mut starts = (4..=LONGEST_BARRIER).step_by(step).map(|back| end - back);
        starts.find(|&at| matches!(vm.memory().u32(at), Ok(bits) if bits & mask == pattern))
    };
    match vm.target.arch {
        Arch::Aarch64 => {
            let load = last_instruction(4, LDR_MASK, LDR_W8)?;
            let distance = (vm.memory().u32(load).guess()? & !LDR_MASK) >> LDR_OPERAND_SHIFT;
            Some(load + 4 * u64::from(distance))
        }
        Arch::X86_64 => Some(last_instruction(1, CMP_MASK, CMP_R15)? + 4),
        // ZGC has no port to it.
        Arch::X86 => None,
    }
}

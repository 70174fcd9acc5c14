//! x86-64 and 32-bit x86.

use super::{Instructions, Port, SignalFrame, untabled};
use crate::stack::Registers;
use crate::target::Memory;
use crate::{Addr, Harmless};

/// The opcode of a call to a 32-bit distance, and the length of that instruction.
const CALL: u8 = 0xe8;
const CALL_LENGTH: usize = 5;
/// `call r10` and the like start with these two.
const REX_B: u8 = 0x41;
const INDIRECT: u8 = 0xff;
const POP_FRAME_POINTER: u8 = 0x5d;
const RET: u8 = 0xc3;
/// `__USER_CS`, `__USER32_CS`, and `__USER_CS` of a 32-bit kernel.
const USER_CODE_SEGMENTS: [u16; 3] = [0x33, 0x23, 0x73];

pub const X86_64: Port = Port {
    slots_added_with_mirror: 1,
    call_wrapper_slot: -6,
    last_sp_is_machine_sp: true,
    frame_pointer_number: 10,
    sender_sp_registers: ["r13", "rbx"],
    return_pc_registers: ["rax", "r13"],
    bytecode_register: "r13",
    exception_pc_register: "rdx",
    link_register: None,
    dwarf_vendor: gimli::Vendor::Default,
    signal_frame: SignalFrame {
        // mov rax, 15; syscall
        return_code: b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05",
        info: 304,
        context: 0,
        first_register: 40,
        registers: &[
            "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx", "rax",
            "rcx", "rsp", "rip", "eflags", "cs",
        ],
        is_user_mode,
    },
    instructions: Some(INSTRUCTIONS),
    follow_untabled: Some(untabled::follow),
};

pub const X86: Port = Port {
    slots_added_with_mirror: 1,
    call_wrapper_slot: 2,
    last_sp_is_machine_sp: true,
    frame_pointer_number: 5,
    sender_sp_registers: ["esi", "ebx"],
    return_pc_registers: ["eax", "esi"],
    bytecode_register: "esi",
    exception_pc_register: "edx",
    link_register: None,
    dwarf_vendor: gimli::Vendor::Default,
    signal_frame: SignalFrame {
        // mov eax, 173; int 0x80
        return_code: b"\xb8\xad\x00\x00\x00\xcd\x80",
        info: 12,
        context: 140,
        first_register: 36,
        registers: &["edi", "esi", "ebp", "esp", "ebx", "edx", "ecx", "eax", "", "", "eip", "cs", "eflags"],
        is_user_mode,
    },
    instructions: Some(INSTRUCTIONS),
    follow_untabled: None,
};

const INSTRUCTIONS: Instructions = Instructions { call_target, follows_call, is_in_epilogue };

fn is_user_mode(registers: &Registers) -> bool {
    registers.get("cs").is_none_or(|segment| USER_CODE_SEGMENTS.contains(&(segment.0 as u16)))
}

fn code_before(memory: &Memory, pc: Addr) -> Option<[u8; CALL_LENGTH]> {
    memory.array(pc - CALL_LENGTH as u64).guess()
}

fn call_target(memory: &Memory, pc: Addr) -> Option<Addr> {
    let [CALL, distance @ ..] = code_before(memory, pc)? else { return None };
    Some(pc + i64::from(i32::from_le_bytes(distance)) as u64)
}

fn follows_call(memory: &Memory, pc: Addr) -> bool {
    matches!(code_before(memory, pc), Some([CALL, ..] | [_, _, REX_B, INDIRECT, _]))
}

/// A method ends with `pop rbp`, perhaps a safepoint poll, and `ret`.
fn is_in_epilogue(memory: &Memory, pc: Addr) -> bool {
    const EPILOGUE: usize = 16;
    let Some(code) = memory.array::<{ 2 * EPILOGUE }>(pc - EPILOGUE as u64).guess() else { return false };
    let Some(pop) = code[..=EPILOGUE].iter().rposition(|&byte| byte == POP_FRAME_POINTER) else {
        return false;
    };
    code[EPILOGUE.max(pop + 1)..(pop + EPILOGUE).max(EPILOGUE + 1)].contains(&RET)
}

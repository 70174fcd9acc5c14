//! aarch64.

use super::{Port, SignalFrame};
use crate::target::Arch;

pub const AARCH64: Port = Port {
    // The mirror, and a slot for the interpreter's own stack pointer.
    slots_added_with_mirror: 2,
    call_wrapper_slot: -8,
    // The operand stack has a register of its own, `esp`.
    last_sp_is_machine_sp: false,
    frame_pointer_number: 58,
    sender_sp_registers: ["x13", "x19"],
    return_pc_registers: ["x30", "x30"],
    bytecode_register: "x22",
    exception_pc_register: "x3",
    link_register: Some("x30"),
    dwarf_vendor: gimli::Vendor::AArch64,
    signal_frame: SignalFrame {
        // mov x8, 139; svc 0
        return_code: b"\x68\x11\x80\xd2\x01\x00\x00\xd4",
        info: 0,
        context: 128,
        first_register: 184,
        registers: Arch::Aarch64.register_names(),
        is_user_mode: |_| true,
    },
    instructions: None,
    follow_untabled: None,
};

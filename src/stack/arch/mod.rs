//! What unwinding needs to know of a processor: one [`Port`] for each.

mod aarch64;
mod untabled;
mod x86;

use super::Registers;
use crate::Addr;
use crate::target::{Arch, Memory, Target};
use crate::vm::{Vm, quirks};

/// The conventions of HotSpot, the C compiler and the kernel on one processor. HotSpot's are in
/// `cpu/*/frame_*.hpp`.
pub struct Port {
    /// The words that JDK 9 added to the fixed part of an interpreted frame.
    pub slots_added_with_mirror: i64,
    /// `entry_frame_call_wrapper_offset`.
    pub call_wrapper_slot: i64,
    /// Whether an interpreted frame's `last_sp` is the machine's stack pointer at its call.
    pub last_sp_is_machine_sp: bool,
    /// The `VMReg` number of the frame pointer.
    pub frame_pointer_number: u64,
    /// Where the interpreter and its adapters keep the caller's stack pointer, likeliest first.
    pub sender_sp_registers: [&'static str; 2],
    /// Where they keep a return address while they move arguments.
    pub return_pc_registers: [&'static str; 2],
    pub bytecode_register: &'static str,
    /// Where compiled code keeps the address that an exception came to, while its handler is looked for.
    pub exception_pc_register: &'static str,
    /// Where a call leaves its return address; `None` if it pushes it.
    pub link_register: Option<&'static str>,
    pub dwarf_vendor: gimli::Vendor,
    pub signal_frame: SignalFrame,
    /// `None` if its compiled code is never looked at.
    pub instructions: Option<Instructions>,
    /// `None` if native code without an unwind table is left to the frame pointer.
    pub follow_untabled: Option<FollowUntabled>,
}

/// The kernel's `rt_sigframe`.
pub struct SignalFrame {
    /// The code that a handler returns to, which calls `rt_sigreturn`.
    pub return_code: &'static [u8],
    /// The offsets of the `siginfo_t` and the `ucontext_t` from the stack pointer with which a handler
    /// returns.
    pub info: u64,
    pub context: u64,
    /// The offset of `registers` in the `ucontext_t`.
    pub first_register: u64,
    pub registers: &'static [&'static str],
    /// Whether saved registers can be those of a program.
    pub is_user_mode: fn(&Registers) -> bool,
}

/// What the instructions near a pc in compiled Java code tell.
pub struct Instructions {
    /// What the call that returns to the pc calls, if it is direct.
    pub call_target: fn(&Memory, Addr) -> Option<Addr>,
    pub follows_call: fn(&Memory, Addr) -> bool,
    /// Whether the method has taken its frame down.
    pub is_in_epilogue: fn(&Memory, Addr) -> bool,
}

/// Finds the caller of a native frame from its instructions. The flag says that the frame is in a call.
pub type FollowUntabled = fn(&Target, &Registers, bool) -> Option<NativeCaller>;

pub enum NativeCaller {
    Frame(Registers),
    /// The frame is the first of its thread.
    ThreadStart,
}

impl Port {
    pub fn of(arch: Arch) -> &'static Self {
        match arch {
            Arch::X86_64 => &x86::X86_64,
            Arch::X86 => &x86::X86,
            Arch::Aarch64 => &aarch64::AARCH64,
        }
    }
}

/// Where things are in an interpreted frame, in words from its frame pointer: `interpreter_frame_*_offset`.
pub struct FrameSlots {
    pub sender_sp: i64,
    pub last_sp: i64,
    pub method: i64,
    pub locals: i64,
    pub bytecode_pointer: i64,
    /// It holds the address of the newest monitor, and the oldest ends at it.
    pub monitor_top: i64,
}

impl FrameSlots {
    pub fn of(vm: &Vm) -> Self {
        let has_mirror = quirks::interpreted_frames_have_a_mirror(vm);
        let added = if has_mirror { Port::of(vm.target.arch).slots_added_with_mirror } else { 0 };
        Self {
            sender_sp: -1,
            last_sp: -2,
            method: -3,
            locals: -6 - added,
            bytecode_pointer: -7 - added,
            monitor_top: -8 - added,
        }
    }
}

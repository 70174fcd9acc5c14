//! Native frames in their places between the Java ones.

use super::{Cursor, Frame, Kind, NativeFrame, Registers, Stacks};
use crate::target::OsThread;
use crate::vm::JavaThread;
use crate::{Addr, Error, Harmless, Text};

pub enum Mixed<'f, 'a> {
    Java(&'f Frame<'a>),
    Native(NativeFrame),
    /// Native frames are missing here, for this reason.
    Lost(Error),
}

impl<'a> Stacks<'a> {
    /// The kernel's record of the VM's `Thread` at `address`, if one is there. They are matched by their stack, since
    /// a container's core that was made from the host has other thread ids than the VM knew.
    pub fn os_thread_at(&self, address: Addr) -> Option<&'a OsThread> {
        const LARGEST_STACK: u64 = 1 << 30;
        let vm = self.java.vm();
        let base = vm.pointer(address, "JavaThread::_stack_base").guess()?;
        let size = vm.read(address, "JavaThread::_stack_size").guess()?;
        let is_stack = size <= LARGEST_STACK && (base.0 | size).is_multiple_of(4096);
        let stack = if is_stack { base - size..base } else { Addr::NULL..Addr::NULL };
        JavaThread { address, stack }.os_thread(vm)
    }

    /// The name of a thread that runs no Java code. The VM's record of it is on no exported list, but its address
    /// is near the bottom of its stack.
    pub fn native_thread_name(&self, thread: &OsThread) -> Text {
        let vm = self.java.vm();
        let frames = Registers::of(vm.target.arch, thread)
            .map(|registers| self.native_frames(registers).0)
            .unwrap_or_default();
        let used = frames
            .first()
            .zip(frames.last())
            .map(|(top, bottom)| (top.sp, (bottom.sp - top.sp).min(1 << 16)));
        let words = used
            .and_then(|(top, length)| vm.memory().pointers(top, length / self.word).guess())
            .unwrap_or_default();
        let is_record = |&word: &Addr| self.os_thread_at(word).is_some_and(|it| it.tid == thread.tid);
        let record = words.into_iter().rev().find(is_record);
        let name = record.and_then(|record| {
            vm.memory().c_string(vm.pointer(record, "NamedThread::_name").guess()?).guess()
        });
        let is_name = |name: &Text| {
            name.as_str().len() > 2 && name.as_str().chars().all(|c| c.is_ascii_graphic() || c == ' ')
        };
        name.filter(is_name).unwrap_or(
            format!("{} thread {}", if record.is_some() { "VM" } else { "native" }, thread.tid).into(),
        )
    }

    /// Where the native code that made a call into Java goes on.
    pub fn native_caller_of(&self, frame: &Frame<'a>) -> Option<Cursor> {
        let link = match frame.kind {
            Kind::Entry { wrapper: Some(_), .. } => frame.at.fp,
            Kind::Entry { .. } => {
                // An upcall's stub keeps a frame pointer, but compiled code above it may not have passed it on.
                let is_link = |&link: &Addr| {
                    let library =
                        self.load(link, 1).guess().and_then(|pc| self.java.vm().target.library_at(pc));
                    library.is_some() && link > frame.at.sp
                };
                Some(frame.at.fp).filter(is_link)?
            }
            _ => return None,
        };
        Some(Cursor {
            pc: self.load(link, 1).guess()?,
            sp: self.at(link, 2),
            fp: self.load(link, 0).guess()?,
        })
    }

    /// `frames` with the native frames above them, from `registers`, and those below each call into Java.
    pub fn mixed<'f>(&self, registers: Option<Registers>, frames: &'f [Frame<'a>]) -> Vec<Mixed<'f, 'a>> {
        let mut mixed = Vec::new();
        if let Some(registers) = registers {
            self.add_native(registers, false, &mut mixed);
        }
        for frame in frames {
            mixed.push(Mixed::Java(frame));
            if let Some(caller) = self.native_caller_of(frame) {
                let registers = Registers::unknown(self.java.vm().target.arch).with_frame(caller);
                self.add_native(registers, true, &mut mixed);
            }
        }
        mixed
    }

    fn add_native(&self, registers: Registers, is_return: bool, mixed: &mut Vec<Mixed<'_, 'a>>) {
        let (mut frames, end) = self.native_frames(registers);
        if let Some(first) = frames.first_mut() {
            first.is_return = is_return;
        }
        mixed.extend(frames.into_iter().map(Mixed::Native));
        if let Err(cause) = end {
            mixed.push(Mixed::Lost(cause));
        }
    }
}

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
    /// The kernel's record of the VM's `Thread` at `address`, if one is there. They are matched by their
    /// stack, since a container's core that was made from the host has other thread ids than the VM knew.
    pub fn os_thread_at(&self, address: Addr) -> Option<&'a OsThread> {
        const PAGE: u64 = 4096;
        const LARGEST_STACK: u64 = 1 << 30;
        let vm = self.java.vm();
        let base = vm.pointer(address, "JavaThread::_stack_base").guess()?;
        let size = vm.read(address, "JavaThread::_stack_size").guess()?;
        let is_stack = size <= LARGEST_STACK && (base.0 | size).is_multiple_of(PAGE);
        let stack = if is_stack { base - size..base } else { Addr::NULL..Addr::NULL };
        JavaThread { address, stack }.os_thread(vm)
    }

    /// The name of a thread that runs no Java code.
    pub fn native_thread_name(&self, thread: &OsThread) -> Text {
        let vm = self.java.vm();
        let Some(record) = self.vm_thread_of(thread) else {
            return format!("native thread {}", thread.tid).into();
        };
        if let Some(name) = vm.pointer(record, "NamedThread::_name").guess()
            && let Some(name) = vm.memory().c_string(name).guess()
            && name.as_str().len() > 2
            && name.as_str().chars().all(|c| c.is_ascii_graphic() || c == ' ')
        {
            return name;
        }
        format!("VM thread {}", thread.tid).into()
    }

    /// The VM's `Thread` for a thread that runs no Java code. It is on no exported list, but its address is
    /// near the bottom of its stack.
    fn vm_thread_of(&self, thread: &OsThread) -> Option<Addr> {
        const SEARCHED: u64 = 1 << 16;
        let vm = self.java.vm();
        let (frames, _) = self.native_frames(Registers::of(vm.target.arch, thread)?);
        let top = frames.first()?.sp;
        let length = (frames.last()?.sp - top).min(SEARCHED);
        let words = vm.memory().pointers(top, length / self.word).guess()?;
        words.into_iter().rev().find(|&word| self.os_thread_at(word).is_some_and(|it| it.tid == thread.tid))
    }

    /// Where the native code that made a call into Java goes on.
    pub fn native_caller_of(&self, frame: &Frame<'a>) -> Option<Cursor> {
        let link = match frame.kind {
            Kind::Entry { wrapper: Some(_), .. } => frame.at.fp,
            Kind::Entry { .. } => {
                // An upcall's stub keeps a frame pointer, but compiled code above it may not have passed it
                // on.
                let link = frame.at.fp;
                let returns_to_library =
                    self.java.vm().target.library_at(self.load(link, 1).guess()?).is_some();
                if !returns_to_library || link <= frame.at.sp {
                    return None;
                }
                link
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

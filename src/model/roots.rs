//! What keeps objects alive from outside the heap.

use super::{Object, Via};
use crate::{Addr, Result};

#[derive(Clone, Copy)]
pub struct Root {
    pub object: Addr,
    pub origin: Origin,
}

/// Threads are indexes into the mounted ones, as [`Image::threads`](super::Image::threads) lists them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A static field of a class that is never unloaded: the class's index, and the field's in it.
    Static {
        class: u32,
        field: u32,
    },
    Thread,
    VirtualThread,
    /// The index of one of the VM's sets of handles.
    Storage(u32),
    /// A class that is never unloaded, and the class loaders and constants of such classes.
    Class,
    Frame {
        thread: u32,
        frame: u32,
        /// Nothing says what its slot holds, so this may be a stale word or a number.
        is_guess: bool,
    },
    JniLocal {
        thread: u32,
    },
    /// The VM holds it for a thread, as it does an exception that is being thrown.
    ThreadState {
        thread: u32,
    },
    /// A register, or a word of a stack outside the frames that are known. It is always a guess.
    Word {
        thread: u32,
    },
}

impl Origin {
    /// A guess is a root of last resort: it holds only what no other root reaches.
    pub fn is_guess(self) -> bool {
        matches!(self, Self::Frame { is_guess: true, .. } | Self::Word { .. })
    }

    /// Whether it goes away when the running methods return.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Self::Frame { .. } | Self::JniLocal { .. } | Self::ThreadState { .. } | Self::Word { .. }
        )
    }

    /// Roots are listed in this order, the most telling first.
    pub fn rank(self) -> u8 {
        match self {
            Self::Static { .. } => 0,
            Self::Thread | Self::VirtualThread => 1,
            Self::Class => 2,
            Self::Storage(_) => 3,
            Self::Frame { is_guess: false, .. } | Self::JniLocal { .. } => 4,
            Self::ThreadState { .. } => 5,
            Self::Frame { is_guess: true, .. } => 6,
            Self::Word { .. } => 7,
        }
    }
}

/// The names that only an image can give.
pub trait RootNames {
    /// As in "JNI global reference".
    fn storage(&self, index: u32) -> String;

    /// As in "virtual thread worker-1".
    fn thread(&self, index: u32) -> String;

    /// What `target` is to a frame, as in "local `order` in Shop.checkout".
    fn local(&self, thread: u32, frame: u32, target: Addr) -> String;

    /// The same for the frames in a stack chunk.
    fn in_chunk(&self, chunk: Object<'_>, target: Addr) -> Result<Via>;

    /// Whether the VM keeps objects alive for as long as this one lives.
    fn holds_for(&self, holder: Addr) -> bool;
}

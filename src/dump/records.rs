//! The rows of a [`Dump`](super::Dump)'s answers.

use crate::layout::Mark;
use crate::model::{Object, Status};
use crate::{Addr, Text};

/// Rows, and why they may be incomplete.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer<T> {
    /// What could be read.
    pub rows: Vec<T>,
    /// Empty if the answer is exact. Otherwise the program would exit with status 3.
    pub problems: Vec<String>,
}

/// The objects of one class.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClassCount {
    /// As `Class.getName` spells it.
    pub class: Text,
    /// How many there are.
    pub instances: u64,
    /// What they take themselves.
    pub bytes: u64,
}

/// An entry of the StringTable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InternedString {
    /// Its `java.lang.String`.
    pub address: Addr,
    /// What it says.
    pub text: Text,
}

/// A Java thread, and where it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadTrace<'a> {
    /// A virtual thread that has no name is `VirtualThread[#ID]`.
    pub name: Text,
    /// Its `java.lang.Thread`; none while a native thread attaches.
    pub object: Option<Object<'a>>,
    /// Whether it is a virtual thread.
    pub is_virtual: bool,
    /// What it is doing.
    pub status: Status,
    /// Innermost first, with those that the compiler has inlined.
    pub calls: Vec<TracedCall>,
}

/// A line of a stack trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TracedCall {
    /// The class that declares the method, as `Class.getName` spells it.
    pub class: Text,
    /// The method, file and line, as a stack trace spells them.
    pub place: String,
    /// Where in the method it is, if that is known.
    pub bytecode_index: Option<u32>,
}

/// An object's header.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Header {
    /// The mark word as it is in the object.
    pub mark: Mark,
    /// The word that holds the hash and the age: the mark itself, or the one that a lock has displaced.
    /// `None` while neither can be known.
    pub original: Option<Mark>,
}

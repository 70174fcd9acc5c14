//! The parts into which a collector divides the heap.

use super::collectors::Adapter;
use crate::error::bail;
use crate::vm::Vm;
use crate::{Addr, Result};
use serde::Serialize;
use std::ops::Range;

/// A generation's space, a region or a page.
#[derive(Clone, Debug, Serialize)]
pub struct Space {
    /// That of its role, for display.
    pub name: &'static str,
    #[serde(skip)]
    pub role: Role,
    pub bottom: Addr,
    /// Where its objects end.
    pub top: Addr,
    pub end: Addr,
    #[serde(skip)]
    pub contents: Contents,
    /// A small number that all spaces of one role share.
    #[serde(skip)]
    pub kind: usize,
    /// A concurrent collector is moving its objects out.
    #[serde(skip)]
    pub is_evacuating: bool,
    /// Below this, only the objects in the collector's bitmap are alive: G1's TAMS or parsable bottom.
    #[serde(skip)]
    pub(super) marked_below: Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Objects from bottom to top.
    Objects,
    /// Objects and the free chunks of CMS.
    FreeList,
    /// One object, which may run on into `Continuation` spaces.
    Single,
    Continuation,
    Nothing,
}

/// What the collector uses a space for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Eden,
    From,
    To,
    Survivor,
    Old,
    /// JDK 7's permanent generation.
    Perm,
    Humongous,
    /// G1's regions that hold the objects of the CDS archive.
    Archive,
    Free,
    // Shenandoah's.
    Regular,
    Pinned,
    CollectionSet,
    Trash,
    // ZGC's.
    Small,
    Medium,
    Large,
    /// Epsilon's only space.
    Heap,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Eden => "eden",
            Self::From => "from",
            Self::To => "to",
            Self::Survivor => "survivor",
            Self::Old => "old",
            Self::Perm => "perm",
            Self::Humongous => "humongous",
            Self::Archive => "archive",
            Self::Free => "free",
            Self::Regular => "regular",
            Self::Pinned => "pinned",
            Self::CollectionSet => "collection set",
            Self::Trash => "trash",
            Self::Small => "small",
            Self::Medium => "medium",
            Self::Large => "large",
            Self::Heap => "heap",
        }
    }
}

impl Space {
    /// No collector has more roles for its spaces.
    pub const KINDS: usize = 8;

    pub fn new(role: Role, [bottom, top, end]: [Addr; 3], contents: Contents) -> Self {
        Self {
            name: role.name(),
            role,
            bottom,
            top,
            end,
            contents,
            kind: 0,
            is_evacuating: false,
            marked_below: bottom,
        }
    }

    pub fn used(&self) -> u64 {
        if self.contents == Contents::Nothing { 0 } else { self.top.min(self.end) - self.bottom }
    }

    /// The spaces of the JVM's collector, in address order.
    pub fn list(vm: &Vm) -> Result<Vec<Self>> {
        Ok(Division::read(vm)?.spaces)
    }
}

/// How the heap is divided.
#[derive(Default)]
pub(super) struct Division {
    pub spaces: Vec<Space>,
    /// Stretches in the spaces that hold no objects.
    pub holes: Vec<Range<Addr>>,
}

impl From<Vec<Space>> for Division {
    fn from(spaces: Vec<Space>) -> Self {
        Self { spaces, holes: Vec::new() }
    }
}

impl Division {
    /// With its spaces checked, and in address order.
    pub fn read(vm: &Vm) -> Result<Self> {
        let mut division = (Adapter::of(vm).division)(vm)?;
        division.spaces.sort_by_key(|space| space.bottom);
        let heap = vm.heap_range()?;
        let mut roles = Vec::new();
        for space in &mut division.spaces {
            let Space { name, role, bottom, top, end, .. } = *space;
            if bottom < heap.start || bottom > top.min(end) || top.max(end) > heap.end {
                bail!("the JVM's record of its heap is damaged: {name} has bounds {bottom}, {top}, {end}");
            }
            space.kind = roles.iter().position(|&known| known == role).unwrap_or(roles.len());
            if space.kind == roles.len() {
                roles.push(role);
            }
        }
        Ok(division)
    }
}

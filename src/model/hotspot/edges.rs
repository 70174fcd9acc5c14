//! The references in an object.

use super::Roots;
use crate::error::{Fault, failure};
use crate::heap::{Found, Heap, Rules};
use crate::layout::{BasicType, Shape};
use crate::model::references::{Hold, REFERENCE};
use crate::model::{Reference, References, Sources, Strength};
use crate::oops::{Java, Object};
use crate::stack::Stacks;
use crate::vm::{Class, Vm};
use crate::{Addr, Error, Result};
use std::sync::OnceLock;

/// A large array is read this many bytes at a time.
const PIECE: u64 = 64 << 10;

/// How far ahead objects are prefetched.
const LOOKAHEAD: usize = 16;

pub(super) enum Edge {
    /// The bits in a field or an element.
    Stored(u64),
    /// What an object keeps alive in another way.
    Implied(Addr),
}

/// Where the objects of one class keep references.
#[derive(Default)]
struct Plan {
    offsets: Box<[u32]>,
    /// The offset of element 0 in an array of references.
    elements: Option<u64>,
    /// In a `Reference`, how it holds the referent, which is at the first offset.
    referent: Option<Referent>,
    /// Its mirror, if its objects keep it from being unloaded.
    mirror: Addr,
    /// It is a mirror, a class loader or a stack chunk.
    has_more: bool,
}

pub struct Edges<'a> {
    heap: Heap<'a>,
    java: Java<'a>,
    roots: &'a Roots,
    pub(super) rules: Rules,
    plans: Vec<OnceLock<Result<Plan>>>,
    stacks: OnceLock<Result<Stacks<'a>>>,
}

/// A [`Hold`], with the offset that it needs.
#[derive(Clone, Copy)]
enum Referent {
    Weak,
    Final { next: u64 },
}

impl Referent {
    fn of(java: Java<'_>, class: Class<'_>) -> Result<Option<Self>> {
        let Some(reference) = class.ancestry().find(|it| it.is(REFERENCE)) else { return Ok(None) };
        Ok(match Hold::of(java.model_of(class)) {
            Some(Hold::OnceInactive) => Some(Self::Final { next: reference.field("next")?.offset }),
            Some(Hold::Weak) => Some(Self::Weak),
            None => None,
        })
    }

    fn is_strong(self, vm: &Vm, reference: Addr) -> Result<bool, Fault> {
        match self {
            Self::Weak => Ok(false),
            Self::Final { next } => Ok(!vm.references.field(vm.memory(), reference + next)?.is_null()),
        }
    }
}

impl<'a> Edges<'a> {
    pub fn new(heap: Heap<'a>, roots: &'a Roots) -> Self {
        let java = heap.java;
        Self {
            heap,
            java,
            roots,
            rules: Rules::new(java),
            plans: java.classes.iter().map(|_| OnceLock::new()).collect(),
            stacks: OnceLock::new(),
        }
    }

    #[cold]
    fn plan(&self, index: u32) -> Result<Plan> {
        let class = self.java.classes.by_index(index);
        let mirror = self.roots.mirrors.get(index as usize).copied().unwrap_or_default();
        if let Shape::Array(array) = class.shape() {
            return Ok(Plan {
                elements: (array.element == BasicType::Reference).then(|| array.offset_of(0)),
                mirror,
                ..Plan::default()
            });
        }
        let fields = class.instance_fields()?;
        let is_referent = |(owner, field): &&(Class<'_>, &crate::vm::JavaField)| {
            field.name.as_str() == "referent" && owner.is(REFERENCE)
        };
        let referent = fields.iter().find(is_referent).map(|(_, field)| field.offset as u32);
        let offsets = fields
            .iter()
            .filter(|(_, field)| field.kind == BasicType::Reference)
            .map(|(_, field)| field.offset as u32);
        let has_more = self.java.is_mirror(class)
            || self.java.is_stack_chunk(class)
            || class.extends("java/lang/ClassLoader");
        Ok(Plan {
            offsets: referent.into_iter().chain(offsets.filter(|&offset| Some(offset) != referent)).collect(),
            elements: None,
            referent: Referent::of(self.java, class)?.filter(|_| referent.is_some()),
            mirror,
            has_more,
        })
    }

    #[inline(always)]
    pub fn of_found(&self, object: &Found<'_>, strength: Strength, visit: impl FnMut(Addr)) -> Result<()> {
        self.decoded(object.address, object.class, object.bytes, strength, visit)
    }

    /// The same for an object that no walk has read.
    #[inline(always)]
    fn at(&self, address: Addr, strength: Strength, visit: impl FnMut(Addr)) -> Result<()> {
        let bytes = self.java.vm().memory().lend(address).unwrap_or_default();
        let class = match self.rules.measure::<false>(bytes, 0) {
            Some((class, _)) => Some(class),
            None => self.java.classes.loaded_at(self.java.class_address(address)?).and_then(Class::index),
        };
        let Some(class) = class else { return Ok(()) };
        self.decoded(address, class, bytes, strength, visit)
    }

    /// Gives each reference that is not null. `bytes` is as much of the object as is at hand.
    #[inline(always)]
    fn decoded(
        &self,
        address: Addr,
        class: u32,
        bytes: &[u8],
        strength: Strength,
        mut visit: impl FnMut(Addr),
    ) -> Result<()> {
        let vm = self.java.vm();
        let mut lost = Ok(());
        self.undecoded(
            address,
            class,
            bytes,
            strength,
            #[inline(always)]
            |edge| match edge {
                Edge::Stored(0) => {}
                Edge::Stored(stored) => match vm.references.decode(vm.memory(), stored) {
                    Ok(Addr::NULL) => {}
                    Ok(target) => visit(target),
                    Err(fault) => lost = lost.and(fault.unless_stale::<()>().map(drop)),
                },
                Edge::Implied(target) => visit(target),
            },
        )?;
        Ok(lost?)
    }

    #[inline(always)]
    pub(super) fn undecoded(
        &self,
        address: Addr,
        class: u32,
        bytes: &[u8],
        strength: Strength,
        mut visit: impl FnMut(Edge),
    ) -> Result<()> {
        let plan =
            self.plans[class as usize].get_or_init(|| self.plan(class)).as_ref().map_err(Clone::clone)?;
        let vm = self.java.vm();
        let size = self.java.vm().references.size;
        let skips_referent = match plan.referent {
            Some(referent) if strength == Strength::Strong => !referent.is_strong(vm, address)?,
            _ => false,
        };
        for &offset in &plan.offsets[usize::from(skips_referent)..] {
            visit(Edge::Stored(vm.memory().uint_in(bytes, address, offset.into(), size)?));
        }
        if let Some(first) = plan.elements {
            let end = first + vm.memory().uint_in(bytes, address, vm.format.size(), 4)? * size;
            let mut visit_all = |slots: &[u8]| match size {
                4 => slots
                    .as_chunks()
                    .0
                    .iter()
                    .for_each(|&slot| visit(Edge::Stored(u32::from_le_bytes(slot).into()))),
                _ => {
                    slots.as_chunks().0.iter().for_each(|&slot| visit(Edge::Stored(u64::from_le_bytes(slot))))
                }
            };
            match bytes.get(first as usize..end as usize) {
                Some(slots) => visit_all(slots),
                None => {
                    for at in (first..end).step_by(PIECE as usize) {
                        visit_all(&vm.memory().bytes(address + at, PIECE.min(end - at))?);
                    }
                }
            }
        }
        if !plan.mirror.is_null() {
            visit(Edge::Implied(plan.mirror));
        }
        if plan.has_more {
            let object = Object { java: self.java, class: self.java.classes.by_index(class), address };
            self.more(object, &mut |target| visit(Edge::Implied(target)))?;
        }
        Ok(())
    }

    #[cold]
    fn more(&self, object: Object<'a>, visit: &mut dyn FnMut(Addr)) -> Result<()> {
        let mut visit = |address: Addr| {
            if !address.is_null() {
                visit(address);
            }
        };
        self.roots.held_for.get(&object.address).into_iter().flatten().copied().for_each(&mut visit);
        // The statics of other classes are roots.
        let can_unload = |class: &Class<'_>| {
            class.index().and_then(|it| self.roots.mirrors.get(it as usize)) == Some(&object.address)
        };
        if let Some(class) = object.mirrored()?.filter(can_unload) {
            for field in class.declared_fields()?.iter().filter(|field| field.is_static) {
                if let Some(target) = object.read(field)?.reference() {
                    visit(target);
                }
            }
        }
        let Some(chunk) = object.chunk()? else { return Ok(()) };
        if self.roots.changing_chunks.contains(&object.address) {
            return Ok(());
        }
        chunk.lock_stack()?.into_iter().for_each(&mut visit);
        if chunk.has_bitmap {
            return Ok(chunk.marked_references(visit)?);
        }
        let stacks = self.stacks.get_or_init(|| Stacks::new(self.java)).as_ref().map_err(Clone::clone)?;
        let mut frames = Vec::new();
        let mut outcome = stacks.chunk_frames(&chunk, &mut frames);
        let mut visit = |word| {
            if self.heap.looks_like_object(word) {
                visit(word);
            }
        };
        for frame in &frames {
            outcome = outcome.and(stacks.references(frame, &mut visit));
        }
        outcome.map_err(|cause| {
            failure!("some locals in the stack chunk at {} are missing: {cause}", object.address)
        })
    }
}

impl References for Edges<'_> {
    fn each(
        &self,
        sources: Sources<'_>,
        strength: Strength,
        visit: &mut dyn FnMut(&[Reference]),
    ) -> Vec<(Addr, Error)> {
        let mut run = crate::model::references::Run::new(visit);
        let mut unread = Vec::new();
        let mut note = |address, outcome: Result<()>| {
            if let Err(cause) = outcome {
                unread.push((address, cause));
            }
        };
        match sources {
            Sources::Walked(batch) => {
                for (source, object) in (0..).zip(batch.iter()) {
                    note(object.address, self.of_found(&object, strength, |target| run.push(source, target)));
                }
            }
            Sources::One(object) => {
                note(object.address, self.of_found(&object, strength, |target| run.push(0, target)));
            }
            Sources::At(addresses) => {
                let prefetch = |&address: &Addr| _ = self.java.vm().memory().prefetch_pair(address);
                addresses.iter().take(LOOKAHEAD).for_each(prefetch);
                for (source, &address) in (0..).zip(addresses) {
                    if let Some(later) = addresses.get(source as usize + LOOKAHEAD) {
                        prefetch(later);
                    }
                    note(address, self.at(address, strength, |target| run.push(source, target)));
                }
            }
        }
        run.flush();
        unread
    }
}

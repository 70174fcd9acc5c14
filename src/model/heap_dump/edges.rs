//! A dump's references and roots, by the same rules as a JVM's.

use super::HeapDump;
use crate::error::failure;
use crate::hprof::{Part, Reader, RootKind};
use crate::layout::BasicType;
use crate::model::references::{Hold, Run};
use crate::model::{
    Class, ClassKind, Field, Objects, Origin, Reference, References, Root, Sources, Strength,
};
use crate::target::prefetch;
use crate::{Addr, Error, Result};
use rustc_hash::FxHashMap;

const LOOKAHEAD: usize = 16;
/// The numbers of the two sets of handles that a dump tells apart.
pub const JNI_GLOBALS: u32 = 0;
const OTHER_HANDLES: u32 = 1;

/// Where the objects of one class keep references, counted back from the end of their record.
#[derive(Default)]
struct Plan {
    offsets: Vec<usize>,
    /// In a `Reference`, its referent. A `FinalReference` holds that once its `next` is set.
    referent: Option<usize>,
    next: Option<usize>,
    /// Its mirror, if its objects keep it from being unloaded.
    mirror: Addr,
    is_loader: bool,
}

pub struct Edges<'a> {
    dump: &'a HeapDump,
    plans: Vec<Plan>,
    /// The mirrors of each loader that can be unloaded.
    defined: FxHashMap<Addr, Vec<Addr>>,
}

fn can_unload(class: Class<'_>) -> Result<bool> {
    Ok(!class.objects.is_built_in_loader(class.loader()?)?)
}

impl<'a> Edges<'a> {
    pub fn new(dump: &'a HeapDump) -> Result<Self> {
        let objects: &dyn Objects = dump;
        let mut edges = Self { dump, plans: Vec::new(), defined: FxHashMap::default() };
        for class in objects.classes() {
            let mut plan = Plan { is_loader: class.extends("java/lang/ClassLoader"), ..Plan::default() };
            let hold = Hold::of(class);
            for (owner, field) in class
                .instance_fields()?
                .into_iter()
                .rev()
                .filter(|(_, field)| field.kind == BasicType::Reference)
            {
                let offset = field.offset as usize;
                match field.name.as_str() {
                    _ if class.kind() == ClassKind::Mirror => continue,
                    "referent" if owner.is("java/lang/ref/Reference") => {
                        plan.referent = Some(offset);
                        continue;
                    }
                    "next" if owner.is("java/lang/ref/Reference") && hold == Some(Hold::OnceInactive) => {
                        plan.next = Some(offset)
                    }
                    _ => {}
                }
                plan.offsets.push(offset);
            }
            if can_unload(class)? {
                plan.mirror = class.mirror()?;
                edges.defined.entry(class.loader()?).or_default().push(plan.mirror);
            }
            edges.plans.push(plan);
        }
        Ok(edges)
    }

    #[inline(always)]
    fn of(
        &self,
        address: Addr,
        class: Option<u32>,
        strength: Strength,
        mut visit: impl FnMut(Addr),
    ) -> Result<()> {
        let dump = self.dump;
        let part = dump.part(address)?;
        let Some(class) = class.or_else(|| dump.class_of_part(part)) else { return Ok(()) };
        let plan = &self.plans[class as usize];
        let mut visit = |target: Addr| {
            if !target.is_null() {
                visit(target);
            }
        };
        match part {
            Part::Instance { fields, .. } => {
                let reader = Reader { bytes: fields, ..dump.reader() };
                let read = |offset: usize| {
                    reader
                        .id(fields.len().wrapping_sub(offset))
                        .ok_or_else(|| failure!("the record of {address} is too short"))
                };
                if let Some(referent) = plan.referent
                    && (strength == Strength::Any
                        || plan.next.map(read).transpose()?.is_some_and(|next| !next.is_null()))
                {
                    visit(read(referent)?);
                }
                for &offset in &plan.offsets {
                    visit(read(offset)?);
                }
                if plan.is_loader {
                    self.defined.get(&address).into_iter().flatten().copied().for_each(&mut visit);
                }
            }
            Part::Array { element: BasicType::Reference, elements, .. } => {
                let reader = Reader { bytes: elements, ..dump.reader() };
                (0..elements.len())
                    .step_by(reader.id_size)
                    .filter_map(|at| reader.id(at))
                    .for_each(&mut visit);
            }
            Part::Class { id } => {
                let Some(&own) = dump.classes.by_id.get(&id) else { return Ok(()) };
                let class = &dump.classes.all[own as usize];
                class.held.into_iter().for_each(&mut visit);
                // The statics of other classes are roots.
                let is_edge =
                    |field: &&Field| field.is_injected || !self.plans[own as usize].mirror.is_null();
                for field in class
                    .fields
                    .iter()
                    .filter(|field| field.is_static && field.kind == BasicType::Reference)
                    .filter(is_edge)
                {
                    visit(dump.reader().id(field.offset as usize).unwrap_or_default());
                }
            }
            Part::Array { .. } | Part::Root { .. } => {}
        }
        visit(plan.mirror);
        Ok(())
    }
}

impl References for Edges<'_> {
    fn each(
        &self,
        sources: Sources<'_>,
        strength: Strength,
        visit: &mut dyn FnMut(&[Reference]),
    ) -> Vec<(Addr, Error)> {
        let mut run = Run::new(visit);
        let mut unread = Vec::new();
        for source in 0..sources.count() as u32 {
            let class = match sources {
                Sources::Walked(batch) => Some(batch.entries[source as usize].class),
                Sources::One(found) => Some(found.class),
                Sources::At(addresses) => {
                    if let Some(offset) = addresses
                        .get(source as usize + LOOKAHEAD)
                        .and_then(|&later| self.dump.index().offset_of(later))
                    {
                        prefetch(&self.dump.image[offset]);
                    }
                    None
                }
            };
            let address = sources.address(source);
            // A reference may name an object that the dump lacks.
            if let Err(cause) = self.of(address, class, strength, |target| run.push(source, target))
                && self.dump.index().has(address)
            {
                unread.push((address, cause));
            }
        }
        run.flush();
        unread
    }
}

pub fn roots(dump: &HeapDump) -> Result<Vec<Root>> {
    let objects: &dyn Objects = dump;
    let mut roots = Vec::new();
    for (index, class) in (0..).zip(objects.classes()) {
        if class.mirror()?.is_null() || can_unload(class)? {
            continue;
        }
        roots.push(Root { object: class.mirror()?, origin: Origin::Class });
        for (place, field) in
            (0..).zip(class.declared_fields()?).filter(|(_, field)| field.is_static && !field.is_injected)
        {
            if let Some(object) = dump.read(class.mirror()?, field)?.reference() {
                roots.push(Root { object, origin: Origin::Static { class: index, field: place } });
            }
        }
    }
    let threads = super::threads::ThreadList::new(dump);
    for &(object, kind) in dump.survey.roots.iter().filter(|(object, _)| dump.index().has(*object)) {
        let origin = match kind {
            RootKind::JniGlobal => Origin::Storage(JNI_GLOBALS),
            RootKind::JniLocal { thread } if let Some(thread) = threads.index_of(thread) => {
                Origin::JniLocal { thread }
            }
            RootKind::Frame { thread, depth } if let Some(thread) = threads.index_of(thread) => {
                Origin::Frame { thread, frame: depth, is_guess: false }
            }
            RootKind::Thread { .. } => Origin::Thread,
            RootKind::Class => Origin::Class,
            _ => Origin::Storage(OTHER_HANDLES),
        };
        roots.push(Root { object, origin });
    }
    roots.sort_by_key(|root| root.origin.rank());
    Ok(roots)
}

//! The model of a HotSpot process or core.

mod edges;
mod initialization;
mod names;
mod objects;
pub mod owners;
mod roots;
mod thread_list;
mod thread_roots;
pub mod threads;
mod trace;

pub use edges::Edges;
pub use roots::Roots;
pub use thread_list::ThreadList;
pub use trace::reachable;

use super::{
    Among, Image, Job, ObjectSet, Objects, Origin, References, Root, RootNames, Strength, ThreadScope,
    Threads,
};
use crate::error::cached;
use crate::heap::{Gap, Heap, Map, Space};
use crate::model::{Backtraces, MetaspaceUse};
use crate::oops::Jvm;
use crate::{Addr, Harmless, Memo, Progress, Result};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

/// A JVM that holds still, with what has been learnt of its heap.
pub struct HotSpot {
    pub jvm: Jvm,
    map: OnceLock<Map>,
    roots: Memo<Roots>,
    traced: Memo<ObjectSet>,
    live: Memo<ObjectSet>,
}

impl HotSpot {
    pub fn new(jvm: Jvm) -> Self {
        Self {
            jvm,
            map: OnceLock::new(),
            roots: Memo::default(),
            traced: Memo::default(),
            live: Memo::default(),
        }
    }

    pub fn heap(&self) -> Result<Heap<'_>> {
        Ok(Heap { java: self.jvm.java()?, map: cached(&self.map, || Map::read(&self.jvm))? })
    }

    /// The roots that need no walk of the heap, and what else the VM holds.
    pub fn vm_roots(&self) -> Result<&Roots> {
        self.roots.get_or_make(self.jvm.problems(), || Roots::find(&self.heap()?))
    }

    /// The objects of a heap that cannot be parsed.
    fn traced(&self, progress: &dyn Progress) -> Result<&ObjectSet> {
        self.traced.get_or_make(self.jvm.problems(), || {
            let heap = self.heap()?;
            let roots = self.vm_roots()?;
            heap.judge_trace(|| reachable(&heap, roots, Strength::Any, progress))
        })
    }
}

impl Image for HotSpot {
    fn objects(&self) -> Result<&dyn Objects> {
        Ok(self.jvm.java()?.model())
    }

    fn empty_set(&self) -> Result<ObjectSet> {
        Ok(ObjectSet::new(self.heap()?.map, self.jvm.format.alignment))
    }

    fn spaces(&self) -> Result<&[Space]> {
        Ok(&self.heap()?.map.spaces)
    }

    fn walk<'j>(
        &self,
        among: Among<'_>,
        progress: &dyn Progress,
        make: &(dyn Fn() -> Box<dyn Job + 'j> + Sync),
        consume: &mut dyn FnMut(Box<dyn Job + 'j>) -> Result<()>,
    ) -> Result<Vec<Gap>> {
        let heap = self.heap()?;
        let only = match among {
            Among::Only(objects) => Some(objects),
            _ if heap.unparsable.is_some() => Some(self.traced(progress)?),
            _ => None,
        };
        let within = if let Among::Within(runs) = among { Some(runs) } else { None };
        progress.begin("Walking the heap", heap.used());
        heap.walk(only, within, make, |job, bytes| {
            progress.advance(bytes);
            consume(job)
        })
    }

    fn references(&self) -> Result<Box<dyn References + '_>> {
        Ok(Box::new(Edges::new(self.heap()?, self.vm_roots()?)))
    }

    fn roots(&self, scope: ThreadScope, progress: &dyn Progress) -> Result<Vec<Root>> {
        let mut roots = self.vm_roots()?.strong.clone();
        if scope == ThreadScope::All {
            let parked = threads::unmounted(self, progress)?.into_iter().filter_map(|thread| thread.object);
            roots.extend(parked.map(|thread| Root { object: thread.address, origin: Origin::VirtualThread }));
            roots.sort_by_key(|root| root.origin.rank());
        }
        Ok(roots)
    }

    fn metaspace_by_loader(&self) -> Result<Option<FxHashMap<Addr, MetaspaceUse>>> {
        let vm = &self.jvm;
        let Some(field) = vm.structs.field("ClassLoaderData::_class_loader").if_exported()? else {
            return Ok(None);
        };
        let Some(metaspace) = vm.metaspace().if_exported()? else { return Ok(None) };
        let mut uses = FxHashMap::<_, MetaspaceUse>::default();
        for chunk in metaspace.chunks {
            let own = uses.entry(vm.object_in(chunk.data, field)?).or_default();
            let size = chunk.range.end - chunk.range.start;
            if vm.classes()?.is_for_one_class(chunk.data)? {
                own.of_hidden_classes += size;
            } else {
                own.chunks += size;
                own.blocks += chunk.used;
            }
        }
        Ok(Some(uses))
    }

    fn backtraces(&self) -> Result<Box<dyn Backtraces + '_>> {
        let java = self.jvm.java()?;
        Ok(Box::new(super::backtraces::Reader::new(move |site| names::trace_line(java, site))))
    }

    fn reachable(&self, progress: &dyn Progress) -> Result<&ObjectSet> {
        let trace = || reachable(&self.heap()?, self.vm_roots()?, Strength::Strong, progress);
        self.live.get_or_make(self.jvm.problems(), trace)
    }

    fn root_names(&self) -> Result<Box<dyn RootNames + '_>> {
        Ok(Box::new(names::Names::new(self.jvm.java()?, self.vm_roots()?)?))
    }

    fn threads(&self, scope: ThreadScope, progress: &dyn Progress) -> Result<Box<dyn Threads + '_>> {
        Ok(Box::new(ThreadList::new(self, scope, progress)?))
    }
}

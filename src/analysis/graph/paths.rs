//! Shortest strong paths from the roots, and the holders on them.

use super::naming::Namer;
use super::{Graph, Locals};
use crate::model::{Class, ClassKind, Image, Object, Via};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;

/// What stands in place of a referrer: otherwise it is the referrer's number plus `FIRST_REFERRER`.
pub(super) const UNREACHED: u32 = 0;
pub(super) const ROOT: u32 = 1;
pub(super) const FIRST_REFERRER: u32 = 2;

pub const THREAD_LOCAL_ENTRY: &str = "java/lang/ThreadLocal$ThreadLocalMap$Entry";

pub struct Paths<'a> {
    pub(super) graph: Graph<'a>,
    /// By object number.
    pub(super) referrers: &'a [u32],
    namer: Namer<'a>,
    /// For each object asked about or passed on the way, the object that its holder holds.
    held: FxHashMap<u32, u32>,
    names: FxHashMap<u32, String>,
    thread_local_entry: Option<Class<'a>>,
}

pub struct Step<'a> {
    pub object: Object<'a>,
    /// The root, or the field of the step before.
    pub via: String,
}

impl<'a> Graph<'a> {
    pub fn paths(&self, locals: Locals) -> Result<Paths<'a>> {
        let search = || self.search(locals, None);
        self.paths_by(self.cache.paths[locals as usize].get_or_make(self.problems(), search)?)
    }

    /// Paths that need only reach `goals`. The search stops there, so `room` cannot be kept for later.
    pub fn paths_to<'r>(&self, locals: Locals, goals: &[Addr], room: &'r mut Vec<u32>) -> Result<Paths<'r>>
    where
        'a: 'r,
    {
        let graph: Graph<'r> = *self;
        if let Some(known) = self.cache.paths[locals as usize].get(self.problems()) {
            return graph.paths_by(known);
        }
        *room = self.search(locals, Some(goals))?;
        graph.paths_by(room)
    }

    fn paths_by(&self, referrers: &'a [u32]) -> Result<Paths<'a>> {
        let namer = Namer::new(self.image, &self.index.roots)?;
        let thread_local_entry = self.objects.jdk_class(&THREAD_LOCAL_ENTRY.replace('/', "."));
        Ok(Paths {
            graph: *self,
            thread_local_entry,
            referrers,
            namer,
            held: FxHashMap::default(),
            names: FxHashMap::default(),
        })
    }
}

impl<'a> Paths<'a> {
    pub fn image(&self) -> &'a dyn Image {
        self.graph.image
    }

    fn reached(&self, object: Addr) -> Option<u32> {
        self.graph.index.objects.number(object).filter(|&number| self.referrers[number as usize] != UNREACHED)
    }

    fn referrer(&self, number: u32) -> Option<u32> {
        self.referrers[number as usize].checked_sub(FIRST_REFERRER)
    }

    fn numbers_upward(&self, object: Addr) -> impl Iterator<Item = u32> {
        std::iter::successors(self.reached(object), |&number| self.referrer(number))
    }

    /// The object, its referrer, and so on up to a root. Empty for garbage.
    pub fn upward(&self, object: Addr) -> impl Iterator<Item = Result<Object<'a>>> {
        self.numbers_upward(object).map(|number| self.graph.object(number))
    }

    fn step(&self, number: u32) -> Result<Step<'a>> {
        let object = self.graph.object(number)?;
        let via = match self.referrer(number) {
            Some(referrer) => self.namer.edge(self.graph.object(referrer)?, object.address)?.to_string(),
            None => self.namer.root_of(object.address)?,
        };
        Ok(Step { object, via })
    }

    /// The root or the field by which the object of this number is reached.
    pub fn via(&self, number: u32) -> Result<String> {
        Ok(self.step(number)?.via)
    }

    /// The steps from a root down to the object. Empty for garbage.
    pub fn steps(
        &self,
        object: Addr,
    ) -> impl DoubleEndedIterator<Item = Result<Step<'a>>> + ExactSizeIterator {
        let numbers: Vec<_> = self.numbers_upward(object).collect();
        numbers.into_iter().rev().map(|number| self.step(number))
    }

    /// Whether an object is a static field of its referrer, a local in it, or the value of a ThreadLocal.
    fn is_named_in(&self, number: u32, referrer: u32) -> Result<bool> {
        let referrer = self.graph.object(referrer)?;
        Ok(match referrer.class.kind() {
            ClassKind::StackChunk => true,
            ClassKind::Mirror => {
                matches!(
                    self.namer.edge(referrer, self.graph.index.objects.address(number))?,
                    Via::Static { .. }
                )
            }
            ClassKind::Plain => Some(referrer.class) == self.thread_local_entry,
            ClassKind::Array(_) | ClassKind::String => false,
        })
    }

    /// The nearest thing on the path that a programmer would know by name: a static field, a local, or else
    /// the root. `None` for garbage.
    pub fn holder(&mut self, object: Addr) -> Result<Option<&str>> {
        let Some(held) = self.held_number(object)? else { return Ok(None) };
        if !self.names.contains_key(&held) {
            let name = match self.referrer(held).map(|referrer| self.graph.object(referrer)).transpose()? {
                Some(entry) if entry.class.is(THREAD_LOCAL_ENTRY) => self.thread_local(entry)?,
                _ => self.step(held)?.via,
            };
            self.names.insert(held, name);
        }
        Ok(self.names.get(&held).map(String::as_str))
    }

    /// The object that its holder holds.
    pub fn held(&mut self, object: Addr) -> Result<Option<Addr>> {
        Ok(self.held_number(object)?.map(|number| self.graph.index.objects.address(number)))
    }

    /// The names of the roots that hold an object itself, other than those of running methods.
    pub fn lasting_roots(&self, object: Addr) -> Result<Vec<String>> {
        self.namer.lasting_roots(object)
    }

    /// Whether only running methods keep an object alive, if their locals are a fallback.
    pub fn is_only_in_use(&self, object: Addr) -> bool {
        let root = self.numbers_upward(object).last().map(|number| self.graph.index.objects.address(number));
        root.and_then(|root| self.namer.most_telling(root)).is_some_and(|root| root.origin.is_passing())
    }

    /// What holds `target` by way of a reference from `source`.
    pub fn holder_through(&mut self, source: Addr, target: Addr) -> Result<Option<String>> {
        let object = self.graph.objects.object(source)?;
        Ok(match self.namer.edge(object, target)? {
            Via::WeakReferent => None,
            named @ (Via::Static { .. } | Via::Local(_)) => Some(named.to_string()),
            _ => self.holder(source)?.map(str::to_owned),
        })
    }

    /// As in "ThreadLocal App.VISIT of thread exec-1".
    pub fn thread_local(&self, entry: Object<'a>) -> Result<String> {
        /// The entry, its table, their map and the thread.
        const UP_TO_THREAD: usize = 3;
        let key = match entry.child("referent")? {
            Some(key) => {
                self.namer.static_holding(key.address)?.unwrap_or(format!("(a {})", key.class.name()?))
            }
            None => "(collected)".into(),
        };
        Ok(match self.upward(entry.address).nth(UP_TO_THREAD).transpose()? {
            Some(thread) if thread.class.extends("java/lang/Thread") => {
                format!("ThreadLocal {key} of thread {}", thread.thread_name()?)
            }
            _ => format!("ThreadLocal {key}"),
        })
    }

    fn held_number(&mut self, object: Addr) -> Result<Option<u32>> {
        let Some(mut number) = self.reached(object) else { return Ok(None) };
        let mut passed = Vec::new();
        let held = loop {
            if let Some(&held) = self.held.get(&number) {
                break held;
            }
            let Some(referrer) = self.referrer(number) else { break number };
            if self.is_named_in(number, referrer)? {
                break number;
            }
            // Noting every step of a long list would take more room than it saves time.
            if passed.len() < 4 || referrer.is_multiple_of(64) {
                passed.push(referrer);
            }
            number = referrer;
        };
        self.held.extend(passed.into_iter().map(|number| (number, held)));
        Ok(Some(held))
    }

    /// The holders of some objects, commonest first, each with how many it holds. `None` holds the garbage.
    pub fn holders(&mut self, objects: impl IntoIterator<Item = Addr>) -> Result<Vec<(Option<String>, u64)>> {
        let mut counts = FxHashMap::<String, u64>::default();
        let mut garbage = 0;
        for object in objects {
            match self.holder(object)? {
                Some(name) if let Some(count) = counts.get_mut(name) => *count += 1,
                Some(name) => _ = counts.insert(name.into(), 1),
                None => garbage += 1,
            }
        }
        let mut holders: Vec<_> = counts.into_iter().map(|(name, count)| (Some(name), count)).collect();
        if garbage > 0 {
            holders.push((None, garbage));
        }
        holders.sort_by(|(name, count), (other, other_count)| {
            other_count.cmp(count).then_with(|| name.cmp(other))
        });
        Ok(holders)
    }
}

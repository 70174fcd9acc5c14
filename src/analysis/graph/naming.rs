//! Names for roots and references, as a programmer would say them.

use crate::error::cached;
use crate::layout::BasicType;
use crate::model::{Class, ClassKind, Field, Image, Object, Objects, Origin, Root, RootNames, Via};
use crate::{Addr, Result};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::sync::OnceLock;

pub struct Namer<'a> {
    objects: &'a dyn Objects,
    names: Box<dyn RootNames + 'a>,
    roots: &'a [Root],
    /// Each object's most telling root.
    by_object: OnceCell<FxHashMap<Addr, Root>>,
    /// For each object in a static field, the class and the field.
    statics: OnceLock<FxHashMap<Addr, (Class<'a>, &'a Field)>>,
}

impl<'a> Namer<'a> {
    pub fn new(image: &'a dyn Image, roots: &'a [Root]) -> Result<Self> {
        Ok(Self {
            objects: image.objects()?,
            names: image.root_names()?,
            roots,
            by_object: OnceCell::new(),
            statics: OnceLock::new(),
        })
    }

    pub fn most_telling(&self, object: Addr) -> Option<Root> {
        let index = || self.roots.iter().rev().map(|&root| (root.object, root)).collect();
        self.by_object.get_or_init(index).get(&object).copied()
    }

    /// The most telling name of an object that is a root.
    pub fn root_of(&self, object: Addr) -> Result<String> {
        match self.most_telling(object) {
            Some(root) => self.root(root),
            None => Ok("a root".into()),
        }
    }

    /// The static fields and JNI handles that hold an object.
    pub fn lasting_roots(&self, object: Addr) -> Result<Vec<String>> {
        let is_named = |root: &&Root| {
            root.object == object && matches!(root.origin, Origin::Static { .. } | Origin::Storage(_))
        };
        self.roots.iter().filter(is_named).map(|&root| self.root(root)).collect()
    }

    /// As in `App.VISIT`. The class may be one that can be unloaded.
    pub fn static_holding(&self, object: Addr) -> Result<Option<String>> {
        let statics = cached(&self.statics, || {
            let mut statics = FxHashMap::default();
            for class in self.objects.classes() {
                for field in class
                    .declared_fields()?
                    .iter()
                    .filter(|field| field.is_static && field.kind == BasicType::Reference)
                {
                    statics.extend(
                        self.objects
                            .read(class.mirror()?, field)?
                            .reference()
                            .map(|held| (held, (class, field))),
                    );
                }
            }
            Ok(statics)
        })?;
        statics
            .get(&object)
            .map(|(class, field)| Ok(format!("{}.{}", class.name()?.simple_name(), field.name)))
            .transpose()
    }

    pub fn root(&self, Root { object, origin }: Root) -> Result<String> {
        let names = &self.names;
        Ok(match origin {
            Origin::Static { class, field } => {
                let class = self.objects.class(class);
                Via::of_static(class, &class.declared_fields()?[field as usize].name)?.to_string()
            }
            Origin::Thread => format!("thread {}", self.objects.object(object)?.thread_name()?),
            Origin::VirtualThread => {
                format!("parked virtual thread {}", self.objects.object(object)?.thread_name()?)
            }
            Origin::Class => match self.objects.object(object)?.mirrored()? {
                Some(class) => format!("class {}", class.source_name()?),
                None => "a GC root (the loader or a constant of a class that is never unloaded)".into(),
            },
            Origin::Storage(index) => names.storage(index),
            Origin::Frame { thread, frame, .. } => {
                format!("{}, {}", names.local(thread, frame, object), names.thread(thread))
            }
            Origin::Word { thread } => format!("a register or stack word, {}", names.thread(thread)),
            Origin::JniLocal { thread } => format!("JNI local reference, {}", names.thread(thread)),
            Origin::ThreadState { thread } => format!("the VM, for {}", names.thread(thread)),
        })
    }

    /// Each reference from `source` to `target`, the strong ones first. Never empty.
    pub fn edges(&self, source: Object<'_>, target: Addr) -> Result<Vec<Via>> {
        let mut strong = source.slots_holding(target)?;
        let weak: Vec<_> = strong.extract_if(.., |via| *via == Via::WeakReferent).collect();
        if strong.is_empty() && source.class.kind() == ClassKind::StackChunk {
            strong.push(self.names.in_chunk(source, target)?);
        }
        if source.class.mirror()? == target {
            strong.push(Via::OwnClass);
        }
        if strong.is_empty() && (weak.is_empty() || self.names.holds_for(source.address)) {
            let is_class = self.objects.object(target)?.mirrored()?.is_some();
            strong.push(if is_class { Via::LoadedClass } else { Via::Implied });
        }
        strong.extend(weak);
        Ok(strong)
    }

    /// The first of those.
    pub fn edge(&self, source: Object<'_>, target: Addr) -> Result<Via> {
        Ok(self.edges(source, target)?.swap_remove(0))
    }
}

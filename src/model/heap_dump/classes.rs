//! A dump's classes.

use super::sizes;
use crate::error::bail;
use crate::hprof::{ClassDump, Outline, Reader, Survey};
use crate::layout::{BasicType, Packing};
use crate::model::{ClassKind, Field};
use crate::{Addr, Result, Text};
use rustc_hash::FxHashMap;

const DEEPEST: usize = 4096;
/// Of a mirror's own fields, a dump has only these.
pub const MIRROR_FIELDS: [&str; 3] = ["classLoader", "signers", "protectionDomain"];

pub struct DumpedClass {
    /// Null for a class of primitive arrays that has no record.
    pub id: Addr,
    pub name: Text,
    pub internal_name: String,
    pub kind: ClassKind,
    pub superclass: Option<u32>,
    /// The values of [`MIRROR_FIELDS`].
    pub held: [Addr; 3],
    /// The offset of a static field is that in the file. That of another is back from the end of the object's
    /// record, which is the same in every subclass.
    pub fields: Vec<Field>,
    /// The types of the instance fields that it declares.
    pub field_types: Vec<BasicType>,
    pub instance_size: u64,
    pub mirror_size: u64,
}

pub struct Classes {
    pub all: Vec<DumpedClass>,
    pub by_id: FxHashMap<Addr, u32>,
    /// By the type of their elements.
    primitive_arrays: [u32; 8],
    pub mirror: u32,
    pub packing: Packing,
    /// How many objects name a class that the dump lacks.
    pub orphans: u64,
}

impl Classes {
    pub fn read(reader: Reader<'_>, outline: &Outline, survey: &Survey) -> Result<Self> {
        let name = |id: u64| {
            outline
                .names
                .get(&id)
                .map_or("<unnamed>".into(), |range| Text::from_modified_utf8(&reader.bytes[range.clone()]))
        };
        let mut by_id = FxHashMap::default();
        let mut dumps: Vec<ClassDump> =
            survey.classes.iter().filter_map(|&at| Some(reader.class(at)?.0)).collect();
        dumps.retain(|dump| {
            let index = by_id.len() as u32;
            !dump.id.is_null() && *by_id.entry(dump.id).or_insert(index) == index
        });
        let mut all = Vec::new();
        for dump in &dumps {
            let internal_name = name(outline.class_names.get(&dump.id).copied().unwrap_or(0));
            let mut class = DumpedClass::new(dump.id, internal_name.as_str());
            class.superclass = by_id.get(&dump.superclass).copied();
            class.held = dump.held;
            class.field_types = dump.fields.iter().map(|&(_, kind)| kind).collect();
            class
                .fields
                .extend(dump.statics.iter().map(|&(id, kind, at)| field(name(id), kind, at as u64, true)));
            all.push(class);
        }
        let Some(mirror) = all.iter().position(|class| class.kind == ClassKind::Mirror) else {
            bail!("it has no classes: it ends before its heap, or is a profile without one");
        };
        let mut own = Self {
            all,
            by_id,
            primitive_arrays: [0; 8],
            mirror: mirror as u32,
            packing: sizes::USUAL,
            orphans: 0,
        };
        for (index, dump) in (0..).zip(&dumps) {
            if own.ancestry(index).count() == DEEPEST {
                bail!("it is damaged: the class {} extends itself", own.all[index as usize].name);
            }
            let mut offset: usize = own
                .ancestry(index)
                .flat_map(|class| &class.field_types)
                .map(|&kind| reader.size_of(kind))
                .sum();
            let fields = &mut own.all[index as usize].fields;
            if index == own.mirror {
                fields.extend(
                    (0..)
                        .zip(MIRROR_FIELDS)
                        .map(|(place, name)| field(name.into(), BasicType::Reference, place, false)),
                );
                continue;
            }
            for &(id, kind) in &dump.fields {
                fields.push(field(name(id), kind, offset as u64, false));
                offset -= reader.size_of(kind);
            }
        }
        for (place, element) in (4..12).filter_map(crate::hprof::type_numbered).enumerate() {
            let known = own.all.iter().position(|class| class.kind == ClassKind::Array(element));
            own.primitive_arrays[place] = known.unwrap_or(own.all.len()) as u32;
            own.all.extend(
                known.is_none().then(|| DumpedClass::new(Addr::NULL, &format!("[{}", element.descriptor()))),
            );
        }
        own.orphans = survey
            .tallies
            .iter()
            .filter(|&(&key, _)| own.index_of(key).is_none())
            .map(|(_, tally)| tally.count)
            .sum();
        sizes::work_out(&mut own, reader, survey);
        Ok(own)
    }

    #[inline(always)]
    pub fn index_of(&self, (class, element): (Addr, BasicType)) -> Option<u32> {
        if element == BasicType::Reference {
            self.by_id.get(&class).copied()
        } else {
            Some(self.primitive_arrays[element as usize])
        }
    }

    pub fn ancestry(&self, index: u32) -> impl Iterator<Item = &DumpedClass> {
        std::iter::successors(Some(&self.all[index as usize]), |class| {
            Some(&self.all[class.superclass? as usize])
        })
        .take(DEEPEST)
    }

    /// The bootstrap loader's class of this name, spelled as in a class file.
    pub fn named(&self, internal_name: &str) -> Option<&DumpedClass> {
        self.all.iter().find(|class| class.internal_name == internal_name && class.held[0].is_null())
    }
}

impl DumpedClass {
    fn new(id: Addr, internal_name: &str) -> Self {
        let kind = match internal_name {
            "java/lang/String" => ClassKind::String,
            "java/lang/Class" => ClassKind::Mirror,
            "jdk/internal/vm/StackChunk" => ClassKind::StackChunk,
            _ => internal_name
                .strip_prefix('[')
                .and_then(BasicType::from_descriptor)
                .map_or(ClassKind::Plain, ClassKind::Array),
        };
        Self {
            id,
            name: crate::vm::binary_name(internal_name).into(),
            internal_name: internal_name.into(),
            kind,
            superclass: None,
            held: [Addr::NULL; 3],
            fields: Vec::new(),
            field_types: Vec::new(),
            instance_size: 0,
            mirror_size: 0,
        }
    }

    pub fn declares(&self, name: &str) -> bool {
        Field::named(&self.fields, name, false).is_some()
    }
}

/// The JVM makes up static fields such as `<resolved_references>` for what a class keeps alive.
fn field(name: Text, kind: BasicType, offset: u64, is_static: bool) -> Field {
    let is_injected = name.as_str().starts_with('<');
    Field {
        name,
        descriptor: kind.descriptor().into(),
        kind,
        offset,
        is_static,
        is_constant: false,
        is_injected,
    }
}

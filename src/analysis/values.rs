//! A value as a person reads it: a tree, with collections as their contents and arrays as their text.

use crate::layout::BasicType;
use crate::model::{ClassKind, Field, Image, Object, Objects, Scalar, ThreadScope, Value};
use crate::{Addr, Result, Text, parallel};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Serialize, Serializer};

/// Deeper than anyone reads, and shallow enough for the stack.
pub const DEEPEST: u32 = 200;

pub struct Shown {
    /// `None` for a primitive and for null.
    pub object: Option<(Addr, Text)>,
    pub form: Form,
}

pub enum Form {
    Scalar(Scalar),
    /// Bytes that are no text.
    Bytes(Vec<u8>),
    /// The elements, and how many there are in all.
    List(Vec<Shown>, u64),
    Map(Vec<(Shown, Shown)>, u64),
    Fields(Vec<(Text, Shown)>),
    /// It is too deep, or was shown before.
    Elsewhere,
}

pub struct Printer<'a> {
    image: &'a dyn Image,
    objects: &'a dyn Objects,
    /// Of each collection and array, at most so many elements are read.
    limit: usize,
    /// Each object that has been opened, and to what depth. Opening it once is enough.
    seen: FxHashMap<Addr, u32>,
}

impl<'a> Printer<'a> {
    pub fn new(image: &'a dyn Image, limit: usize) -> Result<Self> {
        Ok(Self { image, objects: image.objects()?, limit, seen: FxHashMap::default() })
    }

    pub fn show(&mut self, value: Value, depth: u32) -> Result<Shown> {
        let Some(object) = self.objects.follow(value.reference().unwrap_or_default())? else {
            return Ok(Shown { object: None, form: Form::Scalar(Scalar::Primitive(value)) });
        };
        // One object that cannot be read need not hide the others.
        let form = self.objects.problems().tolerate(self.form(object, depth)).unwrap_or(Form::Elsewhere);
        Ok(Shown { object: Some((object.address, object.class.source_name()?)), form })
    }

    fn form(&mut self, object: Object<'a>, depth: u32) -> Result<Form> {
        if let Some(scalar) = object.scalar()? {
            return Ok(Form::Scalar(scalar));
        }
        if let Some(class) = object.mirrored()?.filter(|_| !self.seen.is_empty()) {
            return Ok(Form::Scalar(Scalar::Spelled(format!("class {}", class.source_name()?.as_str()))));
        }
        if depth == 0 || self.seen.get(&object.address).is_some_and(|&before| before >= depth) {
            return Ok(Form::Elsewhere);
        }
        self.seen.insert(object.address, depth);
        parallel::check_interrupt()?;
        if let Some(contents) = contents(object)? {
            return Ok(contents);
        }
        if let Some(inner) = object.wrapped()? {
            return Ok(self.show(inner, depth)?.form);
        }
        if let Some(length) = object.length()? {
            let elements =
                (0..length).take(self.limit).map(|index| self.show(object.element(index)?, depth - 1));
            return Ok(Form::List(elements.collect::<Result<_>>()?, length.into()));
        }
        if let Some(collection) = object.collection()? {
            let mut values = Vec::new();
            let mut keys = Vec::new();
            for item in collection.items(self.limit)? {
                keys.extend(item.key.map(|key| self.show(key, depth - 1)).transpose()?);
                values.push(self.show(item.value, depth - 1)?);
            }
            let size = collection.size()?;
            return Ok(if collection.is_map() {
                Form::Map(keys.into_iter().zip(values).collect(), size)
            } else {
                Form::List(values, size)
            });
        }
        if object.class.extends("java/lang/ThreadLocal") {
            return self.values_by_thread(object, depth);
        }
        let mut fields: Vec<&Field> = Vec::new();
        match object.mirrored()? {
            Some(class) => fields.extend(class.declared_fields()?.iter().filter(|field| field.is_static)),
            None => {
                for class in object.class.ancestry().collect::<Vec<_>>().into_iter().rev() {
                    fields.extend(
                        class
                            .declared_fields()?
                            .iter()
                            .filter(|field| !field.is_static && !field.is_injected),
                    );
                }
            }
        }
        let shown = fields
            .into_iter()
            .map(|field| Ok((field.name.clone(), self.show(object.read(field)?, depth - 1)?)));
        Ok(Form::Fields(shown.collect::<Result<_>>()?))
    }

    fn values_by_thread(&mut self, key: Object<'a>, depth: u32) -> Result<Form> {
        let threads = self.image.threads(ThreadScope::Mounted, &())?;
        let mut entries = Vec::new();
        for thread in (0..threads.count()).filter_map(|index| threads.thread(index).object) {
            for local in thread.thread_locals()?.iter().filter(|local| local.key == Some(key.address)) {
                let name = Shown { object: None, form: Form::Scalar(Scalar::Text(thread.thread_name()?)) };
                entries.push((name, self.show(Value::Reference(local.value.address), depth - 1)?));
            }
        }
        let count = entries.len() as u64;
        entries.truncate(self.limit);
        Ok(Form::Map(entries, count))
    }
}

/// The bytes of a `byte[]`, or of a `ByteBuffer` up to its limit.
pub fn bytes_of(object: Object<'_>) -> Result<Option<Vec<u8>>> {
    let objects = object.objects();
    if object.class.kind() == ClassKind::Array(BasicType::Byte) {
        return Ok(Some(objects.elements(object, u32::MAX)?.into()));
    }
    if !object.class.extends("java/nio/ByteBuffer") {
        return Ok(None);
    }
    match in_heap_buffer(object, 1)? {
        Some(bytes) => Ok(Some(bytes)),
        None => Ok(objects
            .native_bytes(Addr(object.integer("address")? as u64), object.integer("limit")? as u64)?
            .map(Vec::from)),
    }
}

/// The text of a `char[]`, or of a `CharBuffer` up to its limit.
pub fn characters_of(object: Object<'_>) -> Result<Option<Text>> {
    let bytes = match object.class.kind() {
        ClassKind::Array(BasicType::Char) => Some(object.objects().elements(object, u32::MAX)?.into()),
        _ if object.class.extends("java/nio/CharBuffer") => in_heap_buffer(object, 2)?,
        _ => None,
    };
    Ok(bytes.map(|bytes| Text::from_utf16le(&bytes)))
}

fn in_heap_buffer(buffer: Object<'_>, element_size: usize) -> Result<Option<Vec<u8>>> {
    let Some(array) = buffer.child("hb")? else { return Ok(None) };
    let first = buffer.integer("offset")? as u32;
    let bytes = buffer.objects().elements(array, first.saturating_add(buffer.integer("limit")? as u32))?;
    Ok(bytes.get(first as usize * element_size..).map(Vec::from))
}

/// What an array or a buffer holds, if that is text or bytes. A buffer is seldom full, so zeros may follow text.
fn contents(object: Object<'_>) -> Result<Option<Form>> {
    if let Some(text) = characters_of(object)? {
        let units = text.units();
        let end = units.iter().rposition(|&unit| unit != 0).map_or(0, |last| last + 1);
        return Ok(Some(Form::Scalar(Scalar::Text(Text::from_utf16(&units[..end])))));
    }
    Ok(bytes_of(object)?.map(|bytes| match str::from_utf8(&bytes).map(|text| text.trim_end_matches('\0')) {
        Ok(text) if !text.is_empty() && text.chars().all(|c| !c.is_control() || c.is_whitespace()) => {
            Form::Scalar(Scalar::Text(text.into()))
        }
        _ => Form::Bytes(bytes),
    }))
}

/// As JSON would hold the same data. An object that is shown elsewhere is its address.
impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'e> {
            key: &'e Shown,
            value: &'e Shown,
        }
        let name = |key: &'_ Shown| match &key.form {
            Form::Scalar(Scalar::Text(text)) => Some(text.as_str().to_owned()),
            Form::Scalar(other) => Some(other.to_string()),
            _ => None,
        };
        match &self.form {
            Form::Scalar(Scalar::Primitive(value)) => value.serialize(serializer),
            Form::Scalar(Scalar::Text(text)) => text.serialize(serializer),
            Form::Scalar(Scalar::Spelled(text)) => text.serialize(serializer),
            Form::Bytes(bytes) => serializer.collect_seq(bytes.iter().map(|&byte| byte as i8)),
            Form::List(elements, _) => elements.serialize(serializer),
            Form::Map(entries, _)
                if entries.iter().filter_map(|(key, _)| name(key)).collect::<FxHashSet<_>>().len()
                    == entries.len() =>
            {
                serializer
                    .collect_map(entries.iter().map(|(key, value)| (name(key).unwrap_or_default(), value)))
            }
            Form::Map(entries, _) => {
                serializer.collect_seq(entries.iter().map(|(key, value)| Entry { key, value }))
            }
            Form::Fields(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name.as_str(), value)))
            }
            Form::Elsewhere => self.object.as_ref().map(|(address, _)| address).serialize(serializer),
        }
    }
}

//! The table of an object's bytes that `inspect` and `layout` print: header, fields, and gaps.

use super::output::{Or, aligned};
use crate::layout::ClassPointer;
use crate::oops::Value;
use crate::vm::{Class, JavaField, source_name};
use crate::{Addr, Error, Result, Text};
use serde::Serialize;

const ARRAY_LENGTH_BYTES: u64 = 4;

#[derive(Serialize)]
pub struct FieldRow {
    pub name: Text,
    #[serde(rename = "type")]
    pub type_name: Text,
    /// A heap dump does not record it.
    pub offset: Option<u64>,
    pub size: u64,
    pub value: Option<Value>,
    /// What a reference leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared_in: Option<Text>,
    /// The VM added it; Java code cannot see it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub injected: bool,
}

impl FieldRow {
    /// A field, with its value in the object at `holder` if there is one.
    pub fn new(
        owner: crate::Class<'_>,
        field: &JavaField,
        holder: Option<Addr>,
        lost: &mut Vec<Error>,
    ) -> Result<Self> {
        let objects = owner.objects;
        let mut value = None;
        if let Some(holder) = holder {
            match objects.read(holder, field) {
                Ok(read) => value = Some(read),
                Err(cause) => lost.push(cause),
            }
        }
        Ok(Self {
            name: field.name.clone(),
            type_name: source_name(field.descriptor.as_str()),
            offset: objects.knows_offsets().then_some(field.offset),
            size: field.kind.size(objects.packing().reference),
            value,
            description: value.and_then(|value| objects.describe(value)),
            declared_in: Some(owner.name()?.clone()),
            injected: field.is_injected,
        })
    }

    pub fn instance(
        class: crate::Class<'_>,
        holder: Option<Addr>,
        lost: &mut Vec<Error>,
    ) -> Result<Vec<Self>> {
        let fields = class.instance_fields()?;
        fields.into_iter().map(|(owner, field)| Self::new(owner, field, holder, lost)).collect()
    }

    pub fn statics(class: crate::Class<'_>, lost: &mut Vec<Error>) -> Result<Vec<Self>> {
        let mut fields: Vec<_> = class.declared_fields()?.iter().filter(|field| field.is_static).collect();
        fields.sort_by_key(|field| field.offset);
        let mirror = class.mirror()?.non_null();
        fields.into_iter().map(|field| Self::new(class, field, mirror, lost)).collect()
    }

    pub fn shown_value(&self) -> String {
        format!("{} {}", Or(&self.value, ""), Or(&self.description, ""))
    }
}

/// Lays rows out from offset 0, and keeps account of the bytes that nothing uses.
pub struct FieldTable {
    lines: Vec<String>,
    end: u64,
    lost_inside: u64,
}

impl FieldTable {
    /// Starts with the header of an object of `class`, whose mark word is described by `mark`.
    pub fn new(class: Class<'_>, mark: &str, length: Option<u32>) -> Self {
        let format = &class.vm().format;
        let mut table =
            Self { lines: vec!["OFFSET\tSIZE\tTYPE\tNAME\tVALUE".into()], end: 0, lost_inside: 0 };
        let word = format.word_size();
        if matches!(format.class, ClassPointer::Compact(_)) {
            table.push(0, word, "", "(mark word and class)", mark);
        } else {
            table.push(0, word, "", "(mark word)", mark);
            let stored = Addr(format.stored_class(class.address())).to_string();
            table.push(word, format.size() - word, "", "(class pointer)", &stored);
        }
        if class.is_array() {
            table.push(format.size(), ARRAY_LENGTH_BYTES, "", "(array length)", &Or(&length, "").to_string());
        }
        table
    }

    /// For an object whose header and offsets are not known.
    pub fn without_offsets(rows: impl Iterator<Item = String>) -> String {
        aligned(std::iter::once("TYPE\tNAME\tVALUE".into()).chain(rows))
    }

    pub fn push(&mut self, offset: u64, size: u64, type_name: &str, name: &str, value: &str) {
        if offset > self.end {
            self.lost_inside += offset - self.end;
            self.lines.push(format!("{:>6}\t{:>4}\t\t(gap)\t", self.end, offset - self.end));
        }
        self.lines.push(format!("{offset:>6}\t{size:>4}\t{type_name}\t{name}\t{value}"));
        self.end = offset + size;
    }

    pub fn field(&mut self, row: &FieldRow) {
        let note = if row.injected { " (injected)" } else { "" };
        let name = match &row.declared_in {
            Some(class) => format!("{}.{}{note}", class.simple_name(), row.name),
            None => row.name.to_string(),
        };
        self.push(
            row.offset.unwrap_or(self.end),
            row.size,
            &row.type_name.to_string(),
            &name,
            &row.shown_value(),
        );
    }

    pub fn finish(mut self, size: u64) -> String {
        let inside = self.lost_inside;
        let outside = size.saturating_sub(self.end);
        if outside > 0 {
            self.push(self.end, outside, "", "(padding)", "");
        }
        format!("{}Size {size} bytes; lost to gaps {inside}, to padding {outside}", aligned(self.lines))
    }
}

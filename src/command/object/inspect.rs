//! `inspect`

use crate::command::args::address::ObjectName;
use crate::command::render::field_table::{FieldRow, FieldTable};
use crate::command::render::header::HeaderReport;
use crate::command::render::output::{Limit, Or, Out, more};
use crate::command::{Context, Needs, Run};
use crate::model::Object;
use crate::model::{ClassKind, Item, Objects};
use crate::oops::Value;
use crate::{Addr, Result, Text};
use serde::{Serialize, Serializer};
use std::fmt;

/// How much of a `StringBuilder` the text shows.
const SHOWN_CHARACTERS: usize = 2000;

/// An object's header and fields with their values, or a collection's contents
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectName,
    /// Show the fields of a collection, a box or a builder instead of its contents
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
struct Inspection<'a> {
    #[serde(flatten)]
    header: Heading<'a>,
    fields: Fields<'a>,
    #[serde(flatten)]
    contents: Option<Contents>,
    #[serde(skip)]
    object: Object<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Heading<'a> {
    InMemory {
        #[serde(flatten)]
        report: Box<HeaderReport>,
        #[serde(skip)]
        oop: crate::oops::Object<'a>,
    },
    /// A heap dump has no headers.
    InDump { address: Addr, class: &'a Text, size: u64, length: Option<u32> },
}

enum Fields<'a> {
    Declared(Vec<FieldRow>),
    /// An array may be huge, so its elements are read as they are printed.
    Elements {
        array: Object<'a>,
        type_name: Text,
        shown: u32,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Contents {
    Text { text: Text },
    Boxed { value: Value },
    Items { count: u64, items: Vec<ItemRow> },
}

#[derive(Serialize)]
struct ItemRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_description: Option<String>,
    value: Value,
    description: Option<String>,
}

impl ItemRow {
    fn new(objects: &dyn Objects, Item { key, value }: Item) -> Self {
        Self {
            key,
            key_description: key.and_then(|key| objects.describe(key)),
            value,
            description: objects.describe(value),
        }
    }
}

fn element(array: Object<'_>, type_name: &Text, index: u32) -> Option<FieldRow> {
    let objects = array.objects();
    let problems = objects.problems();
    let ClassKind::Array(kind) = array.class.kind() else { return None };
    problems.tolerate(array.length())?.filter(|&length| index < length)?;
    let shape = objects.array_shape(array.class.id).unwrap_or(objects.packing().array(kind));
    let value = problems.tolerate(array.element(index));
    Some(FieldRow {
        name: format!("[{index}]").into(),
        type_name: type_name.clone(),
        offset: Some(shape.offset_of(index)),
        size: 1 << shape.log2_element_size,
        value,
        description: value.and_then(|value| objects.describe(value)),
        declared_in: None,
        injected: false,
    })
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Declared(rows) => rows.serialize(serializer),
            Self::Elements { array, type_name, shown } => {
                serializer.collect_seq((0..*shown).filter_map(|index| element(*array, type_name, index)))
            }
        }
    }
}

impl Args {
    fn contents(&self, object: Object<'_>, json: bool) -> Result<Option<Contents>> {
        if let Some(text) = object.builder_text()? {
            return Ok(Some(Contents::Text { text }));
        }
        if let Some(value) = object.unboxed()? {
            return Ok(Some(Contents::Boxed { value }));
        }
        let Some(collection) = object.collection()? else { return Ok(None) };
        let items = collection.items(self.limit.of(usize::MAX, json))?;
        let items = items.into_iter().map(|item| ItemRow::new(object.objects(), item)).collect();
        Ok(Some(Contents::Items { count: collection.size()?, items }))
    }
}

impl Run for Args {
    fn needs(&self) -> Needs {
        Needs::Objects
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        self.object.resolve(context)?.into_iter().try_for_each(|object| self.inspect(context, object, out))
    }
}

impl Args {
    fn inspect<'a>(&self, context: &Context<'a>, object: Object<'a>, out: &mut Out<'_>) -> Result<()> {
        let length = object.length()?;
        let header = match context.hotspot() {
            Ok(hotspot) => {
                let oop = context.java()?.oop(object);
                Heading::InMemory { report: HeaderReport::of_object(hotspot, oop, out)?.into(), oop }
            }
            Err(_) => Heading::InDump {
                address: object.address,
                class: object.class.name()?,
                size: object.size()?,
                length,
            },
        };
        let fields = match length {
            Some(length) => {
                // Reading the last element shows whether the array is all there.
                if length > 0 {
                    out.tolerate(object.element(length - 1));
                }
                let name = object.class.source_name()?;
                let type_name = name.as_str().strip_suffix("[]").unwrap_or_default().into();
                Fields::Elements {
                    array: object,
                    type_name,
                    shown: self.limit.of(length as usize, out.json) as u32,
                }
            }
            None => {
                let mut lost = Vec::new();
                let mut rows = FieldRow::instance(object.class, Some(object.address), &mut lost)?;
                if let Some(class) = object.mirrored()? {
                    rows.extend(FieldRow::statics(class, &mut lost)?);
                }
                out.lost(lost);
                Fields::Declared(rows)
            }
        };
        let contents = if self.raw { None } else { out.tolerate(self.contents(object, out.json)).flatten() };
        out.row(&Inspection { header, fields, contents, object })
    }
}

impl Inspection<'_> {
    fn write_without_header(&self, f: &mut fmt::Formatter<'_>, size: u64) -> fmt::Result {
        let description = self.object.objects().describe(Value::Reference(self.object.address));
        writeln!(f, "{}: {}, {size} bytes", self.object.address, Or(&description, ""))?;
        let line = |row: &FieldRow| format!("{}\t{}\t{}", row.type_name, row.name, row.shown_value());
        let table = match (&self.contents, &self.fields) {
            (Some(contents), _) => format!("{contents}\n(--raw shows its fields)"),
            (_, Fields::Declared(rows)) => FieldTable::without_offsets(rows.iter().map(line)),
            (_, Fields::Elements { array, type_name, shown }) => FieldTable::without_offsets(
                (0..*shown).filter_map(|index| element(*array, type_name, index)).map(|row| line(&row)),
            ),
        };
        f.write_str(table.trim_end())
    }
}

impl fmt::Display for Inspection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (header, oop) = match &self.header {
            Heading::InMemory { report, oop } => (report, oop),
            Heading::InDump { size, .. } => return self.write_without_header(f, *size),
        };
        writeln!(f, "{}", Or(&header.title, ""))?;
        if let Some(contents) = &self.contents {
            return write!(f, "{contents}\n(--raw shows its fields)");
        }
        let mark = format!("{:#} ({})", header.mark, header.state());
        let mut table = FieldTable::new(oop.class, &mark, header.length);
        let size = header.size.unwrap_or(0);
        match &self.fields {
            Fields::Declared(rows) => {
                for row in rows {
                    table.field(row);
                }
                if self.object.class.kind() == ClassKind::StackChunk {
                    let start =
                        rows.last().map_or(0, |row| (row.offset.unwrap_or(0) + row.size).next_multiple_of(8));
                    table.push(start, size.saturating_sub(start), "", "(a virtual thread's frames)", "");
                }
            }
            Fields::Elements { array, type_name, shown } => {
                for row in (0..*shown).filter_map(|index| element(*array, type_name, index)) {
                    table.field(&row);
                }
                let rest = header.length.unwrap_or(0) - shown;
                if rest > 0
                    && let Some(next) = element(*array, type_name, *shown)
                {
                    table.push(
                        next.offset.unwrap_or(0),
                        next.size * u64::from(rest),
                        "",
                        "",
                        &more(rest as usize),
                    );
                }
            }
        }
        f.write_str(&table.finish(size))
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, items) = match self {
            Self::Text { text } => return write!(f, "{}", text.quoted(SHOWN_CHARACTERS)),
            Self::Boxed { value } => return write!(f, "Value {value}"),
            Self::Items { count, items } => (*count as usize, items),
        };
        write!(f, "{count} {}", if count == 1 { "entry" } else { "entries" })?;
        for (index, item) in items.iter().enumerate() {
            match item.key {
                Some(key) => write!(f, "\n  {key} {} -> ", Or(&item.key_description, ""))?,
                None => write!(f, "\n  [{index}] ")?,
            }
            write!(f, "{} {}", item.value, Or(&item.description, ""))?;
        }
        if count > items.len() {
            write!(f, "\n  {}", more(count - items.len()))?;
        }
        Ok(())
    }
}

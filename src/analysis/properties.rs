//! The system properties, from `System.props`.

use crate::error::failure;
use crate::model::{ClassKind, Item, Objects, Value};
use crate::{Error, Harmless, Result, Text};
use serde::Serialize;

/// A `Properties` may fall back on another. This bound only stops a loop.
const DEEPEST_DEFAULTS: usize = 64;

#[derive(Serialize)]
pub struct Property {
    pub name: Text,
    pub value: Text,
}

/// In the order of their names.
pub fn read(objects: &dyn Objects) -> Result<Vec<Property>> {
    let system = objects.jdk_class("java.lang.System").ok_or_else(not_set_up)?;
    let mut next = system.static_value("props")?.reference();
    let mut properties = Vec::new();
    for _ in 0..DEEPEST_DEFAULTS {
        let Some(address) = next else { break };
        let table = objects.object(address)?;
        for item in table.collection()?.ok_or_else(not_set_up)?.items(usize::MAX)? {
            if let Some(property) = objects.problems().tolerate(property(objects, item)) {
                properties.push(property);
            }
        }
        next = table.get("defaults")?.reference();
    }
    // The sort is stable, so a table's own value comes before its default.
    properties.sort_by(|a, b| a.name.cmp(&b.name));
    properties.dedup_by(|later, first| later.name == first.name);
    Ok(properties)
}

fn property(objects: &dyn Objects, item: Item) -> Result<Property> {
    let key = item.key.ok_or_else(not_set_up)?;
    Ok(Property { name: text(objects, key)?, value: text(objects, item.value)? })
}

/// A program may put any object among the properties.
fn text(objects: &dyn Objects, value: Value) -> Result<Text> {
    if let Some(address) = value.reference()
        && let Some(object) = objects.object(address).guess()
        && object.class.kind() == ClassKind::String
    {
        return object.text();
    }
    let description = objects.describe(value).unwrap_or("null".into());
    Ok(format!("({description})").into())
}

fn not_set_up() -> Error {
    failure!("the JVM had not set up its system properties yet")
}

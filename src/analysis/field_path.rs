//! Paths through fields and arrays, such as `com.acme.Cache.INSTANCE.table[3]`.

use super::class_names::loosely_named;
use crate::error::{bail, failure};
use crate::model::{Class, Object, Objects, Value};
use crate::{Addr, Error, Harmless, Result, Text};

/// What a step of a path starts with.
pub const STEP_STARTS: [char; 2] = ['.', '['];
/// A message offers this many of the classes that share a name.
const MOST_CHOICES: usize = 5;

/// The part of a path that has been followed.
pub struct Prefix {
    /// In bytes of the path.
    pub length: usize,
    /// What it leads to.
    pub value: Value,
}

/// Follows the steps of `path` that come after `prefix`, to an object.
pub fn follow(objects: &dyn Objects, path: &str, mut prefix: Prefix) -> Result<Addr> {
    loop {
        let so_far = Text::from(&path[..prefix.length]);
        let address = match prefix.value {
            Value::Reference(Addr::NULL) => bail!("{so_far} is null; name a field that holds an object"),
            Value::Reference(address) => address,
            primitive => {
                bail!("{so_far} is the primitive {primitive}, not an object; inspect its holder instead")
            }
        };
        if prefix.length == path.len() {
            return Ok(address);
        }
        let step = step_at(path, prefix.length);
        prefix.value = take_step(objects.object(address)?, step, &so_far)?;
        prefix.length += step.len();
    }
}

/// The static field that `path` starts with. `named` gives the classes that have exactly some name.
pub fn static_field<'a>(
    objects: &'a dyn Objects,
    path: &str,
    named: impl Fn(&str) -> Vec<Class<'a>>,
) -> Result<Prefix> {
    let found = longest_class_name(path, named)
        .or_else(|| longest_class_name(path, |name| loosely_named(objects, name)));
    let Some((name, classes)) = found else {
        bail!("no loaded class starts the path {}; `classes` lists them", Text::from(path));
    };
    let [class] = classes[..] else {
        let steps = Text::from(&path[name.len()..]);
        let mut choices = Vec::new();
        for class in classes.iter().take(MOST_CHOICES) {
            choices.push(format!("{}{steps}", class.mirror()?));
        }
        let choices = choices.join(", ");
        bail!("{} loaded classes are called {}; write one of {choices}", classes.len(), Text::from(name));
    };
    let step = step_at(path, name.len());
    let value = match &step[1..] {
        "class" => Value::Reference(class.mirror()?),
        field => {
            class.static_value(field).map_err(|cause| failure!("{cause}; `layout` lists its statics"))?
        }
    };
    Ok(Prefix { length: name.len() + step.len(), value })
}

/// The longest part of `path` before a dot for which `lookup` finds classes, and those.
fn longest_class_name<'p, 'a>(
    path: &'p str,
    lookup: impl Fn(&str) -> Vec<Class<'a>>,
) -> Option<(&'p str, Vec<Class<'a>>)> {
    for (dot, _) in path.rmatch_indices('.') {
        let name = &path[..dot];
        let classes = lookup(name);
        if !classes.is_empty() {
            return Some((name, classes));
        }
    }
    None
}

/// The `.field` or `[index]` that starts at `start`.
fn step_at(path: &str, start: usize) -> &str {
    let rest = &path[start..];
    match rest[1..].find(STEP_STARTS) {
        Some(next) => &rest[..1 + next],
        None => rest,
    }
}

fn take_step(object: Object<'_>, step: &str, so_far: &Text) -> Result<Value> {
    if let Some(index) = index_in(step) {
        return object.element(index);
    }
    let Some(name) = step.strip_prefix('.') else {
        return Err(Error::Usage(format!("\"{}\" is neither .field nor [index]", Text::from(step))));
    };
    if let Some(class) = object.mirrored()?
        && class.find_field(name, true)?.is_some()
    {
        return class.static_value(name);
    }
    object.get(name).map_err(|cause| failure!("{cause}; `inspect {so_far}` lists its fields"))
}

fn index_in(step: &str) -> Option<u32> {
    step.strip_prefix('[')?.strip_suffix(']')?.parse().guess()
}

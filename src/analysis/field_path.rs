//! Paths through fields and arrays, such as `com.acme.Cache.INSTANCE.table[3]`.

use super::class_names::loosely_named;
use crate::error::{bail, failure};
use crate::model::{Class, Object, Objects, Scalar, Value};
use crate::{Addr, Error, Result, Text};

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

/// Follows the steps of `path` that come after `prefix`.
pub fn follow(objects: &dyn Objects, path: &str, mut prefix: Prefix) -> Result<Value> {
    while prefix.length < path.len() {
        let so_far = Text::from(&path[..prefix.length]);
        let step = step_at(path, prefix.length);
        prefix.value = take_step(objects.object(object_in(prefix.value, &so_far)?)?, step, &so_far)?;
        prefix.length += step.len();
    }
    Ok(prefix.value)
}

/// The object that a path has led to.
pub fn object_in(value: Value, path: &Text) -> Result<Addr> {
    match value {
        Value::Reference(Addr::NULL) => bail!("{path} is null; name a field that holds an object"),
        Value::Reference(address) => Ok(address),
        primitive => bail!("{path} is the primitive {primitive}, not an object; inspect its holder instead"),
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
    for (dot, _) in path.split('[').next().unwrap_or(path).rmatch_indices('.') {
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
    // A key may have any character in it.
    let closing =
        ["[\"", "['", "["].into_iter().zip(["\"]", "']", "]"]).find(|(opening, _)| rest.starts_with(opening));
    if let Some(end) = closing.and_then(|(_, closing)| Some(rest.find(closing)? + closing.len())) {
        return &rest[..end];
    }
    match rest.get(1..).and_then(|later| later.find(STEP_STARTS)) {
        Some(next) => &rest[..1 + next],
        None => rest,
    }
}

fn take_step(object: Object<'_>, step: &str, so_far: &Text) -> Result<Value> {
    if let Some(key) = step.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return look_up(object, key.trim(), so_far);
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

/// An element of an array or a collection, or the value of a map's key. A key is typed as it is printed.
fn look_up(object: Object<'_>, key: &str, so_far: &Text) -> Result<Value> {
    let index = || {
        key.parse::<u32>()
            .map_err(|_| Error::Usage(format!("{so_far} is no map, so its index must be a number")))
    };
    let Some(collection) = object.collection()? else { return object.element(index()?) };
    if !collection.is_map() {
        let index = index()? as usize;
        let item = collection.items(index + 1)?.get(index).copied();
        return Ok(item
            .ok_or(failure!("index {index} is out of bounds: {so_far} has size {}", collection.size()?))?
            .value);
    }
    let unquoted =
        ['"', '\''].into_iter().find_map(|quote| key.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(key);
    for item in collection.items(usize::MAX)? {
        let own = item.key.and_then(Value::reference).unwrap_or_default();
        let is_it = match object.objects().follow(own)?.map(Object::scalar).transpose()?.flatten() {
            Some(Scalar::Text(text)) => text.as_str() == unquoted,
            Some(other) => [key, unquoted].contains(&other.to_string().as_str()),
            None => Value::Reference(own).to_string() == key,
        };
        if is_it {
            return Ok(item.value);
        }
    }
    bail!("{so_far} has no key {}; `print {so_far} --depth 1` lists its keys", Text::from(key))
}

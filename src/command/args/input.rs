//! Addresses, objects and classes, as people type and paste them.

use crate::analysis::hotspot::whatis::Explainer;
use crate::command::Context;
use crate::error::{Absence, Error, Fault, bail, failure};
use crate::heap::Place;
use crate::oops::{Java, Object, Value};
use crate::vm::Class;
use crate::{Addr, Harmless, Result, Text};

/// An object, named on the command line. It may be several words, as in HSDB's `String @ 0x7d619bc90`.
#[derive(clap::Args)]
pub struct ObjectName {
    /// An address, or a path from a static field such as com.acme.Cache.INSTANCE.table[3]
    #[arg(value_name = "OBJ", required = true)]
    words: Vec<String>,
}

impl ObjectName {
    pub fn resolve<'a>(&self, context: &Context<'a>) -> Result<Object<'a>> {
        context.object(&self.words.join(" "))
    }
}

/// Drops what comes along with a paste: quotes, brackets, closing punctuation, and invisible characters.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "<>\"'`,:;.@\u{feff}\u{200b}‘’“”".contains(c))
}

pub fn hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text).replace(['_', '`'], "");
    digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| u64::from_str_radix(&digits, 16).guess())?
}

/// A number as Java prints or spells a `long`, which is never with a leading zero.
fn decimal(text: &str) -> Option<u64> {
    let digits = text.strip_suffix('L').unwrap_or(text).replace(['_', ','], "");
    if digits.starts_with(['0', '+']) { None } else { digits.parse().guess() }
}

/// The `0x…` numbers in a line.
pub fn hex_words(text: &str) -> Vec<u64> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_`".contains(c)).map(trimmed);
    words.filter(|word| word.starts_with("0x") || word.starts_with("0X")).filter_map(hex).collect()
}

impl<'a> Context<'a> {
    /// The address that `text` spells, or that it leads to as a path or a debugger's expression.
    pub fn address(&self, text: &str) -> Result<Addr> {
        let (typed, text) = (Text::from(text), trimmed(text));
        let is_name = |c: char| c.is_alphanumeric() || "_$./[]".contains(c);
        let is_path = text.contains(['.', '[']) && text.chars().all(is_name) && !text.starts_with('$');
        let is_pasted = text.replace("<<", "").contains(['@', '<']) && !text.starts_with(['$', '*']);
        let has_operator = text.contains(['$', '+', '-', '*', '&', '|', '^'])
            || ["<<", ">>", " / "].iter().any(|operator| text.contains(operator));
        let is_calculation = has_operator && !is_pasted;
        let address = match (hex(text), &hex_words(text)[..], self.evaluate) {
            (as_hex, ..) if let Some(address) = self.in_decimal(text, as_hex)? => address,
            // In a debugger, a short word such as `acc` is a variable.
            (Some(address), ..) if self.evaluate.is_none() || text.len() > 5 || text.starts_with('0') => {
                Addr(address)
            }
            (.., Some(evaluate)) if is_path => {
                self.follow(text).or_else(|error| evaluate(text).map_err(|_| error))?
            }
            _ if is_path => self.follow(text)?,
            (_, words, Some(evaluate)) if is_calculation || words.is_empty() => evaluate(typed.as_str())?,
            (_, &[address], _) if !text.contains(['+', '*']) => Addr(address),
            (_, [_, _, ..], _) => {
                return Err(Error::Usage(format!("\"{typed}\" holds several addresses; give one")));
            }
            _ if let Some(hash) = text.rsplit_once('@').and_then(|(_, hash)| hex(hash)) => {
                bail!(
                    "{typed} ends in a hash code, not an address; `headers --hash {hash:#x}` finds that object"
                )
            }
            _ => {
                return Err(Error::Usage(format!(
                    "\"{typed}\" is neither an address, such as 0x7d619bc90, nor a path, such as com.acme.Cache.INSTANCE"
                )));
            }
        };
        Ok(self.jvm.references.canonical(self.jvm.memory(), address))
    }

    /// The address that `text` spells in decimal, unless it is meant as hex. Memory tells which it is.
    fn in_decimal(&self, text: &str, as_hex: Option<u64>) -> Result<Option<Addr>> {
        let Some(as_decimal) = decimal(text) else { return Ok(None) };
        let Some(as_hex) = as_hex else { return Ok(Some(Addr(as_decimal))) };
        let memory = self.jvm.memory();
        let is_mapped = |address| {
            let read = memory.u8(self.jvm.references.canonical(memory, Addr(address)));
            !matches!(read, Err(Fault { why: Absence::Unmapped | Absence::NotDumped, .. }))
        };
        match (is_mapped(as_decimal), is_mapped(as_hex)) {
            (true, true) => Err(Error::Usage(format!(
                "{text} is an address both in hex and in decimal; write {as_hex:#x} or {as_decimal:#x}"
            ))),
            (true, false) => Ok(Some(Addr(as_decimal))),
            (false, _) => Ok(None),
        }
    }

    /// The object that starts exactly at the address that `text` gives.
    pub fn object(&self, text: &str) -> Result<Object<'a>> {
        let (address, heap) = (self.address(text)?, self.heap()?);
        let is_start =
            |at| matches!(heap.locate(at), Ok(Some(Place::Object(object))) if object.address == at);
        let remedy = match heap.locate(address)? {
            Some(Place::Object(object)) if object.address == address => return Ok(object),
            Some(Place::Object(object)) => format!("give its start, {}", object.address),
            _ => match self
                .jvm
                .references
                .narrow
                .zip(u32::try_from(address.0).guess())
                .map(|(it, bits)| it.expand(bits))
            {
                Some(expanded) if is_start(expanded) => {
                    format!("as a compressed reference it means {expanded}")
                }
                _ => "`objects CLASS` and `strings` list the addresses of objects".into(),
            },
        };
        bail!(
            "{address} is not an object: it is {}; {remedy}",
            Explainer::new(&heap).explain(address).description
        )
    }

    /// Follows `Class.staticField.field[index]`, or `0xADDRESS.field`.
    fn follow(&self, path: &str) -> Result<Addr> {
        let java = self.java()?;
        let (head, _) = path.split_once(['.', '[']).unwrap_or_default();
        let (mut value, mut done) = match hex(head).filter(|_| head.starts_with("0x")) {
            Some(_) => (Value::Reference(self.object(head)?.address), head.len()),
            None => static_start(java, path)?,
        };
        loop {
            let so_far = Text::from(&path[..done]);
            let address = match value {
                Value::Reference(Addr::NULL) => bail!("{so_far} is null; name a field that holds an object"),
                Value::Reference(address) if done == path.len() => return Ok(address),
                Value::Reference(address) => address,
                primitive => {
                    bail!("{so_far} is the primitive {primitive}, not an object; inspect its holder instead")
                }
            };
            let (step, object) = (step_at(path, done), java.object(address)?);
            value = match (
                step.strip_prefix('.'),
                step.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().guess()),
            ) {
                (_, Some(index)) => object.element(index)?,
                (Some(name), _) => match object.mirrored()? {
                    Some(class) if class.find_field(name, true)?.is_some() => {
                        java.model_of(class).static_value(name)?
                    }
                    _ => object
                        .get(name)
                        .map_err(|cause| failure!("{cause}; `inspect {so_far}` lists its fields"))?,
                },
                _ => {
                    return Err(Error::Usage(format!(
                        "\"{}\" is neither .field nor [index]",
                        Text::from(step)
                    )));
                }
            };
            done += step.len();
        }
    }
}

/// The `.field` or `[index]` that starts at `start`.
fn step_at(path: &str, start: usize) -> &str {
    let rest = &path[start..];
    &rest[..rest.match_indices(['.', '[']).map(|(at, _)| at).find(|&at| at > 0).unwrap_or(rest.len())]
}

/// The static field that a path starts with, and how much of the path that takes.
fn static_start(java: Java<'_>, path: &str) -> Result<(Value, usize)> {
    let dots: Vec<_> = path.match_indices('.').map(|(at, _)| at).collect();
    let with = |lookup: for<'j> fn(Java<'j>, &str) -> Vec<Class<'j>>| {
        dots.iter()
            .rev()
            .map(|&dot| (dot, lookup(java, &path[..dot])))
            .find(|(_, classes)| !classes.is_empty())
    };
    let Some((dot, classes)) =
        with(|java, name| java.classes.named(name).collect()).or_else(|| with(loosely_named))
    else {
        bail!("no loaded class starts the path {}; `classes` lists them", Text::from(path));
    };
    let step = step_at(path, dot);
    let value = |class: Class<'_>| match &step[1..] {
        "class" => Ok(Value::Reference(class.mirror()?)),
        name => java
            .model_of(class)
            .static_value(name)
            .map_err(|cause| failure!("{cause}; `layout` lists its statics")),
    };
    match classes[..] {
        [class] => Ok((value(class)?, dot + step.len())),
        _ => {
            let choices = classes
                .iter()
                .take(5)
                .map(|class| Ok(format!("{}{}", class.mirror()?, Text::from(&path[dot..]))));
            let choices = choices.collect::<Result<Vec<_>>>()?.join(", ");
            bail!(
                "{} loaded classes are called {}; write one of {choices}",
                classes.len(),
                Text::from(&path[..dot])
            )
        }
    }
}

/// Classes named as Java source may: `Map.Entry` for `java.util.Map$Entry`.
fn loosely_named<'a>(java: Java<'a>, name: &str) -> Vec<Class<'a>> {
    let wanted = name.replace(['$', '/'], ".");
    let spelled = |class: &Class<'_>| {
        java.vm().problems().tolerate(class.source_name()).unwrap_or_default().as_str().replace('$', ".")
    };
    let is_suffix = |class: &Class<'_>| {
        spelled(class).strip_suffix(&wanted).is_some_and(|it| it.is_empty() || it.ends_with('.'))
    };
    let mut classes: Vec<_> = java.classes.iter().filter(is_suffix).collect();
    if classes.iter().any(|class| spelled(class) == wanted) {
        classes.retain(|class| spelled(class) == wanted);
    }
    classes
}

/// The loaded classes that a CLASS argument names: one for each loader that has it.
pub fn classes<'a>(java: Java<'a>, typed: &str) -> Result<Vec<Class<'a>>> {
    let name = trimmed(typed);
    let name = name.strip_prefix("class ").unwrap_or(name);
    // A descriptor's semicolon is not punctuation.
    let name = if name.starts_with('[') && name.contains("[L") { format!("{name};") } else { name.into() };
    let mut classes: Vec<_> = java.classes.named(&name).chain(java.classes.named(typed.trim())).collect();
    classes.sort_by_key(|class| class.address());
    classes.dedup();
    if classes.is_empty() {
        classes = loosely_named(java, name.trim_end_matches(".class"));
    }
    let mut names = classes.iter().map(|class| Ok(class.name()?.to_string())).collect::<Result<Vec<_>>>()?;
    names.sort();
    names.dedup();
    match &names[..] {
        [] => bail!("no class called {} is loaded; `classes --grep` finds names", Text::from(typed)),
        [_] => Ok(classes),
        _ => bail!(
            "{} could be {}; give the whole name",
            Text::from(typed),
            names[..names.len().min(5)].join(" or ")
        ),
    }
}

//! Addresses and objects on the command line: numbers, pasted lines, paths and a debugger's expressions.

use super::input::{decimal, hex, hex_words, prefixed_hex, trimmed};
use crate::analysis::field_path::{self, Prefix, STEP_STARTS};
use crate::analysis::hotspot::whatis::Explainer;
use crate::command::Context;
use crate::error::{Absence, Error, Fault, bail};
use crate::heap::{Heap, Place};
use crate::model::{Object, Value};
use crate::{Addr, Harmless, Result, Text};

/// In a debugger, a word of hex digits up to this long, such as `acc`, is a variable.
const LONGEST_VARIABLE: usize = 5;

/// An object, named on the command line. It may be several words, as in HSDB's `String @ 0x7d619bc90`.
#[derive(clap::Args)]
pub struct ObjectName {
    /// Addresses, or paths such as com.acme.Cache.SESSIONS["s7"].items[3]
    #[arg(value_name = "OBJ", required = true)]
    words: Vec<String>,
}

impl ObjectName {
    pub fn resolve<'a>(&self, context: &Context<'a>) -> Result<Vec<Object<'a>>> {
        context.each(&self.words, |typed| context.object(typed))
    }

    /// The same, where a path may end in a primitive or in null.
    pub fn values(&self, context: &Context<'_>) -> Result<Vec<Value>> {
        context.each(&self.words, |typed| {
            match Some(trimmed(typed)).filter(|text| is_path(text)).map(|path| context.follow(path)) {
                Some(Ok(value)) => Ok(value),
                _ => Ok(Value::Reference(context.object(typed)?.address)),
            }
        })
    }
}

impl<'a> Context<'a> {
    /// Resolves words that each name an object, or else name one together, as a pasted line does.
    pub fn each<T>(&self, words: &[String], resolve: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let whole = words.join(" ");
        let parts: Vec<_> = if words.len() > 1 {
            words.iter().map(String::as_str).collect()
        } else {
            whole.split_whitespace().collect()
        };
        if parts.len() < 2
            || !parts.iter().map(|part| trimmed(part)).all(|part| hex(part).is_some() || is_path(part))
        {
            return Ok(vec![resolve(&whole)?]);
        }
        parts
            .into_iter()
            .map(&resolve)
            .collect::<Result<_>>()
            .or_else(|error| resolve(&whole).map(|one| vec![one]).map_err(|_| error))
    }

    /// The address that `typed` spells, or that it leads to as a path or a debugger's expression.
    pub fn address(&self, typed: &str) -> Result<Addr> {
        let address = self.raw_address(typed)?;
        Ok(self.jvm().guess().map_or(address, |vm| vm.references.canonical(vm.memory(), address)))
    }

    /// The object that starts exactly at the address that `typed` gives.
    pub fn object(&self, typed: &str) -> Result<Object<'a>> {
        let address = self.address(typed)?;
        if self.jvm().is_err() {
            return self.objects()?.object(address);
        }
        let heap = self.heap()?;
        let remedy = if let Some(Place::Object(object)) = heap.locate(address)? {
            if object.address == address {
                return Ok(object.model());
            }
            format!("give its start, {}", object.address)
        } else if let Some(object) = as_compressed(&heap, address) {
            format!("as a compressed reference it means {object}")
        } else {
            "`objects CLASS` and `strings` list the addresses of objects".into()
        };
        let place = Explainer::new(&heap).explain(address).description;
        bail!("{address} is not an object: it is {place}; {remedy}")
    }

    fn raw_address(&self, typed: &str) -> Result<Addr> {
        let text = trimmed(typed);
        if let Some(address) = self.in_decimal(text)? {
            return Ok(address);
        }
        let may_be_variable =
            self.evaluate.is_some() && text.len() <= LONGEST_VARIABLE && !text.starts_with('0');
        if !may_be_variable && let Some(address) = hex(text) {
            return Ok(Addr(address));
        }
        if is_path(text) {
            return match (
                self.follow(text).and_then(|value| field_path::object_in(value, &text.into())),
                self.evaluate,
            ) {
                (Err(error), Some(evaluate)) => evaluate(text).map_err(|_| error),
                (outcome, _) => outcome,
            };
        }
        if let Some(evaluate) = self.evaluate
            && (is_calculation(text) || hex_words(text).is_empty())
        {
            return evaluate(typed);
        }
        in_pasted_line(typed)
    }

    /// The address that `text` spells in decimal, unless it is meant as hex. Memory tells which it is.
    fn in_decimal(&self, text: &str) -> Result<Option<Addr>> {
        let Some(as_decimal) = decimal(text) else { return Ok(None) };
        let Some(as_hex) = hex(text) else { return Ok(Some(Addr(as_decimal))) };
        if !self.is_mapped(Addr(as_decimal)) {
            return Ok(None);
        }
        if self.is_mapped(Addr(as_hex)) {
            return Err(Error::Usage(format!(
                "{text} is an address both in hex and in decimal; write {as_hex:#x} or {as_decimal:#x}"
            )));
        }
        Ok(Some(Addr(as_decimal)))
    }

    fn is_mapped(&self, address: Addr) -> bool {
        let Ok(vm) = self.jvm() else {
            return self.objects().and_then(|objects| objects.object(address)).is_ok();
        };
        let read = vm.memory().u8(vm.references.canonical(vm.memory(), address));
        !matches!(read, Err(Fault { why: Absence::Unmapped | Absence::NotDumped, .. }))
    }

    /// Follows `Class.staticField.field[index]`, or `0xADDRESS.field`.
    fn follow(&self, path: &str) -> Result<Value> {
        let objects = self.objects()?;
        let (head, _) = path.split_once(STEP_STARTS).unwrap_or_default();
        let prefix = if prefixed_hex(head).is_some() {
            Prefix { length: head.len(), value: Value::Reference(self.object(head)?.address) }
        } else {
            field_path::static_field(objects, path, |name| {
                crate::analysis::class_names::named(objects, name)
            })?
        };
        field_path::follow(objects, path, prefix)
    }
}

fn is_path(text: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "_$./[]".contains(c);
    // A map's key may have any character in it.
    let outside_keys = text.split('[').map(|part| part.rsplit(']').next().unwrap_or(part));
    text.contains(STEP_STARTS)
        && !text.starts_with('[')
        && outside_keys.flat_map(str::chars).all(is_allowed)
        && !text.starts_with('$')
}

/// Whether a debugger should work it out. A paste may have operators too: `Map$Entry@0x7d619bc90`.
fn is_calculation(text: &str) -> bool {
    let is_pasted = text.replace("<<", "").contains(['@', '<']) && !text.starts_with(['$', '*']);
    let has_operator = text.contains(['$', '+', '-', '*', '&', '|', '^'])
        || ["<<", ">>", " / "].iter().any(|operator| text.contains(operator));
    has_operator && !is_pasted
}

/// The one address in a line from another tool.
fn in_pasted_line(typed: &str) -> Result<Addr> {
    let text = trimmed(typed);
    let typed = Text::from(typed);
    match hex_words(text)[..] {
        [address] if !text.contains(['+', '*']) => return Ok(Addr(address)),
        [_, _, ..] => return Err(Error::Usage(format!("\"{typed}\" holds several addresses; give one"))),
        _ => {}
    }
    if let Some((_, digits)) = text.rsplit_once('@')
        && let Some(hash) = hex(digits)
    {
        bail!("{typed} ends in a hash code, not an address; `headers --hash {hash:#x}` finds that object");
    }
    Err(Error::Usage(format!(
        "\"{typed}\" is neither an address, such as 0x7d619bc90, nor a path, such as com.acme.Cache.INSTANCE"
    )))
}

/// The object that `number` names if it is taken as a compressed reference.
fn as_compressed(heap: &Heap<'_>, number: Addr) -> Option<Addr> {
    let address = heap.java.vm().references.narrow?.expand(u32::try_from(number.0).guess()?);
    match heap.locate(address).guess()?? {
        Place::Object(object) if object.address == address => Some(address),
        _ => None,
    }
}

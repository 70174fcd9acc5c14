//! gdb's convenience functions, such as `$hs_class`.

use crate::Result;
use crate::command::Context;
use crate::command::args::input;
use crate::error::{bail, failure};
use crate::oops;
use serde_json::{Value, json};

pub fn call(context: &Context<'_>, function: &str, arguments: &[String]) -> Result<Value> {
    // A debugger shows text as a C string, so it gets it escaped.
    Ok(match (function, arguments) {
        ("class", [object]) => json!(context.object(object)?.class.name()?.to_string()),
        ("string", [object]) => json!(context.java()?.string(context.object(object)?.address)?.to_string()),
        ("field", [object, name]) => match context.object(object)?.get(name)? {
            oops::Value::Reference(address) => json!(address.0),
            oops::Value::Char(unit) => json!(unit),
            primitive => json!(primitive),
        },
        ("oop", [narrow]) => {
            let stored = input::hex(narrow).ok_or_else(|| failure!("$hs_oop takes a number"))?;
            json!(context.jvm()?.references.decode(context.jvm()?.memory(), stored)?.0)
        }
        _ => bail!("wrong arguments; `help function hs_{function}` shows them"),
    })
}

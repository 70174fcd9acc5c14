//! A class on the command line, in any of its spellings.

use super::input::trimmed;
use crate::Result;
use crate::analysis::class_names;
use crate::model::{Class, Objects};

/// The loaded classes that a CLASS argument names: one for each loader that has it.
pub fn resolve<'a>(objects: &'a dyn Objects, typed: &str) -> Result<Vec<Class<'a>>> {
    let name = trimmed(typed);
    let name = name.strip_prefix("class ").unwrap_or(name);
    // A descriptor's semicolon is not punctuation.
    let is_descriptor = name.contains("[L")
        || (name.starts_with('L')
            && typed.trim().ends_with(';')
            && !objects.find_classes(&name[1..]).is_empty());
    class_names::resolve(objects, &if is_descriptor { format!("{name};") } else { name.into() })
}

//! A class on the command line, in any of its spellings.

use super::input::trimmed;
use crate::analysis::class_names::loosely_named;
use crate::error::bail;
use crate::model::Class;
use crate::oops::Java;
use crate::{Result, Text};

/// A message offers this many of the classes that a short name could mean.
const MOST_CHOICES: usize = 5;

/// The loaded classes that a CLASS argument names: one for each loader that has it.
pub fn resolve<'a>(java: Java<'a>, typed: &str) -> Result<Vec<Class<'a>>> {
    let name = cleaned(typed);
    let exact = java.classes.named(&name).chain(java.classes.named(typed.trim()));
    let mut classes: Vec<_> = exact.map(|class| java.model_of(class)).collect();
    classes.sort_by_key(|class| class.address());
    classes.dedup_by_key(|class| class.address());
    if classes.is_empty() {
        classes = loosely_named(java.model(), name.trim_end_matches(".class"));
    }

    let mut names = Vec::new();
    for class in &classes {
        names.push(class.name()?.to_string());
    }
    names.sort();
    names.dedup();
    names.truncate(MOST_CHOICES);
    let typed = Text::from(typed);
    match names.len() {
        0 => bail!("no class called {typed} is loaded; `classes --grep` finds names"),
        1 => Ok(classes),
        _ => bail!("{typed} could be {}; give the whole name", names.join(" or ")),
    }
}

fn cleaned(typed: &str) -> String {
    let name = trimmed(typed);
    let name = name.strip_prefix("class ").unwrap_or(name);
    // A descriptor's semicolon is not punctuation.
    if name.starts_with('[') && name.contains("[L") { format!("{name};") } else { name.into() }
}

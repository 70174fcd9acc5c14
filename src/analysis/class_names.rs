//! Finding classes by the short names that Java source uses.

use crate::error::bail;
use crate::model::{Class, Objects};
use crate::{Result, Text};
use std::collections::BTreeSet;

/// The classes of exactly this name, in any spelling. Each loader may have its own.
pub fn named<'a>(objects: &'a dyn Objects, name: &str) -> Vec<Class<'a>> {
    objects.find_classes(name).into_iter().map(|id| Class::new(objects, id)).collect()
}

/// A sentence that offers the names that are most like a misspelt one, or nothing.
pub fn nearest<'n>(typed: &str, names: impl IntoIterator<Item = &'n str>) -> String {
    const OFFERED: usize = 3;
    let last_part = |name: &str| name.rsplit(['.', '$']).next().unwrap_or(name).to_lowercase();
    let likeness = |name: &str| {
        2.0 * strsim::normalized_damerau_levenshtein(&last_part(typed), &last_part(name))
            + strsim::normalized_damerau_levenshtein(typed, name)
    };
    let mut ranked: Vec<_> =
        names.into_iter().collect::<BTreeSet<_>>().into_iter().map(|name| (likeness(name), name)).collect();
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let offered: Vec<_> =
        ranked.iter().take(OFFERED).map(|(_, name)| Text::from(*name).to_string()).collect();
    if offered.is_empty() { String::new() } else { format!("; the nearest: {}", offered.join(", ")) }
}

/// The loaded classes that a typed name means: one for each loader that has it.
pub fn resolve<'a>(objects: &'a dyn Objects, name: &str) -> Result<Vec<Class<'a>>> {
    /// A message offers this many of the classes that a short name could mean.
    const MOST_CHOICES: usize = 5;
    let mut classes = named(objects, name);
    if classes.is_empty() {
        classes = loosely_named(objects, name.trim_end_matches(".class"));
    }
    classes.sort_by_key(|class| class.address());
    let names = classes.iter().map(|class| Ok(class.name()?.to_string())).collect::<Result<BTreeSet<_>>>()?;
    let typed = Text::from(name);
    match names.len() {
        0 => {
            let all = objects
                .classes()
                .filter_map(|class| objects.problems().tolerate(class.name()))
                .map(Text::as_str);
            bail!("no class called {typed} is loaded{}; `classes --grep` finds names", nearest(name, all))
        }
        1 => Ok(classes),
        _ => bail!(
            "{typed} could be {}; give the whole name",
            names.into_iter().take(MOST_CHOICES).collect::<Vec<_>>().join(" or ")
        ),
    }
}

/// The classes that `name` may mean: `Map.Entry` finds `java.util.Map$Entry`. A whole name beats a suffix.
pub fn loosely_named<'a>(objects: &'a dyn Objects, name: &str) -> Vec<Class<'a>> {
    let wanted = name.replace(['$', '/'], ".");
    let mut whole = Vec::new();
    let mut by_suffix = Vec::new();
    for class in objects.classes() {
        let source_name = objects.problems().tolerate(class.source_name()).unwrap_or_default();
        match source_name.as_str().replace('$', ".").strip_suffix(&wanted) {
            Some("") => whole.push(class),
            Some(package) if package.ends_with('.') => by_suffix.push(class),
            _ => {}
        }
    }
    if whole.is_empty() { by_suffix } else { whole }
}

//! Finding classes by the short names that Java source uses.

use crate::model::{Class, Objects};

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

//! The three spellings of a class's name: the JVM's, `Class.getName()`'s and Java source's.

use crate::Text;
use crate::layout::BasicType;

/// From the JVM's spelling to `Class.getName()`'s. A hidden class's `+0x…` becomes `/0x…`.
pub fn binary_name(internal: &str) -> String {
    let dotted = internal.replace('/', ".");
    match dotted.rsplit_once("+0x") {
        Some((name, address)) if address.len() >= 8 => format!("{name}/0x{address}"),
        _ => dotted,
    }
}

/// From a descriptor such as `[Ljava/lang/String;` or `I` to Java source's spelling.
pub fn source_name(descriptor: &str) -> Text {
    let element = descriptor.trim_start_matches('[');
    let name = match (element.strip_prefix('L'), BasicType::from_descriptor(element)) {
        (Some(class), _) => binary_name(class.trim_end_matches(';')),
        (None, Some(primitive)) => primitive.name().into(),
        (None, None) => element.into(),
    };
    (name + &"[]".repeat(descriptor.len() - element.len())).into()
}

/// From any spelling to one in which they all agree: the JVM's, with `/` for `+`.
pub fn internal_name(name: &str) -> String {
    let name = name.replace('.', "/").replace("+0x", "/0x");
    let element = name.trim_end_matches("[]");
    let brackets = "[".repeat((name.len() - element.len()) / 2);
    match BasicType::descriptor_of(element) {
        _ if brackets.is_empty() => {
            name.strip_prefix('L').and_then(|it| it.strip_suffix(';')).unwrap_or(&name).into()
        }
        Some(letter) => format!("{brackets}{letter}"),
        None => format!("{brackets}L{element};"),
    }
}

/// Whether the collector plugs holes with objects of this class. Before JDK 19 it uses `int[]` and `Object`
/// for that.
pub fn is_filler_name(binary_name: &str) -> bool {
    binary_name.trim_start_matches(['[', 'L']).starts_with("jdk.internal.vm.Filler")
}

/// Whether a class belongs to the JDK, going by its package.
pub fn is_jdk_name(binary_name: &str) -> bool {
    ["java.", "jdk.", "sun.", "com.sun."].iter().any(|prefix| binary_name.starts_with(prefix))
}

/// What a line of a stack trace has in brackets.
pub fn source_of(is_native: bool, file: Option<&Text>, line: Option<u32>) -> String {
    match (file, line) {
        _ if is_native => "Native Method".into(),
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.to_string(),
        (None, _) => "Unknown Source".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_class() {
        for spelling in
            ["java.lang.String[][]", "[[Ljava.lang.String;", "[[Ljava/lang/String;", "java/lang/String[][]"]
        {
            assert_eq!(internal_name(spelling), "[[Ljava/lang/String;");
        }
        assert_eq!(internal_name("byte[]"), "[B");
        assert_eq!(internal_name("Ljava/lang/Long;"), "java/lang/Long");
        assert_eq!(source_name("[[Ljava/util/Map$Entry;").as_str(), "java.util.Map$Entry[][]");
        assert_eq!(binary_name("a/B$$Lambda+0x00007f0001000400"), "a.B$$Lambda/0x00007f0001000400");
    }
}

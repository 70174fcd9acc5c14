//! Words and numbers, as people type and paste them.

use crate::Harmless;

/// Drops what comes along with a paste: quotes, brackets, closing punctuation, and invisible characters.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "<>\"'`,:;.@\u{feff}\u{200b}‘’“”".contains(c))
}

/// A number in hex, with or without `0x`.
pub fn hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text).replace(['_', '`'], "");
    if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    u64::from_str_radix(&digits, 16).guess()
}

/// A number in hex that starts with `0x`.
pub fn prefixed_hex(text: &str) -> Option<u64> {
    if text.starts_with("0x") { hex(text) } else { None }
}

/// A number as Java prints or spells a `long`, which is never with a leading zero.
pub fn decimal(text: &str) -> Option<u64> {
    let digits = text.strip_suffix('L').unwrap_or(text).replace(['_', ','], "");
    if digits.starts_with(['0', '+']) { None } else { digits.parse().guess() }
}

/// The `0x…` numbers in a line.
pub fn hex_words(text: &str) -> Vec<u64> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_`".contains(c)).map(trimmed);
    words.filter(|word| word.starts_with("0x") || word.starts_with("0X")).filter_map(hex).collect()
}

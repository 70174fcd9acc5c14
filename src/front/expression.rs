//! Splits a debugger's line so that an expression in it reaches the debugger as it was typed.

const QUOTES: [char; 2] = ['"', '\''];

/// Whether a command's first argument is an address, which in a debugger may be an expression.
pub fn is_taken_by(command: &clap::Command) -> bool {
    let names = command.get_positionals().next().and_then(clap::Arg::get_value_names);
    names.unwrap_or_default().iter().any(|name| name == "OBJ" || name == "ADDR")
}

/// The words for clap. Options are read as a shell would read them, and all else is the expression. There
/// are no words if a quote is not closed.
pub fn split(command: &clap::Command, arguments: &str) -> Option<Vec<String>> {
    let mut words = vec![command.get_name().to_owned()];
    let mut operands = Vec::new();
    let mut typed = typed_words(arguments)?.into_iter().filter(|&word| word != "--");
    while let Some(word) = typed.next() {
        if !is_option(word) {
            operands.push(word);
            continue;
        }
        words.extend(shlex::split(word)?);
        let option = command.get_arguments().find(|option| option.get_long() == word.strip_prefix("--"));
        if option.is_some_and(|option| !option.is_positional() && option.get_action().takes_values()) {
            words.extend(shlex::split(typed.next().unwrap_or_default())?);
        }
    }
    let has_count = command.get_positionals().count() > 1 && ends_in_count(&operands);
    let count = if has_count { operands.pop() } else { None };
    words.push("--".into());
    match &operands[..] {
        [] => {}
        [word] if word.starts_with(QUOTES) && word.ends_with(QUOTES) => words.extend(shlex::split(word)?),
        parts => words.push(parts.join(" ")),
    }
    if let Some(count) = count {
        words.push(count.into());
    }
    Some(words)
}

/// `-8` and `-offset` belong to an expression.
fn is_option(word: &str) -> bool {
    word == "-h" || word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// `$sp + 8 64` ends in a count, and `$sp + 8` does not.
fn ends_in_count(operands: &[&str]) -> bool {
    let [.., before, last] = operands else { return false };
    let is_complete = before.ends_with(|c: char| c.is_alphanumeric() || "_$)]\"'".contains(c));
    is_complete && last.starts_with(|c: char| c.is_ascii_digit())
}

/// Splits at the spaces that are outside quotes, and keeps the quotes.
fn typed_words(text: &str) -> Option<Vec<&str>> {
    let mut open_quote = None;
    let mut is_escaped = false;
    let is_separator = |c: char| {
        if is_escaped || c == '\\' {
            is_escaped = !is_escaped;
            return false;
        }
        if open_quote == Some(c) {
            open_quote = None;
        } else if open_quote.is_none() && QUOTES.contains(&c) {
            open_quote = Some(c);
        }
        open_quote.is_none() && c.is_whitespace()
    };
    let words = text.split(is_separator).filter(|word| !word.is_empty()).collect();
    if open_quote.is_some() { None } else { Some(words) }
}

//! A command as it is typed in the shell or in a debugger, and its completions.

use super::expression;
use super::options::Options;
use crate::command::render::output::Out;
use crate::command::{Command, Context, Needs, Run};
use crate::{Error, Harmless, Result};
use clap::{CommandFactory, FromArgMatches};
use serde_json::{Value, json};
use std::cell::RefCell;

const HELP_WIDTH: usize = 100;
/// The ids of the arguments that may be a class's name.
const CLASS_ARGUMENTS: [&str; 3] = ["class", "words", "address"];

#[derive(clap::Parser)]
#[command(no_binary_name = true, name = "", override_usage = "COMMAND [OPTIONS]")]
#[command(about = None, long_about = None)]
pub struct Line<C: clap::Subcommand = Command> {
    #[command(subcommand)]
    pub command: C,
    #[command(flatten)]
    pub options: Options,
}

/// The grammar of lines. Building it costs more than some commands do, so it is kept.
pub struct Grammar(RefCell<clap::Command>);

/// A line is a command, or asks for help.
pub enum Parsed<C: clap::Subcommand> {
    Line(Line<C>),
    Help(String),
}

impl Grammar {
    pub fn of<C: clap::Subcommand>() -> Self {
        let mut command = Line::<C>::command().term_width(HELP_WIDTH);
        command.build();
        Self(command.into())
    }

    pub fn parse<C: clap::Subcommand>(&self, line: &str) -> Result<Parsed<C>> {
        self.parse_words(words_of(line))
    }

    /// A debugger's line, in which an address may be an expression with quotes and spaces of its own.
    pub fn parse_with_expression<C: clap::Subcommand>(&self, line: &str) -> Result<Parsed<C>> {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let words = match self.0.borrow().find_subcommand(name) {
            Some(command) if expression::is_taken_by(command) => expression::split(command, arguments),
            _ => words_of(line),
        };
        self.parse_words(words)
    }

    fn parse_words<C: clap::Subcommand>(&self, words: Option<Vec<String>>) -> Result<Parsed<C>> {
        let words = words.ok_or(Error::Usage("a quote is not closed".into()))?;
        let matches = self.0.borrow_mut().try_get_matches_from_mut(words);
        match matches.and_then(|matches| Line::from_arg_matches(&matches)) {
            Ok(line) => Ok(Parsed::Line(line)),
            Err(help) if !help.use_stderr() => Ok(Parsed::Help(help.to_string())),
            Err(error) => {
                let text = error.to_string();
                let paragraph = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                let cause = paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
                Err(Error::Usage(format!("{cause}; --help tells more")))
            }
        }
    }

    /// Each command's name, help and options, for a debugger that puts `prefix` before the names.
    pub fn describe(&self, prefix: &str) -> Value {
        let mut grammar = self.0.borrow_mut();
        let commands = grammar.get_subcommands_mut().filter(|command| command.get_name() != "help");
        commands.map(|command| describe_command(command, prefix)).collect()
    }

    /// What the last word of `line` may become. `classes` gives the names of the loaded classes, a line each.
    pub fn complete(&self, line: &str, classes: impl FnOnce() -> Result<Vec<u8>>) -> Vec<String> {
        let word = line.rsplit(' ').next().unwrap_or_default();
        let mut candidates = self.candidates(line, word, classes);
        candidates.retain(|candidate| candidate.starts_with(word));
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }

    /// All that may stand in the place of `word`.
    fn candidates(&self, line: &str, word: &str, classes: impl FnOnce() -> Result<Vec<u8>>) -> Vec<String> {
        let grammar = self.0.borrow();
        let Some((name, _)) = line.trim_start().split_once(' ') else {
            return grammar.get_subcommands().map(|command| command.get_name().into()).collect();
        };
        let Some(command) = grammar.find_subcommand(name) else { return Vec::new() };
        if word.starts_with('-') {
            let options = command.get_arguments().filter_map(clap::Arg::get_long);
            return options.map(|option| format!("--{option}")).collect();
        }
        if command.get_positionals().any(|argument| CLASS_ARGUMENTS.contains(&argument.get_id().as_str())) {
            let names = classes().guess().unwrap_or_default();
            return String::from_utf8_lossy(&names).lines().map(str::to_owned).collect();
        }
        Vec::new()
    }
}

/// The options and the query of an `sql` line whose query is not in quotes. Its quotes and its `>` are SQL's.
pub(super) fn bare_query(line: &str) -> Option<(&str, &str)> {
    let rest = line.strip_prefix("sql ")?;
    let lowered = rest.to_ascii_lowercase();
    let start = ["select", "with", "values"].iter().filter_map(|keyword| lowered.find(keyword)).min()?;
    Some(rest.split_at(start)).filter(|(options, _)| !options.contains(['"', '\'']))
}

fn words_of(line: &str) -> Option<Vec<String>> {
    let Some((options, mut query)) = bare_query(line) else { return shlex::split(line) };
    let mut words = shlex::split(&format!("sql {options}"))?;
    while let Some((before, option @ ("--json" | "--garbage"))) = query.trim_end().rsplit_once(' ') {
        words.push(option.into());
        query = before;
    }
    words.push(query.into());
    Some(words)
}

fn describe_command(command: &mut clap::Command, prefix: &str) -> Value {
    let help = command.render_long_help().to_string().replace("Usage:  ", &format!("Usage: {prefix}"));
    let options: Value = command.get_arguments().filter_map(describe_option).collect();
    json!({
        "name": command.get_name(),
        "help": help,
        "options": options,
        "takes_expression": expression::is_taken_by(command),
    })
}

/// `None` for a positional argument.
fn describe_option(option: &clap::Arg) -> Option<Value> {
    let help = option.get_help().map(ToString::to_string).unwrap_or_default();
    Some(json!({"name": option.get_long()?, "help": help, "takes_value": option.get_action().takes_values()}))
}

/// Prints the names that completion offers.
pub struct ClassNames;

impl Run for ClassNames {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        for class in context.jvm()?.classes()?.iter() {
            out.text(class.source_name()?)?;
        }
        Ok(())
    }
}

//! A command as it is typed in the shell or in a debugger, and its completions.

use super::cli::Options;
use super::expression;
use crate::command::render::output::Out;
use crate::command::{Command, Context, Needs, Run};
use crate::{Error, Harmless, Result};
use clap::{CommandFactory, FromArgMatches};
use serde_json::{Value, json};
use std::cell::RefCell;

#[derive(clap::Parser)]
#[command(no_binary_name = true, name = "", override_usage = "COMMAND [OPTIONS]", about = None, long_about = None)]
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
        let mut command = Line::<C>::command().term_width(100);
        command.build();
        Self(command.into())
    }

    pub fn parse<C: clap::Subcommand>(&self, line: &str) -> Result<Parsed<C>> {
        self.parse_words(shlex::split(line))
    }

    /// A debugger's line, in which an address may be an expression with quotes and spaces of its own.
    pub fn parse_with_expression<C: clap::Subcommand>(&self, line: &str) -> Result<Parsed<C>> {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let words = match self.0.borrow().find_subcommand(name) {
            Some(command) if expression::is_taken_by(command) => expression::split(command, arguments),
            _ => shlex::split(line),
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
                let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                Err(Error::Usage(format!(
                    "{}; --help tells more",
                    cause.split_whitespace().collect::<Vec<_>>().join(" ")
                )))
            }
        }
    }

    /// Each command's name, help and options, for a debugger that puts `prefix` before the names.
    pub fn describe(&self, prefix: &str) -> Value {
        let option = |it: &clap::Arg| {
            let help = it.get_help().map(ToString::to_string).unwrap_or_default();
            Some(json!({"name": it.get_long()?, "help": help, "takes_value": it.get_action().takes_values()}))
        };
        let describe = |command: &mut clap::Command| {
            let help =
                command.render_long_help().to_string().replace("Usage:  ", &format!("Usage: {prefix}"));
            let options: Value = command.get_arguments().filter_map(option).collect();
            json!({
                "name": command.get_name(),
                "help": help,
                "options": options,
                "takes_expression": expression::is_taken_by(command),
            })
        };
        self.0
            .borrow_mut()
            .get_subcommands_mut()
            .filter(|command| command.get_name() != "help")
            .map(describe)
            .collect()
    }

    /// What the last word of `line` may become. `classes` gives the names of the loaded classes, a line each.
    pub fn complete(&self, line: &str, classes: impl FnOnce() -> Result<Vec<u8>>) -> Vec<String> {
        let (grammar, word) = (self.0.borrow(), line.rsplit(' ').next().unwrap_or_default());
        let command = line.trim_start().split_once(' ').map(|(name, _)| grammar.find_subcommand(name));
        let names_classes = |argument: &clap::Arg| {
            argument.get_id() == "class" || argument.get_id() == "words" || argument.get_id() == "address"
        };
        let mut all: Vec<String> = match command {
            None => grammar.get_subcommands().map(|command| command.get_name().into()).collect(),
            Some(Some(command)) if word.starts_with('-') => {
                command.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?))).collect()
            }
            Some(Some(command)) if command.get_positionals().any(names_classes) => {
                String::from_utf8_lossy(&classes().guess().unwrap_or_default())
                    .lines()
                    .map(str::to_owned)
                    .collect()
            }
            Some(_) => Vec::new(),
        };
        all.retain(|candidate| candidate.starts_with(word));
        all.sort_unstable();
        all.dedup();
        all
    }
}

/// Prints the names that completion offers.
pub struct ClassNames;

impl Run for ClassNames {
    fn needs(&self) -> Needs {
        Needs::Structures
    }

    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()> {
        context.jvm.classes()?.iter().try_for_each(|class| out.text(class.source_name()?))
    }
}

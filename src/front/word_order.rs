//! Lets a command be typed as a flag, and anywhere on the command line.

use crate::command::Command;
use clap::Subcommand;
use std::ffi::{OsStr, OsString};

/// Rewrites `--strings` as `strings`, and puts it right after the target, wherever the two were typed.
pub fn with_command_in_place(cli: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    for argument in &mut arguments {
        // A line of a thread dump starts with a dash, but is no option.
        if argument.as_encoded_bytes().starts_with(b"- ") {
            *argument = [" ".as_ref(), argument.as_os_str()].into_iter().collect();
        }
    }
    let first_command = (1..arguments.len()).find_map(|at| Some((at, command_named(cli, &arguments[at])?)));
    let Some((place, command)) = first_command else { return arguments };
    let takes_value = |argument: &OsStr| takes_value(cli, argument) || takes_value(command, argument);
    let takes_target = Command::has_subcommand(command.get_name()) || command.get_name() == "shell";
    if takes_value(&arguments[place - 1]) || !takes_target {
        return arguments;
    }
    arguments.remove(place);
    arguments.insert(1, command.get_name().into());
    let is_operand = |&at: &usize| !is_option(&arguments[at]) && !takes_value(&arguments[at - 1]);
    if let Some(place) = (2..arguments.len()).find(is_operand) {
        let target = arguments.remove(place);
        arguments.insert(1, target);
    }
    arguments
}

/// Only a command that needs no argument answers as a flag.
fn command_named<'c>(cli: &'c clap::Command, argument: &OsStr) -> Option<&'c clap::Command> {
    let text = argument.to_str()?;
    let Some(name) = text.strip_prefix("--") else { return cli.find_subcommand(text) };
    let command = cli.find_subcommand(name)?;
    if command.get_positionals().any(clap::Arg::is_required_set) { None } else { Some(command) }
}

/// Whether `argument` is an option of `command` that the next argument belongs to.
fn takes_value(command: &clap::Command, argument: &OsStr) -> bool {
    let Some(name) = argument.to_str().and_then(|text| text.strip_prefix("--")) else { return false };
    command
        .get_arguments()
        .any(|option| option.get_long() == Some(name) && option.get_action().takes_values())
}

/// A dash by itself is standard input.
fn is_option(argument: &OsStr) -> bool {
    matches!(argument.as_encoded_bytes(), [b'-', _, ..])
}

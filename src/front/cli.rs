//! The command line.

use super::{debugger, shell};
use crate::command::Command;
use crate::command::object::decode;
use crate::command::render::output::{Out, Remarks};
use crate::command::triage::summary;
use crate::session::Session;
use crate::target::{Locator, budget};
use crate::vm::Build;
use crate::{Error, Result};
use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Reads a HotSpot JVM's core dump or live memory, without a JDK
#[derive(Parser)]
#[command(name = "hsinspect", version, max_term_width = 110, disable_help_subcommand = true)]
#[command(
    override_usage = "hsinspect TARGET [COMMAND] [OPTIONS]\n       hsinspect decode|gdb-init|lldb-init|completions …"
)]
#[command(after_help = "A command with no argument also answers as a flag: hsinspect core.1234 --strings\n\
    Exit status: 0 complete, 1 failed, 2 wrong usage, 3 printed but incomplete")]
pub struct Cli {
    /// A core file, - for one on standard input, or the pid of a running JVM
    target: Option<OsString>,
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
}

/// The options of every command.
#[derive(clap::Args, Default, PartialEq)]
pub struct Options {
    /// Print JSON Lines
    #[arg(long, global = true)]
    pub json: bool,
    /// A copy of the JDK that ran, for pages that the core leaves out
    #[arg(long, global = true, value_name = "DIR")]
    pub java_home: Option<PathBuf>,
    /// A folder that holds the files of the machine or container that the JVM ran on
    #[arg(long, global = true, value_name = "DIR")]
    pub sysroot: Option<PathBuf>,
    /// Take at most this much memory, as in 200M; the rest goes to files in TMPDIR [default: what is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = crate::command::args::size::parse)]
    pub memory: Option<u64>,
}

impl Options {
    pub fn locator(&self) -> Locator {
        Locator {
            home: self.java_home.clone(),
            roots: self.sysroot.iter().cloned().collect(),
            anchor: Build::LIBRARY,
        }
    }
}

#[derive(Subcommand)]
enum Action {
    #[command(flatten)]
    Target(Command),
    /// Run commands at a prompt or from a pipe, keeping what they work out
    Shell,
    Decode(decode::Args),
    /// Print the shim for gdb's `source`; needs no target
    GdbInit(debugger::Install),
    /// Print the shim for lldb's `command script import`; needs no target
    LldbInit(debugger::Install),
    /// Print the manual page; needs no target
    Man,
    /// Answer a debugger's shim
    #[command(hide = true)]
    Serve,
    /// Print completions for a shell; needs no target
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(with_command_in_place(std::env::args_os().collect()));
    let mut stdout = io::BufWriter::with_capacity(1 << 16, io::stdout());
    let mut remarks = Remarks::default();
    let outcome = cli.run(&mut stdout, &mut remarks).and(stdout.flush().map_err(Error::from));
    let (status, lines) = conclude(outcome, remarks);
    for line in lines {
        // There is nowhere left to tell of a failure.
        _ = writeln!(io::stderr(), "hsinspect: {line}");
    }
    ExitCode::from(status)
}

/// What `main` does, for tests: gives the exit status and the lines for stderr.
#[cfg(test)]
pub fn run_line(arguments: Vec<OsString>, stdout: &mut Vec<u8>) -> (u8, Vec<String>) {
    let matches = Cli::command().term_width(110).try_get_matches_from(with_command_in_place(arguments));
    let mut remarks = Remarks::default();
    let outcome = match matches.and_then(|matches| <Cli as clap::FromArgMatches>::from_arg_matches(&matches))
    {
        Ok(cli) => cli.run(stdout, &mut remarks),
        Err(mistake) if mistake.use_stderr() => Err(Error::Usage(mistake.to_string())),
        Err(help) => write!(stdout, "{help}").map_err(Error::from),
    };
    conclude(outcome, remarks)
}

/// A command's exit status, and its lines for stderr.
pub fn conclude(outcome: Result<()>, remarks: Remarks) -> (u8, Vec<String>) {
    match outcome {
        Ok(()) => (if remarks.problems.is_empty() { 0 } else { 3 }, remarks.lines()),
        Err(Error::Closed) => (0, Vec::new()),
        Err(Error::Reported(status)) => (status, Vec::new()),
        Err(Error::Usage(message)) => (2, vec![message]),
        Err(error) => {
            let failure = error.to_string();
            (1, [remarks.lines_before(&failure), vec![failure]].concat())
        }
    }
}

impl Cli {
    fn run(self, sink: &mut dyn Write, remarks: &mut Remarks) -> Result<()> {
        let Options { json, memory, .. } = self.options;
        budget::renew(memory);
        budget::start_workers()?;
        let open = |lasts| {
            let usage = "give a core file or a pid first, as in `hsinspect core.1234 strings`; --help lists the commands";
            Session::open(
                self.target.as_deref().ok_or(Error::Usage(usage.into()))?,
                &self.options.locator(),
                lasts,
            )
        };
        match self.action.unwrap_or(Action::Target(Command::Summary(summary::Args::default()))) {
            Action::Target(command) => {
                let session = open(false)?;
                let outcome = session.run(command.action(), json, sink, remarks);
                // Freeing an object graph takes longer than letting the process end.
                if !cfg!(test) {
                    std::mem::forget(session);
                }
                outcome
            }
            Action::Decode(args) => args.run(&mut Out { json, remarks, sink, shows_progress: false }),
            Action::Shell => shell::run(&open(true)?, &self.options, sink),
            Action::GdbInit(install) => install.run(debugger::GDB, sink),
            Action::LldbInit(install) => install.run(debugger::LLDB, sink),
            Action::Serve => debugger::serve(),
            Action::Man => Ok(clap_mangen::Man::new(Self::command()).render(sink)?),
            Action::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "hsinspect", &mut script);
                Ok(sink.write_all(&script)?)
            }
        }
    }
}

/// Rewrites `--strings` as `strings`, and puts it right after the target, wherever the two were typed.
fn with_command_in_place(mut arguments: Vec<OsString>) -> Vec<OsString> {
    // A line of a thread dump starts with a dash, but is no option.
    for argument in arguments.iter_mut().filter(|argument| argument.as_encoded_bytes().starts_with(b"- ")) {
        *argument = [" ".as_ref(), argument.as_os_str()].into_iter().collect();
    }
    let cli = Cli::command();
    let named = |argument: &OsString| {
        let text = argument.to_str()?;
        let command = cli.find_subcommand(text.strip_prefix("--").unwrap_or(text))?;
        (!text.starts_with("--") || !command.get_positionals().any(clap::Arg::is_required_set))
            .then_some(command)
    };
    let Some((place, command)) =
        arguments.iter().enumerate().skip(1).find_map(|(at, it)| Some((at, named(it)?)))
    else {
        return arguments;
    };
    let takes_value = |argument: &OsString| {
        let long = argument.to_str().and_then(|text| text.strip_prefix("--"));
        let mut options = cli.get_arguments().chain(command.get_arguments());
        long.is_some()
            && options.any(|option| option.get_long() == long && option.get_action().takes_values())
    };
    if takes_value(&arguments[place - 1])
        || !(Command::has_subcommand(command.get_name()) || command.get_name() == "shell")
    {
        return arguments;
    }
    arguments.remove(place);
    let is_plain = |at: &usize| {
        !matches!(arguments[*at].as_encoded_bytes(), [b'-', _, ..]) && !takes_value(&arguments[at - 1])
    };
    let target = (1..arguments.len()).find(is_plain).map(|at| arguments.remove(at));
    arguments.splice(1..1, target.into_iter().chain([command.get_name().into()]));
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_may_be_a_flag_and_come_anywhere() {
        for (typed, meant) in [
            ("h core --strings --grep a", "h core strings --grep a"),
            ("h --json --strings --grep info core", "h core strings --json --grep info"),
            ("h core --grep a --strings", "h core strings --grep a"),
            ("h header core 0x10", "h core header 0x10"),
            ("h core find info", "h core find info"),
            ("h decode 5 --jdk 8", "h decode 5 --jdk 8"),
        ] {
            let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
            assert_eq!(with_command_in_place(words(typed)), words(meant));
        }
    }

    #[test]
    fn the_command_table_is_consistent() {
        Cli::command().debug_assert();
    }
}

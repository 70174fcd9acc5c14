//! The command line.

use super::conclusion::Conclusion;
use super::options::Options;
use super::word_order::with_command_in_place;
use super::{debugger, shell};
use crate::command::Command;
use crate::command::object::decode;
use crate::command::render::output::{Out, Progress, Remarks};
use crate::command::triage::summary;
use crate::session::{Reuse, Session};
use crate::target::{budget, is_standard_input};
use crate::{Error, Result};
use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str =
    "hsinspect TARGET [COMMAND] [OPTIONS]\n       hsinspect decode|gdb-init|lldb-init|completions …";
const HELP_WIDTH: usize = 110;
const OUTPUT_BUFFER_SIZE: usize = 64 << 10;

/// Finds why a HotSpot JVM crashed, hangs or ran out of memory, from a core dump, a heap dump or a live process
#[derive(Parser)]
#[command(name = "hsinspect", version, max_term_width = HELP_WIDTH, disable_help_subcommand = true)]
#[command(override_usage = USAGE)]
#[command(after_help = "A command with no argument also answers as a flag: hsinspect core.1234 --strings\n\
    Exit status: 0 complete, 1 failed, 2 wrong usage, 3 printed but incomplete")]
pub struct Cli {
    /// A core file or HPROF heap dump, - for one on standard input, or the pid of a running JVM
    target: Option<OsString>,
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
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

/// The `hsinspect` program.
pub fn main() -> ExitCode {
    let cli =
        Cli::read(Cli::command(), std::env::args_os().collect()).unwrap_or_else(|mistake| mistake.exit());
    let mut stdout = io::BufWriter::with_capacity(OUTPUT_BUFFER_SIZE, io::stdout());
    let mut remarks = Remarks::default();
    let outcome = cli.run(&mut stdout, &mut remarks);
    let flushed = stdout.flush().map_err(Error::from);
    let conclusion = Conclusion::new(outcome.and(flushed), &remarks);
    // There is nowhere left to tell of a failure.
    _ = conclusion.tell(&mut io::stderr());
    ExitCode::from(conclusion.status)
}

/// What `main` does, for tests.
#[cfg(test)]
pub fn run_line(arguments: Vec<OsString>, stdout: &mut Vec<u8>) -> Conclusion {
    let parsed = Cli::read(Cli::command().term_width(HELP_WIDTH), arguments);
    let mut remarks = Remarks::default();
    let outcome = match parsed {
        Ok(cli) => cli.run(stdout, &mut remarks),
        Err(mistake) if mistake.use_stderr() => Err(Error::Usage(mistake.to_string())),
        Err(help) => write!(stdout, "{help}").map_err(Error::from),
    };
    Conclusion::new(outcome, &remarks)
}

impl Cli {
    fn read(grammar: clap::Command, arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let arguments = with_command_in_place(&grammar, arguments);
        clap::FromArgMatches::from_arg_matches(
            &super::help::grouped(grammar).try_get_matches_from(arguments)?,
        )
    }

    fn open(&self, reuse: Reuse) -> Result<Session> {
        let Some(target) = &self.target else {
            let usage = "give a core file or a pid first, as in `hsinspect core.1234 strings`; \
                         --help lists the commands";
            return Err(Error::Usage(usage.into()));
        };
        if matches!(self.action, Some(Action::Shell)) && is_standard_input(Path::new(target)) {
            let usage = "the shell reads its commands from standard input; \
                         give the core as a file, or as <(COMMAND)";
            return Err(Error::Usage(usage.into()));
        }
        Session::open(target, &self.options.locator(), reuse, &Progress::new(true))
    }

    fn run(&self, sink: &mut dyn Write, remarks: &mut Remarks) -> Result<()> {
        let json = self.options.json;
        budget::renew(self.options.memory);
        budget::start_workers()?;
        let summary = Action::Target(Command::Summary(summary::Args::default()));
        match self.action.as_ref().unwrap_or(&summary) {
            Action::Target(command) => {
                let session = self.open(Reuse::Once)?;
                let outcome = session.run(command.action(), json, sink, remarks);
                // Freeing an object graph takes longer than letting the process end.
                if !cfg!(test) {
                    std::mem::forget(session);
                }
                outcome
            }
            Action::Decode(args) => args.run(&mut Out { json, remarks, sink, shows_progress: false }),
            Action::Shell => shell::run(&self.open(Reuse::Repeatedly)?, &self.options, sink),
            Action::GdbInit(install) => install.run(debugger::GDB, sink),
            Action::LldbInit(install) => install.run(debugger::LLDB, sink),
            Action::Serve => debugger::serve(),
            Action::Man => Ok(clap_mangen::Man::new(Self::command()).render(sink)?),
            Action::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Self::command(), "hsinspect", &mut script);
                Ok(sink.write_all(&script)?)
            }
        }
    }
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
            assert_eq!(with_command_in_place(&Cli::command(), words(typed)), words(meant));
        }
    }

    #[test]
    fn the_command_table_is_consistent() {
        Cli::command().debug_assert();
    }
}

//! `shell`

use super::cli::{Options, conclude};
use super::line::{ClassNames, Grammar, Parsed};
use crate::command::Command;
use crate::command::render::output::Remarks;
use crate::error::failure;
use crate::parallel::INTERRUPTED;
use crate::session::Session;
use crate::target::budget;
use crate::{Error, Result};
use rustyline::error::ReadlineError;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering;

struct Shell<'a> {
    session: &'a Session,
    grammar: Grammar,
}

impl rustyline::completion::Completer for Shell<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let classes = || {
            let mut names = Vec::new();
            self.session.run(&ClassNames, false, &mut names, &mut Remarks::default()).map(|()| names)
        };
        Ok((
            line[..cursor].rfind(' ').map_or(0, |space| space + 1),
            self.grammar.complete(&line[..cursor], classes),
        ))
    }
}

impl rustyline::hint::Hinter for Shell<'_> {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Shell<'_> {}
impl rustyline::validate::Validator for Shell<'_> {}
impl rustyline::Helper for Shell<'_> {}

impl Shell<'_> {
    /// Runs a line, and gives its exit status.
    fn execute(&self, line: &str, options: &Options, sink: &mut dyn Write) -> Result<u8> {
        let mut remarks = Remarks::default();
        INTERRUPTED.store(false, Ordering::Relaxed);
        let outcome = self.grammar.parse::<Command>(line).and_then(|parsed| match parsed {
            Parsed::Help(help) => Ok(sink.write_all(help.as_bytes())?),
            Parsed::Line(line) if line.options.java_home.is_some() || line.options.sysroot.is_some() => {
                Err(Error::Usage("give --java-home and --sysroot when starting the shell".into()))
            }
            Parsed::Line(line) => {
                budget::renew(line.options.memory.or(options.memory));
                self.session.run(line.command.action(), options.json || line.options.json, sink, &mut remarks)
            }
        });
        if let Err(Error::Closed) = outcome {
            return Err(Error::Closed);
        }
        sink.flush()?;
        let (status, lines) = conclude(outcome, remarks);
        lines.iter().try_for_each(|line| writeln!(io::stderr(), "hsinspect: {line}"))?;
        Ok(status)
    }
}

/// From a pipe, the exit status is that of the first command that was not complete.
pub fn run(session: &Session, options: &Options, sink: &mut dyn Write) -> Result<()> {
    let (is_terminal, mut status) = (io::stdin().is_terminal(), 0);
    let config =
        rustyline::Config::builder().completion_type(rustyline::CompletionType::List).auto_add_history(true);
    let mut editor = rustyline::Editor::with_config(config.build()).map_err(|cause| failure!("{cause}"))?;
    editor.set_helper(Some(Shell { session, grammar: Grammar::of::<Command>() }));
    if is_terminal {
        signal_hook::flag::register(libc::SIGINT, INTERRUPTED.clone())?;
        writeln!(io::stderr(), "`help` lists the commands, Tab completes, and Ctrl-D ends.")?;
    }
    loop {
        let line = match editor.readline(if is_terminal { "hs> " } else { "" }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(failure!("cannot read a command: {cause}")),
        };
        match (line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'), editor.helper()) {
            ("exit" | "quit", _) => break,
            (line, Some(shell)) if !line.is_empty() && !line.starts_with('#') => {
                let own = shell.execute(line, options, sink)?;
                status = if status == 0 && !is_terminal { own } else { status };
            }
            _ => {}
        }
    }
    if status == 0 { Ok(()) } else { Err(Error::Reported(status)) }
}

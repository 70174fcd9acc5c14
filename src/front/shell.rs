//! `shell`

use super::conclusion::{COMPLETE, Conclusion};
use super::line::{ClassNames, Grammar, Parsed};
use super::options::Options;
use super::redirection;
use crate::command::Command;
use crate::command::render::output::Remarks;
use crate::error::failure;
use crate::parallel::INTERRUPTED;
use crate::session::Session;
use crate::target::budget;
use crate::{Error, Harmless, Result};
use rustyline::error::ReadlineError;
use rustyline::{CompletionType, Config, Editor};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

const BYTE_ORDER_MARK: char = '\u{feff}';

struct Shell<'a> {
    session: &'a Session,
    /// Those that the shell was started with.
    options: &'a Options,
    grammar: Grammar,
}

impl rustyline::completion::Completer for &Shell<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let classes = || {
            let mut names = Vec::new();
            self.session.run(&ClassNames, false, &mut names, &mut Remarks::default())?;
            Ok(names)
        };
        let typed = &line[..cursor];
        let word_start = typed.rfind(' ').map_or(0, |space| space + 1);
        Ok((word_start, self.grammar.complete(typed, classes)))
    }
}

impl rustyline::hint::Hinter for &Shell<'_> {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for &Shell<'_> {}
impl rustyline::validate::Validator for &Shell<'_> {}
impl rustyline::Helper for &Shell<'_> {}

impl Shell<'_> {
    /// Runs a line, and gives its exit status.
    fn execute(&self, line: &str, sink: &mut dyn Write) -> Result<u8> {
        let mut remarks = Remarks::default();
        INTERRUPTED.store(false, Ordering::Relaxed);
        let outcome = match redirection::split(line) {
            (command, None) => self.answer(command, sink, &mut remarks),
            (command, Some(outlet)) => outlet.take(|sink| self.answer(command, sink, &mut remarks)),
        };
        if let Err(Error::Closed) = outcome {
            return Err(Error::Closed);
        }
        sink.flush()?;
        let conclusion = Conclusion::new(outcome, &remarks);
        conclusion.tell(&mut io::stderr())?;
        Ok(conclusion.status)
    }

    fn answer(&self, line: &str, sink: &mut dyn Write, remarks: &mut Remarks) -> Result<()> {
        let line = match self.grammar.parse::<Command>(line)? {
            Parsed::Help(help) => return Ok(sink.write_all(help.as_bytes())?),
            Parsed::Line(line) => line,
        };
        if line.options.locate_files() {
            return Err(Error::Usage("give --java-home and --sysroot when starting the shell".into()));
        }
        budget::renew(line.options.memory.or(self.options.memory));
        self.session.run(line.command.action(), self.options.json || line.options.json, sink, remarks)
    }
}

/// Lines may name secrets, so only the user can enter the folder.
fn history_file() -> Option<PathBuf> {
    use std::os::unix::fs::DirBuilderExt;
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let folder = state.join("hsinspect");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).guess()?;
    Some(folder.join("history"))
}

/// From a pipe, the exit status is that of the first command that was not complete.
pub fn run(session: &Session, options: &Options, sink: &mut dyn Write) -> Result<()> {
    let shell = Shell { session, options, grammar: Grammar::of::<Command>() };
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor = Editor::with_config(config).map_err(|cause| failure!("{cause}"))?;
    editor.set_helper(Some(&shell));
    let is_terminal = io::stdin().is_terminal();
    if is_terminal {
        signal_hook::flag::register(libc::SIGINT, INTERRUPTED.clone())?;
        writeln!(io::stderr(), "`help` lists the commands, Tab completes, and Ctrl-D ends.")?;
    }
    let history = history_file().filter(|_| is_terminal);
    if let Some(file) = &history {
        // There is none the first time.
        _ = editor.load_history(file);
    }
    let mut status = COMPLETE;
    loop {
        let line = match editor.readline(if is_terminal { "hs> " } else { "" }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(failure!("cannot read a command: {cause}")),
        };
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
        if line == "exit" || line == "quit" {
            break;
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        if let Some(file) = &history {
            // A home that cannot be written only costs the history.
            _ = editor.append_history(file);
        }
        let own = shell.execute(line, sink)?;
        if status == COMPLETE && !is_terminal {
            status = own;
        }
    }
    if status == COMPLETE { Ok(()) } else { Err(Error::Reported(status)) }
}

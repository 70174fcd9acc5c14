//! `| COMMAND`, `> FILE` and `>> FILE` at the end of a line in the shell.

use crate::error::failure;
use crate::{Error, Harmless, Result, Text};
use std::fs::File;
use std::io;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};

pub enum Outlet<'l> {
    Pipe(&'l str),
    File { name: &'l str, appends: bool },
}

/// The command, and where its output goes. An operator follows a space, and is outside quotes.
pub fn split(line: &str) -> (&str, Option<Outlet<'_>>) {
    let mut open_quote = None;
    for (at, c) in line.char_indices().filter(|_| super::line::bare_query(line).is_none()) {
        if open_quote == Some(c) {
            open_quote = None;
        } else if open_quote.is_none() && ['"', '\''].contains(&c) {
            open_quote = Some(c);
        } else if open_quote.is_none() && line[..at].ends_with(' ') {
            let rest = &line[at..];
            let file = |operator, appends| {
                rest.strip_prefix(operator).map(|name: &str| Outlet::File { name: name.trim(), appends })
            };
            if let Some(outlet) =
                rest.strip_prefix('|').map(Outlet::Pipe).or(file(">>", true)).or(file(">", false))
            {
                return (&line[..at], Some(outlet));
            }
        }
    }
    (line, None)
}

impl Outlet<'_> {
    pub fn take(self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        match self {
            Self::File { name, appends } => {
                let Some([name]) =
                    shlex::split(name).and_then(|words| <[String; 1]>::try_from(words).guess())
                else {
                    return Err(Error::Usage("give one file's name after >".into()));
                };
                let mut output = Vec::new();
                write(&mut output)?;
                let file =
                    File::options().append(true).create(appends).create_new(!appends).mode(0o600).open(&name);
                let remedy = if appends { "" } else { "; > replaces nothing, and >> appends" };
                file.and_then(|mut file| file.write_all(&output))
                    .map_err(|cause| failure!("cannot write {}: {cause}{remedy}", Text::from(name)))
            }
            Self::Pipe(command) => {
                let mut child =
                    Command::new("/bin/sh").args(["-c", command]).stdin(Stdio::piped()).spawn()?;
                let written = child.stdin.take().map_or(Ok(()), |pipe| {
                    let mut pipe = io::BufWriter::new(pipe);
                    write(&mut pipe).and_then(|()| Ok(pipe.flush()?))
                });
                child.wait()?;
                // A reader such as `head` may stop early.
                if matches!(written, Err(Error::Closed)) { Ok(()) } else { written }
            }
        }
    }
}

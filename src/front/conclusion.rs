//! How a command ends: its exit status, and its lines for stderr.

use crate::command::render::output::Remarks;
use crate::{Error, Result};
use std::io::{self, Write};

pub const COMPLETE: u8 = 0;
const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const INCOMPLETE: u8 = 3;

pub struct Conclusion {
    pub status: u8,
    pub lines: Vec<String>,
}

impl Conclusion {
    pub fn new(outcome: Result<()>, remarks: &Remarks) -> Self {
        match outcome {
            Ok(()) if remarks.problems.is_empty() => Self { status: COMPLETE, lines: remarks.lines() },
            Ok(()) => Self { status: INCOMPLETE, lines: remarks.lines() },
            Err(Error::Closed) => Self { status: COMPLETE, lines: Vec::new() },
            Err(Error::Reported(status)) => Self { status, lines: Vec::new() },
            Err(Error::Usage(message)) => Self { status: WRONG_USAGE, lines: vec![message] },
            Err(error) => {
                let failure = error.to_string();
                let mut lines = remarks.lines_before(&failure);
                lines.push(failure);
                Self { status: FAILED, lines }
            }
        }
    }

    pub fn tell(&self, sink: &mut dyn Write) -> io::Result<()> {
        for line in &self.lines {
            writeln!(sink, "hsinspect: {line}")?;
        }
        Ok(())
    }
}

//! The debugger, as the child sees it: it reads memory and prints text on request.

use crate::Addr;
use crate::error::{Absence, Fault};
use crate::target::Fetch;
use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};
use std::sync::Mutex;

/// Workers take turns, since each question must get its own answer.
#[derive(Default)]
pub struct Host(Mutex<()>);

pub fn send(message: &Value) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(format!("{message}\n").as_bytes())?;
    stdout.flush()
}

impl Host {
    /// Sends a message and the bytes that go with it, and fills `buffer` with the bytes that come back.
    /// Gives their number.
    fn exchange(&self, message: &Value, bytes: &[u8], buffer: &mut [u8]) -> io::Result<usize> {
        let _turn = self.0.lock();
        send(message)?;
        io::stdout().write_all(bytes)?;
        io::stdout().flush()?;
        let mut stdin = io::stdin().lock();
        let mut line = String::new();
        stdin.read_line(&mut line)?;
        let length: usize = line.trim().parse().map_err(|_| io::ErrorKind::BrokenPipe)?;
        let answer = buffer.get_mut(..length).ok_or(io::ErrorKind::BrokenPipe)?;
        stdin.read_exact(answer)?;
        Ok(length)
    }
}

impl Fetch for Host {
    fn fetch(&self, at: Addr, buffer: &mut [u8]) -> Result<(), Fault> {
        match self.exchange(&json!({"read": [at.0, buffer.len()]}), &[], buffer) {
            Ok(length) if length == buffer.len() => Ok(()),
            Ok(length) => Err(Fault { at: at + length as u64, why: Absence::Unmapped }),
            Err(_) => Err(Fault { at, why: Absence::Exited }),
        }
    }
}

/// Text goes in whole lines, so that no character is split.
impl Write for &Host {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let whole = memchr::memrchr(b'\n', bytes).map_or(bytes.len(), |last| last + 1);
        self.exchange(&json!({"text": whole}), &bytes[..whole], &mut [])?;
        Ok(whole)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

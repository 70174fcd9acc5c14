//! Runs the binary as a user would.

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_hsinspect");

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}; scripts/setup installs it"))
            .into()
    }

    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}", self.stderr);
        self
    }

    /// The one line of an error.
    #[track_caller]
    pub fn error(self, status: i32) -> String {
        let this = self.expect(status);
        assert_eq!((this.stdout.as_str(), this.stderr.lines().count()), ("", 1), "{}", this.stderr);
        this.stderr
    }

    /// A string with a lone surrogate keeps its escapes as text, since a Rust string cannot hold it.
    pub fn rows(&self) -> Vec<Value> {
        let parse = |line: &str| {
            serde_json::from_str(line).or_else(|_| serde_json::from_str(&line.replace("\\u", "\\\\u")))
        };
        self.stdout.lines().map(|line| parse(line).unwrap()).collect()
    }
}

pub fn hsinspect(arguments: &[&str]) -> Outcome {
    Outcome::of(Command::new(BINARY).args(arguments))
}

/// A pid or a core. The core is deleted with the last thing that uses its folder.
#[derive(Clone)]
pub struct Target {
    pub name: String,
    folder: Arc<TempDir>,
}

impl Target {
    pub fn new(name: String, folder: Arc<TempDir>) -> Self {
        Self { name, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Another file in the same folder.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.path(name).display().to_string(), self.folder.clone())
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        hsinspect(&[&[self.name.as_str()], arguments].concat())
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        self.run(arguments).expect(0).stdout
    }

    #[track_caller]
    pub fn rows(&self, arguments: &[&str]) -> Vec<Value> {
        self.run(&[arguments, &["--json"]].concat()).expect(0).rows()
    }

    #[track_caller]
    pub fn row(&self, arguments: &[&str]) -> Value {
        let mut rows = self.rows(arguments);
        assert_eq!(rows.len(), 1, "{rows:?}");
        rows.remove(0)
    }

    /// Overwrites memory in a 64-bit core.
    pub fn poke(&self, address: u64, bytes: &[u8]) {
        use std::os::unix::fs::FileExt;
        let file = std::fs::File::options().read(true).write(true).open(&self.name).unwrap();
        let number = |offset: u64, size: usize| {
            let mut word = [0; 8];
            file.read_exact_at(&mut word[..size], offset).unwrap();
            u64::from_le_bytes(word)
        };
        let mut headers = (0..number(56, 2)).map(|index| number(32, 8) + 56 * index);
        let holds =
            |&at: &u64| number(at, 4) == 1 && address.wrapping_sub(number(at + 16, 8)) < number(at + 32, 8);
        let header = headers.find(holds).unwrap();
        file.write_all_at(bytes, number(header + 8, 8) + address - number(header + 16, 8)).unwrap();
    }
}

//! Runs the binary as a user would.

use serde_json::Value;
use std::fs::File;
use std::os::unix::fs::FileExt;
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

    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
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
    options: Vec<String>,
}

impl Target {
    pub fn new(name: String, folder: Arc<TempDir>) -> Self {
        Self { name, folder, options: Vec::new() }
    }

    /// The same, with options for every command.
    pub fn with(self, options: &[&str]) -> Self {
        Self { options: options.iter().map(|&option| option.into()).collect(), ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Another file in the same folder.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.path(name).display().to_string(), self.folder.clone())
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(Command::new(BINARY).arg(&self.name).args(arguments).args(&self.options))
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, 0, "{arguments:?}: {}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    pub fn rows(&self, arguments: &[&str]) -> Vec<Value> {
        let stdout = self.text(&[arguments, &["--json"]].concat());
        Outcome { status: 0, stdout, stderr: String::new() }.rows()
    }

    #[track_caller]
    pub fn row(&self, arguments: &[&str]) -> Value {
        let mut rows = self.rows(arguments);
        assert_eq!(rows.len(), 1, "{rows:?}");
        rows.remove(0)
    }

    /// The program headers of a 64-bit core, as words: type and flags, offset, address, …, size in the file,
    /// size.
    pub fn segments(&self) -> Vec<[u64; 7]> {
        let file = File::open(&self.name).unwrap();
        let word = |offset: u64| {
            let mut word = [0; 8];
            file.read_exact_at(&mut word, offset).map(|()| u64::from_le_bytes(word)).unwrap()
        };
        (0..word(56) & 0xffff)
            .map(|index| std::array::from_fn(|field| word(word(32) + 56 * index + 8 * field as u64)))
            .collect()
    }

    fn offset_of(&self, address: u64) -> u64 {
        let holds_it = |it: &[u64; 7]| it[0] as u32 == 1 && address.wrapping_sub(it[2]) < it[4];
        let [_, offset, start, ..] = self.segments().into_iter().find(holds_it).unwrap();
        offset + address - start
    }

    pub fn peek(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        File::open(&self.name).unwrap().read_exact_at(&mut bytes, self.offset_of(address)).unwrap();
        bytes
    }

    /// Overwrites memory in it.
    pub fn poke(&self, address: u64, bytes: &[u8]) {
        File::options()
            .write(true)
            .open(&self.name)
            .unwrap()
            .write_all_at(bytes, self.offset_of(address))
            .unwrap();
    }
}

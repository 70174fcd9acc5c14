//! Runs command lines in this process. This is the tests' only way into the program.

use serde_json::Value;
use std::ffi::OsString;
use std::path::PathBuf;
use tempfile::TempDir;

#[derive(Debug, PartialEq)]
pub struct Output {
    pub stdout: String,
    pub stderr: Vec<String>,
    pub status: u8,
}

/// Runs `hsinspect LINE`.
pub fn hsinspect(line: &str) -> Output {
    let words = shlex::split(&format!("hsinspect {line}")).unwrap();
    let mut stdout = Vec::new();
    let conclusion =
        crate::front::cli::run_line(words.into_iter().map(OsString::from).collect(), &mut stdout);
    Output { stdout: String::from_utf8(stdout).unwrap(), stderr: conclusion.lines, status: conclusion.status }
}

/// A core in a folder of its own.
pub struct Core {
    folder: TempDir,
}

impl Core {
    pub fn new(bytes: &[u8]) -> Self {
        let core = Self { folder: TempDir::with_prefix("hsinspect").unwrap() };
        std::fs::write(core.path("core"), bytes).unwrap();
        core
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `hsinspect ./core LINE`. In the line and in the output, `./` stands for the core's folder.
    pub fn run(&self, line: &str) -> Output {
        let folder = format!("{}/", self.folder.path().display());
        let output = hsinspect(&format!("./core {line}").replace("./", &shlex::try_quote(&folder).unwrap()));
        let stderr = output.stderr.iter().map(|line| line.replace(&folder, "./")).collect();
        Output { stdout: output.stdout.replace(&folder, "./"), stderr, status: output.status }
    }

    /// The text of a command that must be complete.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        let output = self.run(line);
        assert_eq!(output.status, 0, "{line}: {output:#?}");
        output.stdout
    }

    /// The JSON rows of a command that must be complete.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        parse_rows(&self.text(&format!("{line} --json")))
    }

    /// The JSON rows of a command that must end with `status`, and have `complaint` on stderr.
    #[track_caller]
    pub fn rows_despite(&self, line: &str, status: u8, complaint: &str) -> Vec<Value> {
        let output = self.run(&format!("{line} --json"));
        let complains = output.stderr.iter().any(|line| line.contains(complaint));
        assert!(output.status == status && complains, "{line}: {} {:#?}", output.status, output.stderr);
        parse_rows(&output.stdout)
    }
}

fn parse_rows(json_lines: &str) -> Vec<Value> {
    json_lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

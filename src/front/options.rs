//! The options that every command takes, wherever it is typed.

use crate::command::args::size;
use crate::target::Locator;
use crate::vm::Build;
use std::path::PathBuf;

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
    #[arg(long, global = true, value_name = "SIZE", value_parser = size::parse)]
    pub memory: Option<u64>,
}

impl Options {
    /// Whether they say where the JVM's files are.
    pub fn locate_files(&self) -> bool {
        self.java_home.is_some() || self.sysroot.is_some()
    }

    pub fn locator(&self) -> Locator {
        Locator {
            home: self.java_home.clone(),
            roots: self.sysroot.iter().cloned().collect(),
            anchor: Build::LIBRARY,
        }
    }
}

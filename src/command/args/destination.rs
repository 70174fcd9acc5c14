//! A file that a command writes. Only its owner can read it, and it appears whole or not at all.

use crate::command::render::output::Out;
use crate::error::{bail, failure};
use crate::{Error, Result, Text};
use nix::fcntl::{AT_FDCWD, AtFlags};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use tempfile::TempPath;

#[derive(clap::Args)]
pub struct Destination {
    /// The file to write
    file: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    /// The same, from a command that has its own `--force`.
    #[arg(skip)]
    is_forced: AtomicBool,
    #[arg(skip)]
    draft: Mutex<Option<Draft>>,
}

const DRAFT_PREFIX: &str = ".hsinspect";

/// The file before it has its name.
struct Draft {
    file: File,
    /// `None` while it has no name at all, so that it is gone even if we are killed.
    path: Option<TempPath>,
}

/// An option's value must be `Clone`. It is cloned only while it is parsed, before it has a draft.
impl Clone for Destination {
    fn clone(&self) -> Self {
        Self {
            file: self.file.clone(),
            force: self.force,
            is_forced: AtomicBool::default(),
            draft: Mutex::default(),
        }
    }
}

impl Destination {
    pub fn named(file: &str) -> Result<Self, std::convert::Infallible> {
        Ok(Self {
            file: file.into(),
            force: false,
            is_forced: AtomicBool::default(),
            draft: Mutex::default(),
        })
    }

    pub fn set_force(&self, force: bool) {
        self.is_forced.store(force, Relaxed);
    }

    fn may_replace(&self) -> bool {
        self.force || self.is_forced.load(Relaxed)
    }
    pub fn name(&self) -> Text {
        Text::from(self.file.as_path())
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    fn folder(&self) -> &Path {
        match self.file.parent() {
            Some(parent) if !parent.as_os_str().is_empty() => parent,
            _ => Path::new("."),
        }
    }

    /// Refuses what must not be replaced, before any work is done. `source` is the core that is being read.
    pub fn check(&self, source: Option<&Path>) -> Result<()> {
        if let Ok(existing) = fs::symlink_metadata(&self.file) {
            if !existing.is_file() && !existing.is_symlink() {
                bail!("{} is not a regular file; give a new file's name", self.name());
            }
            if source.is_some_and(|source| is_same_file(source, &self.file)) {
                bail!("{} is the core that is being read; give another name", self.name());
            }
            if !self.may_replace() {
                bail!("{} exists; give --force to replace it", self.name());
            }
        }
        if !self.folder().is_dir() {
            bail!("cannot write {}: there is no such folder", self.name());
        }
        Ok(())
    }

    /// Has `fill` write the file, which stays hidden until [`Self::publish`].
    pub fn write<T>(&self, fill: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let draft = self.create_draft().map_err(|cause| self.cannot_write(cause))?;
        let result = match fill(&draft.file) {
            Err(Error::Closed) => return Err(Error::Closed),
            outcome => outcome.map_err(|cause| self.cannot_write(cause))?,
        };
        *self.draft.lock().unwrap_or_else(PoisonError::into_inner) = Some(draft);
        Ok(result)
    }

    /// Gives the written file its name, and says so. No JVM should wait for this: a file server may be slow.
    pub fn publish(&self, out: &mut Out<'_>) -> Result<()> {
        let Some(draft) = self.draft.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return Ok(());
        };
        let bytes = self.close_and_name(draft).map_err(|cause| self.cannot_write(cause))?;
        out.row(&Written { file: self.name(), bytes })
    }

    fn create_draft(&self) -> io::Result<Draft> {
        let mut nameless = File::options();
        nameless.read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE);
        if let Ok(file) = nameless.open(self.folder()) {
            return Ok(Draft { file, path: None });
        }
        // Not every file system has nameless files.
        let (file, path) =
            tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(self.folder())?.into_parts();
        Ok(Draft { file, path: Some(path) })
    }

    /// Returns the file's length.
    fn close_and_name(&self, Draft { file, path }: Draft) -> io::Result<u64> {
        // NFS, SMB and FUSE report a full volume only when a descriptor is closed. A local disk has
        // reported it already, so a sync would only be slow.
        nix::unistd::close(file.try_clone()?)?;
        let length = file.metadata()?.len();
        let own = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |path: &Path| {
            Ok(nix::unistd::linkat(AT_FDCWD, own.as_str(), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)?)
        };
        let path = match path {
            Some(path) => path,
            None => {
                tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(self.folder(), link)?.into_temp_path()
            }
        };
        if self.may_replace() {
            path.persist(&self.file)?;
        } else {
            path.persist_noclobber(&self.file)?;
        }
        Ok(length)
    }

    fn cannot_write(&self, cause: impl std::fmt::Display) -> Error {
        failure!("cannot write {}: {cause}; no file was left", self.name())
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (fs::metadata(one), fs::metadata(other)) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => false,
    }
}

/// What a command says of the file that it wrote.
#[derive(serde::Serialize)]
struct Written {
    file: Text,
    bytes: u64,
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Wrote {} ({})", self.file, crate::HumanBytes(self.bytes))
    }
}

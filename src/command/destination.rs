//! A file that a command writes. Only its owner can read it, and it appears whole or not at all.

use crate::error::{bail, failure};
use crate::{Error, Result, Text};
use nix::fcntl::{AT_FDCWD, AtFlags};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Destination {
    /// The file to write
    file: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
}

impl Destination {
    pub fn name(&self) -> Text {
        Text::from(self.file.as_path())
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
    }

    fn folder(&self) -> &Path {
        self.file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
    }

    /// Refuses what must not be replaced, before any work is done. `source` is the core that is being read.
    pub fn check(&self, source: Option<&Path>) -> Result<()> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        match fs::symlink_metadata(&self.file) {
            Ok(found) if !found.is_file() && !found.is_symlink() => {
                bail!("{} is not a regular file; give a new file's name", self.name())
            }
            Ok(_) if source.and_then(identity).is_some_and(|it| Some(it) == identity(&self.file)) => {
                bail!("{} is the core that is being read; give another name", self.name())
            }
            Ok(_) if !self.force => bail!("{} exists; give --force to replace it", self.name()),
            _ if !self.folder().is_dir() => bail!("cannot write {}: there is no such folder", self.name()),
            _ => Ok(()),
        }
    }

    /// Has `fill` write the file, and only then gives it its name. Returns its length too.
    pub fn write<T>(&self, fill: impl FnOnce(&File) -> Result<T>) -> Result<(T, u64)> {
        let cannot = |cause: &dyn std::fmt::Display| {
            failure!("cannot write {}: {cause}; no file was left", self.name())
        };
        let builder = &mut tempfile::Builder::new();
        let builder = builder.prefix(".hsinspect");
        // A file without a name is gone even if we are killed. Not every file system has those.
        let nameless = File::options()
            .read(true)
            .write(true)
            .mode(0o600)
            .custom_flags(libc::O_TMPFILE)
            .open(self.folder());
        let (file, temporary) = match nameless {
            Ok(file) => (file, None),
            Err(_) => builder
                .tempfile_in(self.folder())
                .map(|it| it.into_parts())
                .map(|(file, path)| (file, Some(path)))
                .map_err(|it| cannot(&it))?,
        };
        let result =
            fill(&file).map_err(|cause| if let Error::Closed = cause { cause } else { cannot(&cause) })?;
        let link = |path: &Path| {
            let own = format!("/proc/self/fd/{}", file.as_raw_fd());
            nix::unistd::linkat(AT_FDCWD, own.as_str(), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)
                .map_err(io::Error::from)
        };
        let temporary = temporary
            .map_or_else(|| builder.make_in(self.folder(), link).map(|it| it.into_temp_path()), Ok)
            .map_err(|it| cannot(&it))?;
        if self.force { temporary.persist(&self.file) } else { temporary.persist_noclobber(&self.file) }
            .map_err(|it| cannot(&it.error))?;
        Ok((result, file.metadata()?.len()))
    }
}

/// What a command says of the file that it wrote.
#[derive(serde::Serialize)]
pub struct Written {
    pub file: Text,
    pub bytes: u64,
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Wrote {} ({})", self.file, indicatif::HumanBytes(self.bytes))
    }
}

//! `gdb-init` and `lldb-init`

use crate::error::failure;
use crate::{Result, Text};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

const LINK: &str = include_str!("../../../gdb/hsinspect_link.py");

pub struct Shim {
    name: &'static str,
    source: &'static str,
    /// The init files that the debugger reads, under the folder of settings or the home folder. It takes the first
    /// that exists.
    init_files: fn(&Path, &Path) -> Vec<PathBuf>,
    load: fn(&str) -> String,
}

pub const GDB: &Shim = &Shim {
    name: "gdb",
    source: include_str!("../../../gdb/hsinspect_gdb.py"),
    init_files: |settings, home| vec![settings.join("gdb/gdbinit"), home.join(".gdbinit")],
    load: |path| format!("source {path}"),
};

pub const LLDB: &Shim = &Shim {
    name: "lldb",
    source: include_str!("../../../gdb/hsinspect_lldb.py"),
    init_files: |_, home| vec![home.join(".lldbinit-lldb"), home.join(".lldbinit")],
    load: |path| format!("command script import \"{path}\""),
};

#[derive(clap::Args)]
pub struct Install {
    /// Save the shim, and have the debugger load it at every start
    #[arg(long)]
    install: bool,
}

impl Shim {
    /// One file, which knows where this binary is.
    fn script(&self) -> Result<String> {
        let binary = serde_json::Value::from(std::env::current_exe()?.to_string_lossy());
        let link = LINK.replace("WRITTEN_BY = \"hsinspect\"", &format!("WRITTEN_BY = {binary}"));
        let own = self.source.lines().filter(|line| !line.starts_with("from hsinspect_link import"));
        Ok(own.fold(link + "\n\n", |script, line| script + line + "\n"))
    }
}

impl Install {
    pub fn run(&self, shim: &Shim, sink: &mut dyn Write) -> Result<()> {
        if !self.install {
            return Ok(sink.write_all(shim.script()?.as_bytes())?);
        }
        let home = std::env::home_dir().ok_or_else(|| failure!("there is no home folder; set HOME"))?;
        let folder = |variable, usual| {
            std::env::var_os(variable).filter(|it| !it.is_empty()).map_or(home.join(usual), PathBuf::from)
        };
        let (data, settings) =
            (folder("XDG_DATA_HOME", ".local/share").join("hsinspect"), folder("XDG_CONFIG_HOME", ".config"));
        let (script, candidates) =
            (data.join(format!("hsinspect_{}.py", shim.name)), (shim.init_files)(&settings, &home));
        let init = candidates.iter().find(|file| file.exists()).unwrap_or(&candidates[candidates.len() - 1]);
        let (line, contents) = ((shim.load)(&script.to_string_lossy()), shim.script()?);
        let save = || {
            fs::create_dir_all(&data)?;
            let mut file = tempfile::NamedTempFile::new_in(&data)?;
            file.write_all(contents.as_bytes())?;
            file.persist(&script)?;
            let known = if init.exists() { fs::read(init)? } else { Vec::new() };
            if String::from_utf8_lossy(&known).lines().any(|known| known.trim() == line) {
                return Ok(());
            }
            let separator = if known.is_empty() || known.ends_with(b"\n") { "" } else { "\n" };
            fs::File::options()
                .append(true)
                .create(true)
                .open(init)?
                .write_all(format!("{separator}{line}\n").as_bytes())
        };
        let (script, init) = (Text::from(script.as_path()), Text::from(init.as_path()));
        save().map_err(|cause| failure!("cannot write {script} or {init}: {cause}"))?;
        Ok(writeln!(sink, "Saved {script}, which {init} loads. In {}, try hs-threads.", shim.name)?)
    }
}

//! `gdb-init` and `lldb-init`

use crate::error::failure;
use crate::{Result, Text};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const LINK: &str = include_str!("../../../gdb/hsinspect_link.py");

pub struct Shim {
    name: &'static str,
    source: &'static str,
    /// The init files that the debugger reads, under the folder of settings or the home folder. It takes the
    /// first that exists.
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
        let mut script = link + "\n\n";
        for line in self.source.lines().filter(|line| !line.starts_with("from hsinspect_link import")) {
            script.push_str(line);
            script.push('\n');
        }
        Ok(script)
    }
}

impl Install {
    pub fn run(&self, shim: &Shim, sink: &mut dyn Write) -> Result<()> {
        if !self.install {
            return Ok(sink.write_all(shim.script()?.as_bytes())?);
        }
        let home = std::env::home_dir().ok_or_else(|| failure!("there is no home folder; set HOME"))?;
        let data = folder_in("XDG_DATA_HOME", home.join(".local/share")).join("hsinspect");
        let settings = folder_in("XDG_CONFIG_HOME", home.join(".config"));
        let script = data.join(format!("hsinspect_{}.py", shim.name));
        let candidates = (shim.init_files)(&settings, &home);
        let init = candidates.iter().find(|file| file.exists()).unwrap_or(&candidates[candidates.len() - 1]);
        let contents = shim.script()?;
        let save = || {
            fs::create_dir_all(&data)?;
            let mut file = tempfile::NamedTempFile::new_in(&data)?;
            file.write_all(contents.as_bytes())?;
            file.persist(&script)?;
            add_line(init, &(shim.load)(&script.to_string_lossy()))
        };
        let script = Text::from(script.as_path());
        let init = Text::from(init.as_path());
        save().map_err(|cause| failure!("cannot write {script} or {init}: {cause}"))?;
        Ok(writeln!(sink, "Saved {script}, which {init} loads. In {}, try hs-threads.", shim.name)?)
    }
}

/// The folder that an environment variable names, or else the usual one.
fn folder_in(variable: &str, usual: PathBuf) -> PathBuf {
    match std::env::var_os(variable) {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => usual,
    }
}

/// Appends a line to a file, unless it is there already.
fn add_line(path: &Path, line: &str) -> io::Result<()> {
    let known = if path.exists() { fs::read(path)? } else { Vec::new() };
    if String::from_utf8_lossy(&known).lines().any(|known| known.trim() == line) {
        return Ok(());
    }
    let separator = if known.is_empty() || known.ends_with(b"\n") { "" } else { "\n" };
    let mut file = fs::File::options().append(true).create(true).open(path)?;
    file.write_all(format!("{separator}{line}\n").as_bytes())
}

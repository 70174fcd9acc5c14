//! What a shim asks for, and the target that it describes.

use super::backtrace::Selection;
use super::host::Host;
use crate::error::{bail, failure};
use crate::target::{Arch, Description, Locator, OsThread, Process, Target, parse_maps};
use crate::{Harmless, Result, Text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Deserialize)]
pub struct Request {
    #[serde(flatten)]
    pub task: Task,
    #[serde(default, rename = "target")]
    pub debuggee: Debuggee,
    /// What the shim has been asked for in earlier tries.
    given: HashMap<String, Result<Value, String>>,
    /// What it must be asked for before this can be answered.
    #[serde(skip)]
    pub need: RefCell<Option<Value>>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub enum Task {
    Describe,
    Run { command: String, arguments: String, frame: Option<Selection> },
    Complete { command: String, arguments: String },
    Call { function: String, arguments: Vec<String> },
    Code,
    Registers,
    Frames { sp: u64, registers: HashMap<String, u64> },
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Debuggee {
    pub identity: Vec<u64>,
    /// The files that may be its core.
    cores: Option<Vec<PathBuf>>,
    sysroot: Option<PathBuf>,
    pid: Option<u32>,
    local: bool,
    stop: u64,
}

/// Only some commands are worth fetching every thread's registers for.
#[derive(Clone, Copy, PartialEq)]
pub enum ThreadRegisters {
    Fetch,
    Skip,
}

impl Request {
    /// What a method of the shim's debugger gives. The first time, this fails, and the request comes again
    /// with the answer.
    pub fn ask<T: DeserializeOwned>(&self, method: &str, arguments: Value) -> Result<T> {
        let key = format!("{method}{arguments}");
        match self.given.get(&key) {
            Some(Ok(value)) => {
                T::deserialize(value).map_err(|cause| failure!("the debugger's {method}: {cause}"))
            }
            Some(Err(cause)) => bail!("{}", Text::from(cause.as_str())),
            None => {
                let need = json!({"need": method, "arguments": arguments, "key": key});
                self.need.borrow_mut().get_or_insert(need);
                bail!("the debugger has not been asked yet")
            }
        }
    }

    pub fn open_target(
        &self,
        host: &Arc<Host>,
        locator: Locator,
        registers: ThreadRegisters,
    ) -> Result<Target> {
        match &self.debuggee.cores {
            Some(cores) => self.open_core(cores, locator),
            None => self.open_process(host, &locator, registers),
        }
    }

    fn open_core(&self, cores: &[PathBuf], mut locator: Locator) -> Result<Target> {
        locator.roots.extend(self.debuggee.sysroot.clone());
        if let [only] = cores {
            return Target::open_core(only, &locator, &());
        }
        for core in cores {
            if let Some(target) = Target::open_core(core, &locator, &()).guess()
                && target.pid == self.debuggee.pid
            {
                return Ok(target);
            }
        }
        bail!("cannot tell which file the debugger's core is")
    }

    fn open_process(
        &self,
        host: &Arc<Host>,
        locator: &Locator,
        registers: ThreadRegisters,
    ) -> Result<Target> {
        let name: String = self.ask("architecture", json!([]))?;
        let Some(arch) = Arch::from_debugger_name(&name) else {
            bail!("{}", Arch::refusal(Text::from(name.as_str())));
        };
        let mut threads = Vec::new();
        if registers == ThreadRegisters::Fetch {
            let given: Vec<(u32, Vec<u64>)> = self.ask("registers", json!([arch.register_names()]))?;
            threads.extend(given.into_iter().map(|(tid, registers)| OsThread {
                tid,
                registers,
                vector_state: Vec::new(),
            }));
        }
        let pid = self.debuggee.pid;
        // Reading a process on this machine directly is much faster, where that is allowed.
        if self.debuggee.local
            && let Some(pid) = pid
            && let Some(process) = Process::open(pid, locator).guess()
            && let Some(target) = process.held_by_another(threads.clone()).guess()
        {
            return Ok(target);
        }
        let (mappings, regions) = parse_maps(self.ask::<String>("maps", json!([]))?.as_bytes());
        let description = Description { arch, pid, mappings, regions, threads, auxv: Vec::new() };
        Ok(Target::served(host.clone(), description, locator))
    }
}

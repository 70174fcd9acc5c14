//! Answers a shim's requests, one line of JSON each. It never traces: the debugger holds the process.

use super::backtrace::{self, Selected, Selection};
use super::host::{Host, send};
use crate::command::render::output::{Out, Remarks};
use crate::command::{Command, Needs, Run};
use crate::error::{bail, failure};
use crate::front::cli::{Options, conclude};
use crate::front::line::{ClassNames, Grammar, Parsed};
use crate::session::context::Still;
use crate::stack::Registers;
use crate::target::{Arch, Description, OsThread, Process, Target, budget, parse_maps};
use crate::vm::Build;
use crate::{Addr, Harmless, Result, Text, oops};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Deserialize)]
struct Request {
    #[serde(flatten)]
    task: Task,
    #[serde(default)]
    target: Debuggee,
    /// What the shim has been asked for in earlier tries.
    given: HashMap<String, Result<Value, String>>,
    /// What it must be asked for before this can be answered.
    #[serde(skip)]
    need: RefCell<Option<Value>>,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
enum Task {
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
struct Debuggee {
    identity: Vec<u64>,
    /// The files that may be its core.
    cores: Option<Vec<PathBuf>>,
    sysroot: Option<PathBuf>,
    pid: Option<u32>,
    local: bool,
    stop: u64,
}

#[derive(clap::Subcommand)]
enum Action {
    #[command(flatten)]
    Common(Command),
    #[command(flatten)]
    Selected(backtrace::Action),
}

struct Opened {
    debuggee: Debuggee,
    still: Still,
    build: Arc<Build>,
}

struct Server {
    host: Arc<Host>,
    grammar: Grammar,
    /// The last `--java-home` and `--sysroot`, which hold for later commands too.
    options: Options,
    /// The last `--memory`, which does too.
    memory: Option<u64>,
    opened: Option<Opened>,
}

pub fn serve() -> Result<()> {
    let mut server = Server {
        host: Arc::default(),
        grammar: Grammar::of::<Action>(),
        options: Options::default(),
        memory: None,
        opened: None,
    };
    loop {
        let mut line = String::new();
        if io::stdin().read_line(&mut line)? == 0 {
            return Ok(());
        }
        send(&match serde_json::from_str::<Request>(&line) {
            Err(cause) => {
                json!({"error": format!("this shim does not fit this hsinspect ({cause}); install it again")})
            }
            Ok(request) => match (server.answer(&request), request.need.take()) {
                (_, Some(need)) => need,
                (Ok(result), _) => json!({"result": result}),
                (Err(error), _) => json!({"error": error.to_string()}),
            },
        })?;
    }
}

impl Request {
    /// What a method of the shim's debugger gives. The first time, this fails, and the request comes again with it.
    fn ask<T: DeserializeOwned>(&self, method: &str, arguments: Value) -> Result<T> {
        let key = format!("{method}{arguments}");
        match self.given.get(&key) {
            Some(Ok(value)) => {
                T::deserialize(value).map_err(|cause| failure!("the debugger's {method}: {cause}"))
            }
            Some(Err(cause)) => bail!("{}", Text::from(cause.as_str())),
            None => {
                self.need
                    .borrow_mut()
                    .get_or_insert(json!({"need": method, "arguments": arguments, "key": key}));
                bail!("the debugger has not been asked yet")
            }
        }
    }
}

impl Server {
    fn target(&self, request: &Request, with_registers: bool) -> Result<Target> {
        let (debuggee, mut locator) = (&request.target, self.options.locator());
        if let Some(cores) = &debuggee.cores {
            locator.roots.extend(debuggee.sysroot.clone());
            let mut targets = cores.iter().map(|core| Target::open_core(core, &locator, &()));
            let is_it = |target: &Result<Target>| {
                cores.len() == 1 || target.as_ref().guess().is_some_and(|it| it.pid == debuggee.pid)
            };
            return targets
                .find(is_it)
                .unwrap_or_else(|| Err(failure!("cannot tell which file the debugger's core is")));
        }
        let name: String = request.ask("architecture", json!([]))?;
        let Some(arch) = Arch::from_debugger_name(&name) else {
            bail!("{}", Arch::refusal(Text::from(name.as_str())));
        };
        let threads: Vec<(u32, Vec<u64>)> = if with_registers {
            request.ask("registers", json!([arch.register_names()]))?
        } else {
            Vec::new()
        };
        let threads: Vec<_> =
            threads.into_iter().map(|(tid, registers)| OsThread { tid, registers }).collect();
        // Reading a process on this machine directly is much faster, where that is allowed.
        let process =
            debuggee.pid.filter(|_| debuggee.local).and_then(|pid| Process::open(pid, &locator).guess());
        if let Some(Ok(target)) = process.map(|process| process.held_by_another(threads.clone())) {
            return Ok(target);
        }
        let (mappings, regions) = parse_maps(request.ask::<String>("maps", json!([]))?.as_bytes());
        let description =
            Description { arch, pid: debuggee.pid, mappings, regions, threads, auxv: Vec::new() };
        Ok(Target::served(self.host.clone(), description, &locator))
    }

    /// The JVM as it is at this stop. Only some commands are worth fetching every thread's registers for.
    fn still(&mut self, request: &Request, with_registers: bool) -> Result<&Still> {
        let is_enough = |it: &Opened| {
            !with_registers
                || it.still.hotspot.jvm.target.is_file()
                || !it.still.hotspot.jvm.target.threads.is_empty()
        };
        if !self.opened.as_ref().is_some_and(|it| it.debuggee == request.target && is_enough(it)) {
            let target = self.target(request, with_registers)?;
            let is_same = |it: &Opened| {
                it.debuggee.identity == request.target.identity
                    && target.mapping_at(it.build.libjvm.range().start).is_some()
            };
            let build = self
                .opened
                .take()
                .filter(is_same)
                .map_or_else(|| Build::find(&target).map(Arc::new), |it| Ok(it.build))?;
            self.opened = Some(Opened {
                debuggee: request.target.clone(),
                still: Still::new(target, build.clone(), true)?,
                build,
            });
        }
        self.opened.as_ref().map(|opened| &opened.still).ok_or_else(|| failure!("there is no target"))
    }

    fn answer(&mut self, request: &Request) -> Result<Value> {
        Ok(match &request.task {
            Task::Describe => self.grammar.describe("hs-"),
            Task::Run { command, arguments, frame } => {
                self.run(request, &format!("{command} {arguments}"), *frame).map(|()| Value::Null)?
            }
            Task::Complete { command, arguments } => {
                let (mut names, remarks) = (Vec::new(), &mut Remarks::default());
                let out = &mut Out { json: false, remarks, sink: &mut names, shows_progress: false };
                let listed = self.still(request, false).and_then(|still| still.run(&ClassNames, None, out));
                json!(self.grammar.complete(&format!("{command} {arguments}"), || listed.map(|()| names)))
            }
            Task::Call { function, arguments } => call(self.still(request, false)?, function, arguments)?,
            Task::Code => json!(
                self.still(request, false)?
                    .hotspot
                    .jvm
                    .code_cache()?
                    .reserved()
                    .map(|it| [it.start.0, it.end.0])
                    .collect::<Vec<_>>()
            ),
            Task::Registers => json!(self.still(request, false)?.hotspot.jvm.target.arch.register_names()),
            Task::Frames { sp, registers } => {
                let context = self.still(request, false)?.context(None);
                let mut known = Registers::unknown(context.jvm.target.arch);
                registers.iter().for_each(|(name, &value)| known.set(name, Some(Addr(value))));
                json!(backtrace::unwound(&context, Addr(*sp), Some(known))?)
            }
        })
    }

    fn run(&mut self, request: &Request, line: &str, selection: Option<Selection>) -> Result<()> {
        let host = self.host.clone();
        let (mut sink, mut remarks) = (BufWriter::with_capacity(1 << 20, &*host), Remarks::default());
        let line = match self.grammar.parse_with_expression::<Action>(line)? {
            Parsed::Help(help) => return Ok(sink.write_all(help.as_bytes())?),
            Parsed::Line(line) => line,
        };
        self.memory = line.options.memory.or(self.memory);
        budget::renew(self.memory);
        let json = line.options.json;
        let options = Options { json: false, memory: None, ..line.options };
        if options != Options::default() && options != self.options {
            (self.options, self.opened) = (options, None);
        }
        let command: &dyn Run = match &line.command {
            Action::Common(command) => command.action(),
            Action::Selected(action) => &Selected(*action, selection),
        };
        command.needs().check_memory()?;
        let with_registers = command.needs() != Needs::Objects
            || command.follows_references(&self.still(request, false)?.context(None));
        let still = self.still(request, with_registers)?;
        let evaluate = |expression: &str| request.ask("evaluate", json!([expression])).map(Addr);
        still.run(
            command,
            Some(&evaluate),
            &mut Out { json, remarks: &mut remarks, sink: &mut sink, shows_progress: false },
        )?;
        conclude(Ok(()), remarks).1.iter().try_for_each(|line| writeln!(sink, "hsinspect: {line}"))?;
        Ok(sink.flush()?)
    }
}

/// One of gdb's convenience functions.
fn call(still: &Still, function: &str, arguments: &[String]) -> Result<Value> {
    let context = still.context(None);
    // A debugger shows text as a C string, so it gets it escaped.
    Ok(match (function, arguments) {
        ("class", [object]) => json!(context.object(object)?.class.name()?.to_string()),
        ("string", [object]) => json!(context.java()?.string(context.object(object)?.address)?.to_string()),
        ("field", [object, name]) => match context.object(object)?.get(name)? {
            oops::Value::Reference(address) => json!(address.0),
            oops::Value::Char(unit) => json!(unit),
            primitive => json!(primitive),
        },
        ("oop", [narrow]) => {
            let stored =
                crate::command::args::input::hex(narrow).ok_or_else(|| failure!("$hs_oop takes a number"))?;
            json!(context.jvm.references.decode(context.jvm.memory(), stored)?.0)
        }
        _ => bail!("wrong arguments; `help function hs_{function}` shows them"),
    })
}

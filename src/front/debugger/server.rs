//! Answers a shim's requests, one line of JSON each. It never traces: the debugger holds the process.

use super::backtrace::{self, Selected, Selection};
use super::host::{Host, send};
use super::request::{Debuggee, Request, Task, ThreadRegisters};
use super::{functions, unwinder};
use crate::command::render::output::{Out, Remarks};
use crate::command::{Command, Context, Needs, Run};
use crate::error::failure;
use crate::front::conclusion::Conclusion;
use crate::front::line::{ClassNames, Grammar, Parsed};
use crate::front::options::Options;
use crate::session::{Reuse, StoppedJvm};
use crate::stack::Registers;
use crate::target::{Target, budget};
use crate::vm::Build;
use crate::{Addr, Result};
use serde_json::{Value, json};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

/// Each piece of output is a round trip to the debugger.
const OUTPUT_BUFFER_SIZE: usize = 1 << 20;

#[derive(clap::Subcommand)]
enum Action {
    #[command(flatten)]
    Common(Command),
    #[command(flatten)]
    Selected(backtrace::Action),
}

struct Opened {
    debuggee: Debuggee,
    jvm: StoppedJvm,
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
        send(&server.reply_to(&line))?;
    }
}

impl Opened {
    /// Whether it is the debuggee at this same stop, with all the registers that are wanted.
    fn serves(&self, debuggee: &Debuggee, registers: ThreadRegisters) -> bool {
        let target = self.jvm.target();
        let has_registers = target.is_file() || !target.threads.is_empty();
        self.debuggee == *debuggee && (has_registers || registers == ThreadRegisters::Skip)
    }

    /// What was read of libjvm, if that still holds for `target`.
    fn into_build_for(self, debuggee: &Debuggee, target: &Target) -> Option<Arc<Build>> {
        let build = self.jvm.build();
        let is_mapped = target.mapping_at(build.libjvm.range().start).is_some();
        if self.debuggee.identity == debuggee.identity && is_mapped { Some(build.clone()) } else { None }
    }
}

impl Server {
    fn reply_to(&mut self, line: &str) -> Value {
        let request: Request = match serde_json::from_str(line) {
            Ok(request) => request,
            Err(cause) => {
                let error = format!("this shim does not fit this hsinspect ({cause}); install it again");
                return json!({"error": error});
            }
        };
        let outcome = self.answer(&request);
        if let Some(need) = request.need.take() {
            return need;
        }
        match outcome {
            Ok(result) => json!({"result": result}),
            Err(error) => json!({"error": error.to_string()}),
        }
    }

    /// The JVM as it is at this stop.
    fn stopped_jvm(&mut self, request: &Request, registers: ThreadRegisters) -> Result<&StoppedJvm> {
        let debuggee = &request.debuggee;
        if !self.opened.as_ref().is_some_and(|opened| opened.serves(debuggee, registers)) {
            let target = request.open_target(&self.host, self.options.locator(), registers)?;
            let jvm = match self.opened.take().and_then(|earlier| earlier.into_build_for(debuggee, &target)) {
                Some(build) => StoppedJvm::of_build(target, build, Reuse::Repeatedly)?,
                None => StoppedJvm::open(target, Reuse::Repeatedly)?,
            };
            self.opened = Some(Opened { debuggee: debuggee.clone(), jvm });
        }
        self.opened.as_ref().map(|opened| &opened.jvm).ok_or_else(|| failure!("there is no target"))
    }

    /// For what needs neither registers nor expressions.
    fn context(&mut self, request: &Request) -> Result<Context<'_>> {
        Ok(Context::new(self.stopped_jvm(request, ThreadRegisters::Skip)?, None))
    }

    fn answer(&mut self, request: &Request) -> Result<Value> {
        Ok(match &request.task {
            Task::Describe => self.grammar.describe("hs-"),
            Task::Run { command, arguments, frame } => {
                self.run(request, &format!("{command} {arguments}"), *frame)?;
                Value::Null
            }
            Task::Complete { command, arguments } => {
                let names = self.class_names(request);
                json!(self.grammar.complete(&format!("{command} {arguments}"), || names))
            }
            Task::Call { function, arguments } => {
                functions::call(&self.context(request)?, function, arguments)?
            }
            Task::Code => {
                let ranges = self.context(request)?.jvm()?.code_cache()?.reserved();
                ranges.map(|range| json!([range.start.0, range.end.0])).collect()
            }
            Task::Registers => json!(self.context(request)?.jvm()?.target.arch.register_names()),
            Task::Frames { sp, registers } => {
                let context = self.context(request)?;
                let mut known = Registers::unknown(context.jvm()?.target.arch);
                for (name, &value) in registers {
                    known.set(name, Some(Addr(value)));
                }
                json!(unwinder::unwound(&context, Addr(*sp), Some(known))?)
            }
        })
    }

    fn class_names(&mut self, request: &Request) -> Result<Vec<u8>> {
        let mut names = Vec::new();
        let mut remarks = Remarks::default();
        let mut out = Out { json: false, remarks: &mut remarks, sink: &mut names, shows_progress: false };
        self.stopped_jvm(request, ThreadRegisters::Skip)?.run(&ClassNames, None, &mut out)?;
        Ok(names)
    }

    fn run(&mut self, request: &Request, line: &str, selection: Option<Selection>) -> Result<()> {
        let host = self.host.clone();
        let mut sink = BufWriter::with_capacity(OUTPUT_BUFFER_SIZE, &*host);
        let line = match self.grammar.parse_with_expression::<Action>(line)? {
            Parsed::Help(help) => return Ok(sink.write_all(help.as_bytes())?),
            Parsed::Line(line) => line,
        };
        let json = line.options.json;
        self.remember(line.options);
        let command: &dyn Run = match &line.command {
            Action::Common(command) => command.action(),
            Action::Selected(action) => &Selected { action: *action, selection },
        };
        command.needs().check_memory()?;
        let may_read_frames =
            command.needs() != Needs::Objects || command.follows_references(&self.context(request)?);
        let registers = if may_read_frames { ThreadRegisters::Fetch } else { ThreadRegisters::Skip };
        let jvm = self.stopped_jvm(request, registers)?;
        let evaluate = |expression: &str| request.ask("evaluate", json!([expression])).map(Addr);
        let mut remarks = Remarks::default();
        let mut out = Out { json, remarks: &mut remarks, sink: &mut sink, shows_progress: false };
        jvm.run(command, Some(&evaluate), &mut out)?;
        Conclusion::new(Ok(()), &remarks).tell(&mut sink)?;
        Ok(sink.flush()?)
    }

    /// Takes over the options that hold for later commands too.
    fn remember(&mut self, options: Options) {
        self.memory = options.memory.or(self.memory);
        budget::renew(self.memory);
        let options = Options { json: false, memory: None, ..options };
        if options.locate_files() && options != self.options {
            self.options = options;
            self.opened = None;
        }
    }
}

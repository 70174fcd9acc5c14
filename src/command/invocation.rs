//! Running a command: it and its output become a session's piece of work.

use super::context::Evaluate;
use super::render::output::{Out, Remarks};
use super::{Context, Run};
use crate::json::Listing;
use crate::session::{Demands, Needs, OpenDump, Session, StoppedJvm, Urgency, Work};
use crate::target::{Extent, Target};
use crate::{Error, Problems, Result};
use std::io::{self, Write};
use std::path::Path;

/// Once the JVM has been copied, what was held back is written in pieces of at least this size.
const BUFFER_SIZE: usize = 64 << 10;

impl Session {
    pub fn run(
        &self,
        command: &dyn Run,
        json: bool,
        sink: &mut dyn Write,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let mut print_to = |sink: &mut dyn Write| {
            let mut out = Out { json, remarks, sink, shows_progress: true };
            self.perform(&mut Invocation::new(command, None, &mut out))?;
            command.publish(&mut out)
        };
        if !json {
            return print_to(sink);
        }
        let mut listing = Listing::new(sink);
        let outcome = print_to(&mut listing);
        let finished = listing.finish();
        outcome?;
        Ok(finished?)
    }
}

impl StoppedJvm {
    /// Runs a command on a JVM that a debugger holds.
    pub fn run(&self, command: &dyn Run, evaluate: Option<Evaluate<'_>>, out: &mut Out<'_>) -> Result<()> {
        self.perform(&mut Invocation::new(command, evaluate, out), Urgency::Relaxed)?;
        command.publish(out)
    }
}

struct Invocation<'a, 'o> {
    command: &'a dyn Run,
    evaluate: Option<Evaluate<'a>>,
    out: &'a mut Out<'o>,
    /// What the command has printed while a JVM waited for it.
    pending: Vec<u8>,
}

impl<'a, 'o> Invocation<'a, 'o> {
    fn new(command: &'a dyn Run, evaluate: Option<Evaluate<'a>>, out: &'a mut Out<'o>) -> Self {
        Self { command, evaluate, out, pending: Vec::new() }
    }
}

impl Demands for Invocation<'_, '_> {
    fn needs(&self) -> Needs {
        self.command.needs()
    }

    fn follows_references(&self, jvm: &StoppedJvm) -> bool {
        self.command.follows_references(&Context::new(jvm, None))
    }

    fn judges_safepoints(&self) -> bool {
        self.command.judges_safepoints()
    }

    fn extent(&self) -> Extent {
        self.command.extent()
    }

    fn is_slow(&self) -> bool {
        self.command.is_slow()
    }

    fn compresses(&self) -> bool {
        self.command.destination().is_some_and(|file| file.has_extension("zst"))
    }
}

impl Work for Invocation<'_, '_> {
    fn check(&self, core: Option<&Path>) -> Result<()> {
        match self.command.destination() {
            Some(destination) => destination.check(core),
            None => Ok(()),
        }
    }

    fn read(&mut self, jvm: &StoppedJvm, urgency: Urgency) -> Result<()> {
        let mut context = Context::new(jvm, self.evaluate);
        context.extent = self.command.extent();
        if urgency == Urgency::Relaxed {
            return self.command.run(&context, self.out);
        }
        let mut sink = HeldBack { sink: self.out.sink, pending: &mut self.pending, target: jvm.target() };
        let mut quiet =
            Out { json: self.out.json, remarks: self.out.remarks, sink: &mut sink, shows_progress: false };
        self.command.run(&context, &mut quiet)
    }

    fn read_dump(&mut self, dump: &OpenDump) -> Result<()> {
        self.command.run(&Context::of_dump(dump), self.out)
    }

    fn salvage(&mut self, target: &Target, error: Error) -> Result<()> {
        self.command.salvage(target, error, self.out)
    }

    fn on_release(&mut self) -> Result<()> {
        Ok(self.out.sink.write_all(&std::mem::take(&mut self.pending))?)
    }

    fn problems(&self) -> &Problems {
        &self.out.remarks.problems
    }

    fn note(&mut self, note: String) {
        self.out.remarks.note(note);
    }
}

/// Keeps what a command prints for as long as it reads the JVM itself, so that a blocked pipe cannot hold
/// the JVM.
struct HeldBack<'a> {
    sink: &'a mut dyn Write,
    pending: &'a mut Vec<u8>,
    target: &'a Target,
}

impl Write for HeldBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() > BUFFER_SIZE && self.target.has_switched() {
            self.sink.write_all(self.pending)?;
            self.pending.clear();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The commands. The command line, the shell and the debuggers all run these.

pub mod args;
mod context;
pub mod export;
pub mod graph;
pub mod heap;
mod invocation;
pub mod object;
pub mod render;
pub mod thread;
pub mod triage;
pub mod vm;

pub use crate::session::Needs;
use crate::target::{Extent, Target};
use crate::{Error, Result};
use args::destination::Destination;
pub use context::Context;
use render::output::Out;

/// A command.
pub trait Run {
    fn needs(&self) -> Needs;
    fn run(&self, context: &Context<'_>, out: &mut Out<'_>) -> Result<()>;

    /// Whether on this JVM it needs a copy after all.
    fn follows_references(&self, _: &Context<'_>) -> bool {
        false
    }

    /// Whether it would take a safepoint that is under way for a hang.
    fn judges_safepoints(&self) -> bool {
        false
    }

    /// What a copy of a live JVM must hold for it.
    fn extent(&self) -> Extent {
        Extent::Runtime
    }

    /// Whether it reads so much that even on a small JVM it outlasts a copy.
    fn is_slow(&self) -> bool {
        false
    }

    fn destination(&self) -> Option<&Destination> {
        None
    }

    /// Names the file that `run` has written, if any.
    fn publish(&self, out: &mut Out<'_>) -> Result<()> {
        match self.destination() {
            Some(destination) => destination.publish(out),
            None => Ok(()),
        }
    }

    /// Answers from the bytes alone, when a core is too damaged for `run`, which gave `error`.
    fn salvage(&self, _: &Target, error: Error, _: &mut Out<'_>) -> Result<()> {
        Err(error)
    }
}

/// The one table of commands that take a target. Each module has an `Args` that is documented with its help.
macro_rules! commands {
    ($($variant:ident $subject:ident::$module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($subject::$module::Args),)*
        }

        impl Command {
    /// Each command's folder, and its name.
    pub const SUBJECTS: &[(&str, &str)] = &[$((stringify!($subject), stringify!($module)),)*];

    pub fn action(&self) -> &dyn Run {
                match self {
                    $(Self::$variant(args) => args,)*
                }
            }
        }
    };
}

commands! {
    Summary triage::summary,
    Info vm::info,
    Flags vm::flags,
    Properties vm::properties,
    Strings vm::strings,
    Symbols vm::symbols,
    Header object::header,
    Inspect object::inspect,
    Print object::print,
    Layout vm::layout,
    Classes vm::classes,
    Mem vm::mem,
    Whatis vm::whatis,
    Universe heap::universe,
    Histo heap::histo,
    Objects heap::objects,
    Headers heap::headers,
    Hashes heap::hashes,
    Find heap::find,
    Threads thread::threads,
    Stack thread::stack,
    Locks thread::locks,
    Deadlocks thread::deadlocks,
    Hangs thread::hangs,
    Exceptions heap::exceptions,
    Events vm::events,
    Counters vm::counters,
    Crash triage::crash,
    Refs graph::refs,
    Path graph::path,
    Retained graph::retained,
    Leaks graph::leaks,
    Loaders graph::loaders,
    Memory triage::memory,
    Duplicates heap::duplicates,
    Waste heap::waste,
    Sql heap::sql,
    Hprof export::hprof,
    Check triage::check,
    Snapshot export::snapshot,
    Report export::report,
    Diff heap::diff,
}
